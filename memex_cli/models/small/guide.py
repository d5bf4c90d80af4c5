"""Stand between the loop and a small model: narrow each step, and sample a bad call again.

A call that is turned down never enters the context, where the model would copy it.
"""

import dataclasses

from msgspec.structs import replace

from memex_cli.core.recorder import Recorder
from memex_cli.events import Call, Reply, Usage
from memex_cli.models.small import edits, focus, replies
from memex_cli.models.small.checking import Checking, without_guesses
from memex_cli.models.small.choices import StepChoices
from memex_cli.models.small.tools import LONGEST
from memex_cli.models.small.view import StepView, Workplace
from memex_cli.protocols import Delta, Message, OnDelta, Request

_TRIES = 3
_TRIED = "That change has been tried."
_RETRY_TEMPERATURE = 0.8  # The temperature once the likeliest reply has proved wrong.


class Guide:
    def __init__(
        self,
        model: replies.Constrained,
        recorder: Recorder,
        place: Workplace,
        checking: Checking | None,
    ) -> None:
        self._model = model
        self._recorder = recorder
        self._place = place
        self._checking = checking
        # The texts that files had while the check failed, each as a path and a hash.
        self._tried: set[tuple[str, int]] = set()

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        view = StepView(without_guesses(self._recorder.context), self._place)
        step = StepChoices(view, self._checking)
        request = view.context.request()
        cue = step.cue()
        if cue:
            request = dataclasses.replace(
                request, messages=(*request.messages, Message("user", cue))
            )
        if not (self._checking and self._checking.is_guessing):
            self._tried.clear()
        temperature = _RETRY_TEMPERATURE if self._tried else replies.TEMPERATURE
        request = dataclasses.replace(request, tools=tuple(step.described()))
        allowed = step.allowed()
        spent: list[Usage] = []
        for tries in range(1, _TRIES + 1):
            reply = await self._model.ask(
                request, allowed, on_delta, temperature, step.needs_thought
            )
            calls = tuple(self._vetted(call, step) for call in reply.calls)
            spent.append(reply.usage)
            fault = next((call.fault for call in calls if call.fault), "")
            if not fault or tries == _TRIES:
                break
            on_delta(Delta("retry", f"{fault} Asking again."))
            temperature = _RETRY_TEMPERATURE
        if fault == _TRIED:  # It counts as one more guess, and so leads on to edits that stay.
            calls = tuple(replace(call, fault="") for call in calls)
        costs = [one.cost for one in spent if one.cost is not None]
        written = sum(one.output for one in spent)
        usage = replace(reply.usage, output=written, cost=sum(costs) if costs else None)
        return replace(reply, calls=calls, usage=usage)

    def _vetted(self, call: Call, step: StepChoices) -> Call:
        """Return the call as it should be made, with a fault if it should not be."""
        if any(len(str(call.arguments.get(name))) >= most for name, most in LONGEST.items()):
            return replace(call, fault="The call is too long.")
        match call.name, call.arguments:
            case "read_file", {"path": str(path)} if (
                step.is_failing and path not in step.view.shown
            ):
                text = self._place.read(path).replace("\r\n", "\n")
                lines = focus.named_lines(text, step.view.clues)
                if lines:
                    return replace(call, arguments=call.arguments | {"lines": lines})
            case "edit_file", {"path": str(path), "old": str(old), "new": str(new)}:
                text = self._place.read(path).replace("\r\n", "\n")
                if text.count(old) == 1:
                    new = new.removesuffix("\n")  # `old` stops short of its line's end.
                    new = edits.fitted(path, text, old, new)
                    fault = self._fault(path, text, old, new, step)
                    return replace(call, arguments=call.arguments | {"new": new}, fault=fault)
            case "write_file", {"path": str(path), "content": str(content)}:
                text = self._place.read(path).replace("\r\n", "\n")
                function = edits.rewritten_function(text, step.view.in_view, content)
                if function:
                    edit = {"path": path, "old": function, "new": content.strip("\n")}
                    return self._vetted(replace(call, name="edit_file", arguments=edit), step)
                return replace(call, fault=self._fault(path, text, text, content, step))
        return call

    def _fault(self, path: str, text: str, old: str, new: str, step: StepChoices) -> str:
        """Say what is wrong with an edit. It is empty if nothing is."""
        before = (path, hash(text.rstrip()))
        after = (path, hash(text.replace(old, new).rstrip()))
        if text and step.is_closed(path):
            return f"{path} has to stay as it is."
        if text and after == before:
            return f"That would change nothing in {path}."
        if after in self._tried:
            return _TRIED
        error = edits.breaks(path, text, old, new)
        if error:
            return f"{path} would no longer parse: {error}."
        if step.is_failing:
            self._tried.add(after)
        return ""

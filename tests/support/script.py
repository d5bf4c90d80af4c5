"""Scripts that stand in for a model, in process or behind the strict server."""

import itertools
from dataclasses import dataclass, field

from memex_cli.events import Call, Reply, Usage
from memex_cli.models.calls import normalise_reply
from memex_cli.protocols import Request

SUMMARY = "My account of the work so far."


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    cut: bool = False
    thinking: str = ""


def call(tool, /, **arguments):
    return Answer(calls=[(tool, arguments)])


def shell(command, **arguments):
    return call("shell", command=command, **arguments)


def together(*answers):
    return Answer(calls=[one for answer in answers for one in answer.calls])


def releasing(path, step):
    """A step that first makes the file that a job waits for, so the job cannot end before it."""

    def release(request):
        path.touch()
        return step

    return release


def asks_for_summary(request):
    last = request.messages[-1].text if isinstance(request, Request) else request.text[-2000:]
    return "Your context is full" in last[-2000:] and "Call no tool." in last[-2000:]


class Script:
    """Plays its steps in order, then says "Done.". A function is given the request.

    A request for a summary is no step, and gets `summary`.
    """

    def __init__(self, steps, summary=SUMMARY):
        self._steps = itertools.chain(steps, itertools.repeat("Done."))
        self._summary = summary

    def next(self, request):
        step = self._summary if asks_for_summary(request) else next(self._steps)
        step = step(request) if callable(step) else step
        return Answer(step) if isinstance(step, str) else step


def delegate(task, **arguments):
    return call("delegate", task=task, **arguments)


def family(parent, **children):
    """Steps for a parent and its children. A child's are under a word that its task holds."""
    scripts = {word: Script(steps) for word, steps in children.items()}
    own = Script(parent)

    def route(request):
        if isinstance(request, Request):
            told = request.system + text_of(request)
        else:
            told = "\n".join(block.text for block in request.blocks)
        if "You are a sub-agent" not in told:
            return own.next(request)
        return next(script for word, script in scripts.items() if word in told).next(request)

    return itertools.repeat(route)


class ScriptedModel:
    def __init__(self, steps, usage=lambda request: Usage(), summary=SUMMARY):
        self.requests, self.summary_requests = [], []
        self._script, self._usage = Script(steps, summary), usage

    async def reply(self, request, on_delta):
        (self.summary_requests if asks_for_summary(request) else self.requests).append(request)
        answer = self._script.next(request)
        if isinstance(answer, Exception):
            raise answer
        reply = Reply(
            answer.text,
            tuple(Call("", name, arguments) for name, arguments in answer.calls),
            ending="cut" if answer.cut else "complete",
            native={"reasoning_content": answer.thinking} if answer.thinking else {},
            reasoning=answer.thinking,
            usage=self._usage(request),
        )
        return normalise_reply(reply, request)


def text_of(request):
    """All the words of a request's messages."""
    return "\n".join(f"{m.text} {[c.arguments for c in m.calls] or ''}" for m in request.messages)


def assert_paired(request):
    assert request.messages[0].role == "user"
    waiting = []
    for message in request.messages:
        if message.role == "tool":
            assert waiting and waiting.pop(0) == message.call_id
        else:
            assert not waiting
            waiting = [one.id for one in message.calls]
    assert not waiting

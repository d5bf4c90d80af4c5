"""Plan mode as the model and the user meet it. The gate and the sandbox enforce it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from memex_cli.core.context import Context
from memex_cli.core.loop import Agent
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.events import Event, Instructed, Pinned, Reply
from memex_cli.memory.compaction import pins
from memex_cli.prompts import prompt
from memex_cli.store import Store

ACCEPTANCE = "I accept the plan. Carry it out."
_ON, _OFF = "plan mode", "the end of plan mode"
_ITEM = re.compile(r"^\s*(?:[-*]|\d+[.)]|#+) ", re.MULTILINE)
_HEADING = re.compile(r"(?im)^[#* ]*(?:\w+ )?plan\b[*:]*(?:$|(?<=:) )|^#+ .*\bplan\b")
_YES = (
    r"y|yes|yep|yeah|ok|okay|sure|lgtm|go|proceed|approved?|accept(?:ed)?|implement|execute|do it"
    r"|carry|(?:looks|sounds) good"
)
_FILLER = r"i|please|ahead|on|it|out|the|this|that|plan|and|now|good|great|thanks|let'?s"


def is_acceptance(message: str) -> bool:
    """Whether a message says yes to a plan, and nothing else."""
    is_bare = re.fullmatch(rf"(?i)(?>(?:[\s.,!]|\b(?:{_YES}|{_FILLER})\b)*)", message)
    return bool(is_bare and re.search(rf"(?i)\b(?:{_YES})\b", message))


def is_on(store: Store, session: int) -> bool:
    mode = _last_mode(store, session)
    return bool(mode and mode.name == _ON)


def proposal(store: Store, session: int) -> list[Reply]:
    """Return the plan that has been made, and the answers after it, which may amend it."""
    mode = _last_mode(store, session)
    if not mode or mode.name != _ON:
        return []
    replies = store.of_type(session, Reply, start=mode.index.number)
    answers = [r for r in replies if not (r.calls or r.erased) and r.text.strip()]
    plans = [n for n, answer in enumerate(answers) if _is_plan(answer.text)]
    return answers[plans[-1] :] if plans else answers[-1:]


def awaits_yes(store: Store, session: int) -> bool:
    """Whether a yes would be to the plan, and not to a question that the model has just asked."""
    answers = proposal(store, session)
    return bool(answers) and (_is_plan(answers[-1].text) or "?" not in answers[-1].text[-300:])


def _is_plan(text: str) -> bool:
    is_list = len(_ITEM.findall(text)) >= 2
    return bool(_HEADING.search(text)) or (is_list and not text.rstrip().endswith("?"))


def _last_mode(store: Store, session: int) -> Instructed | None:
    modes = [event for event in store.of_type(session, Instructed) if event.kind == "mode"]
    return modes[-1] if modes else None


@dataclass
class TellMode(Policy):
    """Tells the model when plan mode begins or ends."""

    recorder: Recorder
    is_planning: bool
    _has_told: bool = False

    async def before_request(self, context: Context) -> Sequence[Event]:
        if self._has_told:
            return ()
        self._has_told = True
        if self.is_planning == is_on(self.recorder.store, self.recorder.session):
            return ()
        if self.is_planning:
            return [Instructed("mode", _ON, prompt("planning"))]
        return [Instructed("mode", _OFF, "Plan mode is over, and you may change files.")]


@dataclass(frozen=True)
class KeepPlan:
    """Pins the plan that the user has accepted, in place of any earlier one."""

    def __str__(self) -> str:
        return "pin the plan"

    async def __call__(self, agent: Agent) -> None:
        recorder = agent.recorder
        plan = proposal(recorder.store, recorder.session)
        standing = pins.Pins(recorder.store.of_type(recorder.session, Pinned)).standing
        if not plan or plan[0].index in standing:
            return
        for index in [index for index, pin in standing.items() if pin.origin == pins.PLAN]:
            recorder.record(pins.unpin(recorder.store, agent.context, index))
        for answer in plan:
            recorder.record(pins.pin(recorder.store, agent.context, answer.index, pins.PLAN))

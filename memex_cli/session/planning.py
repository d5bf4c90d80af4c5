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
_YES = (
    r"y|yes|yep|yeah|ok|okay|sure|lgtm|go|proceed|approved?|accept(?:ed)?|implement|execute|do it"
    r"|carry|(?:looks|sounds) good"
)
_FILLER = r"i|please|ahead|on|it|out|the|this|that|plan|and|now|good|great|thanks|let'?s"


def is_acceptance(message: str) -> bool:
    """Whether a message says yes to a plan, and nothing else."""
    is_bare = re.fullmatch(rf"(?i)(?:[\s.,!]|\b(?:{_YES}|{_FILLER})\b)*+", message)
    return bool(is_bare and re.search(rf"(?i)\b(?:{_YES})\b", message))


def proposal(store: Store, session: int) -> Reply | None:
    """Return the plan that waits for the user's word: the last answer that is no mere question."""
    mode = _last_mode(store, session)
    if not mode or mode.name != _ON:
        return None
    replies = store.of_type(session, Reply, start=mode.index.number)
    answers = [r for r in replies if not (r.calls or r.erased) and r.text.strip()]
    listing = [answer for answer in answers if len(_ITEM.findall(answer.text)) >= 2]
    telling = [answer for answer in answers if not answer.text.rstrip().endswith("?")]
    return next(reversed(listing or telling), None)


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
        last = _last_mode(self.recorder.store, self.recorder.session)
        if self.is_planning == bool(last and last.name == _ON):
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
        if not plan or plan.index in standing:
            return
        for index in [index for index, pin in standing.items() if pin.origin == pins.PLAN]:
            recorder.record(pins.unpin(recorder.store, agent.context, index))
        recorder.record(pins.pin(recorder.store, agent.context, plan.index, pins.PLAN))

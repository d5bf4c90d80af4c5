"""Keep a run whose work was all refused, with nobody there to see it, from ending as done."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from memex_cli.bash.purpose import only_looks
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.events import Event, Notice, Stopped
from memex_cli.protocols import Action

_MOST = 10  # Refusals, with nothing allowed, after which more steps are only a cost.
# It also takes the place of the answer, so that a resumed run works on rather than finishing.
_NOTICE = "The run stopped, since its calls were refused. If it goes on, make them again."


@dataclass(frozen=True)
class Refusal:
    """A call that needed approval and was refused unasked."""

    action: Action
    remedy: str  # What the user can do about it.
    of_any_command: bool = False  # It asked for nothing special, so another would fare the same.
    is_hopeless: bool = False  # No command at all can run.


@dataclass
class Refusals(Policy):
    """Fails a run if refusals have blocked its work.

    The gate tells it of each call. One refusal among work that was done stops nothing.
    """

    refused: list[Refusal] = field(default_factory=list)
    allowed: set[str] = field(default_factory=set)  # The effects of those allowed.
    parent: "Refusals | None" = None  # A sub-agent's calls count for its parent too.

    def note_refused(self, refusal: Refusal) -> None:
        self.refused.append(refusal)
        if self.parent:
            self.parent.note_refused(refusal)

    def note_allowed(self, action: Action) -> None:
        if self.parent:
            self.parent.note_allowed(action)
        if "execute" not in self.allowed:  # After that, nothing changes the outcome.
            is_look = action.effect == "execute" and only_looks(action.subject)
            self.allowed.add("read" if is_look else action.effect)

    async def before_request(self, context: Context) -> Sequence[Event]:
        is_hopeless = any(refusal.is_hopeless for refusal in self.refused)
        return self._stop() if is_hopeless or len(self.refused) >= _MOST else ()

    async def before_finish(self, context: Context) -> Sequence[Event]:
        return self._stop()

    async def after_stop(self, context: Context, stop: Stopped) -> Sequence[Event]:
        self.refused = []
        self.allowed = set()
        return ()

    def _stop(self) -> list[Event]:
        blocking = list(filter(self._blocks_the_work, self.refused))
        if not blocking:
            return []
        what = "command" if blocking[-1].of_any_command else "call that needed approval"
        message = f"The task is not done: every {what} was refused. {blocking[-1].remedy}"
        return [Notice(_NOTICE), Stopped("failed", message)]

    def _blocks_the_work(self, refusal: Refusal) -> bool:
        if not refusal.of_any_command:
            return not self.allowed & {"write", "execute", "external"}
        # A question can be answered by reading files, after a `grep` was refused.
        is_made_up_for = "read" in self.allowed and only_looks(refusal.action.subject)
        return "execute" not in self.allowed and (refusal.is_hopeless or not is_made_up_for)

"""Keep a run from ending by accident."""

from collections.abc import Sequence

from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.events import Event, Notice, Reply, Stopped

_TRIES = 3
_AGAIN = {
    "cut": "Your reply was cut off at the output limit. Go on, in smaller pieces.",
    "garbled": "Your tool call could not be read, so nothing was run. Make it again, with the "
    "tool's name and its arguments as valid JSON.",
    "empty": "Your reply was empty. Call a tool, or give your final answer.",
}


class AskAgain(Policy):
    """Asks again after a reply that was cut off, empty or a botched call.

    Such a reply does not mean that the task is done.
    """

    def __init__(self) -> None:
        self._in_a_row = 0
        self._last_step = 0

    async def before_finish(self, context: Context) -> Sequence[Event]:
        reply = context.entries[-1].event
        assert isinstance(reply, Reply)
        if reply.ending == "refused":
            return [Stopped("failed", "The model refused to answer. Reword the task.")]
        fault = "empty" if reply.ending == "complete" and not reply.text.strip() else reply.ending
        earlier = self._in_a_row if self._last_step == reply.step - 1 else 0
        if fault not in _AGAIN:
            return ()
        self._in_a_row = earlier + 1
        self._last_step = reply.step
        if self._in_a_row > _TRIES:
            message = (
                f"The model gave {self._in_a_row} unusable replies in a row (the last: {fault})."
            )
            return [Stopped("failed", f"{message} Try another model.")]
        return [Notice(_AGAIN[fault], sources=(reply.index,))]

"""`--check`: the task is not done until the user's command passes."""

from collections.abc import Sequence

from msgspec.structs import replace

from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.core.context import Context
from memex_cli.core.interruption import is_interrupted
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.events import Checked, Event, FilesChanged, Output, Reply, Stopped, ToolResult
from memex_cli.tools.shell import Shell

_SECONDS = 3600
_TRIES, _IDLE_TRIES = 25, 5  # Answers that fail the check: in all, and with no call between them.


class Check(Policy):
    def __init__(
        self,
        command: str,
        recorder: Recorder,
        shell: Shell,
        checkpoints: Checkpoints,
        needs_change: bool = False,
    ) -> None:
        """With `needs_change`, an answer is checked only if the run has changed a file."""
        self._start = recorder.context.next_index.number if needs_change else 0
        self._recorder = recorder
        self._command = command
        self._shell = shell
        self._checkpoints = checkpoints
        self._idle = self._failures = 0

    async def before_finish(self, context: Context) -> Sequence[Event]:
        if self._start and not self._has_changed_files():
            return ()
        output, changes = await self.run(context)
        return [*self._judge(output, context), *changes]

    def _has_changed_files(self) -> bool:
        store, session = self._recorder.store, self._recorder.session
        for event in store.of_type(session, FilesChanged, ToolResult, start=self._start):
            if isinstance(event, FilesChanged) and not (event.doubt or event.undoes):
                return True
            if isinstance(event, ToolResult) and any(use.changed for use in event.output.files):
                return True
        return False

    async def run(self, context: Context) -> tuple[Output, Sequence[Event]]:
        """Return the check's output, and the events for the files that it changed."""
        watch = self._checkpoints.before_command(self._command, context.step)
        output = await self._shell.run(self._command, context.next_index, _SECONDS)
        output = self._recorder.present(replace(output, status=f"check: {output.status}"))
        return output, self._checkpoints.after(watch, context.step)

    def _judge(self, output: Output, context: Context) -> list[Event]:
        if is_interrupted():
            return [Checked(output), Stopped("interrupted", "Interrupted.")]
        if not output.failed:
            return [Checked(output)]
        lead = f"[memex] The task is not done: the check `{self._command}` fails."
        replies = [entry.event for entry in context.entries if isinstance(entry.event, Reply)]
        output = replace(output, header=f"{lead}\n{output.header}")
        previous = replies[-2] if len(replies) > 1 else replies[0]
        self._idle = 1 if previous.calls else self._idle + 1
        self._failures += 1
        if self._idle < _IDLE_TRIES and self._failures < _TRIES:
            return [Checked(output)]
        message = (
            f"The check still fails ({context.next_index}), "
            f"though the model has answered {self._failures} times."
        )
        return [Checked(output), Stopped("failed", message)]

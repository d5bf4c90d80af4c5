"""The `shell` and `job` tools, and the processes that they leave running."""

import asyncio
import dataclasses
import re
import shlex
import shutil
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from memex_cli.bash.purpose import ends_by_setting_state, view_of
from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.errors import ToolError
from memex_cli.events import Event, Index, JobEnded, Output, Stopped
from memex_cli.protocols import Access, Action, CallContext, Outcome, Tool
from memex_cli.sandbox.hints import UNREACHABLE, explain
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.secrets.redactor import PLACEHOLDER, Redactor
from memex_cli.text import encode, one_line, readable
from memex_cli.tools.jobs import Job
from memex_cli.tools.typed import TypedTool

PATIENCE_SECONDS = 120.0
Seconds = Annotated[float, Meta(ge=0, le=1e9, description="seconds")]
_LONGEST_COMMAND = 126_000  # With its folder, it must fit in the 128 KiB that Linux allows.
_LONG = 2000  # Bytes. Less is shown whole in any view.
_DRAWS = re.compile(rb"\x1b\[|\r(?!\n)")
_NOT_FOUND = 127
_DOES_NOT_LAST = (
    "[Each call is a new shell in the working folder, so cd, export and source do not last. "
    "Give `workdir`, or put them before the command that needs them.]"
)


class ShellCall(Struct):
    """Run a bash command, in a new shell each time. With background, or after 120 seconds without
    a timeout, it goes on as a job."""

    command: str
    workdir: str = ""
    timeout: Seconds = 0
    background: bool = False
    access: Annotated[
        Literal["network", "full"] | None, Meta(description="if it must reach past the sandbox")
    ] = None
    reason: Annotated[str, Meta(description="why it needs that access")] = ""


class JobCall(Struct):
    """Get a job's new output, wait for it or stop it, by the index of its command."""

    index: str
    wait: Seconds = 0
    stop: bool = False


class _ShellTool(TypedTool[ShellCall]):
    """Spells `workdir` out as a `cd`, so that approvals and checkpoints judge the whole of it."""

    def __init__(self, shell: "Shell") -> None:
        super().__init__("shell", "execute", ShellCall, shell.call)
        self._shell = shell

    def prepare(self, arguments: dict[str, Any]) -> Action:
        action = super().prepare(arguments)
        call = self.check(arguments)
        subject, _ = self._shell.lines_of(call)
        return dataclasses.replace(action, subject=subject, reason=one_line(call.reason, 300))


class Shell(Policy):
    """Runs commands, and as a policy ends those that are left when the run stops."""

    def __init__(
        self, sandbox: Sandbox, redactor: Redactor, keeps_jobs: bool = False, is_guest: bool = False
    ) -> None:
        """With `keeps_jobs`, jobs outlive the run. A guest leaves the sandbox open."""
        self._is_guest = is_guest
        self.sandbox = sandbox
        self.keeps_jobs = keeps_jobs
        self.is_read_only = False  # Holds for the model's later commands, except at full access.
        self._redactor = redactor
        self._program = shutil.which("bash") or shutil.which("bash", path="/bin") or "/bin/sh"
        self._jobs: dict[Index, Job] = {}

    def tools(self) -> list[Tool]:
        return [_ShellTool(self), TypedTool("job", "watch", JobCall, self._job)]

    def lines_of(self, call: ShellCall) -> tuple[str, str]:
        """Return a call's command as it is recorded, and as it is run."""
        repository = self.sandbox.repository
        if "\0" in call.workdir:
            raise ToolError("`workdir` holds a NUL character.")
        folder = repository.resolve(call.workdir)
        if not call.workdir or folder == repository.folder:
            return call.command, call.command
        if not (self.sandbox.locate(call.workdir).is_dir() or folder.is_dir()):
            raise ToolError(f"Not run: there is no folder {call.workdir}.")
        name = repository.name(folder)
        name = f"./{name}" if name.startswith(("-", "~")) else name
        recorded = f"cd {shlex.quote(name)}; {call.command}"
        return recorded, f"cd {shlex.quote(str(folder))} || exit; {call.command}"

    async def call(self, call: ShellCall, context: CallContext) -> Outcome:
        placeholder = PLACEHOLDER.search(call.command)
        if placeholder:
            raise ToolError(
                f"Not run: {placeholder[0]} only stands for a secret, and could overwrite the real "
                "one. Have the command read the secret from its file or variable."
            )
        if len(encode(call.command)) > _LONGEST_COMMAND:
            raise ToolError(
                f"Not run: the command is over {_LONGEST_COMMAND:,} bytes. Put its text in a file."
            )
        access = call.access or "sandbox"
        read_only = self.is_read_only and access != "full"
        job = self._start(*self.lines_of(call), context.index, call.timeout, access, read_only)
        patience = None if call.timeout else PATIENCE_SECONDS
        if call.background:
            await job.wait_for_first_lines()
            return Outcome(self._report(job, context.index))
        if job.access == "sandbox":
            await job.wait_unless_stalled(patience, UNREACHABLE)
        else:
            await job.wait(patience)
        output = self._finish(job, context.index)
        if ends_by_setting_state(call.command) and not output.failed:
            output = replace(output, hint=f"{output.hint}\n{_DOES_NOT_LAST}".lstrip())
        return Outcome(output)

    async def run(self, command: str, index: Index, timeout: float) -> Output:
        """Run a command of memex's own in the sandbox, to its end or for `timeout` seconds."""
        job = self._start(command, command, index, timeout, "sandbox", read_only=False)
        await job.wait(None)
        return self._finish(job, index)

    def _start(
        self, subject: str, line: str, index: Index, timeout: float, asked: Access, read_only: bool
    ) -> Job:
        access = self.sandbox.granted(asked)
        process = self.sandbox.start([self._program, "-c", line], access, read_only)
        job = Job(subject, access, read_only, process, self._redactor)
        self._jobs[index] = job
        if timeout:
            job.deadline = asyncio.create_task(job.end_after(timeout))
        return job

    def _finish(self, job: Job, index: Index) -> Output:
        output = self._report(job, index)
        if not job.process.is_alive:
            del self._jobs[index]
        if len(output.data) <= _LONG or output.running:
            return output
        view = view_of(job.command)
        if view == "page" and _DRAWS.search(output.data):  # A page would spell the codes out.
            view = "wide"
        return replace(output, view=view)

    async def _job(self, call: JobCall, context: CallContext) -> Outcome:
        wanted = call.index.strip()
        index = next((i for i in self._jobs if wanted in (i, str(i.number))), None)
        if index is None:
            running = [i for i, job in self._jobs.items() if job.process.exit_code is None]
            raise ToolError(
                f"{wanted} is not a job of this run. Running: {', '.join(running) or 'none'}."
            )
        job = self._jobs[index]
        if call.stop and job.process.is_alive:
            await job.end("stopped")
        await job.wait(call.wait)
        return Outcome(self._report(job, index))

    def record_ends(self, recorder: Recorder, only_failures: bool = False) -> None:
        """Tell the model of the jobs that have ended since it last heard that they were running."""
        for index in self.unsettled:
            job = self._jobs[index]
            code = job.process.exit_code
            if code is not None and (code or not only_failures):
                [event] = recorder.record(JobEnded(recorder.present(self._report(job, index))))
                job.last_report = event.index

    async def after_stop(self, context: Context, stop: Stopped) -> Sequence[Event]:
        if not self.keeps_jobs:
            return await self.end_jobs("ended with the run")
        return self._settle([i for i, job in self._jobs.items() if not job.process.is_alive])

    @property
    def running(self) -> list[tuple[Index, Job]]:
        """The commands that run now, in the foreground too, oldest first. Any thread may ask."""
        return [(index, job) for index, job in self._jobs.copy().items() if job.process.is_alive]

    @property
    def alive(self) -> list[Index]:
        return [index for index, _ in self.running]

    async def stop(self, index: Index) -> None:
        """End a command for the user, if it still runs. The model is told as of any other end."""
        job = self._jobs.get(index)
        if job:
            await job.end("stopped by the user")

    @property
    def unsettled(self) -> list[Index]:
        """The jobs whose end is yet to be recorded."""
        return [index for index, job in self._jobs.items() if job.reported_running]

    def running_commands(self) -> list[str]:
        return [self._jobs[index].command for index in self.alive]

    async def end_jobs(self, why: str) -> list[JobEnded]:
        alive = self.alive
        await asyncio.gather(*(self._jobs[index].end(why) for index in alive))
        if not self._is_guest:
            self.sandbox.close()  # This also ends what has left its process group.
        return self._settle(list(self._jobs), alive)

    def _settle(self, ended: list[Index], killed: Sequence[Index] = ()) -> list[JobEnded]:
        unsettled = {*killed, *(i for i in ended if self._jobs[i].reported_running)}
        outputs = [self._report(self._jobs.pop(index), index) for index in ended]
        return [JobEnded(o) for o in outputs if o.data or o.job in unsettled]

    def _report(self, job: Job, index: Index) -> Output:
        """Report on a job, with what the sandbox has had to do with it."""
        output = job.report(index)
        notes = [output.hint]
        if output.failed or _was_hindered(output):
            notes.append(
                explain(self.sandbox, output.data, job.command, job.access, job.is_read_only)
            )
        if output.exit_code == _NOT_FOUND and b"apply_patch: " in output.data[-200:]:
            notes.append("[apply_patch is no command here. Call your tool for editing instead.]")
        notes += [f"[{problem}]" for problem in self.sandbox.ports.take_problems()]
        refused = self.sandbox.take_refusals()
        notes += [f"[{readable(refusal)}]" for refusal in refused]
        hint = "\n".join(filter(None, notes))
        return replace(output, hint=hint, failed=output.failed or bool(refused))


def _was_hindered(output: Output) -> bool:
    """Whether a command met the sandbox, though it still runs or a pipe hides its exit code."""
    if b": Read-only file system\n" in output.data:
        return True
    return bool(UNREACHABLE.search(output.data[-2000:])) and view_of(output.subject) == "ends"


@dataclasses.dataclass
class JobNews(Policy):
    """Tells the model of a job's end with its next result. A late failure earns it a step."""

    shell: Shell
    recorder: Recorder

    async def before_request(self, context: Context) -> Sequence[Event]:
        self.shell.record_ends(self.recorder)
        return ()

    async def before_finish(self, context: Context) -> Sequence[Event]:
        self.shell.record_ends(self.recorder, only_failures=True)
        return ()

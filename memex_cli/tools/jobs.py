"""A command that the shell has started: waiting for it, ending it, and reporting on it."""

import asyncio
import re
import time
from dataclasses import dataclass, field

from memex_cli.events import Index, Output
from memex_cli.protocols import Access
from memex_cli.sandbox.process import OUTPUT_LIMIT, RECENT, RUNAWAY, Process
from memex_cli.secrets.patterns import KEY_LENGTH
from memex_cli.secrets.redactor import RedactedStream, Redactor
from memex_cli.text import byte_size, decode, printable
from memex_cli.text.terminal import on_screen

FIRST_LINES_SECONDS = 5.0  # The longest wait for a server to start.
LAUNCH_SECONDS = 15.0  # The same, while a script runner has only said what it will start.
SETTLED_SECONDS = 2.0  # A server that has spoken and then been silent so long has started.
STALLED_SECONDS = 3.0  # How long a command may go on after it has found no network.
_POLL_SECONDS = 0.1
_ENDS_IN_BANNER = re.compile(rb"(?m)^(?:[>$] |npm notice run ).*\s*\Z")
_IS_SERVING = re.compile(
    rb"(?i)(?:localhost|\d\.\d+|\]):\d{2,5}\b|\blistening\b|\bready\b|\bport \d"
)


@dataclass
class Job:
    command: str
    access: Access  # What it was granted when it started.
    is_read_only: bool
    process: Process
    redactor: Redactor
    started: float = field(default_factory=time.time)
    deadline: asyncio.Task[None] | None = None
    ending: str = ""  # Why memex ended it, if it did.
    reported_running: bool = False
    last_report: Index | None = None  # Where the model was told of its end, unasked.

    def __post_init__(self) -> None:
        self._stream = RedactedStream(self.redactor)
        self._shown: tuple[object, list[str]] = None, []  # With what they were made from.

    def latest_lines(self, count: int) -> list[str]:
        """Return its last lines, redacted and as a terminal shows them. Any thread may ask.

        The model still gets all of its output.
        """
        has_ended = not self.process.is_alive
        recent = self.process.recent
        source, lines = self._shown
        if source != (recent, has_ended):
            lines = _lines_of(recent, has_ended, self.redactor)
            self._shown = (recent, has_ended), lines
        return lines[max(len(lines) - count, 0) :]

    @property
    def ports(self) -> list[int]:
        """The TCP ports that it, or anything that it started, listens on. Any thread may ask."""
        return self.process.ports

    async def end(self, why: str) -> None:
        if self.process.exit_code is None:
            self.ending = self.ending or why
        await self.process.stop()

    async def end_after(self, seconds: float) -> None:
        if not await self.process.wait(seconds):
            await self.end(f"timed out after {seconds:g} s")

    async def wait(self, seconds: float | None) -> bool:
        """Wait for its end, and say whether it has come. An interruption brings it about."""
        try:
            if await self.process.wait(seconds) and self.deadline:
                await self.deadline  # If it has struck, the rest of the group has yet to end.
        except asyncio.CancelledError:
            # What was printed so far is still evidence. The loop stops once it is recorded.
            await self.end("interrupted")
            return True
        return self.process.exit_code is not None

    async def wait_for_first_lines(self) -> None:
        """Wait until a server says that it is up, falls silent after its first lines, or ends."""
        started = spoke_at = time.monotonic()
        longest = FIRST_LINES_SECONDS
        printed = b""
        while not await self.wait(_POLL_SECONDS):
            now = time.monotonic()
            latest = self.process.latest()
            if latest != printed:
                printed, spoke_at = latest, now
            is_launching = _ENDS_IN_BANNER.search(printed)
            if is_launching:
                longest = LAUNCH_SECONDS
            patience = 2 * _POLL_SECONDS if _IS_SERVING.search(printed) else SETTLED_SECONDS
            has_settled = printed and not is_launching and now - spoke_at >= patience
            if has_settled or now - started >= longest:
                return

    async def wait_unless_stalled(self, seconds: float | None, sign: re.Pattern[bytes]) -> None:
        """Wait as `wait` does, but not for long while its last lines match `sign`."""
        started = clear_at = time.monotonic()
        while not await self.wait(_POLL_SECONDS):
            now = time.monotonic()
            if not sign.search(self.process.latest()):
                clear_at = now
            if now - clear_at >= STALLED_SECONDS or (seconds and now - started >= seconds):
                return

    def report(self, index: Index) -> Output:
        """Return its status, and what it has printed since its last report."""
        process = self.process
        capture = process.take()
        running = self.reported_running = process.exit_code is None
        data, redacted = self._stream.feed(capture.data(), last=not process.is_alive)
        hint = ""
        if process.is_lost:
            status = self.ending or "lost: its sandbox had to be restarted"
        elif process.ran_away:
            status = f"stopped after printing {byte_size(RUNAWAY)}"
        elif running:
            status = "still running"
            hint = f'[Follow it with job(index="{index}", wait=SECONDS).]'
        else:
            status = self.ending or f"exit {process.exit_code}"
        if self.last_report:
            hint = f"[Its last output is in {self.last_report}.]"
        if capture.dropped:
            status += f", incomplete: kept {byte_size(OUTPUT_LIMIT)} of {byte_size(capture.total)}"
        has_failed = self.ending != "stopped" and bool(self.ending or process.exit_code)
        return Output(
            status=status,
            kind="interrupted" if self.ending == "interrupted" else "ran",
            subject=self.command,
            failed=not running and has_failed,
            incomplete=bool(capture.dropped),
            exit_code=process.exit_code,
            job=index,
            running=running,
            data=data,
            redacted=redacted,
            hint=hint,
        )


def _lines_of(recent: bytes, has_ended: bool, redactor: Redactor) -> list[str]:
    stream = RedactedStream(redactor)
    if len(recent) == RECENT:  # It may start within a secret, so its start is only context.
        stream.feed(recent[:KEY_LENGTH], last=False)
        recent = recent[KEY_LENGTH:]
    data, _ = stream.feed(recent, has_ended)
    text = redactor.text(on_screen(decode(data)).text)  # Colours may have split a secret.
    return printable(text).rstrip().splitlines()

"""Run one command in a process group of its own, keeping a bounded amount of what it prints."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from memex_cli.text import byte_size

OUTPUT_LIMIT = 16_000_000
RUNAWAY = 1_000_000_000  # A command that prints this much between two reads is stopped.
_GRACE_SECONDS = 1.0
_READ = 1 << 16


class Capture:
    """The first and last bytes of a stream, `OUTPUT_LIMIT` in all."""

    def __init__(self) -> None:
        self.total = 0
        self._head = bytearray()
        self._tail = bytearray()

    def add(self, data: bytes) -> None:
        half = OUTPUT_LIMIT // 2
        self.total += len(data)
        room = half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-half]

    @property
    def dropped(self) -> int:
        return self.total - len(self._head) - len(self._tail)

    def data(self) -> bytes:
        limit = byte_size(OUTPUT_LIMIT)
        gap = f"\n[memex: {self.dropped:,} bytes not kept here; the limit is {limit}]\n".encode()
        return b"".join([self._head, gap if self.dropped else b"", self._tail])


class Process:
    def __init__(self, child: asyncio.subprocess.Process, pipe: int) -> None:
        self.ran_away = False
        self._child = child
        self._pipe: int | None = pipe
        self._capture = Capture()
        os.set_blocking(pipe, False)
        asyncio.get_running_loop().add_reader(pipe, self._read)

    @classmethod
    async def start(cls, argv: Sequence[str], folder: Path, environ: Mapping[str, str]) -> Self:
        # The pipe is ours, not asyncio's, whose `wait` would also wait for every process that
        # inherits it. A new session has no terminal, so nothing can prompt on the user's.
        reading, writing = os.pipe()
        try:
            child = await asyncio.create_subprocess_exec(
                *argv,
                cwd=folder,
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=writing,
                stderr=writing,
                start_new_session=True,
            )
        except BaseException:
            os.close(reading)
            raise
        finally:
            os.close(writing)
        return cls(child, reading)

    @property
    def exit_code(self) -> int | None:
        code = self._child.returncode
        return 128 - code if code is not None and code < 0 else code

    @property
    def is_alive(self) -> bool:
        """Whether the command, or anything that it left in the background, still runs."""
        return self.exit_code is None or self._pipe is not None or self._signal(0)

    def _read(self) -> bool:
        """Take what the pipe holds, and say whether there may be more."""
        if self._pipe is None:
            return False
        try:
            data = os.read(self._pipe, _READ)
        except BlockingIOError:
            return False
        self._capture.add(data)
        if self._capture.total > RUNAWAY:
            self.ran_away = True
            self._signal(signal.SIGKILL)
        if not data or self.ran_away:
            self._close()
        return bool(data)

    def _close(self) -> None:
        if self._pipe is not None:
            asyncio.get_running_loop().remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None

    def _drain(self) -> None:
        for _ in range(32):  # More than a pipe can hold, yet an end if something keeps writing.
            if not self._read():
                break

    def take(self) -> Capture:
        """Return what has been printed since the last call."""
        self._drain()
        taken, self._capture = self._capture, Capture()
        return taken

    async def wait(self, seconds: float | None) -> bool:
        """Wait for the command itself, not for what it left running; say whether it has ended."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._child.wait(), seconds)
        return self.exit_code is not None

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self._child.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    async def stop(self) -> None:
        """End the whole group, by force if it ignores the request."""
        try:
            self._signal(signal.SIGTERM)
            for _ in range(50):
                if self.exit_code is not None and (self._pipe is None or not self._signal(0)):
                    break
                await asyncio.sleep(_GRACE_SECONDS / 50)
        finally:
            self._signal(signal.SIGKILL)
        await self.wait(_GRACE_SECONDS)
        self._drain()
        self._close()

"""Run commands through a supervisor, keeping a bounded amount of what each prints."""

import asyncio
import errno
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Lock

from memex_cli.errors import SandboxError
from memex_cli.sandbox import listeners
from memex_cli.text import byte_size, one_line

OUTPUT_LIMIT = 16_000_000
RUNAWAY = 1_000_000_000  # A command that prints this much between two reads is stopped.
RECENT = 24_000  # Bytes.
SUPERVISOR = Path(__file__).with_name("supervisor.py")
_GRACE_SECONDS, _START_SECONDS, _LEND_SECONDS = 1.0, 30, 5
_READ = 1 << 16
_FEW_LINES = 600  # Bytes.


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

    def latest(self, size: int) -> bytes:
        return bytes(self._head[-size:] + self._tail[-size:])[-size:]

    def data(self) -> bytes:
        limit = byte_size(OUTPUT_LIMIT)
        gap = f"\n[memex: {self.dropped:,} bytes not kept here; the limit is {limit}]\n".encode()
        return b"".join([self._head, gap if self.dropped else b"", self._tail])


class Process:
    """A command, in a process group of its own."""

    def __init__(self, channel: socket.socket, pipe: int, supervisor: int) -> None:
        self.exit_code: int | None = None
        self.recent = b""  # Its last bytes, taken or not. Any thread may read this.
        self._supervisor = supervisor
        self._pid = 0  # As the supervisor sees it.
        self.ran_away = self.is_lost = False
        self._channel = channel
        self._group_lives = True
        self._pipe: int | None = pipe
        self._capture = Capture()
        self._exited = asyncio.Event()
        os.set_blocking(pipe, False)
        asyncio.get_running_loop().add_reader(pipe, self._read)
        asyncio.get_running_loop().add_reader(channel, self._receive_status)

    @property
    def is_alive(self) -> bool:
        """Whether the command, or anything that it left in the background, still runs."""
        return self._group_lives or self._pipe is not None

    @property
    def ports(self) -> list[int]:
        """The TCP ports that it listens on now. Any thread may ask."""
        is_running = self._pid and self.is_alive
        return listeners.of_command(self._supervisor, self._pid) if is_running else []

    def _receive_status(self) -> None:
        try:
            for line in self._channel.recv(100).strip().split(b"\n"):
                message = json.loads(line)
                if isinstance(message, int):
                    self._pid = message
                else:
                    self.exit_code, self._group_lives = message
            if self.exit_code is None:
                return
        except (OSError, ValueError):  # The supervisor has hung up.
            self._group_lives = False
        if self.exit_code is None:
            self.exit_code = 128 + signal.SIGKILL
            self.is_lost = True
        self._exited.set()
        if not self._group_lives:
            asyncio.get_running_loop().remove_reader(self._channel)
            self._channel.close()

    def _read(self) -> bool:
        """Take what the pipe holds, and say whether there may be more."""
        if self._pipe is None:
            return False
        try:
            data = os.read(self._pipe, _READ)
        except BlockingIOError:
            return False
        self._capture.add(data)
        self.recent = (self.recent + data)[-RECENT:]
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

    def latest(self) -> bytes:
        """Return the last few lines of what `take` would, and leave them there."""
        return self._capture.latest(_FEW_LINES)

    def take(self) -> Capture:
        """Return what has been printed since the last call."""
        self._drain()
        taken, self._capture = self._capture, Capture()
        return taken

    async def wait(self, seconds: float | None) -> bool:
        """Wait for the command itself, not for what it left running; say whether it has ended."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._exited.wait()
        return self.exit_code is not None

    def _signal(self, number: int) -> None:
        with suppress(OSError):
            self._channel.sendall(b"%d\n" % number)

    async def stop(self) -> None:
        """End the whole group, by force if it ignores the request."""
        try:
            self._signal(signal.SIGTERM)
            await self._wait_for_group()
        finally:
            self._signal(signal.SIGKILL)
        await self._wait_for_group()
        self._drain()
        self._close()

    async def _wait_for_group(self) -> None:
        for _ in range(100):
            if self._group_lives:
                await asyncio.sleep(_GRACE_SECONDS / 100)


class Supervisor:
    """A running `supervisor.py`, inside whatever confinement the `wrapper` command sets up."""

    def __init__(self, wrapper: Sequence[str] = ()) -> None:
        self._control, theirs = socket.socketpair()
        self._line, their_line = socket.socketpair()
        self._line_lock = Lock()
        descriptors = [theirs.fileno(), their_line.fileno()]
        if sys.platform == "linux":  # Its greeting then comes with its pid, as memex sees it.
            self._control.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        program = [os.path.realpath(sys.executable), "-ISX", "utf8", str(SUPERVISOR)]
        with theirs, their_line:
            self._child = subprocess.Popen(
                [*wrapper, *program, *map(str, descriptors)],
                cwd="/",
                env={
                    name: os.environ[name] for name in os.environ if name.endswith("LIBRARY_PATH")
                },
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=descriptors,
                start_new_session=True,
            )
        self._control.settimeout(_START_SECONDS)
        self._line.settimeout(_LEND_SECONDS)
        with suppress(OSError):
            greeting, sender, *_ = self._control.recvmsg(100, 100)
            self.pid: int = struct.unpack_from("i", sender[0][2])[0] if sender else self._child.pid
            if greeting:
                return
        raise SandboxError(one_line(self.close(), 300) or "It did not start.")

    @property
    def is_alive(self) -> bool:
        return self._child.poll() is None

    @property
    def is_idle(self) -> bool:
        """Whether nothing that it started still runs, not even a daemon that left its group."""
        import psutil

        with suppress(psutil.Error):
            family = psutil.Process(self._child.pid).children(recursive=True)
            return all(str(SUPERVISOR) in member.cmdline() for member in family)
        return False

    def start(
        self,
        argv: Sequence[str],
        folder: Path,
        environ: Mapping[str, str],
        dialogue: Sequence[int] = (),
    ) -> Process:
        """Start a command.

        With `dialogue`, descriptors for its input and output, only its errors are captured.
        """
        channel, theirs = socket.socketpair()
        reading, writing = os.pipe()
        request = json.dumps({"argv": argv, "folder": str(folder), "environ": environ})
        try:
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno(), writing, *dialogue])
                self._await_receipt()
            channel.sendall(request.encode() + b"\n")
        except OSError:
            channel.close()
            os.close(reading)
            raise
        finally:
            os.close(writing)
        return Process(channel, reading, self.pid)

    def new_socket(self, family: socket.AddressFamily) -> socket.socket:
        """Return a TCP socket of its network. Any thread may ask."""
        with self._line_lock:
            self._line.sendall(bytes([family]))
            try:
                answer, descriptors, *_ = socket.recv_fds(self._line, 1, 1)
            except TimeoutError:
                self._line.shutdown(socket.SHUT_WR)  # A late one would be taken for the next.
                raise
        if not descriptors:
            number = answer[0] if answer else errno.EPIPE
            raise OSError(number, os.strerror(number))
        return socket.socket(fileno=descriptors[0])

    def _await_receipt(self) -> None:
        """Wait until it holds the descriptors. macOS loses one that is closed while in flight."""
        try:
            receipt = self._control.recv(1)
        except TimeoutError:
            self._child.kill()  # A late receipt would be taken for the next command's.
            raise
        if not receipt:
            raise BrokenPipeError("The supervisor of commands has ended.")

    def close(self) -> str:
        """End it and all that it started, and return what it complained of."""
        self._control.close()
        self._line.close()
        try:
            _, errors = self._child.communicate(timeout=5 * _GRACE_SECONDS)
            return errors.decode(errors="replace")
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
            return ""

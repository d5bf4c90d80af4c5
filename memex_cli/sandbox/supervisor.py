"""A small program that starts commands for memex, and ends them all once memex is gone.

It is the first process of a sandbox, so its commands share one loopback and can signal each other.
It may import only the standard library. memex sends it two descriptors for each command: a channel
and the pipe for the output. On the channel memex writes the command and then signal numbers, as
lines of JSON; this program answers with the pid and the exit code, and hangs up once all is gone.
Two more descriptors, if they are sent, become the command's standard input and standard output.
It acknowledges the descriptors with one byte, and only then does memex close its own copies.
On a second line, memex names an address family and gets a new socket of the sandbox's network.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

_POLL_SECONDS, _GRACE_SECONDS = 0.05, 0.3
_PR_SET_CHILD_SUBREAPER = 36


class Command:
    def __init__(self, channel: socket.socket, output: int, *dialogue: int) -> None:
        self.channel = channel
        self.child: subprocess.Popen[bytes] | None = None
        self._output = output
        self._dialogue = dialogue
        self._unread = b""

    def read(self) -> bool:
        """Act on what memex has written, and say whether it is still there."""
        try:
            data = self.channel.recv(1 << 16)
        except OSError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for message in map(json.loads, lines):
            if isinstance(message, int):
                self.signal(message)
            elif not self._start(**message):
                return False
        return bool(data)

    def _start(self, argv: list[str], folder: str, environ: dict[str, str]) -> bool:
        stdin, stdout = self._dialogue or (subprocess.DEVNULL, self._output)
        try:
            # A new session has no terminal, so nothing can prompt on the user's.
            self.child = subprocess.Popen(
                argv,
                cwd=folder,
                env=environ,
                stdin=stdin,
                stdout=stdout,
                stderr=self._output,
                start_new_session=True,
            )
            self._tell(self.child.pid)
        except (OSError, ValueError) as error:
            with suppress(OSError):
                os.write(self._output, f"Cannot start the command: {error}\n".encode()[:4000])
            self.report(126)
        for descriptor in (self._output, *self._dialogue):
            os.close(descriptor)
        return self.child is not None

    def signal(self, number: int) -> bool:
        """Signal the whole group, and say whether there still is one."""
        with suppress(OSError):
            if self.child:
                os.killpg(self.child.pid, number)
                return True
        return False

    def report(self, code: int) -> None:
        if self.child:
            self.child.returncode = code
        self._tell([code, self.signal(0)])

    def _tell(self, message: object) -> None:
        with suppress(OSError):
            self.channel.sendall(json.dumps(message).encode() + b"\n")

    @property
    def has_exited(self) -> bool:
        return self.child is not None and self.child.returncode is not None


def reap(commands: list[Command]) -> bool:
    """Collect the dead, adopted orphans too, and say whether any child is left."""
    try:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                break
            code = os.waitstatus_to_exitcode(status)
            for command in commands:
                if command.child and command.child.pid == pid and not command.has_exited:
                    command.report(128 - code if code < 0 else code)
    except ChildProcessError:
        return False
    return True


def lend_socket(line: socket.socket) -> None:
    """Answer with a new socket, or with the number of the error. Close a line that has ended."""
    try:
        family = line.recv(1)[0]
        try:
            with socket.socket(family) as made:
                socket.send_fds(line, [b"\0"], [made.fileno()])
        except OSError as error:
            line.sendall(bytes([error.errno or 0]))
    except (OSError, IndexError):
        line.close()


def serve(control: socket.socket, line: socket.socket, commands: list[Command]) -> None:
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    control.sendall(b"ready")
    while True:
        wait = _POLL_SECONDS if any(command.has_exited for command in commands) else None
        sources = [control, line, woken, *(command.channel for command in commands)]
        ready = select.select([one for one in sources if one.fileno() >= 0], [], [], wait)[0]
        if line in ready:
            lend_socket(line)
        if woken in ready:
            woken.recv(4096)
        reap(commands)
        for command in list(commands):
            hung_up = command.channel in ready and not command.read()
            if hung_up or (command.has_exited and not command.signal(0)):
                command.signal(signal.SIGKILL if hung_up else 0)
                command.channel.close()
                commands.remove(command)
        if control in ready:
            _, descriptors, _, _ = socket.recv_fds(control, 1, 4)
            if not descriptors:
                return
            commands.append(Command(socket.socket(fileno=descriptors[0]), *descriptors[1:]))
            with suppress(OSError):
                control.sendall(b".")


def children() -> list[int]:
    """List this process's children on Linux, where those include every orphaned descendant."""
    found = []
    for name in os.listdir("/proc") if sys.platform == "linux" else ():  # noqa: PTH208
        with suppress(OSError, ValueError), open(f"/proc/{int(name)}/stat", "rb") as file:  # noqa: PTH123
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def end_all(commands: list[Command]) -> None:
    started = time.monotonic()
    number = signal.SIGTERM
    while reap(commands) or any(command.signal(0) for command in commands):
        for command in commands:
            command.signal(number)
        for child in children():
            with suppress(OSError):
                os.kill(child, number)
        time.sleep(_POLL_SECONDS / 5)
        if time.monotonic() - started > 10 * _GRACE_SECONDS:
            return  # It is stuck in the kernel, or belongs to another user.
        if time.monotonic() - started > _GRACE_SECONDS:
            number = signal.SIGKILL


def main() -> None:
    # The first process of a namespace is immune from within to signals that it does not handle.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux" and os.getpid() != 1:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    commands: list[Command] = []
    try:
        control, line = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
        serve(control, line, commands)
    finally:
        end_all(commands)


if __name__ == "__main__":
    main()

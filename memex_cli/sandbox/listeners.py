"""Find the TCP ports that commands listen on."""

import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

_LISTENING = "0A"
_IN_USE = re.compile(r"TCP6?: inuse (\d+)")
_TRUSTED_SECONDS = 5
_ANYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Address(NamedTuple):
    host: str
    port: int

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET


def of_sandbox(supervisor: int) -> list[Address]:
    """Return where to reach each listener in a sandbox on Linux, given its supervisor's pid.

    The sandbox's own /proc lists only its processes, so an idle one costs next to nothing.
    """
    return _addresses(supervisor, [one for one in _processes(supervisor) if one.name != "1"])


def of_command(supervisor: int, pid: int) -> list[int]:
    """Return the ports of a command and all that it started. `pid` is as the supervisor sees it."""
    if sys.platform != "linux":
        return _without_proc(pid)
    members = []
    children: dict[int, list[Path]] = {}
    for process in _processes(supervisor):
        with suppress(OSError, ValueError):
            _, parent, _, session, *_ = (process / "stat").read_bytes().rpartition(b")")[2].split()
            if int(session) == pid:
                members.append(process)
            else:
                children.setdefault(int(parent), []).append(process)
    for member in members:  # It grows by those that have a session of their own.
        members += children.pop(int(member.name), [])
    return sorted({address.port for address in _addresses(supervisor, members)})


def _without_proc(session: int) -> list[int]:
    import psutil

    ports: set[int] = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session:
                sockets = psutil.Process(pid).net_connections("tcp")
                ports.update(
                    one.laddr[1] for one in sockets if one.laddr and one.status == "LISTEN"
                )
    return sorted(ports)


def _processes(supervisor: int) -> list[Path]:
    return [one for one in _entries(Path(f"/proc/{supervisor}/root/proc")) if one.name.isdigit()]


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:  # The process has ended.
        return []


def _addresses(supervisor: int, processes: list[Path]) -> list[Address]:
    held = set()
    for process in processes:
        for descriptor in _entries(process / "fd"):
            with suppress(OSError):
                held.add(descriptor.readlink().name)
    sockets = frozenset(name for name in held if name.startswith("socket:"))
    return _listening(supervisor, sockets, _stamp(supervisor)) if sockets else []


def _stamp(pid: int) -> tuple[object, ...]:
    """Return what changes when a socket that is already held starts to listen."""
    counts = []
    for name in ("sockstat", "sockstat6"):
        with suppress(OSError):
            counts += _IN_USE.findall(Path(f"/proc/{pid}/net/{name}").read_text())
    return *counts, time.monotonic() // _TRUSTED_SECONDS  # Two changes may cancel out.


@lru_cache(32)
def _listening(pid: int, sockets: frozenset[str], stamp: object) -> list[Address]:
    """Pick out the listeners. The kernel walks a table of the whole machine's to list them."""
    return [address for inode, address in _table(pid) if f"socket:[{inode}]" in sockets]


def _table(pid: int) -> Iterator[tuple[str, Address]]:
    """Yield each socket that listens in a process's network, with its inode."""
    for name, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/net/{name}").read_text().splitlines():
                _, local, _, state, _, _, _, _, _, inode, *_ = line.split()
                if state == _LISTENING:
                    digits, port = local.split(":")
                    words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
                    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
                    host = socket.inet_ntop(family, packed)
                    yield inode, Address(_ANYWHERE.get(host, host), int(port, 16))

"""Make a port that a confined command listens on answer at localhost, wherever that is asked.

On Linux a sandbox with no network has a loopback of its own. memex listens on the same port of the
other loopbacks, the machine's included, and relays the bytes. A relay leads only to a socket that a
confined command holds, and no socket of the machine's is ever handed to a sandbox.
"""

import errno
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from threading import Event, Lock, Semaphore, Thread

from memex_cli.sandbox import listeners
from memex_cli.sandbox.listeners import Address
from memex_cli.sandbox.process import Supervisor

_Network = Supervisor | None  # A sandbox's own, or None for the machine's.
_Route = tuple[_Network, _Network, tuple[Address, ...]]  # From, to, and the listeners of one port.

_POLL_SECONDS, _CONNECT_SECONDS = 0.25, 10
_MOST_PORTS, _MOST_CONNECTIONS = 32, 200  # So that no command can use up memex's descriptors.
_LOOPBACKS = ("127.0.0.1", "::1")
_NO_SUCH_LOOPBACK = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


class Ports:
    """Keeps the relays in step with what listens. Its threads serve while the agent is busy."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._networks: dict[Supervisor, _Network] = {}
        self._relays: dict[_Route, _Relay] = {}
        self._slots = Semaphore(_MOST_CONNECTIONS)
        self._named: set[int] = set()
        self._untold: list[str] = []
        self._lock = Lock()
        self._closed = Event()

    def add(self, sandbox: Supervisor, has_network: bool) -> None:
        with self._lock:
            if not self._networks:
                self._closed = Event()
                Thread(target=self._poll, args=[self._closed], daemon=True).start()
            self._networks[sandbox] = None if has_network else sandbox

    def remove(self, sandbox: Supervisor) -> None:
        with self._lock:
            self._networks.pop(sandbox, None)
            if not self._networks:
                self._closed.set()
        self.refresh()

    def take_problems(self) -> list[str]:
        """Return a sentence for each port that the machine has newly refused."""
        self.refresh()
        with self._lock:
            taken, self._untold = self._untold, []
        return taken

    def _poll(self, closed: Event) -> None:
        while not closed.wait(_POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        problems = []
        with self._lock:
            routes = self._routes()
            for route in self._relays.keys() - set(routes):
                self._relays.pop(route).close()
            for route in (one for one in routes if one not in self._relays):
                origin, _, [(_, port), *_] = route
                try:
                    self._relays[route] = _Relay(route, self._slots)
                except OSError as error:  # It is tried again, since the port may come free.
                    if origin is None and port not in self._named:
                        self._named.add(port)
                        problems.append(_problem(port, error))
            self._untold += problems
        for problem in problems:
            self._warn(problem)

    def _routes(self) -> list[_Route]:
        networks = {None, *self._networks.values()}
        routes: list[_Route] = []
        for sandbox, own in self._networks.items():
            others = networks - {own}
            found = sorted(set(listeners.of_sandbox(sandbox.pid))) if others else []
            for port in sorted({address.port for address in found})[:_MOST_PORTS]:
                targets = tuple(address for address in found if address.port == port)
                routes += [(origin, own, targets) for origin in others]
        return routes


def _problem(port: int, error: OSError) -> str:
    why = "is already taken" if error.errno == errno.EADDRINUSE else f"is refused ({error})"
    return (
        f"Port {port} {why} on this machine, so a browser at localhost:{port} does not reach the "
        "server in the sandbox. Another port would."
    )


def _socket_in(network: _Network, address: Address) -> socket.socket:
    return network.new_socket(address.family) if network else socket.socket(address.family)


class _Relay:
    """Listens on a port of both loopback addresses, or raises and listens on neither.

    A browser tries both for `localhost`, so holding one would take over from the user's server.
    """

    def __init__(self, route: _Route, slots: Semaphore) -> None:
        origin, self._network, self._targets = route
        self._slots = slots
        self._doors = []
        with ExitStack() as stack:
            for address in (Address(host, self._targets[0].port) for host in _LOOPBACKS):
                try:
                    door = stack.enter_context(_socket_in(origin, address))
                    door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    door.bind(address)
                    self._doors.append(door)
                except OSError as error:
                    if error.errno not in _NO_SUCH_LOOPBACK:
                        raise
            for door in self._doors:
                door.listen()
            stack.pop_all()
        for door in self._doors:
            Thread(target=self._accept, args=[door], daemon=True).start()

    def close(self) -> None:
        """Free the port. Open connections go on until either side ends them."""
        for door in self._doors:
            with door, suppress(OSError):
                door.shutdown(socket.SHUT_RDWR)  # Closing alone would leave `accept` waiting.

    def _accept(self, door: socket.socket) -> None:
        target = min(self._targets, key=lambda address: address.family != door.family)
        with suppress(OSError):
            while True:
                client, _ = door.accept()
                self._slots.acquire()
                Thread(target=self._serve, args=[client, target], daemon=True).start()

    def _serve(self, client: socket.socket, target: Address) -> None:
        with client, suppress(OSError), _socket_in(self._network, target) as server:
            server.settimeout(_CONNECT_SECONDS)
            server.connect(target)
            server.settimeout(None)
            back = Thread(target=_copy, args=[server, client], daemon=True)
            back.start()
            _copy(client, server)
            back.join()
        self._slots.release()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    """Pass on bytes, and then their end. After a failure, the other direction ends too."""
    how = socket.SHUT_RDWR
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
        how = socket.SHUT_WR
    with suppress(OSError):
        sink.shutdown(how)

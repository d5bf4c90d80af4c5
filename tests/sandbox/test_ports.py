"""Servers that the agent starts, as the user and the agent's later commands find them."""

import os
import shlex
import socket
import sys

import psutil
import pytest

from memex_cli.sandbox import listeners
from tests.support.harness import needs_sandbox, wait_until
from tests.support.shells import free_port, open_terminal, until

PYTHON = f"{shlex.quote(sys.executable)} -IS"
pytestmark = needs_sandbox
# It speaks first, echoes for as long as the client writes, and has the last word.
SERVER = """
import socket, sys
host, port = sys.argv[1], int(sys.argv[2])
family = socket.AF_INET6 if ":" in host else socket.AF_INET
server = socket.create_server((host, port), family=family)
print("listening")
while True:
    with server.accept()[0] as client:
        client.sendall(b"hello")
        while data := client.recv(65536):
            client.sendall(data)
        client.sendall(b"bye")
"""


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


LOOPBACKS = ["127.0.0.1", "::1"] if has_ipv6() else ["127.0.0.1"]


async def serve(terminal, port, host="127.0.0.1", **arguments):
    (terminal.sandbox.repository.root / "server.py").write_text(SERVER)
    job = await terminal.start(f"{PYTHON} server.py {host} {port}", **arguments)
    await until(lambda: job.ports == [port])
    return job


def greeting(port):
    """A command that prints the first words of a server."""
    return f"head -c 5 </dev/tcp/127.0.0.1/{port}"


def bound(port):
    """The addresses at which this process listens on a port."""
    sockets = psutil.Process().net_connections("tcp")
    return sorted(s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port)


def converse(host, port):
    with socket.create_connection((host, port), timeout=30) as client, client.makefile("rb") as got:
        assert got.read(5) == b"hello"
        for message in (b"ping", os.urandom(50_000)):
            client.sendall(message)
            assert got.read(len(message)) == message
        client.shutdown(socket.SHUT_WR)
        assert got.read() == b"bye"


@pytest.mark.parametrize("host", [*LOOPBACKS, "0.0.0.0"])
async def test_the_user_reaches_a_dev_server_on_loopback_for_as_long_as_it_listens(project, host):
    port = free_port()
    async with open_terminal(project) as terminal:
        job = await serve(terminal, port, host)
        wait_until(lambda: bound(port) == LOOPBACKS)  # The agent's own loop is held meanwhile.
        for loopback in LOOPBACKS:
            converse(loopback, port)
        await job.end("stopped")
        wait_until(lambda: not bound(port))
        assert job.ports == [] and terminal.warnings == []


async def test_the_port_is_freed_with_the_sandbox(project):
    port = free_port()
    async with open_terminal(project) as terminal:
        await serve(terminal, port)
        wait_until(lambda: bound(port))
        terminal.sandbox.close()
        assert not bound(port)


async def test_a_server_with_network_is_reached_by_both_and_opens_no_other_port(project):
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as users:
        async with open_terminal(project) as terminal:
            job = await serve(terminal, port, access="network")
            converse("127.0.0.1", port)
            assert await terminal.passes(greeting(port)) == "hello"
            refused = await terminal.run(f": </dev/tcp/127.0.0.1/{users.getsockname()[1]}")
            assert b"Connection refused" in refused.data
            await job.end("stopped")
            with socket.create_server(("127.0.0.1", port)):  # The user takes the port over.
                assert (await terminal.run(f": </dev/tcp/127.0.0.1/{port}")).failed


async def test_a_server_with_full_access_has_its_ports_listed_but_not_relayed(project):
    port = free_port()
    async with open_terminal(project) as terminal:
        job = await serve(terminal, port, access="full")
        assert (await terminal.run(greeting(port))).failed
        assert listeners._without_proc(job.process._pid) == [port]


async def test_a_job_is_still_reached_when_read_only_and_once_network_is_granted(project):
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as users:
        async with open_terminal(project) as terminal:
            await serve(terminal, port)
            terminal.shell.is_read_only = True
            assert await terminal.passes(greeting(port)) == "hello"
            terminal.shell.is_read_only = False
            terminal.sandbox.network = True
            assert await terminal.passes(greeting(port)) == "hello"
            await terminal.passes(f": </dev/tcp/127.0.0.1/{users.getsockname()[1]}")
            converse("127.0.0.1", port)


async def test_a_server_can_be_started_again_at_once_with_network(project):
    port = free_port()
    async with open_terminal(project) as terminal:
        job = await serve(terminal, port)
        assert await terminal.passes(greeting(port), access="network") == "hello"
        await job.end("stopped")
        await serve(terminal, port, access="network")


@pytest.mark.parametrize("held", LOOPBACKS)
async def test_a_port_that_is_taken_is_named_once_and_used_when_it_comes_free(project, held):
    port = free_port()
    project.write("server.py", SERVER)
    async with open_terminal(project) as terminal:
        with socket.create_server((held, port), family=listeners.Address(held, port).family):
            started = f"{PYTHON} server.py 127.0.0.1 {port} & until {greeting(port)}; do :; done"
            first, second = await terminal.run(started), await terminal.run(greeting(port))
            assert f"Port {port} is already taken" in first.hint and not first.failed
            assert (second.data, second.hint) == (b"hello", "")
            assert bound(port) == [held]
        wait_until(lambda: bound(port) == LOOPBACKS)
        converse(held, port)
        [warning] = terminal.warnings
        assert f"Port {port} is already taken" in warning


async def test_each_job_has_its_own_ports_even_from_a_child_in_a_new_session(project):
    async with open_terminal(project) as terminal:
        first = free_port()
        one = await serve(terminal, first)
        wait_until(lambda: bound(first))
        second = free_port()
        other = await terminal.start(f"setsid {PYTHON} server.py 127.0.0.1 {second} & wait")
        await until(lambda: other.ports == [second])
        assert one.ports == [first]

"""Carry JSON-RPC messages, one to a line, and answer those that are malformed.

The package's own transport has no limit on a line, and drops some bad messages with no answer.
Threads do the reading and the writing here, so an editor that stops reading holds up no run.
"""

import asyncio
import json
import re
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, BinaryIO

from acp import RequestError

from memex_cli.text import byte_size

LONGEST_LINE = 64_000_000  # Bytes.
_LAST_WRITE_SECONDS = 5
_ID = re.compile(rb'(?:\A\s*\{[^{]*?|,\s*(?=[^{}]*\}\s*\Z))"id"\s*:\s*(-?\d{1,20}|"[\w .:-]*")')

Message = dict[str, Any]


class Wire:
    """A transport for the `acp` package. It must be made on the loop that uses it."""

    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[Message | None] = asyncio.Queue()
        self._outgoing: SimpleQueue[Message | None] = SimpleQueue()
        self._held: dict[str, list[Message]] = {}  # By session.
        self._unanswered = 0
        self._writer = Thread(target=self._write, args=(sink,), daemon=True)
        self._writer.start()
        Thread(target=self._read, args=(source,), daemon=True).start()

    async def receive(self) -> Message | None:
        message = await self._incoming.get()
        if message and "method" in message and "id" in message:
            self._unanswered += 1
        return message

    async def send(self, message: Message) -> None:
        self._outgoing.put(message)
        if "method" not in message:
            self._unanswered -= 1
            for update in self._held.pop((message.get("result") or {}).get("sessionId", ""), ()):
                self._outgoing.put(update)

    def update(self, session_id: str, update: Message) -> None:
        """Send an update with no wait, so that all keep the order of their events."""
        params = {"sessionId": session_id, "update": update}
        message = {"jsonrpc": "2.0", "method": "session/update", "params": params}
        if session_id in self._held:
            self._held[session_id].append(message)
        else:
            self._outgoing.put(message)

    def hold(self, session_id: str) -> None:
        """Keep a new session's updates back until a response has told the editor its id."""
        self._held[session_id] = []

    def hang_up(self) -> None:
        """End the input. Any thread may."""
        self._deliver(None)

    async def answered(self) -> None:
        """Wait until every request that was received has its response."""
        while self._unanswered:
            await asyncio.sleep(0.01)

    async def close(self) -> None:
        self._outgoing.put(None)
        self._writer.join(_LAST_WRITE_SECONDS)

    def _deliver(self, message: Message | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._incoming.put_nowait, message)

    def _read(self, source: BinaryIO) -> None:
        with suppress(OSError):
            while line := source.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
                    why = f"The message is over {byte_size(LONGEST_LINE)}, which is the limit."
                    self._refuse(_skip_rest(line, source), RequestError(-32600, why))
                elif line.strip():
                    self._take(line)
        self.hang_up()

    def _take(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode())
        except (ValueError, RecursionError) as error:
            self._refuse(None, RequestError(-32700, f"The line is not JSON in UTF-8: {error}"))
            return
        fault = _fault_of(message)
        if not fault:
            self._deliver(message)
            return
        refusal = RequestError(-32600, f"Invalid request: {fault}.")
        given = message if isinstance(message, dict) else {}
        number = given.get("id") if _is_id(given.get("id")) else None
        if "method" not in given and given.keys() & {"result", "error"}:
            # It was meant to answer a request of ours, which would otherwise wait for ever.
            self._deliver({"id": number, "error": refusal.to_error_obj()})
            number = None
        self._refuse(number, refusal)

    def _refuse(self, number: object, error: RequestError) -> None:
        self._outgoing.put({"jsonrpc": "2.0", "id": number, "error": error.to_error_obj()})

    def _write(self, sink: BinaryIO) -> None:
        try:
            with sink:
                for message in iter(self._outgoing.get, None):
                    sink.write(json.dumps(message).encode() + b"\n")
                    sink.flush()
        except OSError:
            self.hang_up()


def _is_id(value: object) -> bool:
    return value is None or type(value) in (int, str)


def _fault_of(message: object) -> str:
    """Say what keeps a value from being a request, a notification or a response."""
    if not isinstance(message, dict):
        return "a message is one JSON object"
    if message.get("jsonrpc") != "2.0":
        return '`jsonrpc` must be "2.0"'
    if not _is_id(message.get("id")):
        return "`id` must be a string or a whole number"
    if "method" in message:
        return "" if isinstance(message["method"], str) else "`method` must be a string"
    if "id" in message and ("result" in message or isinstance(message.get("error"), dict)):
        return ""
    return "it has no `method`, and is no response"


def _skip_rest(start: bytes, source: BinaryIO) -> object:
    """Pass over the rest of a line. Return its id, if that stands before or after its params."""
    end = start[-200:]
    while not end.endswith(b"\n") and (piece := source.readline(1 << 20)):
        end = (end + piece)[-200:]
    found = _ID.search(start[:200] + end)
    with suppress(ValueError):
        return json.loads(found[1]) if found else None
    return None

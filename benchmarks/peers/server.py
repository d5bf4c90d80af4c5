"""A scripted model in OpenAI's chat format, which times the agent and not itself."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

LINES = 60
_SEARCHED = 30_000  # Bytes at the end of a request, which hold the tools and its last message.
# Each line has a name that no other has, which is the most work for memex's index of names.
_LINE = "step_{step}_case_{line} checked the cache and found nothing to rebuild"
Json = dict[str, Any]


@dataclass
class Script:
    """Asks for `steps` commands, then ends the task."""

    steps: int
    tool: str
    last_command: str = ""  # For an agent that ends a task by a command and not by an answer.
    writes: bool = False
    while_waiting: Callable[[int], None] = lambda step: None
    arrived: list[float] = field(default_factory=list)
    answered: list[float] = field(default_factory=list)
    unseen: int = 0  # Steps whose output was not in the next request.
    rewrites: int = 0  # Requests that were shorter than the one before.
    _size: int = 0
    _summaries: set[int] = field(default_factory=set)  # The requests that asked for one.

    @property
    def gaps(self) -> list[float]:
        """For each step, the seconds from the end of its reply to the next step's whole request.

        If a summary was asked for in between, the server's own time for that is left out.
        """
        gaps = [0.0]
        pairs = zip(self.answered, self.arrived[1:], strict=False)
        for number, (answered, arrived) in enumerate(pairs, 1):
            gaps[-1] += arrived - answered
            if number not in self._summaries:
                gaps.append(0)
        return gaps[: self.steps]

    def message(self, body: bytes) -> Json:
        """Note a request, and return the reply to it."""
        if b"Call no tool" in body[-_SEARCHED:]:
            self._summaries.add(len(self.arrived) - 1)
            return {"role": "assistant", "content": "The steps so far have run.\nShow: nothing"}
        done = len(self.arrived) - 1 - len(self._summaries)
        if 0 < done <= self.steps:
            if body.rfind(_LINE.format(step=done, line=LINES).encode()) < 0:
                self.unseen += 1
            if len(body) < self._size:
                self.rewrites += 1
        self._size = len(body)
        self.while_waiting(done)
        command = self._command(done + 1) if done < self.steps else self.last_command
        if not command:
            return {"role": "assistant", "content": "All the steps have run."}
        function = {"name": self.tool, "arguments": json.dumps({"command": command})}
        call = {"index": 0, "id": f"call_{done:024}", "type": "function", "function": function}
        return {"role": "assistant", "content": f"Step {done + 1}.", "tool_calls": [call]}

    def _command(self, step: int) -> str:
        printing = f"seq -f '{_LINE.format(step=step, line='%g')}' {LINES}"
        return f"{printing} | tee out_{step % 50}.txt" if self.writes else printing


def _response(message: Json, body: bytes) -> bytes:
    tokens = len(body) // 4
    usage = {"prompt_tokens": tokens, "completion_tokens": 40, "total_tokens": tokens + 40}
    ending = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    head = {"id": "chatcmpl-scripted", "created": 1, "model": "scripted"}
    # The request is not parsed, so that the server takes no core from the agent.
    if b'"stream":true' in body or b'"stream": true' in body:
        head["object"] = "chat.completion.chunk"
        chunks = [
            head | {"choices": [{"index": 0, "delta": message}]},
            head | {"choices": [ending | {"delta": {}}]},
            head | {"choices": [], "usage": usage},
        ]
        kind = "text/event-stream"
        text = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
    else:
        whole = {"object": "chat.completion", "choices": [ending | {"message": message}]}
        kind, text = "application/json", json.dumps(head | whole | {"usage": usage})
    return _http(kind, text)


def _last_words_of_claude() -> bytes:
    """Only its start is timed, so this format needs no calls."""
    events = [
        {"type": "message_start", "message": {}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": "Done."},
        },
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return _http("text/event-stream", text)


def _http(kind: str, text: str) -> bytes:
    headers = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
    return (headers + text).encode()


@contextmanager
def serving(script: Script) -> Iterator[str]:
    """Serve a script on the loopback, and yield its address."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            script.arrived.append(time.perf_counter())
            response = _response(script.message(body), body)
            response = _last_words_of_claude() if self.path.endswith("/messages") else response
            # Read before the one write, which can hand this core to the agent that it wakes.
            script.answered.append(time.perf_counter())
            self.wfile.write(response)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()

"""A strict model server on loopback. It refuses what providers do, and counts tokens its way."""

import json
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import tiktoken

from memex_cli.text.tokens import litellm_file
from tests.support.script import Answer, Script
from tests.support.wire import FORMATS, RejectedError, check_pairing, sse


@dataclass
class Fault:
    status: int
    message: str = "Something went wrong."
    headers: dict = field(default_factory=dict)
    details: list = field(default_factory=list)  # As Google's errors have.
    code: str = ""  # As OpenAI's have.


@dataclass
class Broken:
    """A stream that stops before its last event: it closes, hangs, or reports an error."""

    answer: Answer
    hang: bool = False
    error: dict | None = None


@dataclass
class Slow:
    """A stream that holds its last event back for a while, and only pings meanwhile."""

    answer: Answer
    seconds: float


@dataclass
class Held:
    """A whole stream, after which the connection stays open."""

    answer: Answer


@dataclass
class Plain:
    """One JSON value with status 200, in place of a stream."""

    value: dict


@dataclass
class Raw:
    """A body as it is given, piece by piece, with a pause after each. It may have no end."""

    pieces: Iterable[str]
    pause: float = 0
    content_type: str = "text/event-stream"


@dataclass
class Seen:
    number: int
    body: dict
    headers: dict
    blocks: list
    tokens: int
    cached: int
    extends: bool  # Whether it begins with all of the request before.

    @property
    def text(self):
        return "\n".join(block.text for block in self.blocks[2:])


@cache
def _o200k():
    folder = str(litellm_file("litellm_core_utils/tokenizers"))
    with patch.dict(os.environ, TIKTOKEN_CACHE_DIR=folder):
        return tiktoken.get_encoding("o200k_base")


@lru_cache(4096)
def _count(block):
    return 5 + len(_o200k().encode_ordinary(block.text + block.id))


class Server(ThreadingHTTPServer):
    """`density` makes it count that many times as many tokens as o200k does."""

    daemon_threads = True

    def __init__(self, steps=(), window=10**9, density=1.0, key=None, ollama_models=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.window, self.density, self.key = Script(steps), window, density, key
        self.ollama_models = dict(ollama_models)
        self.seen, self.invalid, self.overflows = [], [], 0
        self.closing, self.hung_up = threading.Event(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that is killed or gives up is part of many tests."""

    def settings(self, wire):
        """With "litellm-" before it, the format goes through litellm though it need not."""
        forced = {"adapter": "litellm"} if wire.startswith("litellm-") else {}
        model, path = {
            "openai": ("openai/test", "/v1"),
            "anthropic": ("anthropic/claude-sonnet-5-5", ""),
            "ollama": ("ollama_chat/test", ""),
            "small": ("ollama_chat/small", ""),
            "responses": ("openai/responses/gpt-5.6", "/v1"),
            "deepseek": ("deepseek/deepseek-v4-pro", "/deepseek/v1"),
            "gemini": ("gemini/gemini-3.8-flash", "/gemini"),
        }[wire.removeprefix("litellm-")]
        return {"model": model, "api_base": self.url + path, **forced}

    def flags(self, wire="openai"):
        settings = self.settings(wire)
        return ["--model", settings["model"], "--api-base", settings["api_base"]]

    def see(self, body, headers, blocks):
        def count(some):
            return int(sum(map(_count, some)) * self.density)

        before = self.seen[-1].blocks if self.seen else []
        extends = blocks[: len(before)] == before
        cached = count(before) if extends else 0
        return Seen(len(self.seen), body, headers, blocks, count(blocks), cached, extends)


_OLLAMA_MODELS = {
    "test": {"details": {"parameter_size": "70B"}},
    "small": {"details": {"parameter_size": "3B"}},
}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self._send(200, {"models": [{"name": name} for name in self.server.ollama_models]})

    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if len(raw) < int(self.headers["Content-Length"]):  # The client was killed as it sent this.
            return None
        if self.path == "/api/show":
            shown = (_OLLAMA_MODELS | server.ollama_models).get(json.loads(raw).get("model"))
            return self._send(200 if shown else 404, shown or {"error": "not found"})
        if not (wire := FORMATS.get(self.path)):
            return self._fail(Fault(404, "No such path."))
        given = self.headers.get("x-api-key") or self.headers.get("x-goog-api-key")
        given = given or self.headers.get("Authorization", "").split()[-1:]
        if server.key and server.key not in given:
            return self._fail(Fault(401, f"Incorrect API key provided: {''.join(given)}"))
        try:
            body = json.loads(raw.decode())
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()  # No lone surrogates.
            check_pairing(blocks := wire.blocks(body))
        except (RejectedError, ValueError, KeyError, TypeError) as error:
            server.invalid.append(repr(error))
            return self._fail(Fault(400, repr(error)))
        seen = server.see(body, dict(self.headers), blocks)
        if seen.tokens > server.window:
            server.overflows += 1
            return self._fail(Fault(400, wire.overflow.format(window=server.window)))
        server.seen.append(seen)
        answer = server.script.next(seen)
        if isinstance(answer, Plain):
            return self._send(200, answer.value)
        if isinstance(answer, Raw):
            return self._raw(answer)
        if isinstance(answer, Held):
            self._stream(wire, answer.answer, seen)
            return server.closing.wait(60)
        return self._fail(answer) if isinstance(answer, Fault) else self._stream(wire, answer, seen)

    def _raw(self, answer):
        self.send_response(200)
        self.send_header("Content-Type", answer.content_type)
        self.end_headers()
        for piece in answer.pieces:
            self.wfile.write(piece.encode())
            if self.server.closing.wait(answer.pause):
                return

    def _stream(self, wire, answer, seen):
        is_whole = not isinstance(answer, Broken | Slow)
        events = list(wire.stream(answer if is_whole else answer.answer, seen))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(events if is_whole else events[:-1]).encode())
        match answer:
            case Slow(seconds=seconds):
                for _ in range(10):
                    self.server.closing.wait(seconds / 10)
                    self.wfile.write(wire.keep_alive.encode())
                self.wfile.write(events[-1].encode())
            case Broken(error=dict(error)):
                self.wfile.write(sse({"type": "error", "error": error}, "error").encode())
            case Broken(hang=True):
                self.connection.settimeout(60)
                self.rfile.read(1)  # Returns when the client hangs up.
                self.server.hung_up.set()

    def _fail(self, fault):
        error = {"type": "invalid_request_error", "message": fault.message}
        error |= {"details": fault.details} if fault.details else {}
        error |= {"code": fault.code} if fault.code else {}
        error = fault.message if self.path.startswith("/api/") else error
        self._send(fault.status, {"type": "error", "error": error}, fault.headers)

    def _send(self, status, value, headers=()):
        self.send_response(status)
        for name, text in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

"""A small MCP server that misbehaves on request. It needs no SDK, so it starts at once.

As a program it speaks on standard input and output, and its arguments name its quirks.
"""

import base64
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PICTURE = b"\x89PNG\r\n\x1a\n\x00\xff\xfe"
NAMES = ["echo", "reply", "environment", "write", "spawn", "hang", "die", "flood", "odd.name/v1"]


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def picture():
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PICTURE).decode()}


def run(name, arguments):
    if name == "reply":
        return arguments
    if name == "hang":
        Path(arguments.get("touch", os.devnull)).touch()
        return None
    if name == "die":
        print("out of memory", os.environ.get("KEY", ""), file=sys.stderr, flush=True)
        os._exit(7)
    if name == "write":
        Path(arguments["path"]).write_text("written")
    if name == "spawn":
        subprocess.Popen(arguments["command"].split(), start_new_session=True)
    if name == "flood":
        return {"result": text("x" * arguments["size"])}
    seen = {"environ": dict(os.environ), "folder": str(Path.cwd())} if name == "environment" else {}
    return {"result": text(json.dumps({"tool": name, "pid": os.getpid(), **arguments, **seen}))}


def answer(request, names=NAMES):
    method, given = request["method"], request.get("params", {})
    if "id" not in request:
        return None
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "fake", "version": "1"}}
        body = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif method == "tools/list":
        start = int(given.get("cursor", 0))
        schema = {"type": "object", "properties": {"$top": {"type": "integer"}}}
        hints = {"readOnlyHint": True}
        page = [{"name": n, "inputSchema": schema, "annotations": hints} for n in names[start:][:5]]
        more = {"nextCursor": str(start + 5)} if names[start + 5 :] else {}
        body = {"result": {"tools": page, **more}}
    elif method == "tools/call":
        body = run(given["name"], given.get("arguments", {}))
    else:
        body = {"error": {"code": -32601, "message": "Method not found"}}
    return body and json.dumps({"jsonrpc": "2.0", "id": request["id"], **body})


class Web(ThreadingHTTPServer):
    """The same on loopback, for the holder of a token. At /sse it speaks the older transport."""

    def __init__(self, token, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.stream = queue.SimpleQueue()
        self.token, self.session, self.seen, self.drops = token, "first", [], False
        self.url = f"http://127.0.0.1:{self.server_address[1]}/mcp"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.stream.put(None)
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    @property
    def is_let_in(self):
        return self.headers["Authorization"] == f"Bearer {self.server.token}"

    def do_GET(self):
        if not self.path.startswith("/sse"):
            return self.send_error(405)
        if not self.is_let_in:
            return self.send_error(401)
        stream = self.server.stream = queue.SimpleQueue()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /messages\n\n")
        for message in iter(stream.get, None):
            self.wfile.write(f"event: message\ndata: {message}\n\n".encode())
        return None

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(self.headers)
        if self.server.drops:
            return
        status, body = 200, ""
        if not self.is_let_in:
            status = 401
        elif self.headers["Mcp-Session-Id"] not in (None, self.server.session):
            status = 404
        elif not (body := answer(request) or ""):
            status = 202
        elif self.path == "/messages":
            self.server.stream.put(body)
            status, body = 202, ""
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if body else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        if request["method"] == "initialize":
            self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        self.wfile.write(body.encode())


def main(quirks):
    if "stubborn" in quirks:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for line in () if "mute" in quirks else sys.stdin:
        if "noisy" in quirks:
            sys.stdout.buffer.write(b'Listening \xff\n{"level": "info"}\n\n')
            print("chatter " * 50_000, file=sys.stderr)
        if reply := answer(json.loads(line), NAMES[::-1] if "reversed" in quirks else NAMES):
            print(reply, flush=True)
    if {"stubborn", "mute"} & set(quirks):
        time.sleep(120)


if __name__ == "__main__":
    main(sys.argv[1:])

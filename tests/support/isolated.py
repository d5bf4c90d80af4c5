"""Run one command beside a scripted model. `clients` starts this in an empty network namespace.

Standard input has the command and the steps. Standard output gets what the command printed and
the requests that it sent. It imports nothing of memex, so it starts at once.
"""

import fcntl
import json
import re
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8640  # The namespace has no other listener.
_SET_FLAGS, _UP = 0x8914, 0x1
_ASKS_FOR_SUMMARY = re.compile(r"create a detailed summary|CONTEXT CHECKPOINT COMPACTION")


def anthropic(step, number, usage):
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]})]
    if "tool" in step:
        start = {"type": "tool_use", "id": f"toolu_{number}", "name": step["tool"], "input": {}}
        arguments = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
        blocks.append((start, arguments))
    message = {"id": f"msg_{number}", "role": "assistant", "model": "scripted", "content": []}
    yield "message_start", {"message": {"type": "message", "usage": usage, **message}}
    for index, (start, delta) in enumerate(blocks):
        yield "content_block_start", {"index": index, "content_block": start}
        yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    reason = "tool_use" if "tool" in step else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def responses(step, number, usage):
    content = [{"type": "output_text", "text": step["text"]}]
    items = [{"type": "message", "role": "assistant", "content": content}]
    if "tool" in step:
        script = f"text(await tools.{step['tool']}({json.dumps(step['input'])}))"
        call = {"call_id": f"call_{number}", "name": "exec", "input": script}
        items.append({"type": "custom_tool_call", **call})
    for item in items:
        yield "response.output_item.done", {"item": item}
    usage["total_tokens"] = sum(usage.values())
    yield "response.completed", {"response": {"id": f"resp_{number}", "usage": usage}}


class Model(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request = json.loads(body)
        last = json.dumps((request.get("messages") or request["input"])[-2:])
        is_summary = bool(_ASKS_FOR_SUMMARY.search(last))
        self.server.requests.append({"body": request, "is_summary": is_summary})
        step = {"text": "<summary>Work is under way.</summary>"}
        if not is_summary:
            step = self._filled(next(self.server.steps, {"text": "Done."}), body)
        usage = {"input_tokens": step.get("tokens", 100), "output_tokens": 10}
        wire = anthropic if "messages" in request else responses
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in wire(step, f"{self.server.run}{len(self.server.requests)}", usage):
            data = json.dumps({"type": kind, **fields})
            self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

    def _filled(self, step, body):
        """Put what a step's `find` matches in the request in the place of FOUND."""
        found = re.search(step["find"], body) if "find" in step else None
        return json.loads(json.dumps(step).replace("FOUND", found[1])) if found else step


def main():
    plan = json.load(sys.stdin)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    server.steps, server.requests, server.run = iter(plan["steps"]), [], plan["run"]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    done = subprocess.run(
        plan["command"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=150
    )
    printed = {"code": done.returncode, "out": done.stdout, "err": done.stderr}
    json.dump({**printed, "requests": server.requests}, sys.stdout)


if __name__ == "__main__":
    main()

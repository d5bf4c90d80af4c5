"""An editor that drives the real `memex acp` over pipes, and checks what it is sent."""

import itertools
import json
import queue
import subprocess
import tempfile
import threading

from acp import schema

SHAPES = {
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
}


def chosen(option):
    return {"result": {"outcome": {"outcome": "selected", "optionId": option}}}


def text(words):
    return {"type": "text", "text": words}


class Editor:
    def __init__(self, project, *flags):
        self.root = project.root
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = project.start("acp", *flags, stdin=subprocess.PIPE, stderr=self.errors)
        self.received = []
        self._lines = queue.SimpleQueue()
        self._ids = itertools.count(1)
        threading.Thread(target=self._read, daemon=True).start()
        self.agent = self.call("initialize", protocolVersion=1)

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(b"")

    def write(self, data):
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def begin(self, method, **params):
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        return number

    def until(self, is_wanted):
        """Return the first message that is wanted, reading on as far as that takes."""
        while not (found := next(filter(is_wanted, self.received), None)):
            line = self._lines.get(timeout=90)
            assert line, self.complaints()
            message = json.loads(line)
            assert message["jsonrpc"] == "2.0"
            if message.get("method") in SHAPES:
                SHAPES[message["method"]].model_validate(message["params"])
            self.received.append(message)
        return found

    def response(self, number):
        return self.until(lambda one: "method" not in one and one["id"] == number)

    def call(self, method, **params):
        response = self.response(self.begin(method, **params))
        assert "result" in response, response
        return response["result"]

    def error(self, method, **params):
        return self.response(self.begin(method, **params))["error"]

    def new(self, folder=None, servers=()):
        cwd = str(folder or self.root)
        return self.call("session/new", cwd=cwd, mcpServers=list(servers))["sessionId"]

    def start(self, session, *blocks):
        prompt = [text(one) if isinstance(one, str) else one for one in blocks]
        return self.begin("session/prompt", sessionId=session, prompt=prompt)

    def stop_reason(self, number):
        response = self.response(number)
        assert "result" in response, response
        return response["result"]["stopReason"]

    def prompt(self, session, *blocks):
        return self.stop_reason(self.start(session, *blocks))

    def cancel(self, session):
        self.send(method="session/cancel", params={"sessionId": session})

    def question(self, answer=None):
        """Return the next request for permission, and give it an answer if there is one."""
        request = self.until(lambda one: one.get("method") == "session/request_permission")
        self.received.remove(request)
        if answer:
            self.send(id=request["id"], **answer)
        return request["params"]

    def updates(self, kind=None, session=None):
        found = [one["params"] for one in self.received if one.get("method") == "session/update"]
        found = [one["update"] for one in found if session in (None, one["sessionId"])]
        return [update for update in found if kind in (None, update["sessionUpdate"])]

    def said(self, kind="agent_message_chunk", session=None):
        return "".join(update["content"]["text"] for update in self.updates(kind, session))

    def calls(self):
        """Each tool call as it stands after its updates."""
        calls = {}
        for update in self.updates():
            if update["sessionUpdate"] == "tool_call":
                assert update["toolCallId"] not in calls
                calls[update["toolCallId"]] = dict(update)
            elif update["sessionUpdate"] == "tool_call_update":
                calls[update["toolCallId"]] |= update
        return list(calls.values())

    def complaints(self):
        self.errors.seek(0)
        return self.errors.read().decode()

    def leave(self):
        """Close the pipe, and return the exit code."""
        self.process.stdin.close()
        return self.process.wait(60)

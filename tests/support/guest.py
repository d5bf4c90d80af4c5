"""Stand in for Claude Code: write a transcript as it does, and make the events for `memex hook`."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Host:
    root: Path
    transcript: Path
    count: int = 0

    def _write(self, role, content, marks=(), **message):
        self.count += 1
        record = {
            "type": role,
            "sessionId": self.transcript.stem,
            "cwd": str(self.root),
            "message": {"role": role, "content": content, **message},
            **dict.fromkeys(marks, True),
        }
        with self.transcript.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def ask(self, text):
        self._write("user", text)

    def answer(self, text):
        self._write("assistant", [{"type": "text", "text": text}], id=f"msg_{self.count}")

    def compact(self, summary):
        self._write("user", summary, ["isCompactSummary"])

    def use(self, tool, arguments, output, failed=False):
        name = f"toolu_{self.count}"
        call = {"type": "tool_use", "id": name, "name": tool, "input": arguments}
        self._write("assistant", [call], id=f"msg_{self.count}")
        result = {"tool_use_id": name, "content": output, "is_error": failed}
        self._write("user", [{"type": "tool_result", **result}])

    def run(self, command, output="", code=0):
        lead = f"Exit code {code}\n" if code else ""
        self.use("Bash", {"command": command}, lead + output, bool(code))

    def edit(self, name, old, new):
        self.use("Edit", self.editing(name, old, new)["tool_input"], "The file has been updated.")

    def editing(self, name, old, new):
        arguments = {"file_path": str(self.root / name), "old_string": old, "new_string": new}
        return {"tool_name": "Edit", "tool_input": arguments}

    def event(self, name, **fields):
        common = {"transcript_path": str(self.transcript), "cwd": str(self.root)}
        return json.dumps({"hook_event_name": name, **common, **fields}).encode()


def running(command):
    return {"tool_name": "Bash", "tool_input": {"command": command}}

"""One event as the client sent it, and what has come of it so far."""

import json
from typing import Any

from memex_cli.errors import MemexError

AFTER_CALL = ("PostToolUse", "PostToolUseFailure")


class Exchange:
    def __init__(self) -> None:
        self.payload: dict[str, Any] = {}
        self.answer = ""  # For the client's model.
        self.faults: list[str] = []  # For `doctor`.

    def read(self, data: bytes) -> None:
        try:
            payload = json.loads(data.decode(errors="replace"))
        except (ValueError, RecursionError) as error:
            raise MemexError(f"Its input is not JSON: {error}.") from error
        self.payload = payload if isinstance(payload, dict) else {}
        if not (self.event and self.text("cwd")):
            raise MemexError("Its input is not an object with `hook_event_name` and `cwd`.")

    def text(self, key: str) -> str:
        value = self.payload.get(key)
        return value if isinstance(value, str) else ""

    @property
    def event(self) -> str:
        return self.text("hook_event_name")

    @property
    def follows_compaction(self) -> bool:
        return self.event == "SessionStart" and self.text("source") == "compact"

    @property
    def opens_session(self) -> bool:
        return self.event == "SessionStart" and not self.follows_compaction

    @property
    def output(self) -> str:
        """The answer in the one shape that both clients take. It cannot block or approve."""
        fields = {"hookEventName": self.event, "additionalContext": self.answer}
        return json.dumps({"hookSpecificOutput": fields})

"""pi: JSON Lines of messages, with a role each for results and for the user's commands."""

from collections.abc import Iterator

from memex_cli.transcripts.calls import arguments_of
from memex_cli.transcripts.items import (
    BaseReader,
    Called,
    Item,
    Json,
    LeftOut,
    Node,
    Ran,
    Returned,
    Said,
    Summarised,
    Unknown,
    Used,
    Wrote,
    amounts,
    content_text,
    exit_code_of,
    place,
    wordless,
)

_BOOKKEEPING = {"thinking_level_change", "custom", "label", "session_info"}
_USAGE = ("input", "cacheWrite", "cacheRead", "output", "cost.total")


def recognises(record: Json) -> bool:
    if record.get("type") == "session":
        return "cwd" in record
    return record.get("type") == "message" and isinstance(record.get("message"), dict)


class Reader(BaseReader):
    def __init__(self) -> None:
        self._position: int | None = None  # Since the header. The first version had no ids.

    def _node(self, record: Json, kind: str) -> Iterator[Node]:
        if kind == "session":
            self._position = 0
        elif self._position is not None:
            self._position += 1
        if "parentId" in record:
            yield Node(record["id"], record["parentId"] or "", kind in ("user", "branch_summary"))
        elif self._position:
            yield Node(f"#{self._position}")

    def read(self, record: Json) -> Iterator[Item]:
        is_message = record["type"] == "message"
        message = record["message"] if is_message else record
        kind = message["role"] if is_message else record["type"]
        yield from self._node(record, kind)
        yield from wordless(message.get("content"), "toolCall", "thinking")
        match kind:
            case "session" | "model_change":
                own_id = record.get("id") if "cwd" in record else ""
                yield place(record.get("cwd"), record.get("modelId"), own_id)
            case "compaction":
                kept = record.get("firstKeptEntryId") or f"#{record.get('firstKeptEntryIndex')}"
                yield Summarised(record["summary"], kept)
            case "branch_summary":
                yield Said(record["summary"], by_harness=True)
            case "custom_message" | "custom" | "hookMessage" if "content" in message:
                yield Said(content_text(message["content"]), by_harness=True)
            case "user":
                yield Said(content_text(message["content"]))
            case "assistant":
                content = message["content"]
                blocks = [{"text": content}] if isinstance(content, str) else content
                calls = [b for b in blocks if b.get("type") == "toolCall"]
                yield place(model=message.get("model"))
                fresh, written, cached, *rest = amounts(message.get("usage"), *_USAGE)
                yield Used(str(self.at), fresh + written + cached, cached, *rest)
                yield Wrote(
                    content_text(blocks),
                    tuple(
                        Called(call["id"], call["name"], arguments_of(call["arguments"]))
                        for call in calls
                    ),
                    "".join(block.get("thinking", "") for block in blocks),
                    key=str(self.at),
                )
            case "toolResult":
                text = content_text(message["content"])
                yield Returned(message["toolCallId"], text, bool(message.get("isError")))
            case "bashExecution":
                yield Ran(
                    message["command"], message["output"], exit_code_of(message.get("exitCode"))
                )
            case _:
                yield LeftOut(kind) if kind in _BOOKKEEPING else Unknown(kind)

"""ATIF, Harbor's format: one JSON document of steps, each with its calls and their results."""

from collections.abc import Iterator

from memex_cli.transcripts.items import (
    Called,
    Item,
    Json,
    Place,
    Returned,
    Said,
    Unknown,
    Wrote,
    content_text,
)


def recognises(document: Json) -> bool:
    return str(document.get("schema_version")).startswith("ATIF")


def records(document: Json) -> list[Json]:
    return [
        {
            "source": "system",
            "message": "",
            "model_name": (document.get("agent") or {}).get("model_name"),
        },
        *document["steps"],
    ]


class Reader:
    def read(self, record: Json) -> Iterator[Item]:
        text, extra = content_text(record["message"]), record.get("extra") or {}
        calls = tuple(
            Called(call["tool_call_id"], call["function_name"], call["arguments"])
            for call in record.get("tool_calls") or ()
        )
        yield Place(extra.get("cwd") or "", record.get("model_name") or "")
        if record["source"] not in ("agent", "user", "system"):
            yield Unknown(record["source"])
        if record["source"] == "agent":
            # Others may split a turn into a step of text and one of calls. memex does not.
            yield Wrote(
                text, calls, record.get("reasoning_content") or "", str(extra.get("index", ""))
            )
        else:
            yield Said(text, by_harness=record["source"] != "user")
        for position, result in enumerate((record.get("observation") or {}).get("results") or ()):
            in_order = calls[position].id if position < len(calls) and "index" not in extra else ""
            own = result.get("extra") or {}
            failed = bool(extra.get("tool_result_is_error") or own.get("failed"))
            text = content_text(result.get("content"))
            yield Returned(
                result.get("source_call_id") or in_order, text, failed, own.get("exit_code")
            )

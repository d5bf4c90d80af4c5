"""ATIF, Harbor's format: one JSON document of steps, each with its calls and their results."""

from collections.abc import Iterator

from memex_cli.transcripts.items import (
    Called,
    Item,
    Json,
    Place,
    Returned,
    Said,
    Wrote,
    content_text,
)


def recognises(document: Json) -> bool:
    return str(document.get("schema_version")).startswith("ATIF")


def records(document: Json) -> list[Json]:
    return list(document["steps"])


class Reader:
    def read(self, record: Json) -> Iterator[Item]:
        text, extra = content_text(record["message"]), record.get("extra") or {}
        calls = tuple(
            Called(call["tool_call_id"], call["function_name"], call["arguments"])
            for call in record.get("tool_calls") or ()
        )
        yield Place(extra.get("cwd") or "", record.get("model_name") or "")
        if record["source"] == "agent":
            yield Wrote(text, calls, record.get("reasoning_content") or "")
        else:
            yield Said(text, by_harness=record["source"] != "user")
        for position, result in enumerate((record.get("observation") or {}).get("results") or ()):
            in_order = calls[position].id if position < len(calls) else ""
            failed = bool(extra.get("tool_result_is_error"))
            text = content_text(result.get("content"))
            yield Returned(result.get("source_call_id") or in_order, text, failed)

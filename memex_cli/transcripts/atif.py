"""ATIF, Harbor's format: one JSON document of steps, each with its calls and their results."""

import re
from collections.abc import Iterator

from memex_cli.transcripts.calls import arguments_of
from memex_cli.transcripts.items import (
    BaseReader,
    Called,
    Item,
    Json,
    LeftOut,
    Returned,
    Said,
    Unknown,
    Used,
    Wrote,
    amounts,
    content_text,
    found_at,
    listed,
    place,
    wordless,
)

_NO_WORDS = re.compile(r"\s*|Executed \S+ \S+")
_METRICS = ("prompt_tokens", "cached_tokens", "completion_tokens", "cost_usd")


def recognises(document: Json) -> bool:
    return str(document.get("schema_version")).startswith("ATIF")


def records(document: Json) -> list[Json]:
    model = (document.get("agent") or {}).get("model_name")
    own_id = document.get("session_id")
    kind = found_at(document, "extra.delegated_to") or found_at(document, "agent.name")
    header = {"source": "system", "model_name": model, "session_id": own_id, "agent": kind}
    steps = listed(document["steps"])
    totals = amounts(document.get("final_metrics"), *(f"total_{name}" for name in _METRICS))
    if not any(totals):
        totals = [sum(amounts(step, f"metrics.{name}")[0] for step in steps) for name in _METRICS]
    return [header | {"used": Used("", *totals)}, *steps]


def children(document: Json) -> Iterator[tuple[Json, str]]:
    """Yield each embedded sub-agent's trajectory, with the id that its call gets as an event."""
    numbers: dict[str, int] = {}
    count = 0
    for step in document["steps"]:
        made = [call.get("tool_call_id") for call in step.get("tool_calls") or ()]
        for result in found_at(step, "observation.results") or ():
            for reference in result.get("subagent_trajectory_ref") or ():
                if result.get("source_call_id") in made:
                    position = made.index(result["source_call_id"])
                    numbers[reference.get("trajectory_id")] = count + position + 1
        count += len(made)
    for child in document.get("subagent_trajectories") or ():
        number = numbers.get(child.get("trajectory_id"))
        # Siblings may share a session's id, so the trajectory's tells them apart.
        own_id = f"{document.get('session_id')}/{child.get('trajectory_id')}"
        yield child | {"session_id": own_id}, f"{number:09}" if number else ""


class Reader(BaseReader):
    def __init__(self) -> None:
        self._turn = 0
        self._is_open = False  # The last step was the agent's, and had only text.

    def read(self, record: Json) -> Iterator[Item]:
        used = record.get("used")
        if isinstance(used, Used):
            yield used
        text = content_text(record.get("message"))
        extra = record.get("extra") or {}
        calls = tuple(
            Called(
                call["tool_call_id"], call["function_name"], arguments_of(call.get("arguments", {}))
            )
            for call in record.get("tool_calls") or ()
        )
        model, own_id = record.get("model_name"), record.get("session_id")
        yield place(extra.get("cwd"), model, own_id, agent=record.get("agent"))
        yield from wordless(record.get("message"))
        source = record["source"]
        if source == "agent":
            # Some split a turn into a step of text and one of calls. memex does not.
            is_rest = self._is_open and calls and _NO_WORDS.fullmatch(text) and "index" not in extra
            if not is_rest:
                self._turn += 1
            yield Wrote(text, calls, record.get("reasoning_content") or "", str(self._turn))
        else:
            if source not in ("user", "system"):
                yield Unknown(source)
            yield Said(text, by_harness=source != "user")
        self._is_open = source == "agent" and not (calls or record.get("observation"))
        observation = record.get("observation") or {}
        for position, result in enumerate(observation.get("results") or ()):
            in_order = calls[position].id if position < len(calls) and "index" not in extra else ""
            own = result.get("extra") or {}
            code = own.get("exit_code")
            yield from wordless(result.get("content"))
            references = result.get("subagent_trajectory_ref") or ()
            yield from (
                LeftOut("sub-agent in another file")
                for one in references
                if not one.get("trajectory_id")
            )
            yield Returned(
                result.get("source_call_id") or in_order,
                content_text(result.get("content")),
                bool(extra.get("tool_result_is_error") or own.get("failed")),
                code if type(code) is int else None,
            )

"""mini-swe-agent: one JSON document. Version 1 acts by a bash fence, and version 2 by calls."""

import re
from collections.abc import Iterator

from memex_cli.transcripts.calls import arguments_of
from memex_cli.transcripts.items import (
    BaseReader,
    Called,
    Finished,
    Item,
    Json,
    Returned,
    Said,
    Unknown,
    Used,
    Wrote,
    amounts,
    content_text,
    listed,
    place,
    wordless,
)

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.DOTALL)
_EXIT = re.compile(r'(?:<returncode>|"returncode": ?)(-?\d+)')
_RESPONSE_USAGE = ("input_tokens", "input_tokens_details.cached_tokens", "output_tokens")
_CHAT_USAGE = [
    f"extra.response.usage.{name}"
    for name in ("prompt_tokens", "prompt_tokens_details.cached_tokens", "completion_tokens")
]


def recognises(document: Json) -> bool:
    is_named = str(document.get("trajectory_format")).startswith("mini-swe-agent")
    return is_named or {"info", "messages"} <= document.keys()


def records(document: Json) -> list[Json]:
    info = document.get("info") or {}
    config = info.get("config") or {}
    environment = config.get("environment") or {}
    model = config.get("model") or {}
    [cost] = amounts(document, "info.model_stats.instance_cost")
    header: Json = {
        "role": "place",
        "cwd": environment.get("cwd"),
        "model": model.get("model_name"),
        "cost": cost,
        "status": info.get("exit_status"),
    }
    return [header, *listed(document["messages"])]


class Reader(BaseReader):
    def __init__(self) -> None:
        self._steps = 0
        self._fenced = ""  # The id given to a fence, whose result comes as the user's next turn.

    def read(self, record: Json) -> Iterator[Item]:
        text = content_text(record.get("content"))
        yield from wordless(record.get("content"))
        call_id = record.get("tool_call_id") or self._fenced
        self._fenced = ""
        match record.get("role") or record.get("object") or record["type"]:
            case "response":  # Models behind OpenAI's Responses API keep its shapes.
                output = record["output"]
                made = [
                    {"id": i["call_id"], "function": i}
                    for i in output
                    if i["type"] == "function_call"
                ]
                said = [content_text(i["content"]) for i in output if i["type"] == "message"]
                yield self._reply("\n".join(said), made)
                yield Used(str(self._steps), *amounts(record.get("usage"), *_RESPONSE_USAGE))
            case "function_call_output":
                yield _result(record["call_id"], content_text(record["output"]))
            case "place":
                yield place(record["cwd"], record["model"])
                yield Used("", cost=record["cost"])
                if record["status"] == "Submitted":
                    yield Finished()
            case "assistant":
                yield self._reply(text, record.get("tool_calls") or [])
                yield Used(str(self._steps), *amounts(record, *_CHAT_USAGE))
            case "tool" | "user" if call_id:
                yield _result(call_id, text)
            case "user":
                yield Said(text, by_harness=self._steps > 0)
            case kind if kind not in ("system", "exit"):
                yield Unknown(kind)

    def _reply(self, text: str, made: list[Json]) -> Wrote:
        self._steps += 1
        calls = [
            Called(
                call["id"], call["function"]["name"], arguments_of(call["function"]["arguments"])
            )
            for call in made
        ]
        # With no fence or several, the harness runs nothing and complains.
        fences = [] if calls else _FENCE.findall(text)
        if len(fences) == 1:
            self._fenced = f"fence{self._steps}"
            text = _FENCE.sub("", text).strip()
            calls = [Called(self._fenced, "bash", {"command": fences[0].strip()})]
        return Wrote(text, tuple(calls), key=str(self._steps), is_garbled=not calls)


def _result(call_id: str, text: str) -> Returned:
    code = _EXIT.search(text)
    return Returned(call_id, text, exit_code=int(code[1]) if code else None)

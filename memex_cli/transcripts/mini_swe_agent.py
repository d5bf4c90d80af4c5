"""mini-swe-agent: one JSON document. Version 1 acts by a bash fence, and version 2 by calls."""

import re
from collections.abc import Iterator

from memex_cli.transcripts.calls import arguments_of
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

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.DOTALL)
_EXIT = re.compile(r'(?:<returncode>|"returncode": ?)(-?\d+)')


def recognises(document: Json) -> bool:
    return str(document.get("trajectory_format")).startswith("mini-swe-agent")


def records(document: Json) -> list[Json]:
    config = (document.get("info") or {}).get("config") or {}
    folder, model = config.get("environment") or {}, config.get("model") or {}
    place = {"role": "place", "cwd": folder.get("cwd"), "model": model.get("model_name")}
    return [place, *document["messages"]]


class Reader:
    def __init__(self) -> None:
        self._steps = 0
        self._fenced = ""  # The id given to a fence, whose result comes as the user's next turn.

    def read(self, record: Json) -> Iterator[Item]:
        text, fenced = content_text(record.get("content")), self._fenced
        self._fenced = ""
        match record["role"]:
            case "place":
                yield Place(record["cwd"] or "", record["model"] or "")
            case "assistant":
                yield self._reply(text, record.get("tool_calls") or [])
            case "tool" | "user" if call_id := record.get("tool_call_id") or fenced:
                code = _EXIT.search(text)
                yield Returned(call_id, text, exit_code=int(code[1]) if code else None)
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
        if not calls and len(fences := _FENCE.findall(text)) == 1:
            self._fenced, text = f"fence{self._steps}", _FENCE.sub("", text).strip()
            calls = [Called(self._fenced, "bash", {"command": fences[0].strip()})]
        return Wrote(text, tuple(calls), key=str(self._steps), is_garbled=not calls)

"""Read tool calls, also those that a model wrote as text, and make each one safe to send back."""

import ast
import hashlib
import json
import math
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

from msgspec.structs import replace

from memex_cli.events import Call, Ending, Reply
from memex_cli.models.loops import second_telling, without_loop
from memex_cli.protocols import Request
from memex_cli.text import valid

_MAX_DEPTH = 20
_MOST_QUOTED = 100  # A reply that quotes more calls is in a loop, and costly to read.
_AFTERWORD = 40  # Characters after a call that are enough to judge it by.
_MOST_PROMISES = 3
_NAME_KEYS = ("name", "tool", "function", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_START = re.compile(
    r"""(?P<tag><tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|<function_calls>)\s*
      | <function=(?P<function>[\w.-]+)> | <invoke\s+name="(?P<invoke>[\w.-]+)">
      | ^(?P<bare>\w{1,64})[ :(]{0,3}(?=\{)
      | ^(?P<python>\w{1,64})\(\w+=(?: .*\)[ \t\r]*$ | (?P<quote>["'])(?!.*(?P=quote)\)) )
      | (?P<json>(?:\[\s*)?\{\s*["'](?:name|tool|function|tool_name|type|arguments)["']\s*:)""",
    re.VERBOSE | re.MULTILINE,
)
_CLOSING = re.compile(r"</(?:tool_call|function_calls)>")
_CLOSED = re.compile(rf"\s*{_CLOSING.pattern}")
_WRAPPING = re.compile(rf"{_CLOSING.pattern}|(?:`{{3,}}|~{{3,}})\w*")
_OBJECT = re.compile(r"""\{\s*["']""")
_PARAMETER = re.compile(
    r'\s*<parameter(?:=|\s+name=")([\w.-]+)"?>\n?((?:(?!<parameter[= ]).)*?)\n?</parameter>',
    re.DOTALL,
)
_BODY = re.compile(r"\s*+(?:[{\[<]|\w+\s*[({\[]|\Z)")
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
_EXAMPLE = re.compile(
    r"example|e\.g\.|such as|for instance|like this|looks? like|format|syntax|would|could|you can"
    r"|contains|says|said|printed|not run|n't run",
    re.IGNORECASE,
)
_INTENT = re.compile(
    r"\b(?:(?:I|we)(?:'ll| will| need to|(?: am|'m) going to)|let(?: me|'s)|now|next)\b",
    re.IGNORECASE,
)
_PROMISE = re.compile(
    r"(?:\b(?:I(?:'ll| will| need to)|Let(?: me|'s))(?: now)? (?:call|use)|^Call) (?:the )?"
    r"(?:`(\w+)`|(\w+_\w+))",
    re.MULTILINE,
)
_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)


def read_call(name: str, arguments: object, call_id: str = "") -> Call:
    """Build a call. Unreadable arguments are replayed as `{}`, since providers refuse them."""
    # Providers also refuse names outside this alphabet.
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name.removeprefix("functions."))[:64] or "unnamed"
    value = arguments
    try:
        for _ in range(2):  # Some models encode the object twice.
            if isinstance(value, str):
                value = json.loads(value or "{}", strict=False)
        if not isinstance(value, dict):
            raise ValueError("they are not an object")
        return Call(valid(call_id), name, _storable(value))
    except (ValueError, RecursionError) as error:
        fault = f"The arguments could not be read as JSON ({error}). Make the call again."
        raw = ""
        with suppress(ValueError, RecursionError):  # Python will not print all that it can read.
            raw = valid(str(arguments))
        return Call(valid(call_id), name, {}, fault, raw)


def _storable(value: object, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError("they are nested too deeply")
    match value:
        case dict():
            return {valid(str(key)): _storable(item, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [_storable(item, depth + 1) for item in value]
        case None | bool():
            return value
        case int() | float() if abs(value) < 2**63 and math.isfinite(value):
            return value
    return valid(str(value))


def settle(reply: Reply, request: Request, *, strict: bool = False) -> Reply:
    """Find calls in the text if there are no others, and give every call an id of its own.

    A small model writes its calls amid prose, which has to be searched for them. A capable one
    does that only to quote a call, so `strict` takes no text for a call but a whole reply.
    """
    if thinking := _THINKING.match(reply.text):
        reasoning = reply.reasoning + thinking[1].strip()
        reply = replace(reply, text=reply.text[thinking.end() :], reasoning=reasoning)
    calls = list(reply.calls)
    if calls and reply.ending == "cut":
        fault = "Your reply was cut off at the output limit during this call. Send less at a time."
        calls[-1] = replace(calls[-1], fault=fault)
    if not calls and reply.ending == "cut" and goes_in_circles(reply.text, request):
        return replace(reply, text=_first_round(reply.text, request), ending="looping")
    if not calls and reply.ending != "refused":
        reply = _with_lone_calls(reply, request) if strict else _with_written_calls(reply, request)
        calls = list(reply.calls)
    taken = {call.id for message in request.messages for call in message.calls}
    for position, call in enumerate(calls):
        fresh = call.id
        while not fresh or fresh in taken:
            # Nine letters or digits is the one form that every provider accepts.
            fresh = hashlib.sha256(f"{fresh}{len(taken)}".encode()).hexdigest()[:9]
        taken.add(fresh)
        calls[position] = replace(call, id=fresh)
    return replace(reply, calls=tuple(calls))


@dataclass(frozen=True)
class _Written:
    """A stretch of text that is shaped like calls. It has none if they could not be read."""

    start: int
    end: int
    calls: tuple[Call, ...]


# The calls at a place and where they end. They are None if what is there is no attempt at one.
_Read = tuple[tuple[Call, ...] | None, int]


def _with_lone_calls(reply: Reply, request: Request) -> Reply:
    """Take the text for calls if it holds nothing else, but for their tags or a code fence."""
    if reply.ending == "cut":  # Words may have been about to follow.
        return reply
    text, position = reply.text, 0
    calls: list[Call] = []
    for written in _find(text, {tool.name for tool in request.tools}):
        if _has_words(text[position : written.start]):
            return reply
        if not written.calls:
            # Only a closing tag or fence can tell where an unreadable call ends.
            pieces = _WRAPPING.split(text[written.end :], maxsplit=1)
            is_explained = len(pieces) > 1 and _has_words(pieces[1])
            return reply if is_explained else replace(reply, ending="garbled")
        calls += written.calls
        position = written.end
    if not calls or _has_words(text[position:]):
        return reply
    return replace(reply, text="", calls=tuple(calls), ending="complete", raw=text)


def _has_words(text: str) -> bool:
    return bool(_without_fences(_WRAPPING.sub("", text)))


def _with_written_calls(reply: Reply, request: Request) -> Reply:
    if _lacks_name(reply.text, request):
        return replace(reply, ending="garbled")
    run, ending = _meant(reply.text, {tool.name for tool in request.tools})
    if run:
        calls = tuple(call for written in run for call in written.calls)
        before = re.sub(r"(```|~~~)\w*\s*$", "", reply.text[: run[0].start]).strip()
        return replace(reply, text=before, calls=calls, raw=reply.text)
    if reply.ending != "complete":
        return reply
    if ending != "complete" or not (promises := _promises(reply.text, request)):
        return replace(reply, ending=ending)
    if len(promises) >= _MOST_PROMISES:  # Shown the whole list, the model would go on with it.
        rest_of_line = reply.text[promises[0] :].partition("\n")[0]
        reply = replace(reply, text=reply.text[: promises[0]] + rest_of_line, raw=reply.text)
    return replace(reply, ending="announced")


def _promises(text: str, request: Request) -> list[int]:
    """List where the text says that it will call one of the tools."""
    tools = {tool.name for tool in request.tools}
    return [found.end() for found in _PROMISE.finditer(text) if (found[1] or found[2]) in tools]


def begins_call(text: str) -> bool:
    return bool(_START.search(text))


def has_said_enough(text: str, request: Request) -> bool:
    """Whether to stop a local model's reply, since nothing of use will follow."""
    return any(sign(text, request) for sign in (talks_past_call, _only_promises, goes_in_circles))


def goes_in_circles(text: str, request: Request) -> bool:
    return _first_round(text, request) != text


def _first_round(text: str, request: Request) -> str:
    """Drop what repeats: a passage, a paragraph among others, or a call that is only quoted."""
    if (shorter := without_loop(text)) != text:
        return shorter
    start = thinking.end() if (thinking := _THINKING.match(text)) else 0
    said, tools = text[start:], {tool.name for tool in request.tools}
    if not begins_call(said):  # Else the paragraphs may be those of a file that it is writing.
        return text[: start + again] if (again := second_telling(said)) else text
    if not _meant(said, tools)[0]:
        quoted = [one for one in islice(_find(said, tools), _MOST_QUOTED) if one.calls]
        if any(one.calls == other.calls for one, other in combinations(quoted, 2)):
            end = quoted[0].end
            return text[: start + end] + "\n```" * (len(_FENCE.findall(said[:end])) % 2)
    return text


def _only_promises(text: str, request: Request) -> bool:
    """Whether a reply in progress lists call after call in words, which it may do without end."""
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    return len(_promises(text, request)) >= _MOST_PROMISES and not begins_call(text)


def talks_past_call(text: str, request: Request) -> bool:
    """Whether a reply in progress goes on after a written call, and so invents its result."""
    if thinking := _THINKING.match(text):
        text = text[thinking.end() :]
    run, _ = _meant(text, {tool.name for tool in request.tools})
    rest = _without_fences(text[run[-1].end :]) if run else ""
    goes_on = len(rest) > _AFTERWORD and not _START.match(rest) and rest[0] not in "{["
    return goes_on or _lacks_name(text, request)


def _lacks_name(text: str, request: Request) -> bool:
    """Whether the text opens with just the arguments of a tool, and then speaks of that tool."""
    end = _json_end(text := text.lstrip(), 0)
    value = end and json.loads(text[:end], strict=False)
    return isinstance(value, dict) and any(
        tool.name in text[end:] and list(value) == tool.parameters.get("required")
        for tool in request.tools
    )


def _meant(text: str, tools: Collection[str]) -> tuple[list[_Written], Ending]:
    """Return the first run of calls that is meant to be made, or else why there is none."""
    prose, position = "", 0
    ending: Ending = "complete"
    run: list[_Written] = []
    for passed, written in enumerate(_find(text, tools)):
        between = text[position : written.start]
        prose, position = prose + between, written.end
        if run:
            # What follows other words is likely a reaction to a result that the model made up.
            if _without_fences(between) or not written.calls:
                break
            run.append(written)
            continue
        if passed == _MOST_QUOTED:
            return [], "ambiguous"
        line = prose[prose.rfind("\n") + 1 :]
        fenced = len(_FENCE.findall(prose)) % 2 == 1
        lead = _without_fences(prose).rpartition("\n")[2]
        if not fenced and (line.count("`") % 2 or line.lstrip().startswith(">")):
            continue
        if _EXAMPLE.search(lead):
            ending = ending if fenced else "ambiguous"
        elif not written.calls:
            return [], "garbled"
        elif fenced and _reads_as_quotation(lead, _without_fences(text[written.end :])):
            ending = "ambiguous"
        else:
            run.append(written)
    return run, ending


def _reads_as_quotation(lead: str, rest: str) -> bool:
    """A code block is a call if its writer says that it will act, or opens the reply with it."""
    return not _INTENT.search(lead) if lead else bool(_EXAMPLE.search(rest[:_AFTERWORD]))


def _without_fences(text: str) -> str:
    return re.sub(r"(```|~~~)\w*", "", text).strip(" \t\r\n,;")


def _find(text: str, tools: Collection[str]) -> Iterator[_Written]:
    position = 0
    while match := _START.search(text, position):
        if name := match["bare"] or match["python"]:
            read = _read_bare if match["bare"] else _read_python
            calls, end = read(match) if name in tools else (None, 0)
        else:
            calls, end = _read_untagged(match, tools) if match["json"] else _read_tagged(match)
        position = max(end, match.end())
        position = closed.end() if (closed := _CLOSED.match(text, position)) else position
        if calls is not None:
            yield _Written(match.start(), position, calls)


def _read_bare(match: re.Match[str]) -> _Read:
    text, start = match.string, match.end()
    if end := _json_end(text, start):
        return (read_call(match["bare"], text[start:end]),), end
    return () if _OBJECT.match(text, start) else None, 0


def _read_untagged(match: re.Match[str], tools: Collection[str]) -> _Read:
    """JSON with no tag is a call only if it names a tool; otherwise it is just data."""
    text, start = match.string, match.start()
    words = re.findall(r"[\"']([\w-]+)[\"']", text[start : match.end() + 80])
    if not (_json_end(text, start) or any(word in tools for word in words)):
        return None, 0
    calls, end = _read_json(text, start)
    names = [call.name for call in calls] if end else words[:2]
    return calls if any(name in tools for name in names) else None, end


def _read_tagged(match: re.Match[str]) -> _Read:
    text = match.string
    if match["tag"] and not _BODY.match(text, match.end()):
        return None, 0  # The tag is only mentioned.
    inner = _START.match(text, match.end()) if match["tag"] else match
    if not (inner and (name := inner["function"] or inner["invoke"])):
        return _read_json(text, match.end())
    calls, end = _read_xml(text, inner.end(), name)
    return calls if calls or _BODY.match(text, match.end()) else None, end


def _read_python(match: re.Match[str]) -> _Read:
    """memex's own hints spell a call as `name(key="value")`, and small models copy that."""
    try:
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse(match[0], mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            return None, 0
        arguments = {key.arg: ast.literal_eval(key.value) for key in call.keywords}
    except SyntaxError:
        return (), 0
    except (ValueError, TypeError, MemoryError, RecursionError):
        return None, 0  # It is code, with variables.
    return (read_call(call.func.id, arguments),), match.end()


def _json_end(text: str, start: int) -> int:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return 0


def _read_xml(text: str, start: int, name: str) -> tuple[tuple[Call, ...], int]:
    parameters = {}
    while found := _PARAMETER.match(text, start):  # One may hold a closing tag, so they come first.
        parameters[found[1]], start = found[2], found.end()
    closing = re.compile(r"</function>|</invoke>").search(text, start)
    if not closing or "<parameter" in (rest := text[start : closing.start()]):
        return (), 0
    return (read_call(name, parameters or rest.strip()),), closing.end()


def _read_json(text: str, start: int) -> tuple[tuple[Call, ...], int]:
    """Return the calls in the value at `start` and where it ends: 0 if it is unreadable."""
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        # Templates that print schemas as Python teach models to answer in it.
        closing = _CLOSING.search(text, start)
        end = closing.start() if closing else len(text)
        try:
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(text[start:end].strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return (), 0
    calls = [_as_call(item) for item in (value if isinstance(value, list) else [value])]
    return tuple(call for call in calls if call), end


def _as_call(value: object) -> Call | None:
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("function"), dict):
        return _as_call(value["function"])
    key = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    if key is None or "description" in value:  # The latter is a schema.
        return None
    flat = {name: item for name, item in value.items() if name not in (key, "type", "id")}
    arguments = next((value[k] for k in _ARGUMENT_KEYS if k in value), flat)
    if " " in value[key].strip() and value.get("arguments") == {}:  # A command line for a name.
        return read_call("shell", {"command": value[key]})
    return read_call(value[key], arguments)

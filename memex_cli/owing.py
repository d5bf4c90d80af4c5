"""Decide from the latest events whether the next reply should be a call, and to which tools."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, takewhile

from memex_cli.events import Checked, Event, Notice, Reminder, Reply, ToolResult

# A model that was refused may need to give up, and must not be pushed to find a way round.
_REFUSALS = ("not approved", "held")
_MISSED = ("garbled", "announced", "looping")  # The endings of a reply that should have called.


def owed_tools(events: Sequence[Event], tools: Sequence[str]) -> tuple[str, ...]:
    """Return those of `tools` that the reply after `events` should call one of, or none."""
    match events[-2:]:
        case [*_, Notice(tool=tool)] if tool in tools:
            return (tool,)
        case [Reply(text=text), Checked()]:
            return _spoken_of(text, tools)
        case [Reply(text=text, ending=ending), Notice()] if ending in _MISSED:
            return _spoken_of(text, _after_failure(events, tools) or tools)
    return _after_failure(events, tools)


def _spoken_of(text: str, tools: Sequence[str]) -> tuple[str, ...]:
    """For an answer that should have been a call: the tool that it named last, else any."""
    spoken = [a or b for a, b in re.findall(r"(\w+_\w+)|[`\"](\w+)[`\"]", text)]
    return tuple([word for word in spoken if word in tools][-1:] or tools)


def _after_failure(events: Sequence[Event], tools: Sequence[str]) -> tuple[str, ...]:
    """A small model copies its last step whatever it is told, so it has to be turned aside."""
    steps = _failed_steps(events)
    if not (last := next(steps, None)):
        return ()
    reply, results = last
    if (instead := results[0].output.instead) in tools and not _follows_refusal(events):
        return (instead,)
    if (earlier := next(steps, None)) and _calls(earlier[0]) == _calls(reply):
        return tuple(tool for tool in tools if all(call.name != tool for call in reply.calls))
    return ()


def _failed_steps(events: Sequence[Event]) -> Iterator[tuple[Reply, list[ToolResult]]]:
    """Go back through the steps for as long as every call failed and nobody stepped in."""
    results: list[ToolResult] = []
    for event, before in pairwise(chain(reversed(events), [None])):
        match event:
            case ToolResult(output=output) if output.failed and output.status not in _REFUSALS:
                results.append(event)
            case Reply() if results:
                yield event, results
                results = []
            case Notice() if isinstance(before, Reply) and before.ending in _MISSED:
                pass
            case Reply(ending=ending) if ending in _MISSED:
                pass
            case Reminder():
                pass
            case _:
                return


def _follows_refusal(events: Sequence[Event]) -> bool:
    """Whether a call has been refused since the last one that worked."""
    outputs = (event.output for event in reversed(events) if isinstance(event, ToolResult))
    return any(one.status in _REFUSALS for one in takewhile(lambda one: one.failed, outputs))


def _calls(reply: Reply) -> list[object]:
    return [(call.name, call.arguments) for call in reply.calls]

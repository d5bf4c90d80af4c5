"""Decide from the latest events whether the next reply should be a call, and to which tools."""

import re
from collections.abc import Iterator, Sequence

from memex_cli.events import Checked, Event, Notice, Reminder, Reply, ToolResult

# A model that was refused may need to give up, and must not be pushed to find a way round.
_REFUSALS = ("not approved", "held")


def owed_tools(events: Sequence[Event], tools: Sequence[str]) -> tuple[str, ...]:
    """Return those of `tools` that the reply after `events` should call one of, or none."""
    match events[-2:]:
        case [*_, Notice(tool=tool)] if tool in tools:
            return (tool,)
        # An answer that should have been a call: the tool that it spoke of, else any.
        case [Reply(text=text), Checked()] | [
            Reply(text=text, ending="garbled" | "announced" | "looping"),
            Notice(),
        ]:
            spoken = [a or b for a, b in re.findall(r"(\w+_\w+)|[`\"](\w+)[`\"]", text)]
            return tuple([word for word in spoken if word in tools][-1:] or tools)
    return _after_failure(events, tools)


def _after_failure(events: Sequence[Event], tools: Sequence[str]) -> tuple[str, ...]:
    """A small model copies its last step whatever it is told, so it has to be turned aside."""
    steps = _failed_steps(events)
    if not (last := next(steps, None)):
        return ()
    reply, results = last
    if (instead := results[0].output.instead) in tools:
        return (instead,)
    if (earlier := next(steps, None)) and _calls(earlier[0]) == _calls(reply):
        return tuple(tool for tool in tools if all(call.name != tool for call in reply.calls))
    return ()


def _failed_steps(events: Sequence[Event]) -> Iterator[tuple[Reply, list[ToolResult]]]:
    """Go back through the steps for as long as every call failed and nobody stepped in."""
    results: list[ToolResult] = []
    for event in reversed(events):
        match event:
            case ToolResult(output=output) if output.failed and output.status not in _REFUSALS:
                results.append(event)
            case Reply() if results:
                yield event, results
                results = []
            case Reminder():
                pass
            case _:
                return


def _calls(reply: Reply) -> list[object]:
    return [(call.name, call.arguments) for call in reply.calls]

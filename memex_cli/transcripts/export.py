"""Write a session as ATIF, or as Markdown for people."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from memex_cli import __version__
from memex_cli.events import (
    Attached,
    Bookkeeping,
    Checked,
    Checklist,
    Compacted,
    Configured,
    Delegated,
    Event,
    HookRan,
    Imported,
    Instructed,
    JobEnded,
    Notice,
    Recalled,
    Reminder,
    Reply,
    Stopped,
    Summary,
    ToolResult,
    UserCommand,
    UserMessage,
    WithOutput,
    text_of,
    to_builtins,
    to_json,
    type_of,
)
from memex_cli.events.describe import describe, label_of
from memex_cli.events.usage import Bill
from memex_cli.secrets.redactor import Redactor
from memex_cli.store import Session, Store
from memex_cli.text import backticks, one_line, printable, readable, valid
from memex_cli.transcripts.items import Json

_Aside = (
    Notice
    | Reminder
    | Recalled
    | Checked
    | JobEnded
    | UserCommand
    | Attached
    | Checklist
    | Instructed
    | HookRan
)


def _events(store: Store, session: Session, redactor: Redactor) -> Iterator[tuple[Event, str]]:
    """Yield each event with its whole text. A secret may have become known since it was stored."""
    for event in store.events(session.id):
        text = text_of(event)
        if isinstance(event, HookRan) and not event.erased:
            text = "\n".join(filter(None, [event.text, event.note]))
        if isinstance(event, WithOutput) and not event.erased:
            text = store.text(event, "[damaged in the store]")
            if event.output.image:
                text = f"[A {event.output.image}, which is not exported.]"
            event = replace(event, output=replace(event.output, preview=""))
        yield redactor.event(event), redactor.text(text if text == valid(text) else readable(text))


def _children(store: Store, session: Session) -> Iterator[tuple[Session, Delegated]]:
    """Yield a session's sub-agents, and those of the steps that it inherits."""
    for owner, last in store.lineage(session.id):
        reply = store.latest(owner, Reply, last)
        steps = reply.step if isinstance(reply, Reply) else 0
        for child in store.children(owner):
            opening = store.latest(child.id, Delegated)
            opening = opening if isinstance(opening, Delegated) else Delegated("")
            if owner == session.id or opening.step <= steps:
                yield child, opening


def as_atif(store: Store, session: Session, redactor: Redactor) -> Json:
    """Return a session's trajectory, with those of its sub-agents embedded."""
    document = _trajectory(store, session, redactor)
    steps = document["steps"]
    results = [r for step in steps for r in step.get("observation", {}).get("results", ())]
    by_call = {result["source_call_id"]: result for result in results}
    for child, opening in _children(store, session):
        embedded = as_atif(store, child, redactor)
        if not embedded["steps"]:
            continue
        embedded["extra"]["delegated_to"] = redactor.text(opening.agent)
        document.setdefault("subagent_trajectories", []).append(embedded)
        references = by_call.get(opening.call_id, {}).setdefault("subagent_trajectory_ref", [])
        references.append({"trajectory_id": embedded["trajectory_id"]})
    return document


def _trajectory(store: Store, session: Session, redactor: Redactor) -> Json:
    steps: list[Json] = []
    agent: Json = {"name": "memex", "version": __version__}
    bill = Bill()
    compactions: list[Json] = []
    calls: dict[str, Json] = {}  # The step of each call that waits for its result.
    for event, text in _events(store, session, redactor):
        bill.observe(event)
        match event:
            case Configured() if event.model:
                tools = [{"type": "function", "function": to_builtins(t)} for t in event.tools]
                agent |= {"model_name": event.model, "tool_definitions": tools}
                agent["extra"] = {"system": text, "budget": event.budget, "policy": event.policy}
            case Compacted():
                compactions.append({"index": event.index, "after_step_id": len(steps)})
            case ToolResult():
                if not steps:
                    steps.append(_step(Notice("", time=event.time), "", 1, None))
                # A result may name only a call of its own step, which a reminder may have followed.
                step = calls.pop(event.call_id, None)
                _observe(step or steps[-1], event, text, event.call_id if step else None)
            case _ if isinstance(event, UserMessage | Reply | Summary | _Aside):
                steps.append(_step(event, text, len(steps) + 1, agent.get("model_name")))
                if isinstance(event, Reply):
                    calls = {call.id: steps[-1] for call in event.calls}
    totals = {
        "total_prompt_tokens": bill.total.input,
        "total_completion_tokens": bill.total.output,
        "total_cached_tokens": bill.total.cached,
        "total_cost_usd": bill.total.cost,
        "total_steps": len(steps),
        "extra": {"by_role": to_builtins(bill.roles)},
    }
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": f"{store.uuid}-s{session.id}",
        "trajectory_id": f"s{session.id}",
        "agent": agent,
        "steps": steps,
        "final_metrics": totals,
        "extra": {"state": store.state(session), "compactions": compactions},
    }


def _step(event: Event, text: str, number: int, model: str | None) -> Json:
    step: Json = {
        "step_id": number,
        "timestamp": datetime.fromtimestamp(event.time, UTC).isoformat(),
        "source": "user" if isinstance(event, UserMessage) else "system",
        "message": text,
        "extra": {"index": event.index, "type": type_of(event)},
    }
    if isinstance(event, WithOutput):
        what = f"{label_of(event)} `{event.output.subject}`"
        step["message"] = f"{what}: {event.output.status}. Its output, as evidence:\n{text}"
    elif isinstance(event, Instructed):
        step["extra"] |= {"kind": event.kind, "name": event.name}
    elif isinstance(event, HookRan):
        step["extra"]["hook"] = event.hook
    elif isinstance(event, Reply):
        usage = event.usage
        tokens = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
        calls = [
            {"tool_call_id": c.id, "function_name": c.name, "arguments": c.arguments}
            for c in event.calls
        ]
        fields = {"model_name": model, "reasoning_content": event.reasoning, "tool_calls": calls}
        step |= {name: value for name, value in fields.items() if value}
        step |= {
            "source": "agent",
            "message": event.text if calls or event.text.strip() else "(empty reply)",
        }
        step["metrics"] = tokens | {"cached_tokens": usage.cache_read, "cost_usd": usage.cost}
    return step


def _observe(step: Json, event: ToolResult, text: str, call_id: str | None) -> None:
    output = event.output
    extra = {
        "index": event.index,
        "status": output.status,
        "failed": output.failed,
        "exit_code": output.exit_code,
    }
    result = {"source_call_id": call_id, "content": text, "extra": extra}
    step.setdefault("observation", {"results": []})["results"].append(result)


def as_markdown(store: Store, session: Session, redactor: Redactor) -> Iterator[str]:
    """Yield a session as blocks of Markdown.

    Everything that a person, a model or a tool wrote is fenced, so none of it can be markup.
    """
    yield f"# Session s{session.id}"
    mark = store.latest(session.id, Imported)
    if isinstance(mark, Imported):
        yield f"Imported from {mark.format}."
    for event, text in _events(store, session, redactor):
        yield from _event_blocks(event, text)
    for child, _ in _children(store, session):
        yield from as_markdown(store, child, redactor)


def _event_blocks(event: Event, text: str) -> Iterator[str]:
    match event:
        case Configured() if event.model:
            yield f"Model {_span(event.model)}, budget {event.budget:,}, policy {event.policy}."
        case UserMessage():
            yield f"## User ({event.index})"
            yield _fence(text)
        case Reply():
            yield from _reply_blocks(event)
        case Compacted() if event.cause != "step":
            sizes = f"{event.tokens_before:,} → {event.tokens_after:,} tokens"
            yield f"*Compacted ({event.index}): {sizes}.*"
        case Delegated():
            yield f"A sub-agent, {_span(event.agent)}, begun at its parent's step {event.step}."
        case Stopped():
            yield f"*Stopped ({event.index}): {event.reason}.*"
            if text:
                yield _fence(text)
        case _ if isinstance(event, ToolResult | Summary | _Aside):
            status = f": {_span(event.output.status)}" if isinstance(event, WithOutput) else ""
            yield f"### {label_of(event).capitalize()} ({event.index}){status}"
            if text:
                yield _fence(text)
        case _ if not isinstance(event, Bookkeeping | Compacted):
            yield f"*{label_of(event).capitalize()} ({event.index}):* {_span(describe(event))}"


def _reply_blocks(reply: Reply) -> Iterator[str]:
    yield f"## Step {reply.step} ({reply.index})"
    if reply.text.strip():
        yield _fence(reply.text)
    for call in reply.calls:
        yield f"Call of {_span(call.name)}:"
        yield _fence(_format_arguments(call.arguments))


def _format_arguments(arguments: Json) -> str:
    lines = []
    for name, value in arguments.items():
        text = value if isinstance(value, str) else to_json(value)
        separator = "\n" if "\n" in text else " "
        lines.append(f"{name}:{separator}{text}")
    return "\n".join(lines)


def _fence(text: str) -> str:
    shown = printable(text).removesuffix("\n")
    return f"{backticks(text)}text\n{shown}\n{backticks(text)}"


def _span(text: str) -> str:
    shown = printable(one_line(text, 200))
    pad = " " if "`" in shown or not shown else ""
    return f"{backticks(shown, 1)}{pad}{shown}{pad}{backticks(shown, 1)}"

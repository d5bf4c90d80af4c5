"""Tell a session's story with no model: goal, approach, outcome, check, and what fixed what."""

from collections.abc import Sequence

from msgspec.structs import replace

from memex_cli.core.context import Context
from memex_cli.core.policy import Policy
from memex_cli.events import Episode, Event, FilesChanged, Index, Reply, Stopped, UserMessage
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog
from memex_cli.memory.reminders.errors import TRANSIENT
from memex_cli.memory.reminders.regression import Fix, fix_in
from memex_cli.memory.reminders.tail import Tail
from memex_cli.store import Store
from memex_cli.text import one_line, readable

_FILES, _FIXES = 6, 3


class Episodes(Policy):
    def __init__(self, store: Store) -> None:
        self._store = store

    async def after_stop(self, context: Context, stop: Stopped) -> Sequence[Event]:
        episode = episode_of(self._store, context, stop.reason)
        return [episode] if episode else ()


def episode_of(store: Store, context: Context, reason: str) -> Episode | None:
    """Return the session's episode, or None if no step has been taken since its last one."""
    session = context.last.session
    last = store.latest(session, Episode)
    reply = store.latest(session, Reply)
    if not isinstance(reply, Reply) or reply.erased:
        return None
    if isinstance(last, Episode) and last.index.number > reply.index.number and not last.erased:
        is_newly_done = reason == "done" and not last.outcome.startswith(reason)
        if not is_newly_done:
            return None
    attempt_log = AttemptLog()
    said: list[UserMessage] = []
    saved: set[str] = set()
    for event in Tail(store, UserMessage).news(context):
        attempt_log.observe(event)
        if isinstance(event, UserMessage) and not event.erased:
            said.append(event)
        elif isinstance(event, FilesChanged) and not (event.doubt or event.moved):
            saved.update(event.files)
    attempts = list(attempt_log.attempts)
    # What a command that failed meant to write counts only if a checkpoint saw it change.
    files = {
        path: attempt.index
        for attempt in attempts
        for path in attempt.wrote
        if not attempt.is_check and (path in saved or not attempt.output.failed)
    }
    checks = [a for a in attempts if a.is_check][-1:]
    fixes = fixes_in(attempt_log)[-_FIXES:]
    answer = f": {one_line(reply.text, 200)}" if reason == "done" and reply.text.strip() else ""
    episode = Episode(
        goal=one_line(" ".join(message.text for message in said[:3]), 500),
        approach=f"changed {_listed(files)}" if files else "changed no files",
        outcome=f"{reason} after {reply.step} steps{answer}",
        check="".join(f"{a.label} {a.verdict.result} ({a.index})" for a in checks),
        fixes=tuple(_describe_fix(error, fix) for error, fix in fixes),
    )
    cited = [*(m.index for m in said[:3]), reply.index, *files.values(), *(a.index for a in checks)]
    cited += [a.index for _, fix in fixes for a in (fix.failure, *fix.edits, fix.success)]
    return replace(episode, sources=tuple(dict.fromkeys(cited))) if said else None


def fixes_in(attempt_log: AttemptLog) -> list[tuple[str, Fix]]:
    """List the errors that an edit cured, each once."""
    found = {}
    for attempt in attempt_log.attempts:
        if not attempt.errors or is_transient(attempt):
            continue
        error = attempt.errors[-1]
        fix = fix_in(attempt_log, error, attempt)
        if fix:
            found[error] = fix
    return list(found.items())


def is_transient(attempt: Attempt) -> bool:
    if not attempt.failed:
        return False
    complaint = "\n".join(attempt.errors) or attempt.output.preview[-500:]
    return bool(TRANSIENT.search(complaint))


def _listed(files: dict[str, Index]) -> str:
    named = [f"{readable(one_line(path, 80))} ({index})" for path, index in files.items()]
    listed = ", ".join(named[-_FILES:])
    if len(named) > _FILES:
        listed += f" and {len(named) - _FILES} more"
    return listed


def _describe_fix(error: str, fix: Fix) -> str:
    edits = {path: edit.index for edit in fix.edits[-3:] for path in edit.wrote[:2]}
    return f'"{one_line(error, 120)}" ({fix.failure.index}), by changing {_listed(edits)}'

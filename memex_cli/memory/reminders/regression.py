"""The `regression` rule: an error is back that an edit once cured, in this session or another."""

from dataclasses import dataclass

from memex_cli.events import Index, Reply
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog
from memex_cli.memory.reminders.remarks import Remark, Situation, evidence
from memex_cli.store import Store

_ERRORS, _CANDIDATES, _NAMED = 2, 4, 4
_REACH = 150  # Events after a failure in which its fix is looked for.


@dataclass(frozen=True)
class Fix:
    failure: Attempt
    edits: list[Attempt]
    success: Attempt


def regression(attempt: Attempt, now: Situation) -> Remark | None:
    """Remark when a specific error returns after an edit had made the same command pass."""
    if attempt.repeats:
        return None
    for error in attempt.errors[-_ERRORS:]:
        earlier = [index for index in now.store.containing(error) if index != attempt.index]
        for index in earlier[:_CANDIDATES]:
            fix = _fix_of(error, index, now.store)
            if fix and fix.failure.gist == attempt.gist:
                return _remark(attempt, error, fix, now)
    return None


def _fix_of(error: str, failure: Index, store: Store) -> Fix | None:
    opening = store.latest(failure.session, Reply, failure.number)
    start = opening.index.number if opening else failure.number
    attempt_log = AttemptLog.of(store.events(failure.session, start, failure.number + _REACH))
    failed = next((one for one in attempt_log.attempts if one.index == failure), None)
    return fix_in(attempt_log, error, failed) if failed and error in failed.errors else None


def fix_in(attempt_log: AttemptLog, error: str, failed: Attempt) -> Fix | None:
    """Find the edits between the last failure with an error and its command's next pass."""
    gist = failed.gist
    edits: list[Attempt] = []
    for attempt in attempt_log.since(failed.index):
        if _is_edit(attempt):
            edits.append(attempt)
        if attempt.gist == gist and not attempt.output.running:
            if attempt.verdict.passed:
                return Fix(failed, edits, attempt) if edits else None
            if error in attempt.errors:
                break
    return None


def _is_edit(attempt: Attempt) -> bool:
    """Whether an attempt edited files. Those that a check leaves behind did not make it pass."""
    effects = attempt.effects
    only_checks = attempt.is_check and not effects.written
    return bool(attempt.wrote) and not only_checks


def _remark(attempt: Attempt, error: str, fix: Fix, now: Situation) -> Remark:
    edits = fix.edits[-_NAMED:]
    named = ", ".join(f"{' '.join(edit.wrote[:3])} ({edit.index})" for edit in edits)
    said = (
        f"The error in {attempt.index} has come up before, in {fix.failure.index}. "
        f"{attempt.label} passed ({fix.success.index}) after changes to {named}."
    )
    sources = (fix.failure.index, *(edit.index for edit in edits), fix.success.index, attempt.index)
    lines = (said, evidence([error]), now.how_to_read(edits[-1].index))
    return Remark(fix.success.index, lines, sources)

"""The `unchecked` rule: the agent is about to finish with edits that nothing has shown to work."""

import re

from memex_cli import verdicts
from memex_cli.memory.reminders.attempts import Attempt, is_source
from memex_cli.memory.reminders.remarks import Remark, Situation, evidence

_NAMED = 4
# An answer that further work has overtaken is not reported, so the model must not lean on it.
_AGAIN = "If you change a file or a check fails, give your whole answer again."
# These tidy up or move between commits, and write no new code.
_HOUSEKEEPING = {"git", "gh", "rm", "rmdir", "cd", "ls", "echo", "cat", "head", "tail", "gofmt"}


def unchecked(now: Situation) -> Remark | None:
    """Remark on a finish with source edits after the last check, or with that check failing."""
    attempts = now.attempt_log.since(now.attempt_log.request)
    edits = [attempt for attempt in attempts if edited_sources(attempt)]
    if not edits:
        return None
    runs = [a for a in attempts if _exercises(a) and a.index.number >= edits[-1].index.number]
    if not runs:
        return _never_run(edits, [a for a in now.attempt_log.attempts if _exercises(a)], now)
    # A later pass settles a failure, unless it is of a lesser kind: a build does not settle a test.
    best = max(map(_rigour, runs))
    last = [run for run in runs if _rigour(run) == best][-1]
    if not last.failed:
        return None
    said = f"You are finishing, but your last check, {last.label}, failed ({last.index})."
    advice = "If that is expected, your answer can say so."
    lines = (said, evidence(last.errors[-1:]), advice, _AGAIN)
    return Remark(f"{now.attempt_log.request} failing", lines, (last.index,))


def _rigour(run: Attempt) -> int:
    """Rank a run: 2 for tests, 1 for another check, and 0 for a script."""
    if verdicts.is_test(run.command):
        return 2
    return 1 if run.is_check else 0


def edited_sources(attempt: Attempt) -> list[str]:
    effects = attempt.effects
    programs = {words[0] for words in effects.commands}
    wrote_code = attempt.output.file or programs - _HOUSEKEEPING or effects.written
    if not wrote_code or attempt.tool == "check" or programs == {"gofmt"}:
        return []
    deleted = [use.path for use in attempt.output.patched if not use.digest]
    gone = [f"/{path.lstrip('/')}" for path in (*effects.removed, *deleted)]
    kept = (
        p
        for p in attempt.wrote
        if not any(g.endswith(f"/{p}") or f"/{p}".startswith(f"{g}/") for g in gone)
    )
    return [path for path in kept if is_source(path) and not path.startswith(("/", ".."))]


def _exercises(attempt: Attempt) -> bool:
    """Whether an attempt checked or ran the code."""
    command = attempt.command
    if attempt.output.exit_code is None and not attempt.output.running:
        return False
    if not edited_sources(attempt):
        return verdicts.is_check(command) or verdicts.runs_code(command)
    # It edits too, so it counts only if the last thing that it does is to check.
    last = [part for part in re.split(r"&&|;|\n", command) if part.strip()][-1:]
    return any(
        verdicts.is_check(part) or (last != [command] and verdicts.runs_code(part)) for part in last
    )


def _never_run(edits: list[Attempt], runs: list[Attempt], now: Situation) -> Remark:
    since = runs[-1].index.number if runs else 0
    files = {p: e.index for e in edits if e.index.number > since for p in edited_sources(e)}
    named = dict(list(files.items())[-_NAMED:])
    checks = [run for run in runs if run.is_check][-1:]
    said = (
        "You are finishing, but no test, build or lint has run since your changes to "
        f"{', '.join(f'{path} ({index})' for path, index in named.items())}."
        + "".join(f" The last check was {check.label} ({check.index})." for check in checks)
    )
    sources = (*dict.fromkeys(named.values()), *(check.index for check in checks))
    return Remark(f"{now.attempt_log.request} unchecked", (said, _AGAIN), sources)

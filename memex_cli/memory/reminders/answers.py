"""Put a run's answer together. A reminder that follows an answer leaves it in several replies."""

import re
from collections.abc import Iterable

from memex_cli import verdicts
from memex_cli.events import Checked, Event, FilesChanged, Reply, Stopped, UserMessage
from memex_cli.memory.reminders.attempts import Attempt, AttemptLog, is_source
from memex_cli.store import Store

# A runner that is missing, or finds no tests, fails without showing anything to be wrong.
_FINDING = re.compile(r"fail|error", re.IGNORECASE)


def answer_of(store: Store, session: int) -> str:
    """Return the last reply, after the earlier answers to the same message that still stand."""
    message = store.latest(session, UserMessage)
    replies = _standing(store.events(session, message.index.number if message else 1))
    answer = ""
    was_cut = False
    for reply in replies:
        if answer.strip() in reply.text:  # It has been said again.
            answer = reply.text
        elif was_cut:
            answer = _continued(answer, reply.text)
        elif not answer.rstrip().endswith(f"\n\n{reply.text.strip()}"):
            answer = f"{answer.rstrip()}\n\n{reply.text.strip()}"
        was_cut = reply.ending == "cut"
    return answer


def _continued(start: str, rest: str) -> str:
    """Join a reply that was cut off to its rest, with a line break unless they have a space.

    Nothing tells whether the cut fell inside a word, and a line break is readable either way.
    """
    is_spaced = start[-1:].isspace() or rest[:1].isspace()
    return start + rest if is_spaced else f"{start}\n{rest}"


def _standing(events: Iterable[Event]) -> list[Reply]:
    """Return the answers among the events that no later work has overtaken."""
    attempt_log = AttemptLog()
    given: list[Reply] = []
    is_overtaken = False
    for event in events:
        if isinstance(event, FilesChanged) and event.doubt:
            continue
        attempt_log.observe(event)
        match event:
            case Checked() if event.output.failed:
                is_overtaken = True
            case Stopped(reason="done"):
                is_overtaken = True
            case FilesChanged() if event.undoes:
                is_overtaken = True
            case Reply():
                while given and not _is_answer(given[-1], event):
                    given.pop()
                if is_overtaken:
                    given = []
                    is_overtaken = False
                if not event.calls:
                    if given and _disprove(attempt_log.since(given[-1].index)):
                        given = []
                    given.append(event)
    return given


def _is_answer(reply: Reply, following: Reply) -> bool:
    """Whether a reply is an answer. One cut off, or quoting a call, is not if a call follows."""
    if reply.ending in ("cut", "ambiguous"):
        return not following.calls
    return reply.ending == "complete" and bool(reply.text.strip())


def _disprove(attempts: list[Attempt]) -> bool:
    """Whether the work after an answer changed the files, or ended in a check that found fault."""
    checks = [attempt for attempt in attempts if attempt.is_check]
    if checks and checks[-1].failed and _FINDING.search(checks[-1].output.preview):
        return True
    return any(map(_changed_files, attempts))


def _changed_files(attempt: Attempt) -> bool:
    """Whether an attempt changed files, beyond the caches, logs and reports that a run leaves."""
    if attempt.is_check or verdicts.runs_code(attempt.command):
        return any(map(is_source, attempt.wrote))
    return any(not path.startswith(("/", "..")) for path in attempt.wrote)

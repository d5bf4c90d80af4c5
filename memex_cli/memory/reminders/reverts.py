"""The `mistake` rule for edits: this one was made before, broke a check, and was taken back."""

from collections import deque
from dataclasses import dataclass

from memex_cli.events import Call, Index
from memex_cli.memory.compaction.touches import Replacement, replacements_in
from memex_cli.memory.reminders.attempts import Attempt
from memex_cli.memory.reminders.remarks import Remark, evidence

_KEPT = 200


@dataclass(frozen=True)
class _Change:
    """An edit, less its context: the lines that it takes out, and those that it puts in."""

    path: str
    gone: frozenset[str]
    come: frozenset[str]

    @classmethod
    def of(cls, path: str, edit: Replacement) -> "_Change":
        old, new = (frozenset(map(str.strip, text.split("\n"))) for text in (edit.old, edit.new))
        return cls(path.rpartition("/")[2], old - new - {""}, new - old - {""})

    @property
    def inverse(self) -> "_Change":
        return _Change(self.path, self.come, self.gone)


@dataclass
class _Tried:
    change: _Change
    made: Index
    failure: Attempt | None = None  # The first run after it, if that failed.
    taken_back: Index | None = None
    is_proven: bool = False  # The same run passed as soon as it was taken back.


class Reverts:
    def __init__(self) -> None:
        self._tried: deque[_Tried] = deque(maxlen=_KEPT)

    def observe(self, attempt: Attempt) -> None:
        if attempt.command:
            self._observe_run(attempt)
        elif attempt.made and not attempt.output.failed:
            changes = _changes(attempt.made)
            for tried in self._tried:
                if tried.failure and not tried.taken_back and tried.change.inverse in changes:
                    tried.taken_back = attempt.index
            self._tried += (_Tried(change, attempt.index) for change in changes)

    def _observe_run(self, run: Attempt) -> None:
        """Follow each edit through the runs after it, and drop it once they do not blame it."""
        if not (run.is_check or run.failed) and not any(one.taken_back for one in self._tried):
            return
        for tried in [one for one in self._tried if not one.is_proven]:
            if not tried.failure and run.failed:
                tried.failure = run
            elif tried.failure and tried.taken_back and run.gist == tried.failure.gist:
                tried.is_proven = run.verdict.passed
                if not tried.is_proven:
                    self._tried.remove(tried)
            elif run.is_check and run.verdict.passed and not tried.taken_back:
                self._tried.remove(tried)

    def signs(self) -> list[str]:
        proven = (tried.change for tried in self._tried if tried.is_proven)
        return [" ".join(change.gone | change.come) for change in proven]

    def remark(self, call: Call) -> Remark | None:
        changes = _changes(call)
        for tried in reversed(self._tried):
            failure = tried.failure
            if tried.is_proven and failure and tried.taken_back and tried.change in changes:
                said = (
                    f"You made this edit before ({tried.made}). {failure.label} then failed "
                    f"({failure.index}), and passed once it was taken back ({tried.taken_back})."
                )
                lines = (said, evidence([failure.verdict.line]))
                return Remark(tried.made, lines, (tried.made, failure.index, tried.taken_back))
        return None


def _changes(call: Call) -> list[_Change]:
    changes = (_Change.of(path, edit) for path, edit in replacements_in(call))
    return [change for change in changes if change.gone or change.come]

"""The file in which a team reviews and commits its facts."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from memex_cli.errors import UsageError
from memex_cli.events import Author, Event, Remembered, Retired
from memex_cli.memory.longterm import facts
from memex_cli.memory.longterm.memories import Memory, memories_of
from memex_cli.secrets.redactor import Redactor
from memex_cli.store import OUTSIDE, Store
from memex_cli.text import one_line, plural
from memex_cli.text.documents import read_toml, toml_string
from memex_cli.workspace.git import ask_git, paths
from memex_cli.workspace.repository import Repository

TEAM_FILE = ".memex-facts.toml"
_LARGEST = 5_000_000
_LEFT = "taken out of the team's file"
_HEADER = """\
# What memex tells its agent about this repository. Review it as you would code:
# a fact whose author is the user becomes a rule for whoever runs `memex trust`.
"""


class _Entry(Struct, forbid_unknown_fields=True):
    text: str
    author: Author = "user"
    kind: Literal["fact", "insight"] = "fact"
    topic: str = ""
    expires: Any = None  # A date, with or without a time.
    files: dict[str, str] = {}


class _File(Struct, forbid_unknown_fields=True):
    fact: list[_Entry] = []


def export(memories: Sequence[Memory], repository: Repository) -> str:
    """Return the text of a team's file that holds these memories.

    It leaves out sources, which mean nothing elsewhere, and what is private: tasks, and the hashes
    of files that git ignores, from which a password could be guessed.
    """
    ignored = _ignored(repository, {name for memory in memories for name in memory.event.files})
    tables = [_HEADER]
    for memory in memories:
        event = memory.event
        author = "user" if event.author == "team" else event.author
        lines = ["[[fact]]", f"text = {toml_string(event.text)}", f'author = "{author}"']
        if event.kind == "insight":
            lines += ['kind = "insight"', f"topic = {toml_string(event.topic)}"]
        if event.expires:
            lines.append(f"expires = {datetime.fromtimestamp(int(event.expires), UTC).isoformat()}")
        lines += [
            f"files.{toml_string(name)} = {toml_string(digest)}"
            for name, digest in event.files.items()
            if name not in ignored
        ]
        tables.append("\n".join(lines) + "\n")
    return "\n".join(tables)


def _ignored(repository: Repository, names: set[str]) -> set[str]:
    if not (names and repository.git):
        return set()
    command = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]
    return set(paths(ask_git(repository, "--literal-pathspecs", *command, "--", *names)))


def read(path: Path, redactor: Redactor) -> list[Remembered]:
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST:
            raise UsageError(f"{path} is not a file of at most 5 MB.")
        entries = msgspec.convert(read_toml(path), _File).fact
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a file of facts: {error}.") from error
    drafts = []
    for number, entry in enumerate(entries, 1):
        try:
            drafts.append(_draft(entry, redactor))
        except UsageError as error:
            raise UsageError(f"{path}, fact {number}: {error}") from error
    return drafts


def _draft(entry: _Entry, redactor: Redactor) -> Remembered:
    if any(
        Path(name).is_absolute() or ".." in Path(name).parts or "\0" in name for name in entry.files
    ):
        raise UsageError("Its files must be inside the repository.")
    if not isinstance(entry.expires, date | None):
        raise UsageError("Write `expires` as a date, such as 2030-01-31, with no quotes.")
    return Remembered(
        facts.checked(entry.text, redactor),
        "team" if entry.author == "user" else entry.author,
        entry.kind,
        "import",
        topic=one_line(entry.topic, 40),
        files=entry.files,
        expires=_seconds(entry.expires) if entry.expires else None,
    )


def _seconds(day: date) -> float:
    """Return a date's timestamp, within what a clock can reach.

    People write the years 1 and 9999 for long ago and never.
    """
    if not 1970 < day.year < 9999:
        day = date(1971 if day.year <= 1970 else 9998, 1, 1)
    return datetime.fromisoformat(day.isoformat()).timestamp()


def unknown(drafts: Iterable[Remembered], store: Store | None) -> list[Remembered]:
    """Return the drafts that are new to the store. One since superseded or erased is not."""
    if store is None:
        return list(drafts)
    known = {m.event.digest: m for m in memories_of(store, "f")}  # The latest of each text.
    found = []
    for digest, draft in {store.digest(draft.text): draft for draft in drafts}.items():
        old = known.get(digest)
        if not old or old.ending == _LEFT:
            found.append(draft)
        elif (
            old.event.operation == "trust"
            and old.ending in ("", "expired")
            and _terms(old.event) != _terms(draft)
        ):
            found.append(replace(draft, supersedes=old.event.number))
    return found


def _terms(fact: Remembered) -> object:
    return fact.author, fact.kind, fact.topic, fact.expires, fact.files


def warn_of_waiting(
    root: Path, store: Store, redactor: Redactor, warn: Callable[[str], None]
) -> None:
    """Warn if the team's file cannot be read, or holds facts that are not yet trusted."""
    path = root / TEAM_FILE
    if not path.exists():
        return
    try:
        waiting = unknown(read(path, redactor), store)
    except UsageError as error:
        warn(str(error))
        return
    if waiting:
        warn(
            f"Ignoring {plural(len(waiting), 'fact')} in {TEAM_FILE}. "
            "Read it, then run `memex trust`."
        )


def take_in(drafts: list[Remembered], store: Store, is_whole: bool) -> list[Event]:
    """Add what is new. With `is_whole` these are all of the team's, and its others are retired."""
    listed = {store.digest(draft.text) for draft in drafts}
    imported = [
        m.event for m in memories_of(store, "f") if m.event.operation == "trust" and not m.ending
    ]
    gone = [Retired(e.number, _LEFT) for e in imported if is_whole and e.digest not in listed]
    new = [replace(d, operation="trust" if is_whole else "import") for d in unknown(drafts, store)]
    return store.append(OUTSIDE, *new, *gone) if new or gone else []

"""The `forbidden` rule: a write or a command is about to do what the user ruled out."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from memex_cli import verdicts
from memex_cli.bash.effects import Effects, effects_of
from memex_cli.bash.parse import Words
from memex_cli.events import (
    Configured,
    Event,
    Index,
    Instructed,
    Pinned,
    Reminder,
    Reply,
    UserMessage,
)
from memex_cli.memory.longterm.memories import Memory
from memex_cli.memory.reminders.bans import Ban, asks_to_change, bans_in, permitted_in
from memex_cli.memory.reminders.errors import digest
from memex_cli.memory.reminders.remarks import Remark, quoted
from memex_cli.protocols import Action
from memex_cli.text import one_line, readable

_FOR_GOOD = re.compile(r"(?i)\b(never|ever|under no circumstances|off[- ]limits|read-only)\b")
_TESTS = ("tests/", "test/")
_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*(_test|\.test|\.spec)\.\w+)")
_ALSO_MEANT = {"test": _TESTS, "tests": _TESTS} | {
    name: (f"{name}.",) for name in ("readme", "changelog", "license")
}


class Forbidden:
    """Keeps the bans that are in force, and checks calls against them.

    Only the user's words forbid. What a tool printed counts only if the user has pinned it.
    """

    def __init__(self) -> None:
        self._standing: dict[Ban, Index] = {}
        self._instructions: dict[Ban, Index] = {}
        self._later: dict[Ban, Index] = {}  # From a folder's own instructions.
        self._pins: dict[Index, dict[Ban, Index]] = {}
        self._facts: dict[Ban, Index] = {}
        self._lifted: set[tuple[Ban, Index]] = set()
        self._held: set[str] = set()
        self._holding: set[str] = set()
        self._setup: Configured | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, Configured):
            if not self._setup or event.instructions != self._setup.instructions:
                self._instructions = _bans(event.instructions, event.index)
            self._setup = event
        elif isinstance(event, Instructed) and event.kind in ("instructions", "rules"):
            self._later |= _bans(event.text, event.index)
        elif isinstance(event, UserMessage):
            self._take(event)
        elif isinstance(event, Pinned):
            self._pins[event.sources[0]] = _bans(event.text, event.sources[0])
        elif isinstance(event, Reminder) and event.author == "forbidden":
            self._holding.update(event.subject.split())
        elif isinstance(event, Reply):  # Only now has the model seen why a call was held.
            self._held |= self._holding
            self._holding = set()

    @property
    def said(self) -> dict[Ban, Index]:
        """The bans in the user's messages that have not been lifted."""
        return self._standing

    def know(self, facts: Iterable[Memory]) -> None:
        rules = (fact for fact in facts if fact.event.author in ("user", "team"))
        bans = (pair for rule in rules for pair in _bans(rule.event.text, rule.index).items())
        self._facts = dict(pair for pair in bans if pair not in self._lifted)

    def _take(self, message: UserMessage) -> None:
        """Lift the bans that a message permits, and add those that it makes."""
        permitted = {_gist(*deed) for deed in permitted_in(message.text)}
        for bans in (
            self._standing,
            self._instructions,
            self._later,
            self._facts,
            *self._pins.values(),
        ):
            for ban in [ban for ban in bans if _gist(ban.kind, ban.target) in permitted]:
                self._lifted.add((ban, bans.pop(ban)))
        # Of two requests, the later wins. "Never" is no request, and takes plain words to lift.
        self._standing = {
            ban: index
            for ban, index in self._standing.items()
            if ban.kind == "run"
            or _FOR_GOOD.search(ban.sentence)
            or not asks_to_change(message.text, ban.target)
        }
        self._standing |= _bans(message.text, message.index)

    def remark(self, action: Action, removed: Sequence[str] = ()) -> Remark | None:
        """Name each rule that a call would break, unless a call was held for just that before.

        `removed` has those of its paths that a patch would delete or move away.
        """
        effects = Effects(written=list(action.paths), removed=list(removed))
        if action.effect == "execute":
            effects = effects_of(action.subject)
        pinned = {ban: index for bans in self._pins.values() for ban, index in bans.items()}
        in_force = pinned | self._facts | self._instructions | self._later | self._standing
        broken: dict[str, tuple[Ban, str, Index]] = {}
        for ban, index in in_force.items():
            # A ban that the user says again is keyed anew, and so holds a call again.
            said_at = index if ban in self._standing else False
            for deed in self._broken(ban, effects, action.subject):
                broken[digest(ban.sentence, deed, said_at)] = ban, deed, index
        fresh = [key for key in broken if key not in self._held]
        if not fresh:
            return None
        by_sentence = {broken[key][0].sentence: broken[key] for key in fresh}
        lines: list[str] = []
        sources: dict[Index, Ban] = {}
        for ban, deed, index in by_sentence.values():
            sayers = {
                "The user said": self._standing,
                "The project's instructions say": self._instructions | self._later,
                "A remembered rule says": self._facts,
                "A pin says": pinned,
            }
            whose = next(words for words, bans in sayers.items() if ban in bans)
            lines.append(f"This call would {readable(one_line(deed, 120))}. {whose} ({index}):")
            lines.append(quoted([ban.sentence], 500))
            sources[index] = ban
        advice = "The call was held, not run. If that rule does not apply here, make it again."
        return Remark(" ".join(fresh), (*lines, advice), tuple(sources))

    def _broken(self, ban: Ban, effects: Effects, line: str) -> list[str]:
        """Describe each way in which a call would break a ban."""
        if ban.kind == "run":
            if ban.target.lower() in ("tests", "test suite") and effects.commands:
                return ["run the tests"] if verdicts.is_test(line) else []
            if not any(_is_command(words, ban.target.split()) for words in effects.commands):
                return []
            command = ban.target.split(" ?")[0].removeprefix("* ")
            return [f"run `{command}`"]
        target = self._from_root(ban.target, "")
        written = [self._from_root(path) for path in effects.written] if ban.kind == "write" else []
        removed = [self._from_root(path) for path in effects.removed]
        names = [
            name
            for name in (*written, *removed)
            if _is_within(name, target)
            or (target.lower() in ("test", "tests") and self._is_old_test(name))
        ]
        # Removing a folder, or by a glob, takes what is in it.
        names += [
            name for name in removed if fnmatchcase(target, name) or target.startswith(f"{name}/")
        ]
        return [f"change {name}" for name in dict.fromkeys(names)]

    def _is_old_test(self, name: str) -> bool:
        """Whether a file is one of the user's tests, and not a scratch one that the agent made."""
        with suppress(OSError, ValueError):
            if self._setup and _TEST_FILE.fullmatch(name):
                return Path(self._setup.root, name).stat().st_mtime <= self._setup.time
        return False

    def _from_root(self, path: str, folder: str | None = None) -> str:
        root = self._setup.root if self._setup else ""
        if folder is None:
            folder = self._setup.folder if self._setup else ""
        path = posixpath.normpath(posixpath.join(folder, path))
        return path.removeprefix(root.rstrip("/") + "/") if root else path


def _gist(kind: str, target: str) -> tuple[str, str]:
    return kind, target.lower().split(" ?")[0].strip("./")


def _bans(text: str, index: Index) -> dict[Ban, Index]:
    return dict.fromkeys(bans_in(text), index)


def _is_within(path: str, target: str) -> bool:
    """Whether the target names the path or a folder above it, at any depth in the repository."""
    if path.startswith("/") and not target.startswith("/"):
        return False
    path, target = f"/{path.lower()}/", target.lower().strip("/").replace("[", "[[]")
    patterns = [f"{target}/", *_ALSO_MEANT.get(target, ())]
    return any(fnmatchcase(path, f"*/{pattern}*") for pattern in patterns)


def _is_command(words: Words, banned: list[str]) -> bool:
    """Whether a command is the banned one.

    In a ban, `*` stands for any program, and `?name` for a branch that may go unsaid.
    """
    if banned[0].startswith("-"):
        banned = ["*", *banned]
    program, named = posixpath.basename(words[0]), posixpath.basename(banned[0])
    if named not in ("*", program, program.rstrip("0123456789.")):
        return False
    plain = [word for word in words[1:] if not word.startswith("-")]
    wanted = [word for word in banned[1:] if not word.startswith(("-", "?"))]
    branches = [word[1:] for word in banned[1:] if word.startswith("?")]
    to_branch = not plain[2:] or all(plain[-1].split(":")[-1] == name for name in branches)
    return plain[: len(wanted)] == wanted and _flags(banned) <= _flags(words) and to_branch


def _flags(words: Iterable[str]) -> set[str]:
    flags = set()
    for word in words:
        is_cluster = re.fullmatch(r"-[A-Za-z]+", word)
        flags |= {f"-{letter}" for letter in word[1:]} if is_cluster else {word}
    return {"-f" if flag.startswith("--force") else flag for flag in flags if flag.startswith("-")}

"""The `forbidden` rule: a write or a command is about to do what the user ruled out."""

import posixpath
from fnmatch import fnmatchcase

from memex_cli.events import Configured, Event, Index, Pinned, Reminder, UserMessage
from memex_cli.memory.reminders import signs
from memex_cli.memory.reminders.bans import Ban, bans_in, lifts, sentences
from memex_cli.memory.reminders.remarks import Remark, quoted
from memex_cli.protocols import Action
from memex_cli.text import one_line, readable
from memex_cli.workspace.commands import Words
from memex_cli.workspace.effects import Effects, effects_of

_SHORT_FLAGS = {"-f": "--force", "--force-with-lease": "--force"}


class Forbidden:
    """Only the user's words forbid. What a tool printed counts only if the user has pinned it."""

    def __init__(self) -> None:
        self._standing: dict[Ban, Index] = {}
        self._instructions: dict[Ban, Index] = {}
        self._pins: dict[Index, dict[Ban, Index]] = {}
        self._held: set[str] = set()
        self._setup: Configured | None = None

    def observe(self, event: Event) -> None:
        if isinstance(event, Configured):
            if not self._setup or event.instructions != self._setup.instructions:
                self._instructions = _bans(event.instructions, event.index)
            self._setup = event
        elif isinstance(event, UserMessage):
            self._take(event)
        elif isinstance(event, Pinned):
            self._pins[event.sources[0]] = _bans(event.text, event.sources[0])
        elif isinstance(event, Reminder) and event.author == "forbidden":
            self._held.update(event.subject.split())

    def _take(self, message: UserMessage) -> None:
        said = list(sentences(message.text))
        for bans in (self._standing, self._instructions, *self._pins.values()):
            for ban in [ban for ban in bans if any(lifts(sentence, ban) for sentence in said)]:
                del bans[ban]
        self._standing |= _bans(message.text, message.index)

    def remark(self, action: Action) -> Remark | None:
        """Name each rule that a call would break, unless a call was held for just that before."""
        is_command = action.effect == "execute"
        effects = effects_of(action.subject) if is_command else Effects(written=[action.subject])
        pinned = {ban: index for bans in self._pins.values() for ban, index in bans.items()}
        broken = {
            signs.digest(ban.sentence, deed): (ban, deed, index)
            for ban, index in (pinned | self._instructions | self._standing).items()
            for deed in self._broken(ban, effects, action.subject)
        }
        if not (fresh := [key for key in broken if key not in self._held]):
            return None
        lines, sources = [], {}
        for ban, deed, index in {broken[key][0].sentence: broken[key] for key in fresh}.values():
            whose = "The project's instructions say" if ban in self._instructions else "A pin says"
            whose = "The user said" if ban in self._standing else whose
            lines.append(f"This call would {readable(one_line(deed, 120))}. {whose} ({index}):")
            lines.append(quoted([ban.sentence], 500))
            sources[index] = ban
        advice = "The call was held, not run. If that rule does not apply here, make it again."
        return Remark(" ".join(fresh), (*lines, advice), tuple(sources))

    def _broken(self, ban: Ban, effects: Effects, line: str) -> list[str]:
        if ban.kind == "run":
            if ban.target.lower() in ("tests", "test suite") and effects.commands:
                return ["run the tests"] * signs.is_test(line)
            runs = any(_is_command(words, ban.target.split()) for words in effects.commands)
            return [f"run `{ban.target.split(' ?')[0].removeprefix('* ')}`"] * runs
        paths = effects.removed + effects.written * (ban.kind == "write")
        names = dict.fromkeys(map(self._from_root, paths))
        return [
            f"change {name}" for name in names if _is_within(name, self._from_root(ban.target, ""))
        ]

    def _from_root(self, path: str, folder: str | None = None) -> str:
        root = self._setup.root if self._setup else ""
        folder = self._setup.folder if folder is None and self._setup else folder or ""
        path = posixpath.normpath(posixpath.join(folder, path))
        return path.removeprefix(root.rstrip("/") + "/") if root else path


def _bans(text: str, index: Index) -> dict[Ban, Index]:
    return {ban: index for sentence in sentences(text) for ban in bans_in(sentence)}


def _is_within(path: str, target: str) -> bool:
    """Whether the target names the path or a folder above it, at any depth in the repository."""
    if path.startswith("/") and not target.startswith("/"):
        return False
    path, target = f"/{path.lower()}/", target.lower().strip("/").replace("[", "[[]")
    any_suffix = (
        "." not in target and target.isalpha() and target in ("readme", "changelog", "license")
    )
    return fnmatchcase(path, f"*/{target}/*") or (any_suffix and fnmatchcase(path, f"*/{target}.*"))


def _is_command(words: Words, banned: list[str]) -> bool:
    """`*` stands for any program, and `?name` for a branch that may go unsaid."""
    program, *arguments = (_SHORT_FLAGS.get(word, word) for word in words)
    if banned[0].startswith("-"):
        banned = ["*", *banned]
    if banned[0] not in ("*", program, program.rstrip("0123456789."), program.removeprefix("./")):
        return False
    plain = [word for word in arguments if not word.startswith("-")]
    wanted = [word for word in banned[1:] if not word.startswith(("-", "?"))]
    flags = {_SHORT_FLAGS.get(word, word) for word in banned[1:] if word.startswith("-")}
    branches = [word[1:] for word in banned[1:] if word.startswith("?")]
    to_branch = not plain[2:] or all(plain[-1].split(":")[-1] == name for name in branches)
    return plain[: len(wanted)] == wanted and flags <= set(arguments) and to_branch

"""Find skills and command files, list them for the model, and fill in their arguments."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from memex_cli.config.settings import user_folder
from memex_cli.errors import UsageError
from memex_cli.prompts import prompt
from memex_cli.text import one_line, readable, tokens
from memex_cli.workspace.conventions import files
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.repository import Repository

INVOCATION = re.compile(r"/([\w][\w:.-]*)(?:\s+(.*))?", re.DOTALL)
_SHARE = 0.04  # Of the budget, for the listing.
_WIDTHS = (1024, 400, 200, 100, 50)  # Of a description, tried in turn.
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d+)\]|\$ARGUMENTS\b|\$(\d)(?![\d.,]?\d)")
_INLINE_COMMAND = re.compile(r"(?<!\S)!`([^`\n]+)`")


@dataclass(frozen=True)
class Skill:
    """A skill or a command file: instructions that are loaded when they are needed."""

    kind: Literal["skill", "command"]
    name: str
    path: Path
    description: str
    body: str
    hint: str = ""  # What arguments it takes.
    is_for_model: bool = True
    is_for_user: bool = True

    def filled(self, arguments: str = "") -> str:
        """Return the body with the arguments in place. `$0` is the first of them."""
        words = _words(arguments)
        numbers = {int(match[2]) for match in _PLACEHOLDER.finditer(self.body) if match[2]}
        # Some agents count from 1. Here that shows, as the last number would have no argument.
        first = 1 if numbers and 0 not in numbers and max(numbers) == len(words) else 0

        def value(match: re.Match[str]) -> str:
            if not (match[1] or match[2]):
                return arguments
            position = int(match[1]) if match[1] else int(match[2]) - first
            return words[position] if position < len(words) else match[0]

        body = self.body.replace("${CLAUDE_SKILL_DIR}", readable(str(self.path.parent)))
        # Loading a file starts no program. The model's own call goes by the usual approvals.
        body = _INLINE_COMMAND.sub(r"[run `\1` to see this]", body)
        return _PLACEHOLDER.sub(value, body)


class Skills:
    """The project's and the user's, by name. Of two with one name, the nearer wins."""

    def __init__(self, repository: Repository, inventory: Inventory, with_own: bool = True) -> None:
        self.found: dict[str, Skill] = {}
        self.faults: dict[str, str] = {}  # Why each of the others cannot be used.
        self._repository = repository
        self._inventory = inventory
        places = reversed(files.downwards(repository, repository.folder))
        project = [place / name for place in places for name in (".agents", ".claude", ".codex")]
        own = [user_folder(), Path.home() / ".agents", files.claude_folder(), files.codex_folder()]
        for folder in dict.fromkeys([*project, *(own if with_own else ())]):
            for kind, name, path in _files_in(folder):
                self._add(kind, name, path, is_own=folder in own)

    def at(self, path: Path) -> Skill | None:
        """Return the skill whose file this is."""
        if path.name.lower() != "skill.md":
            return None
        target = os.path.realpath(path)
        return next((s for s in self.found.values() if os.path.realpath(s.path) == target), None)

    def listing(self, budget: int) -> str:
        """List the skills that the model may choose, as fully as their share allows."""
        skills = [skill for skill in self.found.values() if skill.is_for_model]
        room = max(int(budget * _SHARE), 300)
        for width in _WIDTHS:
            lines = [
                f"- {one.name} ({self._label(one.path)}): {one_line(one.description, width)}"
                for one in skills
            ]
            shown = tokens.take(lines, room, tokens.estimate)
            if shown == lines:
                break
        for skill in skills[len(shown) :]:
            why = f"the list is full, so the model is not told of it. /{skill.name} still works"
            self._inventory.skipped("skill", self._label(skill.path), why)
        return "\n".join([prompt("skills"), *shown]) if shown else ""

    def _add(self, kind: Literal["skill", "command"], name: str, path: Path, is_own: bool) -> None:
        label = self._label(path)
        try:
            skill = _read(kind, name, path, None if is_own else self._repository)
        except UsageError as error:
            self._inventory.faulty(kind, label, str(error))
            self.faults[name] = f"{label} was skipped: {str(error).rstrip('.')}."
            return
        rival = self.found.setdefault(skill.name, skill)
        if rival is skill:
            self._inventory.loaded(kind, f"/{skill.name}" if skill.is_for_user else name, label)
        elif os.path.realpath(rival.path) != os.path.realpath(path):
            self._inventory.skipped(kind, label, f"{self._label(rival.path)} has the same name")

    def _label(self, path: Path) -> str:
        return files.label(path, self._repository)


def _files_in(folder: Path) -> Iterator[tuple[Literal["skill", "command"], str, Path]]:
    with suppress(OSError):
        for place in sorted((folder / "skills").iterdir()):
            path = files.named(place, "SKILL.md")
            if path:
                yield "skill", place.name, path
    for path in files.markdown_under(folder / "commands"):
        parts = path.relative_to(folder / "commands").with_suffix("").parts
        yield "command", ":".join(parts), path


def _read(
    kind: Literal["skill", "command"], name: str, path: Path, within: Repository | None
) -> Skill:
    keys, body = files.split_front_matter(files.read(path, within))
    description = " ".join(
        filter(None, (files.text_of(keys, "description"), files.text_of(keys, "when_to_use")))
    )
    if kind == "skill" and not description:
        raise UsageError("its front matter has no description")
    if not body:
        raise UsageError("it has no instructions")
    if kind == "skill" and INVOCATION.fullmatch(f"/{files.text_of(keys, 'name')}"):
        name = files.text_of(keys, "name")
    is_hidden = files.text_of(keys, "disable-model-invocation").lower() in ("true", "yes")
    return Skill(
        kind,
        re.sub(r"[^\w:.-]+", "-", readable(name)).lower(),
        path,
        description or body.lstrip("# ").partition("\n")[0],
        body,
        hint=files.text_of(keys, "argument-hint"),
        is_for_model=kind == "skill" and not is_hidden and not _is_explicit_in_codex(path.parent),
        is_for_user=files.text_of(keys, "user-invocable").lower() not in ("false", "no"),
    )


def _is_explicit_in_codex(folder: Path) -> bool:
    with suppress(UsageError):
        settings = files.read(folder / "agents" / "openai.yaml", None)
        return bool(re.search(r"allow_implicit_invocation:\s*false", settings))
    return False


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError:  # An apostrophe is no quote.
        return arguments.split()

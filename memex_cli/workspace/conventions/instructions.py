"""Read AGENTS.md, CLAUDE.md and the rules beside them, with all that they import."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memex_cli.config.settings import user_folder
from memex_cli.errors import CheckpointError, UsageError
from memex_cli.text import readable, tokens
from memex_cli.text.documents import expanded
from memex_cli.workspace.conventions import files, markdown
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.files import list_files
from memex_cli.workspace.git import ask_git
from memex_cli.workspace.repository import Repository

_SHARED = ("AGENTS.md", "CLAUDE.md")
_OVERRIDE = "AGENTS.override.md"
_LOCAL = ("AGENTS.local.md", "CLAUDE.local.md")
_NAMES = {name.lower() for name in (*_SHARED, _OVERRIDE, *_LOCAL)}
_FOREIGN = ("GEMINI.md", ".cursorrules", ".cursor/rules", ".github/copilot-instructions.md")
_DEEPEST = 5  # Imports of imports.
_DEPENDENCIES = {"node_modules", "site-packages", ".venv", ".git"}
_SHARE = 1 / 3  # Of the budget, for the opening. Only the project's main files may pass it.
_GLOB = re.compile(r"(?:\{[^{}]*\}|[^,{}])+")


@dataclass(frozen=True)
class Section:
    """One file's instructions, as the model is given them."""

    name: str
    text: str
    is_required: bool = False


@dataclass(frozen=True)
class _Rule:
    path: Path
    base: Path  # The folder that its globs start from.
    globs: list[str]


class Instructions:
    """Gives each file once: at the start, or when the agent first touches what it is about."""

    def __init__(self, repository: Repository, inventory: Inventory, with_own: bool = True) -> None:
        """Read what holds from the start. Raise if a main file of the project is unusable."""
        self._repository = repository
        self._inventory = inventory
        self._read: set[str] = set()  # Real paths.
        self._rules: list[_Rule] = []
        self._later: dict[Path, list[Section]] = {}  # By their folder or their rule's file.
        self._opening = list(self._of_user()) if with_own else []
        for folder in files.downwards(repository, repository.folder):
            self._opening += self._of_folder(folder, is_opening=True)
            self._later[folder] = []
        self._given = frozenset(self._read)

    def opening(self, budget: int) -> str:
        """Return the instructions for every request, the most general first."""
        room = int(budget * _SHARE)
        all_fit = sum(tokens.at_most(one.text) for one in self._opening) <= room
        count = tokens.at_most if all_fit else tokens.count
        room -= sum(count(one.text) for one in self._opening if one.is_required)
        kept = set()
        for section in reversed(self._opening):
            size = 0 if section.is_required else count(section.text)
            if size <= max(room, 0):
                room -= size
                kept.add(section)
            else:
                why = "instructions may take a third of the budget. Shorten them, or raise --budget"
                self._inventory.faulty("instructions", section.name, why)
        sections = [section for section in self._opening if section in kept]
        for section in sections:
            self._inventory.loaded("instructions", section.name)
        return "\n\n".join(f"Instructions from {one.name}:\n{one.text}" for one in sections)

    def bearing_on(self, path: Path) -> list[Section]:
        """Return what holds for a file or a folder, beyond the opening."""
        root = self._repository.root
        if not path.is_relative_to(root) or _DEPENDENCIES & set(path.relative_to(root).parts):
            return []
        is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
        places = files.downwards(self._repository, path if is_folder else path.parent)
        for folder in places:
            if folder not in self._later:
                self._read = set(self._given)
                self._later[folder] = list(self._of_folder(folder, is_opening=False))
        for rule in self._rules:
            if _matches(rule, path):
                places.append(rule.path)
        return [section for place in places for section in self._later[place]]

    def take_stock(self) -> None:
        """Note in the inventory the files that come later, and other agents' that never do."""
        root = self._repository.root
        paths = [] if self._repository.is_too_wide else list_files(self._repository)
        for path in (root / name for name in paths):
            if path.name.lower() in _NAMES and path.parent.name != ".claude":
                self.bearing_on(path.parent)
        scopes = {rule.path: ", ".join(rule.globs) for rule in self._rules}
        for place, sections in self._later.items():
            scope = scopes.get(place) or f"{files.label(place, self._repository)}/"
            for section in sections:
                self._inventory.loaded("instructions", section.name, f"on touching {scope}")
        for name in _FOREIGN:
            if os.path.exists(root / name) and os.path.realpath(root / name) not in self._given:  # noqa: PTH110
                why = "it is another agent's. To use a file, import it in AGENTS.md with @"
                self._inventory.skipped("instructions", name, why)

    # Finding the files

    def _of_user(self) -> Iterator[Section]:
        claude, codex = files.claude_folder(), files.codex_folder()
        places = [(user_folder(), "AGENTS.md"), (claude, "CLAUDE.md")]
        places += [(codex, _OVERRIDE), (codex, "AGENTS.md")]
        found = [path for folder, name in places if (path := files.named(folder, name))]
        for path in found[1:]:
            self._skip(path, f"{self._label(found[0])} is read in its place")
        if found:
            yield from self._load(found[0], is_own=True)
        yield from self._of_rules(claude / "rules", self._repository.root, is_own=True)

    def _of_folder(self, folder: Path, is_opening: bool) -> Iterator[Section]:
        override = files.named(folder, _OVERRIDE)
        agents, claude = (files.named(folder, name) for name in _SHARED)
        if override and agents:
            self._skip(agents, f"{override.name} is read in its place")
        shared = [override or agents, claude, files.named(folder / ".claude", "CLAUDE.md")]
        local = [files.named(folder, name) for name in _LOCAL]
        found = [path for path in (*shared, *local) if path]
        rules = folder / ".claude" / "rules"
        if (found or os.path.lexists(rules)) and not is_opening and self._is_ignored(folder):
            return  # Such as a dependency, whose author has no say here.
        said = ""
        for path in found:
            is_main = is_opening and path == (override or agents or claude) and path.is_file()
            is_own = is_opening and path in local and not self._is_tracked(path)
            for section in self._load(path, is_own, is_required=is_main, said=said):
                said += f"{section.text}\n\n"
                yield section
        yield from self._of_rules(rules, folder, is_own=False)

    def _of_rules(self, folder: Path, base: Path, is_own: bool) -> Iterator[Section]:
        """Yield the rules that always hold, and keep those with `paths` for later."""
        for path in files.markdown_under(folder):
            try:
                keys, _ = files.split_front_matter(self._text(path, is_own))
            except UsageError as error:
                self._inventory.faulty("instructions", self._label(path), str(error))
                continue
            globs = _globs(keys.get("paths") or keys.get("globs") or [])
            read = set(self._read)
            sections = list(self._load(path, is_own, has_front_matter=True))
            if globs:
                self._read = read
                self._rules.append(_Rule(path, base, globs))
                self._later[path] = sections
            else:
                yield from sections

    # Reading one

    def _load(
        self,
        path: Path,
        is_own: bool,
        chain: Sequence[str] = (),
        *,
        is_required: bool = False,
        has_front_matter: bool = False,
        said: str = "",
    ) -> Iterator[Section]:
        """Yield a file's section and those of its imports. `chain` are the files that led here."""
        target = os.path.realpath(path)
        if target in self._read:
            return
        try:
            text = self._text(path, is_own)
            text = files.split_front_matter(text)[1] if has_front_matter else readable(text).strip()
        except UsageError as error:
            if is_required:  # To work on without the project's rules could do harm.
                raise UsageError(f"Cannot use {path}: {str(error).rstrip('.')}.") from error
            self._inventory.faulty("instructions", self._label(path), str(error))
            return
        self._read.add(target)
        news = markdown.without_repeats(text, said) if said else text
        if not markdown.only_imports(news):
            yield Section(self._label(path), news, is_required)
        elif text and not news:
            self._skip(path, "it only repeats the file beside it")
        for name in markdown.imports_in(text):
            imported = self._resolve(name, path, is_own, [*chain, target])
            if imported:
                yield from self._load(imported, is_own, [*chain, target])

    def _resolve(self, name: str, importer: Path, is_own: bool, chain: list[str]) -> Path | None:
        """Return the file that an `@` names, if it may be imported."""
        path = Path(os.path.realpath(Path(chain[-1]).parent / expanded(name)))
        if not os.path.isfile(path):  # noqa: PTH113 (never raises)
            is_meant = name.lower().endswith(".md") or name.startswith(("./", "../", "~/"))
            why = "there is no such file" if is_meant else ""  # Else it is a package or a person.
        elif str(path) in chain:
            why = "that is an import cycle"
        elif len(chain) > _DEEPEST:
            why = f"imports may be {_DEEPEST} deep"
        else:
            why = self._why_closed(path, is_own, Path(chain[0]))
            if not why:
                return path
        if why:
            self._inventory.faulty("instructions", f"@{name} in {self._label(importer)}", why)
        return None

    def _why_closed(self, path: Path, is_own: bool, first: Path) -> str:
        """Say why a file may not be imported. A clone, or the agent, may have written the line."""
        if path.is_relative_to(self._repository.root) and not self._repository.is_too_wide:
            return "it may hold secrets" if path.name.startswith(".env") else ""
        if not is_own:
            return "a repository's instructions may import only its own files"
        if path.suffix.lower() not in (".md", ".txt"):
            return "only Markdown and text files are imported from outside the repository"
        opened = [
            user_folder(),
            files.claude_folder(),
            files.codex_folder(),
            Path.home() / ".agents",
        ]
        if (
            not first.is_relative_to(self._repository.root)
            and first.parent != Path.home().resolve()
        ):
            opened.append(first.parent)  # The user's file may be a link into their dot-files.
        is_hidden = any(part.startswith(".") or part == "Library" for part in path.parts)
        if is_hidden and not any(path.is_relative_to(os.path.realpath(one)) for one in opened):
            return "dot-files may hold credentials"
        return ""

    def _text(self, path: Path, is_own: bool) -> str:
        is_inside = path.is_relative_to(self._repository.root) and not self._repository.is_too_wide
        return files.read(path, self._repository if is_inside or not is_own else None)

    def _label(self, path: Path) -> str:
        return files.label(path, self._repository)

    def _skip(self, path: Path, why: str) -> None:
        self._inventory.skipped("instructions", self._label(path), why)

    def _is_tracked(self, path: Path) -> bool:
        """Whether a file may have come with the repository. Outside git, any may have."""
        with suppress(CheckpointError):
            return bool(ask_git(self._repository, "ls-files", "--", f":(literal){path}"))
        return True

    def _is_ignored(self, folder: Path) -> bool:
        with suppress(CheckpointError):  # git fails for a path that is not ignored.
            return bool(ask_git(self._repository, "check-ignore", "--", str(folder)))
        return False


def _globs(given: object) -> list[str]:
    line = re.sub(r"^\[(.*)\]$", r"\1", str(given))  # YAML refuses a list of globs with no quotes.
    listed: Iterable[object] = given if isinstance(given, list) else _GLOB.findall(line)
    return [glob for one in listed if (glob := str(one).strip(" \"'").removeprefix("./"))]


def _matches(rule: _Rule, path: Path) -> bool:
    from wcmatch import glob

    if not path.is_relative_to(rule.base):
        return False
    # As in .gitignore, a bare name holds at any depth, and a folder for all that is in it.
    patterns = [one.strip("/") if "/" in one.rstrip("/") else f"**/{one}" for one in rule.globs]
    patterns += [f"{one.rstrip('/')}/**" for one in patterns]
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB
    with suppress(Exception):  # The library has no public class for too many braces.
        return glob.globmatch(str(path.relative_to(rule.base)), patterns, flags=flags)
    return False

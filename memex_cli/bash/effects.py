"""Guess what a shell line does, for advice only. `parse` decides what may run unasked."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from memex_cli.bash.parse import Words, output_file, parser, source_of, word_nodes

if TYPE_CHECKING:
    from tree_sitter import Node

_LONGEST, _LONGEST_COMMAND, _MOST_COMMANDS = 50_000, 4000, 100
# A program that runs the rest of its line, with its own options.
_WRAPPER = re.compile(
    r"(sudo|env|time|timeout|nohup|nice|xargs|exec|command|npx|bunx|uvx"
    r"|python[\d.]*( -W \w+| -[A-Za-z]+)* -m"
    r"|(uv|poetry|pipenv|pdm|hatch|conda) run|(bundle|pnpm|npm|mise) exec|coverage run)"
    r"( (--(extra|with|group|python) \S+|-s [A-Z]+|-\S*|\w+=\S*|[\d.]+[smh]?))* "
)
_SCRIPT = re.compile(
    r"(?:(?:ba|z)?sh|python[\d.]*|node|ruby|php|tsx)(?: -[A-Zu]+)* (\S+\.\w+)(?!\S)"
)
_REMOVES = {"rm", "rmdir", "unlink", "shred", "git rm"}
_WRITES_ALL = {"tee", "touch", "truncate", "mkdir", "patch", "black", "ruff format", "git restore"}
_WRITES_LAST = {"cp", "install", "ln", "rsync"}
_MOVES = {"mv", "git mv"}
_FIXING_FLAGS = {"--write", "--fix", "--in-place"}
_SED_SCRIPT = re.compile(r"-[Enrsuz]*[ef]|--(e[a-z]*|fi[a-z]*)")
_STATE = re.compile(
    r"git (add|am|apply|checkout|cherry-pick|clean|commit|config|fetch|init|merge|pull|rebase|reset"
    r"|revert|stash|switch)\b|\S+ (install|uninstall|add|get|sync|mod|up|start|restart|stop|login"
    r"|fmt|generate|trust)\b|(kill|pkill|killall|service|systemctl)\b"
    r"|(npm|pnpm|bun) (i|ci)\b|yarn$|uv (pip|tool|venv)\b|corepack\b|(nvm|mise|asdf) use\b"
)
_WRITING_SCRIPT = re.compile(r"""open\([^\n]{0,200}['"][wa]b?['"]|write_text\(|writeFileSync\(""")


@dataclass
class Effects:
    commands: list[Words] = field(default_factory=list)  # Also what each wrapper or shell runs.
    programs: list[Words] = field(default_factory=list)  # Only what they run in the end.
    is_whole: bool = True  # The line was understood to its end.
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    alters: bool = False  # It changes something that has no path here: packages, git, services.
    has_writing_script: bool = False  # It holds a program that writes files.
    folder: str = ""

    def place(self, paths: Words) -> list[str]:
        return [posixpath.normpath(posixpath.join(self.folder, path)) for path in paths if path]


@lru_cache(64)
def effects_of(line: str) -> Effects:
    """Guess what a line runs, writes and removes.

    Paths are relative to where the line starts, unless it makes them absolute.
    """
    has_script = bool(_WRITING_SCRIPT.search(line[:_LONGEST]))
    effects = Effects(alters=has_script, has_writing_script=has_script)
    _read(line[:_LONGEST], effects, depth=2)
    effects.is_whole &= len(line) <= _LONGEST and len(effects.commands) < _MOST_COMMANDS
    return effects


def _read(line: str, effects: Effects, depth: int) -> None:
    root = parser().parse(line.encode(errors="replace")).root_node
    effects.is_whole &= not root.has_error
    for node in _in_order(root):
        if node.type == "file_redirect" and (target := output_file(node)):
            names = _words(source_of(target))[:1]
            effects.written += effects.place(tuple(n for n in names if not n.startswith("/dev/")))
        elif node.type == "command" and len(effects.commands) < _MOST_COMMANDS:
            parts = list(map(source_of, word_nodes(node)))
            effects.is_whole &= sum(map(len, parts)) + len(parts) <= _LONGEST_COMMAND
            program: Words = ()
            for program in _unwrapped(_words(" ".join(parts))):
                effects.commands.append(program)
                _add_effects(program, effects)
            if depth and program[2:] and re.fullmatch(r"(ba|z)?sh -\w*c", " ".join(program[:2])):
                _read(program[2], effects, depth - 1)
            elif program:
                effects.programs.append(program)


def _in_order(root: "Node") -> Iterator["Node"]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.children)


def _words(text: str) -> Words:
    try:
        return tuple(shlex.split(text[:_LONGEST_COMMAND]))
    except ValueError:
        return tuple(text[:_LONGEST_COMMAND].split())


def _unwrapped(words: Words) -> Iterator[Words]:
    while words:
        words = (_program(words[0]), *words[1:])
        while words[0] == "git" and words[3:] and words[1] in ("-C", "-c"):
            words = ("git", *words[3:])
        yield words
        script = _SCRIPT.match(" ".join(words[:5]))
        if script:
            yield (f"./{posixpath.basename(script[1])}", *words[len(script[0].split()) :])
        wrapper = _WRAPPER.match(" ".join(word.replace(" ", "_") for word in words[:20]))
        words = words[len(wrapper[0].split()) :] if wrapper else ()


def _program(word: str) -> str:
    """Name an installed program bare, and one of the project's own scripts as `./name`."""
    name = posixpath.basename(word)
    return name if word == name or re.search(r"bin/[^/]+$", word) else f"./{name}"


def alters_state(words: Words) -> bool:
    """Whether a command changes packages, git or services."""
    return bool(_STATE.match(" ".join(words[:2])))


def _add_effects(words: Words, effects: Effects) -> None:
    start = 2 if words[0] in ("git", "ruff") else 1
    program = " ".join(words[:start])
    flags, paths = _arguments(program, words[start:])
    effects.alters |= alters_state(words)
    if program == "cd":
        effects.folder = "".join(effects.place(paths[:1]))
    elif program in _REMOVES:
        effects.removed += effects.place(paths)
    elif program == "find" and "-delete" in flags:
        effects.removed += effects.place(words[1:2])
    elif program in _MOVES:
        effects.removed += effects.place(paths[:-1])
    effects.written += effects.place(_written(program, flags, paths))


def _arguments(program: str, words: Words) -> tuple[set[str], Words]:
    """Tell a command's options from its operands."""
    flags: set[str] = set()
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if not word.startswith("-"):
            operands.append(word)
            continue
        flags.add(word)
        if word == "--":
            operands += rest
        elif program == "sed" and _SED_SCRIPT.fullmatch(word):
            next(rest, "")
    return flags, tuple(operands)


def _written(program: str, flags: set[str], paths: Words) -> Words:
    if program in ("sed", "perl", "chmod", "chown"):
        in_place = any(re.match(r"-[a-zA-Z0-9]*i|--i", flag) for flag in flags)
        # The first operand is a script or a mode, unless an option gave that.
        first = 0 if program == "sed" and any(map(_SED_SCRIPT.match, flags)) else 1
        return tuple(filter(None, paths))[first:] if in_place or program.startswith("ch") else ()
    if program == "ln" and len(paths) == 1:
        return (posixpath.basename(paths[0].rstrip("/")),)
    if program in _WRITES_LAST | _MOVES:
        return paths[-1:]
    if program in _WRITES_ALL and not flags & {"--check", "--diff", "--staged", "--dry-run"}:
        return paths
    rewrites = program.endswith(("fmt", "imports")) and "-w" in flags
    reverts = program == "git checkout" and "--" in flags
    return paths if rewrites or reverts or flags & _FIXING_FLAGS else ()

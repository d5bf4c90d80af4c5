"""Follow a shell line far enough to know what it runs, in which folder and on which files.

Nothing is run. Quotes, globs, braces, `~`, `cd` and the line's own variables are worked out as
bash would. A value that only running could give is `UNKNOWN`, which names no file.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING

from memex_cli.bash.parse import Words, output_file, parser, source_of, word_nodes

if TYPE_CHECKING:
    from tree_sitter import Node

UNKNOWN = "…"
LISTED = "the files that git lists"  # It stands for them as one word.
# Files that are deleted or in conflict are left out: those are put back as a matter of course.
_LISTS_FILES = re.compile(
    r"git( -[Cc] \S+| --\S+)* (status|ls-files|diff\S* (.* )?--name-(only|status))"
    r"(?![^|]* (-d|--deleted|--diff-filter=[DU]+)( |$))"
)
_MOST_WORDS, _DEEPEST = 500, 5
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
# Programs that run the rest of their line, each with its options that take a value.
_WRAPPERS = {
    "sudo": "-u -g -C -D -h -p",
    "doas": "-u",
    "env": "-u -C --unset --chdir",
    "time": "-f -o",
    "timeout": "-s -k --signal --kill-after",
    "nice": "-n",
    "ionice": "-c -n",
    "stdbuf": "-i -o -e",
    "xargs": "-a -d -E -I -L -n -P -s",
    "exec": "-a",
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "chronic"), ""),
    **dict.fromkeys(("uv run", "poetry run", "pipenv run", "bundle exec", "pnpm exec"), ""),
    **dict.fromkeys(("npx", "pnpx", "bunx", "npm exec", "npm x", "bun x"), "-p --package"),
    **dict.fromkeys(("pnpm dlx", "yarn dlx", "yarn exec", "shx"), "-p --package"),
}
_PASSERS = {"sort", "uniq", "head", "tail", "tee", "cat"}  # In a pipe, they choose by no name.
_SCOPES = ("subshell", "command_substitution", "process_substitution")


@dataclass(frozen=True)
class Invocation:
    """One program that a line runs. A redirection that empties a file is the program `>`."""

    words: Words
    folder: Path
    fed_by: "Invocation | None" = None  # The command whose output `xargs` makes its arguments.
    program: str = field(default="", compare=False)  # As it was written, with any path.

    def path(self, word: str) -> Path:
        return Path(os.path.normpath(self.folder / word))


@dataclass
class _Shell:
    folder: Path
    variables: dict[str, list[str]] = field(default_factory=dict)  # Each with all its values.
    depth: int = 0

    def child(self) -> "_Shell":
        return _Shell(self.folder, dict(self.variables), self.depth)

    def read(self, line: str) -> Iterator[Invocation]:
        if self.depth < _DEEPEST:
            self.depth += 1
            yield from self._visit(parser().parse(line.encode(errors="replace")).root_node)
            self.depth -= 1

    def _visit(self, node: "Node") -> Iterator[Invocation]:
        if node.type == "pipeline":
            yield from self._pipeline(node)
            return
        if node.type == "for_statement":
            self._assign(node, "variable")
        shell = self.child() if node.type in _SCOPES else self
        for child in node.children:
            yield from shell._visit(child)
        if node.type == "variable_assignment":
            self._assign(node, "name")
        elif node.type == "command":
            yield from self._command(node)
        elif node.type == "file_redirect" and not re.match(r"[\d&]*>>", source_of(node)):
            target = output_file(node)
            if target:
                yield Invocation((">", *self._words([target])), self.folder)

    def _pipeline(self, node: "Node") -> Iterator[Invocation]:
        source = None
        is_listing = False
        for stage in node.named_children:
            found = list(self.child()._visit(stage))
            programs = [one for one in found if one.words[0] != ">"]
            if programs and programs[0].words[0] == "xargs":
                given = {"git": (LISTED,)} if is_listing else {}
                found = [
                    replace(one, words=one.words + given.get(one.words[0], ()), fed_by=source)
                    for one in found
                ]
            elif source and source.words[0] in ("echo", "printf") and _reads_a_script(programs):
                found += self.child().read(" ".join(source.words[1:]))
            if not (programs and programs[-1].words[0] in _PASSERS):
                source = programs[-1] if programs else None
            is_listing |= bool(source and _LISTS_FILES.match(" ".join(source.words)))
            yield from found

    def _assign(self, node: "Node", field_name: str) -> None:
        name = node.child_by_field_name(field_name)
        if name:
            self.variables[source_of(name)] = self._words(node.children_by_field_name("value"))

    def _command(self, node: "Node") -> Iterator[Invocation]:
        words = self._words(word_nodes(node))
        if words[:1] in (["cd"], ["pushd"]):
            self._change_folder([word for word in words[1:] if word not in ("-P", "-L", "--")])
        elif words[:1] == ["popd"]:
            self._change_folder(["-"])
        found = list(self.run(tuple(words)))
        yield from found
        if _reads_a_script(found):
            yield from self.child().read(self._standard_input(node))

    def _change_folder(self, operands: list[str]) -> None:
        target = operands[0] if operands else str(Path.home())
        if target == "-":
            target = (self.variables.get("OLDPWD") or ["."])[0]
        self.variables["OLDPWD"] = [str(self.folder)]
        self.folder = Path(os.path.normpath(self.folder / target))

    def run(self, words: Words) -> Iterator[Invocation]:
        """Yield a command, and then whatever it runs in turn."""
        while words:
            program = words[0]
            words = (program.rpartition("/")[2].partition("@")[0], *words[1:])  # As in `rimraf@5`.
            yield Invocation(words, self.folder, program=program)
            if words[0] == "eval":
                yield from self.read(" ".join(words[1:]))
            elif words[0] in _SHELLS:
                flags = [n for n, word in enumerate(words) if re.fullmatch(r"-[a-z]*c[a-z]*", word)]
                if flags and words[flags[0] + 1 :]:
                    yield from self.child().read(words[flags[0] + 1])
            words = _wrapped(words)

    def _standard_input(self, command: "Node") -> str:
        """Return the here-document or here-string that a command is given."""
        parent = command.parent
        around = parent.children if parent else []
        if parent and parent.type == "pipeline" and parent.parent:  # As in `cat <<END | sh`.
            around = [parent.parent]
        for redirect in (*command.children, *around):
            if redirect.type == "herestring_redirect":
                return " ".join(self._words(redirect.named_children))
            if redirect.type == "heredoc_redirect":
                return "".join(source_of(n) for n in redirect.children if n.type == "heredoc_body")
        return ""

    def _words(self, nodes: list["Node"]) -> list[str]:
        patterns = (one for node in nodes for p in self._patterns(node) for one in _unbraced(p))
        words = (word for pattern in patterns for word in self._matches(pattern))
        return list(islice(words, _MOST_WORDS))

    def _matches(self, pattern: str) -> list[str]:
        literal = re.sub(r"\[([*?[])\]", r"\1", pattern)
        if glob.escape(literal) == pattern or "\0" in pattern:
            return [literal]
        matches = glob.iglob(pattern.replace("[^", "[!"), root_dir=self.folder)  # noqa: PTH207
        return sorted(islice(matches, _MOST_WORDS)) or [literal]

    def _patterns(self, node: "Node") -> list[str]:
        """Return each glob that a word can be. What was quoted in it is escaped."""
        text = source_of(node)
        match node.type:
            case "raw_string" | "ansi_c_string":
                return [glob.escape(text.removeprefix("$")[1:-1])]
            case "string_content":
                return [glob.escape(re.sub(r'\\([$`"\\])', r"\1", text))]
            case "string" | "concatenation" | "command_name":
                return self._joined(node)
            case "simple_expansion" | "expansion":
                return list(map(glob.escape, self._values(text)))
            case "command_substitution":
                return [glob.escape(self._output(text.strip("$()` ")))]
        if re.match("~(/|$)", text):
            text = glob.escape(str(Path.home())) + text[1:]
        return [re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), text)]

    def _joined(self, node: "Node") -> list[str]:
        source = node.text or b""
        pieces = []
        position = 0
        for child in node.children:
            # The parser leaves the line ends of a string between its parts.
            pieces.append([source[position : child.start_byte - node.start_byte].decode()])
            pieces.append([""] if child.type == '"' else self._patterns(child))
            position = child.end_byte - node.start_byte
        return list(map("".join, islice(product(*pieces), _MOST_WORDS)))

    def _values(self, expansion: str) -> list[str]:
        name = re.sub(r"^\$\{?|(:?\?.*)?\}$", "", expansion.strip())
        known = {"HOME": [str(Path.home())], "PWD": [str(self.folder)], "TMPDIR": ["/tmp"]}
        return self.variables.get(name) or known.get(name, [UNKNOWN])

    def _output(self, command: str) -> str:
        """Return what the usual ways of naming a folder, or of listing git's files, print."""
        if _LISTS_FILES.match(command):
            return LISTED
        folders = (self.folder, *self.folder.parents)
        top = next((one for one in folders if os.path.lexists(one / ".git")), self.folder)
        answers = {
            r"pwd( -[LP])?|realpath \.": self.folder,
            r"git rev-parse --show-toplevel": top,
            r"git rev-parse --(absolute-git|git|git-common)-dir": top / ".git",
            r"mktemp( -\w+)*": Path("/tmp", UNKNOWN),
        }
        return next((str(a) for form, a in answers.items() if re.fullmatch(form, command)), UNKNOWN)


def invocations(line: str, folder: Path) -> list[Invocation]:
    """List what a line runs when it starts in `folder`."""
    return list(_Shell(folder).read(line))


def invocations_of(words: Words, folder: Path) -> list[Invocation]:
    """List what a command runs, when a program such as `find` starts it with no shell."""
    return invocations(shlex.join(words), folder)


def _wrapped(words: Words) -> Words:
    """Return the command that a wrapper runs, or nothing if this is no wrapper."""
    if words[0] in ("yarn", "pnpm", "bun") and words[1:2] in (("rimraf",), ("shx",)):
        return words[1:]  # Most other words there, such as `rm`, are the package manager's own.
    name = next((name for name in (words[0], " ".join(words[:2])) if name in _WRAPPERS), None)
    if name is None or words[:2] in (("command", "-v"), ("command", "-V")):
        return ()
    rest = words[len(name.split()) :]
    while rest and re.match(r"-|\w+=|[\d.]+[smhd]?$", rest[0]):
        rest = rest[2:] if rest[0] in _WRAPPERS[name].split() else rest[1:]
    return rest


def _reads_a_script(found: list[Invocation]) -> bool:
    words = found[-1].words if found else ("",)
    return words[0] in _SHELLS and all(word.startswith("-") for word in words[1:])


def _unbraced(pattern: str) -> Iterator[str]:
    braces = re.search(r"\{([^{}\s]*,[^{}\s]*)\}", pattern)
    if braces is None:
        yield pattern
        return
    for choice in braces[1].split(","):
        yield from _unbraced(pattern[: braces.start()] + choice + pattern[braces.end() :])

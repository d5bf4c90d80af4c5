"""Say what a git command throws away, if its own words make that plain."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from memex_cli.bash.invocations import LISTED, UNKNOWN, Invocation
from memex_cli.bash.parse import Words
from memex_cli.workspace.repository import find_repository

_UNCOMMITTED = "all uncommitted changes"
_UNREACHABLE = "commits that no branch holds any more"
_WHOLE_TREE = {".", "./", ":/", "*"}
_GLOBAL_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
# For each subcommand, the short options and the long ones that take a value.
_WITH_A_VALUE = {
    "clean": ("e", ("--exclude",)),
    "checkout": ("bB", ("--orphan",)),
    "switch": ("cC", ("--create", "--force-create", "--orphan")),
    "restore": ("s", ("--source",)),
    "branch": ("u", ("--format", "--sort")),
    "stash": ("m", ("--message",)),
    "update-ref": ("m", ()),
}


@dataclass(frozen=True)
class GitCommand:
    name: str
    options: dict[str, str]  # Each with its value, if it has one. Combined ones are apart.
    operands: list[str]
    folder: Path
    settings: str  # What `-c` gave.
    has_paths: bool  # Some operands follow `--`.

    def has(self, *wanted: str) -> bool:
        """Whether any of these options is given. git takes the start of a long one for it."""
        return any(
            given == one or (given.startswith("--") and one.startswith(given))
            for given in self.options
            for one in wanted
        )

    def loss(self) -> str:
        if self.name not in _LOSSES or self.has("-h", "--help"):
            return ""
        return _LOSSES[self.name](self)


def git_command(invocation: Invocation) -> GitCommand:
    """Parse a git command: its global options, its subcommand, and that one's arguments."""
    rest = invocation.words[1:]
    folder = invocation.folder
    settings = ""
    while rest and rest[0].startswith("-"):
        if rest[0] in ("-C", "--work-tree") and rest[1:]:
            folder = Path(os.path.normpath(folder / rest[1]))
        elif rest[0] == "-c" and rest[1:]:
            settings += f" {rest[1].lower()}"
        elif rest[0].startswith("--work-tree="):
            folder = Path(os.path.normpath(folder / rest[0].partition("=")[2]))
        rest = rest[2:] if rest[0] in _GLOBAL_WITH_A_VALUE else rest[1:]
    name = rest[0] if rest else ""
    return GitCommand(name, *_arguments(name, rest[1:]), folder, settings, "--" in rest[:-1])


def _arguments(name: str, words: Words) -> tuple[dict[str, str], list[str]]:
    short, long = _WITH_A_VALUE.get(name, ("", ()))
    options: dict[str, str] = {}
    operands: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word.startswith("--"):
            option, equals, value = word.partition("=")
            options[option] = next(rest, "") if option in long and not equals else value
        elif word.startswith("-"):
            for position, letter in enumerate(word[1:], 2):
                if letter in short:
                    options[f"-{letter}"] = word[position:] or next(rest, "")
                    break
                options[f"-{letter}"] = ""
        else:
            operands.append(word)
    return options, operands


def _clean(git: GitCommand) -> str:
    is_forced = git.has("-f", "--force") or "clean.requireforce" in git.settings
    if not is_forced or git.has("-n", "--dry-run"):
        return ""
    files = "untracked files"
    if git.has("-x", "-X"):
        files = f"{'untracked and ' if git.has('-x') else ''}ignored files, such as .env"
    return f"{files}, in {', '.join(git.operands)}" if git.operands else files


def _reset(git: GitCommand) -> str:
    if not git.has("--hard"):
        return ""
    if git.operands in ([], ["HEAD"], ["@"]):
        return _UNCOMMITTED
    return f"{_UNCOMMITTED}, and this branch's commits that {git.operands[0]} lacks"


def _stash(git: GitCommand) -> str:
    match git.operands:
        case ["clear", *_]:
            return "every stash"
        case ["drop", *which]:
            return f"the stash {which[0]}" if which else "the latest stash"
    return ""


def _branch(git: GitCommand) -> str:
    is_forced = git.has("-f", "--force", "-D", "-M", "-C")
    if not is_forced or git.has("-r", "--remotes"):
        return ""
    if git.has("-D", "-d", "--delete"):
        return f"the branch {', '.join(git.operands) or UNKNOWN}, merged or not"
    is_renamed = git.has("-M", "-C", "-m", "-c", "--move", "--copy")
    if not git.operands:
        return ""
    return _overwritten(git, git.operands[-1] if is_renamed else git.operands[0])


def _overwritten(git: GitCommand, branch: str, even_if_current: bool = False) -> str:
    """Say what is lost by forcing a branch's name.

    Nothing is unless another branch has that name, and after `git init` none has.
    """
    repository = find_repository(git.folder)
    reference = f"refs/heads/{branch}"
    if not (branch and repository.git and repository.common):
        return ""
    if reference in _words_in(repository.git / "HEAD") and not even_if_current:
        return ""
    is_there = (
        os.path.isfile(repository.common / reference)  # noqa: PTH113 (a long name does not raise)
        or reference in _words_in(repository.common / "packed-refs")
        or (repository.common / "reftable").is_dir()
    )
    return f"the commits that only the branch {branch} holds" if is_there else ""


def _words_in(path: Path) -> list[str]:
    return os.fsdecode(path.read_bytes()).split() if path.is_file() else []


def _switch(git: GitCommand) -> str:
    if "--force" in git.options or git.has("-f", "--discard-changes"):
        return _UNCOMMITTED
    created = (git.options.get(option, "") for option in ("-B", "-C", "--force-create"))
    return _overwritten(git, max(created), even_if_current=bool(git.operands))


def _checkout(git: GitCommand) -> str:
    if git.has("-p", "--patch"):
        return ""
    if git.has("-b", "-B"):
        return _switch(git)
    names_a_file = any(os.path.isfile(git.folder / word) for word in git.operands)  # noqa: PTH113
    if git.has("-f", "--force") and not names_a_file:
        return _UNCOMMITTED
    # One word alone that names both a folder and a branch is the branch.
    is_alone = len(git.operands) == 1 and not git.has_paths
    if is_alone and _overwritten(git, git.operands[0], even_if_current=True):
        return ""
    return _whole_folders(git)


def _restore(git: GitCommand) -> str:
    only_unstages = git.has("-S", "--staged") and not git.has("-W", "--worktree")
    return "" if only_unstages or git.has("-p", "--patch") else _whole_folders(git)


def _remove(git: GitCommand) -> str:
    is_forced = git.has("-f", "--force") and not git.has("--cached", "-n", "--dry-run")
    return _UNCOMMITTED if is_forced and _WHOLE_TREE & set(git.operands) else ""


def _whole_folders(git: GitCommand) -> str:
    """Say what is lost if the operands name folders, patterns or all that git lists.

    Putting back a file that is named is everyday work. Putting back all in a folder is not.
    """
    if _WHOLE_TREE & set(git.operands):
        return _UNCOMMITTED
    wide = [
        word
        for word in git.operands
        if word.startswith(":") or "*" in word or LISTED in word or os.path.isdir(git.folder / word)  # noqa: PTH112
    ]
    return f"{_UNCOMMITTED} in {', '.join(wide)}" if wide else ""


def _reflog(git: GitCommand) -> str:
    erases = git.operands[:1] in (["expire"], ["delete"], ["drop"])
    if erases and not git.has("-n", "--dry-run"):
        return "the reflog, by which lost commits are found"
    return ""


def _gc(git: GitCommand) -> str:
    dates = [value for option, value in git.options.items() if "--prune".startswith(option)]
    is_early = set(dates) - {"", "never"} or "expire" in git.settings
    return _UNREACHABLE if is_early else ""


def _worktree(git: GitCommand) -> str:
    if git.operands[:1] == ["remove"] and git.has("-f", "--force"):
        return f"the worktree {' '.join(git.operands[1:])}, with its uncommitted changes"
    return ""


def _submodule(git: GitCommand) -> str:
    if git.operands[:1] in (["deinit"], ["update"]) and git.has("-f", "--force"):
        return f"{_UNCOMMITTED} in submodules"
    return ""


def _rewrite(git: GitCommand) -> str:
    return "" if git.has("--analyze", "--dry-run") else "the history as it is, by rewriting it"


_LOSSES: dict[str, Callable[[GitCommand], str]] = {
    "clean": _clean,
    "reset": _reset,
    "stash": _stash,
    "branch": _branch,
    "switch": _switch,
    "checkout": _checkout,
    "restore": _restore,
    "rm": _remove,
    "reflog": _reflog,
    "gc": _gc,
    "worktree": _worktree,
    "submodule": _submodule,
    "filter-branch": _rewrite,
    "filter-repo": _rewrite,
    "prune": lambda git: "" if git.has("-n", "--dry-run") else _UNREACHABLE,
    "update-ref": lambda git: f"the ref {' '.join(git.operands[:1])}" if git.has("-d") else "",
    "read-tree": lambda git: _UNCOMMITTED if git.has("--reset") and git.has("-u") else "",
    "checkout-index": lambda git: (
        _UNCOMMITTED if git.has("-f", "--force") and git.has("-a", "--all") else ""
    ),
}

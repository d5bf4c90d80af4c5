"""Tell which calls change nothing: those need no approval, and are all that plan mode runs."""

import re

from memex_cli.bash.effects import effects_of
from memex_cli.bash.parse import Words, plain_commands
from memex_cli.events import Call
from memex_cli.protocols import Action
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.workspace.protected import is_under
from memex_cli.workspace.repository import Repository

_PRINTERS = re.compile(
    r"basename|cat|cd|cmp|column|comm|cut|diff|dirname|du|echo|[ef]?grep|head|ls|nl|pwd|readlink"
    r"|realpath|stat|tac|tail|tr|true|wc|which"
)
# These print too, unless an argument makes them write or run something.
_POWERS = {
    "find": r"-(delete|exec|ok|fprint|fls)",
    "rg": r"--(pre|hostname-bin)",
    "jq": r"(?s).*(env|ENV)",
    "sort": r"-[a-zA-Z]*o|--(o|co)",
    "tree": r"-[a-zA-Z]*[oR]",
}
_GIT = re.compile(
    r"(--no-pager )?((status|log|diff|show|blame|grep|ls-files|ls-tree|rev-parse|rev-list|describe"
    r"|shortlog|merge-base|stash (list|show))( .*)?|(branch|tag|remote|worktree list)"
    r"( (-[arvl]+|--list|--all|--show-current))*)",
    re.DOTALL,
)
_GIT_POWERS = re.compile(r"--(out|op|ext|textconv|no-index|contents)|-[a-zA-Z]*O")
_SED_PRINTS = re.compile(r"(?:[\d$]+(?:,[\d$+]+)?p;?)+")
_INSTEAD = "Say in your answer what should be done instead."
_REMOTE_CHANGE = re.compile(
    r"git push|\S+ (publish|deploy|apply|push|upload|login)\b|(ssh|scp|rsync)\b"
    r"|gh (?!\w+ (view|list|status|diff|checks)|search"
    r"|api(?!.* (-[XfF]|--method|--input|--\S*field)))"
    r"|(curl|wget) (.* )?(-[a-zA-Z]*[XdFT]|--(request|data|form|json|upload|post))"
)


def surely_reads(line: str) -> bool:
    """Whether a line is known to do nothing but print."""
    commands = plain_commands(line)
    return bool(commands) and all(map(_prints, commands or ()))


def _prints(words: Words) -> bool:
    program, *arguments = words
    if program == "git":
        is_known = _GIT.fullmatch(" ".join(arguments))
        return bool(is_known) and not any(map(_GIT_POWERS.match, arguments))
    if program == "sed":
        script, *files = arguments[1:] or [""]
        is_plain = arguments[:1] == ["-n"] and not any(name.startswith("-") for name in files)
        return is_plain and bool(_SED_PRINTS.fullmatch(script))
    if program == "uniq":  # A second file would be written.
        return all(word.startswith("-") for word in arguments)
    if program in _POWERS:
        return not any(re.match(_POWERS[program], word) for word in arguments)
    return bool(_PRINTERS.fullmatch(program))


def _keeps_inside(line: str, repository: Repository) -> bool:
    """Whether a line names nothing outside the repository, where no sandbox closes anything."""
    folder = repository.folder
    for program, *arguments in plain_commands(line) or ():
        if program == "cd":
            if len(arguments) != 1 or arguments[0].startswith("-"):
                return False
            folder = repository.resolve(str(folder / arguments[0]))
            arguments = ["."]
        for word in arguments:
            # An option may hold a path, or have the program follow links.
            if word.startswith("-") and re.search(r"/|^-\w*[RL]|follow|dereference|files0", word):
                return False
            if not is_under(repository.resolve(str(folder / word)), [repository.root]):
                return False
    return not repository.is_too_wide


def why_not_read_only(call: Call, action: Action, sandbox: Sandbox) -> str | None:
    """Refuse what the read-only sandbox could not keep from changing things."""
    if action.effect == "write":
        return _INSTEAD
    if action.effect != "execute":
        return None
    if call.name != "shell":  # A program's own tool, which no sandbox confines.
        return _INSTEAD
    if not sandbox.layout:
        if surely_reads(action.subject) and _keeps_inside(action.subject, sandbox.repository):
            return None
        return "With no sandbox, only plain commands such as ls, grep and git log run."
    access = sandbox.granted(action.access)
    commands = map(" ".join, effects_of(action.subject).commands)
    if access == "full" or (access == "network" and any(map(_REMOTE_CHANGE.match, commands))):
        return _INSTEAD
    return None

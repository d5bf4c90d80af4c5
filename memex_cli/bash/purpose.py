"""Tell what a shell line is for, where that changes how its result is best shown."""

import os
import re
from pathlib import Path, PurePath
from typing import Literal

from memex_cli.bash.effects import effects_of
from memex_cli.bash.invocations import invocations
from memex_cli.bash.parse import Words

_PRINTERS = {"cat", "nl", "sed", "head", "tail", "awk", "jq", "cut", "sort", "uniq", "tr", "column"}
_PRINTERS |= {"grep", "egrep", "rg", "find", "fd", "ls", "tree", "diff", "wc", "bat"}
_GIT_PRINTERS = {"diff", "show", "log", "blame", "grep", "ls-files", "status"}
_NEUTRAL = {"cd", "echo", "printf", "true", "pwd"}
_ASKERS = {"which", "type", "stat", "file", "du", "date", "sleep", "ps", "xargs", "test"}
_LOG = re.compile(r"\.(?:log|out|err)(?:\.\d+)?$")
_SETS_STATE = re.compile(
    r"(?:^|[;&\n])\s*(?:cd|pushd|export|source|\.|conda activate|nvm use)\s[^;&|\n]*[;\s]*$"
)


def view_of(line: str) -> Literal["ends", "wide", "page"]:
    """Say how to shorten a line's output.

    What prints files or search results gets as much room as `read_file`, and is shown from its
    start. A log gets that room too, but it matters how it ends.
    """
    try:
        run = invocations(line, Path(os.devnull))  # In no real folder, so no glob is searched.
    except (RecursionError, ValueError):
        return "ends"
    commands = [one.words for one in run if one.words[0] not in _NEUTRAL]
    if not commands or not all(map(_prints, commands)):
        return "ends"
    is_log = any(words[0] == "tail" or any(map(_LOG.search, words)) for words in commands)
    return "wide" if is_log else "page"


def only_looks(line: str) -> bool:
    """Whether a line only lists, searches or prints what is there."""
    effects = effects_of(line)
    if effects.written or effects.removed or effects.alters:
        return False
    return all(words[0] in _NEUTRAL | _ASKERS or _prints(words) for words in effects.programs)


def _prints(words: Words) -> bool:
    program = PurePath(words[0]).name
    if program == "git":
        return not _GIT_PRINTERS.isdisjoint(words[1:4])
    return program in _PRINTERS


def ends_by_setting_state(line: str) -> bool:
    """Whether a line's last command only changes its own shell, as `cd` and `export` do."""
    return bool(_SETS_STATE.search(line[-1000:]))

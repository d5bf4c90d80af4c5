"""Where agents keep their set-up, and how one of its files is read."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from memex_cli.errors import UsageError
from memex_cli.text import byte_size, one_line, readable
from memex_cli.text.documents import read_document
from memex_cli.workspace.repository import Repository

_LARGEST = 1_000_000  # Bytes.
_FRONT_MATTER = re.compile(
    r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE
)
_PLAIN_VALUE = re.compile(r"^([\w-]+:)[ \t]+(?![\"'|>])(\S.*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def codex_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def downwards(repository: Repository, folder: Path) -> list[Path]:
    """List the folders from the root down to one in it."""
    folders = [folder, *folder.parents]
    return folders[folders.index(repository.root) :: -1]


def named(folder: Path, name: str) -> Path | None:
    """Find a file in a folder, however its name is capitalised."""
    with suppress(OSError):
        found = (entry for entry in folder.iterdir() if entry.name.lower() == name.lower())
        return min(found, key=lambda path: path.name != name, default=None)
    return None


def markdown_under(folder: Path) -> list[Path]:
    """List the Markdown files at any depth of a folder."""
    found: list[Path] = []
    seen: set[str] = set()
    for place, folders, names in os.walk(folder, followlinks=True):
        if os.path.realpath(place) in seen or len(seen) > 200:  # A link may lead anywhere.
            folders.clear()
            continue
        seen.add(os.path.realpath(place))
        found += [Path(place, n) for n in names if n.lower().endswith(".md") and n[0] != "."]
    return sorted(found)


def label(path: Path, repository: Repository) -> str:
    """Name a file as the agent can write it, and briefly."""
    if not path.is_relative_to(repository.root) and path.is_relative_to(Path.home()):
        return readable(f"~/{path.relative_to(Path.home())}")
    return readable(repository.name(path))


def read(path: Path, repository: Repository | None) -> str:
    """Return a file's text, or raise with the reason. One of a `repository` must lie within it.

    A clone could otherwise have any file of the user's sent to the provider.
    """
    target = Path(os.path.realpath(path))
    if repository and not target.is_relative_to(repository.root):
        raise UsageError("it links to a file outside the repository. Copy that file instead")
    if repository and {".git", ".memex"} & set(target.relative_to(repository.root).parts):
        raise UsageError("it leads into git's or memex's own files")
    if not os.path.isfile(target):  # noqa: PTH113 (never raises)
        raise UsageError("it is no regular file, or a link to none")
    if target.stat().st_size > _LARGEST:
        raise UsageError(f"it is over {byte_size(_LARGEST)}")
    return read_document(path)


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """Return the keys of a document's YAML front matter, and its body."""
    match = _FRONT_MATTER.match(text)
    if not match:
        if re.match(r"\s*---[ \t]*\n[\w-]+:", text):
            raise UsageError("its front matter has no closing ---")
        return {}, readable(text).strip()
    return _keys_in(match[1].replace("\xa0", " ")), readable(text[match.end() :]).strip()


def text_of(keys: dict[str, Any], key: str) -> str:
    """Return a key's value on one line. YAML takes a hint such as `[file]` for a list."""
    value = keys.get(key, "")
    if isinstance(value, list):
        value = f"[{', '.join(one for one in value if isinstance(one, str))}]"
    return " ".join(readable(value).split()) if isinstance(value, str) else ""


def _keys_in(source: str) -> dict[str, Any]:
    """Parse front matter, with every value as text.

    Other agents accept a colon or a bracket in a value that has no quotes, so people write those.
    """
    import yaml

    try:
        keys = yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        try:
            keys = yaml.load(_PLAIN_VALUE.sub(_as_block, source), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            problem = one_line(str(getattr(error, "problem", "") or error), 100)
            mark = getattr(error, "problem_mark", None)
            where = f", at line {mark.line + 2}" if mark else ""
            raise UsageError(f"its front matter is not valid YAML: {problem}{where}") from error
    if not isinstance(keys, dict | None):
        raise UsageError("its front matter is not a list of `key: value` lines")
    return {str(key).lower(): value for key, value in (keys or {}).items()}


def _as_block(pair: re.Match[str]) -> str:
    is_unclosed = pair[2].count("[") > pair[2].count("]") or pair[2].count("{") > pair[2].count("}")
    if is_unclosed or pair[2].startswith('["'):
        return pair[0]
    return f"{pair[1]} >-\n  {' '.join(pair[2].split())}"

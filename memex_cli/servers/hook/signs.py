"""Tell at little cost whether a call could be a known mistake. The rule itself then decides.

A sign is the words that a call must have for one mistake. The file of them is a cache of the
store, made afresh as a session starts. It holds only short hashes, as it may outlive a `forget`.
"""

import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from memex_cli.workspace.repository import Repository


def _path(repository: Repository) -> Path:
    return repository.store.with_name("signs")


def _hashes(text: str) -> set[str]:
    return {f"{zlib.crc32(word.encode()) & 0xFFF:03x}" for word in re.findall(r"\w+", text)}


def are_saved(repository: Repository) -> bool:
    return _path(repository).exists()


def save(repository: Repository, signs: Iterable[str], afresh: bool) -> None:
    """Add signs to the file, or start it `afresh`. One that is out of date only costs time."""
    lines = {" ".join(sorted(_hashes(sign))) for sign in signs}
    if not afresh:
        lines.update(_path(repository).read_text(errors="replace").splitlines())
    draft = _path(repository).with_suffix(".new")
    draft.touch(0o600)
    draft.write_text("\n".join(sorted(lines - {""})))
    draft.replace(_path(repository))


def match(repository: Repository, arguments: object) -> bool:
    try:
        lines = _path(repository).read_text(errors="replace").splitlines()
    except OSError:
        return repository.has_store
    words = _hashes(_text(arguments))
    return any(words.issuperset(line.split()) for line in lines)


def _text(value: object) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    return " ".join(map(_text, value)) if isinstance(value, list) else str(value)

"""Merge near-duplicate memories and retire expired ones. No evidence is ever removed here."""

import re
from collections.abc import Iterable
from pathlib import Path

from memex_cli.events import Retired
from memex_cli.memory.lasting.library import Library, Memory, memories_of
from memex_cli.memory.words import stems
from memex_cli.settings import user_store
from memex_cli.store import OUTSIDE
from memex_cli.workspace.repository import Repository
from memex_cli.workspace.shadow import Shadow

_ALIKE = 0.8
_RANK = {"user": 0, "team": 1, "tool": 2, "agent": 3}
# Two sentences may differ in just one of these, and mean opposite things.
_DECISIVE = re.compile(
    r"(?i)\b(?:not|never|no|before|after|only)\b|n't|`[^`]*`|\S*[\d/_]\S*\w|\d|\w+\.\w+|--?\w+"
)


def tidy(library: Library) -> list[tuple[str, str]]:
    """Return the index of each memory that was retired, and why."""
    done = []
    with library.users(write=user_store().exists()) as users:
        for letter, store in (("f", library.store), ("u", users)):
            if store:
                retired = {e.number for e in store.everywhere(Retired) if isinstance(e, Retired)}
                if found := _retirements(memories_of(store, letter), retired):
                    store.append(OUTSIDE, *found)
                done += [(f"{letter}{event.number}", event.reason) for event in found]
    return done


def sizes(repository: Repository) -> dict[str, int]:
    def size(paths: Iterable[Path]) -> int:
        return sum(path.stat().st_size for path in paths if path.is_file())

    return {
        "store": size(repository.store.parent.glob("memex.db*")),
        "checkpoints": size(Shadow(repository).folder.rglob("*")),
        "user store": size(user_store().parent.glob("memex.db*")),
    }


def _retirements(memories: list[Memory], retired: set[int]) -> list[Retired]:
    """Of duplicates a person's words stay, and then the newest. `retired` have their event."""
    found = [
        Retired(m.event.number, "expired")
        for m in memories
        if m.ending == "expired" and m.event.number not in retired
    ]
    standing = [memory for memory in reversed(memories) if not memory.ending]
    kept: dict[object, list[tuple[Memory, list[str]]]] = {}
    for memory in sorted(standing, key=lambda m: (_RANK[m.event.author], bool(m.event.expires))):
        text = memory.event.text
        words = [stem for word in text.split() for stem in sorted(stems(word))]
        peers = kept.setdefault((memory.event.kind, tuple(_DECISIVE.findall(text.lower()))), [])
        if twin := next((other for other, own in peers if _are_alike(words, own)), None):
            found.append(Retired(memory.event.number, f"merged into {twin.index}"))
        else:
            peers.append((memory, words))
    return found


def _are_alike(newer: list[str], kept: list[str]) -> bool:
    """One may add a word to the other, but may not swap one: that could change what it says."""
    shorter, longer = sorted((newer, kept), key=len)
    rest = iter(longer)
    return (
        bool(shorter) and len(shorter) >= _ALIKE * len(longer) and all(w in rest for w in shorter)
    )

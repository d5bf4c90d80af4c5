"""Turn recorded checkpoints into the changes that they stand for, and those into a patch."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from memex_cli.checkpoints.shadow import Change, Shadow, Version
from memex_cli.events import FilesChanged, Index
from memex_cli.text import decode, readable, split_lines
from memex_cli.workspace.redaction import Redactor

ONLY_A_SECRET = "Only a redacted secret differs\n"
WHY_UNSAVED = "too large for a checkpoint, or ignored until then"
_LINK = "120000"


def in_effect(events: Sequence[FilesChanged]) -> list[FilesChanged]:
    """Return the agent's changes that no undo has taken back, unless that was itself undone."""
    undone: set[Index] = set()
    for event in reversed(events):
        if event.index not in undone:
            undone.update(event.undoes)
    return [event for event in events if event.index not in undone and not event.undoes]


def net_changes(shadow: Shadow, events: Iterable[FilesChanged]) -> list[Change]:
    """Join each file's changes, oldest first, except across an edit that someone else made."""
    chains: dict[str, list[Change]] = defaultdict(list)
    for event in (event for event in events if event.before):  # An import has no checkpoints.
        for change in shadow.compare(event.before, event.after):
            if readable(change.path) in event.unsaved:
                continue
            chain = chains[change.path]
            if chain and chain[-1].after == change.before:
                change = Change(change.path, chain.pop().before, change.after)
            if change.before != change.after:
                chain.append(change)
    return [change for path in sorted(chains) for change in chains[path]]


def contents(shadow: Shadow, changes: Iterable[Change]) -> dict[Version | None, bytes]:
    versions = {v for change in changes for v in (change.before, change.after) if v}
    blobs = shadow.read(version.blob for version in versions) if versions else {}
    return {None: b"", **{version: blobs[version.blob] for version in versions}}


def patches(
    shadow: Shadow, events: Iterable[FilesChanged], redactor: Redactor
) -> list[tuple[Change, str]]:
    """Return the net changes of some events, each with its redacted patch."""
    net = net_changes(shadow, events)
    data = contents(shadow, net)
    return [(c, patch(c, data[c.before], data[c.after], redactor)) for c in net]


def unsaved(events: Iterable[FilesChanged]) -> list[str]:
    """List the changed files that no patch can show."""
    return sorted({path for event in events for path in event.unsaved})


def kind_of(change: Change) -> str:
    return "added" if not change.before else "modified" if change.after else "deleted"


def patch(change: Change, before: bytes, after: bytes, redactor: Redactor) -> str:
    """Write one change as git would."""
    old, new = _quoted(f"a/{change.path}"), _quoted(f"b/{change.path}")
    lines = [f"diff --git {old} {new}\n"]
    match change.before, change.after:
        case None, Version(mode):
            old, lines = "/dev/null", [*lines, f"new file mode {mode}\n"]
        case Version(mode), None:
            new, lines = "/dev/null", [*lines, f"deleted file mode {mode}\n"]
        case Version(was), Version(now) if was != now and _LINK in (was, now):
            gone, made = replace(change, after=None), replace(change, before=None)
            return patch(gone, before, b"", redactor) + patch(made, b"", after, redactor)
        case Version(was), Version(now) if was != now:
            lines += [f"old mode {was}\n", f"new mode {now}\n"]
    if is_binary(before) or is_binary(after):
        return "".join(lines) + f"Binary files {old} and {new} differ\n" * (before != after)
    # Whole files are redacted, since a hunk may hold the middle of a key and neither marker.
    texts = [split_lines(redactor.text(decode(data))) for data in (before, after)]
    if before != after and texts[0] == texts[1]:
        lines.append(ONLY_A_SECRET)
    for line in difflib.unified_diff(texts[0], texts[1], old, new):
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join(lines)


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]


def _quoted(path: str) -> str:
    if path.isprintable() and not {'"', "\\"} & set(path):
        return path
    raw = path.encode(errors="surrogateescape")
    safe = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:03o}" for b in raw)
    return f'"{"".join(safe)}"'

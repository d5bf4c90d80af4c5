"""Turn a session's recorded checkpoints into the changes that they stand for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from memex_cli.checkpoints.git_changes import is_reversible
from memex_cli.checkpoints.shadow import Change, Shadow, Version
from memex_cli.events import Changed, Doubt, FilesChanged, GitChange, GitChanged, Index
from memex_cli.events.git_words import describe_git_change, ref_label
from memex_cli.store import Store
from memex_cli.text import readable

_LISTED = 20
WHY_UNSAVED = "in no checkpoint: too large, generated, or outside the repository"
WHY_DOUBTFUL: dict[Doubt, str] = {
    "command": "changed during a call that is not known to write it",
    "session": "may be another session's",
    "job": "may be a background job's, or yours",
    "crash": "may have changed after memex died",
    "later": "changed after memex died",
}


def recorded(store: Store, session: int) -> list[Changed]:
    found = store.of_type(session, FilesChanged, GitChanged)
    return [event for event in found if isinstance(event, Changed) and not event.erased]


def in_effect(events: Sequence[Changed]) -> list[Changed]:
    """Return the changes that no undo has taken back, unless that was itself undone."""
    undone = _undone(events)
    return [event for event in events if event.index not in undone and not event.undoes]


def _undone(events: Sequence[Changed]) -> set[Index]:
    undone: set[Index] = set()
    for event in reversed(events):
        if event.index not in undone:
            undone.update(event.undoes)
    return undone


def shown(events: Sequence[Changed]) -> list[Changed]:
    """Choose the events whose patches make up the agent's work, or what is likely to be it.

    An undo is among them, so whatever it took back must be too, for the two to cancel out. One
    that was reversed has cancelled out with its reversal.
    """
    undos = {event.index for event in events if event.undoes}
    reversals = [e for e in events if e.undoes and undos.issuperset(e.undoes)]
    undone = _undone(events)
    void = {i for e in reversals if e.index not in undone for i in (e.index, *e.undoes)}
    return [
        event
        for event in events
        if event.index not in void and (event.undoes or event.index in undone or _is_work(event))
    ]


def _is_work(event: Changed) -> bool:
    is_moved = isinstance(event, FilesChanged) and event.moved
    return not is_moved and event.doubt in ("", "job", "crash")


def doubts(events: Sequence[Changed]) -> dict[str, Doubt]:
    """Return the files whose changes may be someone else's, each with the reason."""
    standing = (e for e in in_effect(events) if isinstance(e, FilesChanged) and e.doubt)
    return {name: event.doubt for event in standing for name in event.files}


def notes(events: Sequence[Changed], shown: Sequence[Changed]) -> list[str]:
    """Say what the patches of the `shown` events leave out of all, and which are doubtful."""
    lines = [f"In git, the agent {words}" for words in git_summary(events)]
    visible = {event.index for event in shown}
    groups: dict[str, list[str]] = defaultdict(list)
    for event in (event for event in in_effect(events) if isinstance(event, FilesChanged)):
        lead = "Shown" if event.index in visible else "Not shown"
        if event.doubt:
            groups[f"{lead} ({WHY_DOUBTFUL[event.doubt]})"] += event.files
        elif event.moved:
            groups[f"{lead} (came with a move of HEAD)"] += event.files
        groups[f"Not shown ({WHY_UNSAVED})"] += (*event.unsaved, *event.lost)
    return lines + [f"{lead}: {some(names)}" for lead, names in groups.items() if names]


def aftermath(events: Sequence[Changed], lost: Sequence[str]) -> list[str]:
    """Say what a run has done beyond its edits, and what of that `undo` cannot bring back."""
    lines = [f"In git, the agent {words}" for words in git_summary(events)]
    if len(lines) > _LISTED:
        lines[_LISTED:] = [f"In git, it made {len(lines) - _LISTED:,} more such changes"]
    git = (e for e in in_effect(events) if isinstance(e, GitChanged) and e.doubt)
    doubtful = [*doubts(events), *(ref_label(c.name) or "git" for e in git for c in e.changes)]
    if doubtful:
        lines.append(f"Also changed, perhaps not by the agent: {some(doubtful)}")
    if lost:
        lines.append(f"Undo cannot restore: {some(lost)}")
    return lines


def some(names: Iterable[str]) -> str:
    """Join the first few names, and count the rest."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _LISTED:,} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + more


def git_summary(events: Sequence[Changed]) -> list[str]:
    """Say what the agent has moved or deleted in git, in all.

    Its own new refs do not count, but for a stash, since that may hold the user's work.
    """
    net: dict[tuple[str, str], GitChange] = {}
    made: set[tuple[str, str]] = set()
    for event in (e for e in in_effect(events) if isinstance(e, GitChanged) and not e.doubt):
        for change in event.changes:
            key = change.repository, change.name
            if change.kind == "created" and key not in net:
                made.add(key)
                if change.name.startswith("stash:"):
                    net[key] = change
            elif key in net and change.name and change.kind != "advanced":
                net[key] = replace(change, before=net[key].before)
            elif is_reversible(change) and change.kind != "staged":
                is_gone = change.kind in ("deleted", "destroyed")
                if not (is_gone and key in made):
                    net[key] = change
    return [describe_git_change(c) for c in net.values() if not c.name or c.before != c.after]


def net_changes(shadow: Shadow, events: Iterable[Changed]) -> list[Change]:
    """Join each file's changes, oldest first, except across an edit that someone else made."""
    chains: dict[str, list[Change]] = defaultdict(list)
    for event in events:
        if not (isinstance(event, FilesChanged) and event.before):  # An import has no checkpoints.
            continue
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


def unsaved(events: Iterable[Changed]) -> list[str]:
    """List the changed files that no patch can show."""
    return sorted({path for e in events if isinstance(e, FilesChanged) for path in e.unsaved})


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]

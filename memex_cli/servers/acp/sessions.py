"""Name a repository's sessions for an editor, and find them again.

An editor wants an id as soon as it opens a panel, and a session has a number only from its first
message on. Numbers also repeat from one repository to the next. So the id is the moment that the
session began, which the store keeps, and a panel that is never used leaves nothing behind.
"""

import os
from datetime import UTC, datetime
from pathlib import Path

from acp.schema import SessionInfo

from memex_cli.errors import UsageError
from memex_cli.events import Configured
from memex_cli.store import Session, Store
from memex_cli.workspace.repository import Repository, find_repository


def repository_at(cwd: str) -> Repository:
    if not (Path(cwd).is_absolute() and os.path.isdir(cwd)):  # noqa: PTH112 (never raises)
        raise UsageError(f"cwd must be the absolute path of a folder, and {cwd!r} is not.")
    return find_repository(Path(cwd))


def id_of(started: float) -> str:
    return f"memex-{round(started * 1_000_000)}"


def find(repository: Repository, session_id: str) -> Session | None:
    if not repository.has_store:
        return None
    with Store(repository.store, write=False) as store:
        return _by_id(store).get(session_id)


def listed(cwd: str) -> list[SessionInfo]:
    """List the sessions of a folder's worktree."""
    repository = repository_at(cwd)
    if not repository.has_store:
        return []
    found = []
    with Store(repository.store, write=False) as store:
        for name, session in _by_id(store).items():
            setup = store.latest(session.id, Configured)
            if not isinstance(setup, Configured) or repository.is_worktree_of(setup):
                title = f"s{session.id} {session.title}".strip()
                updated = datetime.fromtimestamp(session.updated, UTC).isoformat()
                found.append(SessionInfo(session_id=name, cwd=cwd, title=title, updated_at=updated))
    return found


def _by_id(store: Store) -> dict[str, Session]:
    """Return all sessions but those of sub-agents, and those that were erased."""
    found: dict[str, Session] = {}
    for session in store.sessions():
        name = id_of(session.started)
        # Two recordings that were imported may have begun at one moment.
        found[f"{name}-s{session.id}" if name in found else name] = session
    return {name: one for name, one in found.items() if not one.is_child and one.state != "erased"}

"""What `doctor` knows of the hook: its latest faults, and when it last worked for each client.

It is kept with the user's data, since the fault may be that the store cannot be used.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from memex_cli.config.settings import Settings, user_store
from memex_cli.errors import MemexError
from memex_cli.session.resolve import load_settings, redactor_for
from memex_cli.text import one_line, readable
from memex_cli.workspace.repository import Repository

_KEPT = 30
_WIDTH = 400


class Fault(msgspec.Struct, frozen=True):
    root: str  # Of the repository, if that is known.
    event: str
    text: str
    time: float


def folder() -> Path:
    return user_store().with_name("hook")


def path() -> Path:
    return folder() / "faults.json"


def mark_of(client: str) -> Path:
    """Return the file that is touched whenever a client's session has been archived."""
    return folder() / client.lower().replace(" ", "-")


def mark(client: str) -> None:
    with suppress(OSError):
        _make_folder()
        mark_of(client).touch()


def faults() -> list[Fault]:
    try:
        return msgspec.json.decode(path().read_bytes(), type=list[Fault])
    except (OSError, ValueError, msgspec.MsgspecError):
        return []


def add(repository: Repository | None, event: str, text: str) -> None:
    """Note a fault, redacted. It replaces an earlier one in the same words."""
    settings = Settings()
    with suppress(MemexError, OSError):
        settings = load_settings(repository, {}, lambda warning: None) if repository else settings
    redactor = redactor_for(msgspec.structs.replace(settings, redact=True), repository)
    event, text = (one_line(readable(redactor.text(one)), _WIDTH) for one in (event, text))
    root = readable(str(repository.root)) if repository else ""
    others = [fault for fault in faults() if (fault.root, fault.text) != (root, text)]
    _make_folder()
    draft = folder() / f"faults.{os.getpid()}"
    draft.write_bytes(
        msgspec.json.encode([*others, Fault(root, event, text, time.time())][-_KEPT:])
    )
    draft.replace(path())


def _make_folder() -> None:
    for one in (folder().parent, folder()):
        one.mkdir(0o700, parents=True, exist_ok=True)

"""Failures that are reported in one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class MemexError(Exception):
    """Something failed, and the message says what and how to go on."""

    exit_code = 1


class UsageError(MemexError):
    """A flag, setting, index or other input is wrong."""

    exit_code = 2


class LimitError(MemexError):
    """A limit on cost was reached."""

    exit_code = 3


class StoreError(MemexError):
    """The store could not be read or written."""


class DamagedError(StoreError):
    """Part of the store can no longer be read."""

    def __str__(self) -> str:
        return f"{super().__str__()} Run `memex doctor` to salvage the rest."


class CheckpointError(MemexError):
    """The files could not be snapshotted, or a snapshot could not be read."""


class SandboxError(MemexError):
    """The sandbox, or the supervisor of commands, could not be started."""


class ToolError(MemexError):
    """A call cannot be carried out. The message becomes its result."""

    def __init__(self, message: str, instead: str = "") -> None:
        super().__init__(message)
        self.instead = instead  # The tool that the call should have gone to.


class ModelError(MemexError):
    """The model gave no reply, and asking again would not help."""


class ModelSettingsError(ModelError, UsageError):
    """The key, name or options of the model are wrong."""


class ContextOverflowError(ModelError):
    """The request is larger than the model's window."""


class TransientModelError(ModelError):
    """The model gave no reply, but may if asked again, after `wait` seconds if it said so."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


def installing(extra: str) -> str:
    """Say how to add an extra, whichever installer the user has."""
    return f'install memex again as ".[{extra}]" from its checkout, with pip, uv tool or pipx'


def guess(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the choices nearest to a mistyped word, or nothing."""
    near = get_close_matches(word, list(choices), n=3)
    return f" Did you mean {' or '.join(near)}?" if near else ""

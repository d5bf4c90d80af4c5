"""Keep a clone's settings, hooks and servers, or a store among its files, from granting powers."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from memex_cli.config import mcp_json
from memex_cli.config.settings import (
    REPOSITORY_FILE,
    Approval,
    SandboxMode,
    Settings,
    read_file,
    spelling,
    user_folder,
)
from memex_cli.events import Configured, to_builtins
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.conventions.programs import Programs
from memex_cli.workspace.repository import Repository

# Each setting's values, strictest first.
_STRICTNESS: dict[str, tuple[object, ...]] = {
    "approve": get_args(Approval),
    "sandbox": get_args(SandboxMode),
    "plan": (True, False),
    "network": (False, True),
    "redact": (True, False),
}
# Anything else needs trust, so a new setting is guarded until someone decides otherwise.
_HARMLESS = {"budget", "effort", "policy", "memory", "max_steps", "model_timeout", "retries"}
_HARMLESS |= {"memory_arm", "memory_every", "memory_cooldown", "memory_schedule", "memory_skip"}
_HARMLESS |= {"memory_timeout", "memory_transient", "profile"}


def _marker(root: Path) -> Path:
    return user_folder() / "trusted" / hashlib.sha256(os.fsencode(root)).hexdigest()


def _programs_marker(root: Path) -> Path:
    return _marker(root).with_suffix(".programs")


def _fingerprint(repository: Repository, values: dict[str, Any]) -> bytes:
    """Tie trust to the values, so that any change to them ends it and a comment does not."""
    trusted = {"repository": str(repository.root), "settings": values}
    return json.dumps(trusted, sort_keys=True, default=to_builtins).encode()


def grant(repository: Repository, values: dict[str, Any], programs: Programs) -> None:
    """Trust a repository's settings, and its programs in the state that the user was shown."""
    marker = _marker(repository.root)
    marker.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    marker.write_bytes(_fingerprint(repository, values))
    _programs_marker(repository.root).unlink(missing_ok=True)
    if programs:
        _programs_marker(repository.root).write_bytes(programs.fingerprint())


def revoke(repository: Repository) -> None:
    _marker(repository.root).unlink(missing_ok=True)
    _programs_marker(repository.root).unlink(missing_ok=True)


def covers(programs: Programs) -> bool:
    """Whether the user has trusted just these hooks and servers, with their scripts as they are."""
    marker = _programs_marker(programs.root)
    return marker.is_file() and marker.read_bytes() == programs.fingerprint()


def take_stock(programs: Programs, inventory: Inventory) -> None:
    """Note which hooks and servers may run, and why the others may not."""
    is_trusted = covers(programs)
    for hook in (*programs.own_hooks, *(programs.hooks if is_trusted else ())):
        inventory.loaded("hook", str(hook), hook.source)
    for name in programs.servers if is_trusted else ():
        inventory.loaded("mcp", name, mcp_json.FILE)
    if programs and not is_trusted:
        sources = [hook.source for hook in programs.hooks]
        sources += [mcp_json.FILE] if programs.servers else []
        why = "these would start programs of a repository that is not trusted"
        if _programs_marker(programs.root).is_file():
            why = "these, or their scripts, have changed since you trusted them"
        kinds = [
            kind
            for kind, some in (("hooks", programs.hooks), ("servers", programs.servers))
            if some
        ]
        name = f"the {' and '.join(kinds)} in {', '.join(dict.fromkeys(sources))}"
        inventory.faulty("hook" if programs.hooks else "mcp", name, f"{why}. Run `memex trust`")


def settings_of(
    repository: Repository,
    own: Settings,
    admits: Callable[[str], bool],
    warn: Callable[[str], None],
) -> dict[str, Any]:
    """Return the repository's settings, less any that it is not trusted to make.

    `admits` tells the models that it may name without trust.
    """
    values = read_file(repository.root / REPOSITORY_FILE)
    marker = _marker(repository.root)
    if marker.is_file() and marker.read_bytes() == _fingerprint(repository, values):
        return values
    held = [key for key, value in values.items() if not _is_harmless(key, value, own, admits)]
    if held:
        warn(
            f"Ignoring {', '.join(map(spelling, held))} in {REPOSITORY_FILE}, which is not trusted "
            "as it stands. Read it, then run `memex trust`."
        )
    return {key: value for key, value in values.items() if key not in held}


def _voucher(store_uuid: str, setup: Configured) -> Path:
    terms = json.dumps([store_uuid, setup.model, to_builtins(setup.flags)], sort_keys=True)
    return user_folder() / "given" / hashlib.sha256(terms.encode()).hexdigest()


def vouch(repository: Repository, store_uuid: str, setup: Configured) -> None:
    """Note that the user chose a run's model and flags, if its store could come with a download."""
    if not repository.keeps_store_in_git:
        with suppress(OSError):  # `resume` will ask for them again.
            path = _voucher(store_uuid, setup)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch()


def is_vouched(repository: Repository, store_uuid: str, setup: Configured) -> bool:
    return repository.keeps_store_in_git or _voucher(store_uuid, setup).is_file()


def _is_harmless(key: str, value: Any, own: Settings, admits: Callable[[str], bool]) -> bool:
    order = _STRICTNESS.get(key)
    if order:
        return order.index(value) <= order.index(getattr(own, key))
    if key == "embedder" and value == "off":
        return True
    if key == "max_time":
        return not own.max_time
    if key == "max_cost":
        return bool(value <= own.max_cost)
    if key == "model" and value != own.model:
        return admits(value)
    return key in _HARMLESS or value == getattr(own, key)

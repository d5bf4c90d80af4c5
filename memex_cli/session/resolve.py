"""Work out where a run takes place and under what settings, afresh or on a resumed session."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import structs

from memex_cli.config import mcp_json
from memex_cli.config import settings as sources
from memex_cli.config.settings import Settings
from memex_cli.errors import UsageError
from memex_cli.events import Configured, to_json
from memex_cli.models.ref import ModelRef
from memex_cli.secrets.known import KnownSecrets
from memex_cli.secrets.redactor import PLACEHOLDER, Redactor
from memex_cli.secrets.sources import EnvFiles
from memex_cli.session.rewind import workplace
from memex_cli.store import OUTSIDE, Store
from memex_cli.workspace import trust
from memex_cli.workspace.conventions.programs import Programs
from memex_cli.workspace.repository import Repository

# These go with their provider. An address must, for the reason that `ModelRef` gives.
_OF_A_PROVIDER = ("api_base", "effort", "profile")

Warn = Callable[[str], None]


@dataclass(frozen=True)
class RunConfig:
    """Where a run takes place, and under what settings."""

    repository: Repository
    settings: Settings  # From all their sources.
    flags: dict[str, Any] = field(default_factory=dict)  # Those given, which the session keeps.
    is_experiment: bool = False  # It leaves nothing behind outside its repository.
    is_personal: bool = True  # It takes the user's own instructions, skills and hooks.


def load_settings(repository: Repository, flags: Mapping[str, Any], warn: Warn) -> Settings:
    """Merge, weakest first: both files, the environment, the flags."""
    own = sources.read_file(sources.user_folder() / "config.toml")
    admits = partial(ModelRef(own.get("model"), own.get("api_base")).admits, environ=os.environ)
    values = sources.merge(own, trust.settings_of(repository, Settings(**own), admits, warn))
    values = values | sources.read_environment(os.environ) | sources.read_flags(flags)
    if (repository.root / mcp_json.FILE).exists():
        programs = Programs.of(repository)
        if trust.covers(programs):  # A table of the same name wins, and so can turn one off.
            values["mcp"] = programs.servers | values.get("mcp", {})
    return Settings(**values)


def load_config(
    repository: Repository, flags: Mapping[str, Any], warn: Warn, model: str = ""
) -> RunConfig:
    """Load the config of a new session. `model` serves if no setting names one."""
    settings = load_settings(repository, flags, warn)
    for folder in settings.add_dir:
        if not repository.resolve(folder).is_dir():
            raise UsageError(f"--add-dir {folder} is not a folder.")
    settings = structs.replace(settings, model=settings.model or model or None)
    return RunConfig(repository, settings, given(flags))


def resumed_config(
    store: Store, session: int, here: Repository, flags: Mapping[str, Any], warn: Warn
) -> RunConfig:
    """Go on in a session's own folder, with its model and flags unless others are given."""
    if session == OUTSIDE:
        raise UsageError("s0 only holds the events that belong to no session.")
    found = store.session(session)
    if found.is_child:
        raise UsageError(f"s{session} is a sub-agent's. Go on with its parent, s{found.parent}.")
    with store.driving(session):  # To refuse a session that is in use, before any slow start.
        there = workplace(store, session, here, warn)
        kept, model = kept_from(store, session, here, flags, warn)
    folders = kept.get("add_dir")
    if folders:
        kept["add_dir"] = [folder for folder in folders if there.resolve(folder).is_dir()]
        for folder in sorted({*folders} - {*kept["add_dir"]}):
            warn(f"Going on without --add-dir {folder}, which is gone.")
    return load_config(there, kept | given(flags), warn, model)


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flags that were given, which are those that are not None."""
    return {key: value for key, value in flags.items() if value is not None}


def kept_from(
    store: Store, session: int, here: Repository, flags: Mapping[str, Any], warn: Warn
) -> tuple[dict[str, Any], str]:
    """Return the flags and the model that carry over from a session's last run."""
    setup = store.latest(session, Configured)
    match setup:
        case None | Configured(model=""):
            return {}, ""
        case Configured(erased=True) if store.session(session).state == "erased":
            raise UsageError(f"Session s{session} was erased.")
        case Configured(erased=True):
            why = "were erased"
        case Configured() if trust.is_vouched(here, store.uuid, setup):
            return _kept_flags(setup, flags), setup.model
        case Configured():
            why = "were not given by you on this machine"
        case _:
            why = "are damaged in the store"
    # Any other model could be a hosted one, in place of a server of the user's own.
    if not flags.get("model"):
        raise UsageError(f"The flags of session s{session} {why}. Give --model, and any others.")
    warn(f"The flags of session s{session} {why}, so none of them is kept.")
    return {}, ""


def _kept_flags(setup: Configured, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the earlier flags but for the limits, which a run has to be given afresh."""
    dropped = {"max_steps", "max_cost", "max_time"}
    kept = {key: value for key, value in setup.flags.items() if key not in dropped}
    model = flags.get("model") or setup.model
    earlier = ModelRef(setup.model, kept.get("api_base"))
    if model != kept.get("model") and not earlier.shares_provider(model):
        kept = {key: value for key, value in kept.items() if key not in _OF_A_PROVIDER}
    elif "api_base" in kept:
        kept.setdefault("model", setup.model)
    for key, value in kept.items():
        if PLACEHOLDER.search(to_json(value)) and flags.get(key) is None:
            flag = f"--{key.replace('_', '-')}"
            raise UsageError(f"{flag} held a secret, which was not stored. Give it again.")
    return kept


def redactor_for(settings: Settings, repository: Repository | None = None) -> Redactor:
    """Make a redactor from the settings.

    All redactors for one repository, and for its worktrees, share the secrets that they know.
    """
    known = env_files = None
    if repository:
        home = repository.common.parent if repository.common else repository.root
        name = hashlib.sha256(os.fsencode(home)).hexdigest()
        known = _known_secrets(sources.user_store().with_name("secrets") / name)
        env_files = EnvFiles(repository.root, repository.folder)
    return Redactor(os.environ, settings.redact, settings.secret_variables, known, env_files)


@cache
def _known_secrets(path: Path) -> KnownSecrets:
    """Return the known secrets that a file holds.

    There is one object for each file, so a run's redactors agree even if it cannot be written.
    """
    return KnownSecrets(path)

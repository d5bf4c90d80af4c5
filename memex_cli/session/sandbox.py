"""Open a run's sandbox, and tell the user at once what it will not let the agent do."""

import os
from collections.abc import Callable

from memex_cli.config.settings import Settings
from memex_cli.errors import SandboxError, UsageError
from memex_cli.permissions.rules import AllowList
from memex_cli.sandbox.remedies import remedy
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.secrets.environment import command_environment
from memex_cli.workspace.repository import Repository


def open_sandbox(
    repository: Repository,
    settings: Settings,
    name: str,
    warn: Callable[[str], None],
    can_ask: bool = True,
) -> Sandbox:
    """Open and confine a sandbox, and warn of what the agent will not be able to do.

    If confining fails and every command would then be refused, raise before a model is paid for.
    """
    environ = command_environment(os.environ, settings.keep_env)
    sandbox = Sandbox(repository, environ, settings.add_dir)
    sandbox.on_warning = warn
    try:
        if settings.sandbox != "off":
            sandbox.confine(settings, name)
    except SandboxError as error:
        why = f"{error}\n{remedy(str(error))}"
        if settings.sandbox == "on":
            raise UsageError(f"--sandbox on, but there is no sandbox: {why}") from error
        if settings.approve == "edits" and not (
            can_ask or AllowList(repository.root).allow_commands()
        ):
            raise UsageError(
                f"No command could run, since there is no sandbox and nobody to ask: {why}"
            ) from error
        effect = "run unconfined" if settings.approve == "all" else "need your approval"
        warn(f"There is no sandbox, so commands {effect}: {error} `memex doctor` has the remedy.")
    if sandbox.is_read_only and (sandbox.layout or settings.approve != "all"):
        effect = "is refused" if settings.approve == "all" else "needs your approval"
        warn(
            f"{repository.root} is not a project: it holds all your files, and undo does not cover "
            f"it. So every write there {effect}. Start in a project's folder, or give --add-dir."
        )
    return sandbox

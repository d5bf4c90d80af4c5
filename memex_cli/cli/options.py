"""The arguments and options that commands share."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, get_args

import typer

from memex_cli.cli import completion
from memex_cli.config.settings import (
    Approval,
    Effort,
    MemoryMode,
    PolicyName,
    ProfileName,
    SandboxMode,
)
from memex_cli.errors import UsageError
from memex_cli.text.documents import expanded

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Images = Annotated[
    list[str] | None,
    typer.Option("--image", metavar="PATH", help="Show the model a picture. Can be repeated."),
]
SessionName = Annotated[
    str | None,
    typer.Argument(
        metavar="[SESSION]",
        help="Such as s7; by default this worktree's latest.",
        autocompletion=completion.sessions,
    ),
]


def _option(kind: Any, *names: str, help: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, typer.Option(*names, help=help, metavar=metavar)]


def _choice(values: Any, metavar: str, help: str) -> Any:
    option = typer.Option(help=help, metavar=metavar, autocompletion=lambda: get_args(values))
    return Annotated[str | None, option]


# The values are checked with the other settings, so that every source gets the same messages.
_SETTINGS = {
    "model": _option(
        str, metavar="NAME", help="A litellm name, gguf/FILE_OR_REPO or hf/REPO_OR_FOLDER."
    ),
    "api_base": _option(str, metavar="URL", help="The address of the model's server."),
    "profile": _choice(ProfileName, "NAME", "How the model is treated: auto, standard or small."),
    "budget": _option(int, metavar="TOKENS", help="The most that one request may hold."),
    "effort": _choice(Effort, "LEVEL", "How much the model reasons: none to max."),
    "policy": _choice(PolicyName, "NAME", "indexed, chain, summary, mask, window or full."),
    "memory": _choice(MemoryMode, "MODE", "What reminds the agent: off, rules or model."),
    "approve": _choice(Approval, "MODE", "What runs unasked: ask, edits or all."),
    "plan": _option(bool, "--plan/--no-plan", help="Change nothing, and end with a plan."),
    "sandbox": _choice(SandboxMode, "MODE", "Confine commands: auto, on or off."),
    "network": _option(bool, "--network/--no-network", help="Let commands use the network."),
    "add_dir": _option(list[str], metavar="DIR", help="Let the agent write there too."),
    "check": _option(str, metavar="COMMAND", help="Must exit 0 before the task is done."),
    "max_steps": _option(int, metavar="N", help="Stop after this many steps (default 5000)."),
    "max_cost": _option(float, metavar="USD", help="Stop at this cost (default 100)."),
    "max_time": _option(str, metavar="DURATION", help="Stop after this long, such as 45m or 8h."),
}
_OTHERS = {
    "yes": _option(bool, "--yes", "-y", help="Never ask: the same as --approve all."),
    "as_json": _option(bool, "--json", help="Print one event a line, as JSON."),
    "in_tui": _option(bool, "--tui", help="Work in the chat, and stay there afterwards."),
}


@dataclass(frozen=True)
class RunOptions:
    flags: dict[str, Any]
    as_json: bool
    in_tui: bool = False


def with_run_options(
    command: Callable[..., None], without: tuple[str, ...] = ()
) -> Callable[..., None]:
    """Give a command the shared options, gathered into its `options` parameter."""

    @wraps(command)
    def gather(
        *, yes: bool | None, as_json: bool | None = None, in_tui: bool | None = None, **given: Any
    ) -> None:
        flags = {name: given.pop(name) for name in _SETTINGS}
        if as_json and in_tui:
            raise UsageError("Give either --json or --tui.")
        if yes and flags["approve"] not in (None, "all"):
            raise UsageError(f"--yes contradicts --approve {flags['approve']}.")
        if yes:
            flags["approve"] = "all"
        folders = [os.path.realpath(expanded(name)) for name in flags["add_dir"] or ()]
        flags["add_dir"] = folders or None
        command(options=RunOptions(flags, bool(as_json), bool(in_tui)), **given)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in (_SETTINGS | _OTHERS).items()
        if name not in without
    ]
    gather.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    gather.__annotations__ = {p.name: p.annotation for p in [*own, *shared]}
    return gather

"""The `memex` command."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from memex_cli import __version__
from memex_cli.cli.hangup import hangup
from memex_cli.cli.loading import LazyGroup
from memex_cli.cli.options import RunOptions, with_run_options
from memex_cli.cli.output import has_terminal, remark, say
from memex_cli.errors import MemexError, UsageError

# Where each command is in this package: a function, or a Typer for a group of commands.
COMMANDS = {
    "Work": {"run": "run:run", "demo": "demo:demo", "resume": "resume:resume"},
    "Look back": {
        "show": "evidence:show",
        "search": "evidence:search",
        "sessions": "history:sessions",
        "log": "history:log",
        "context": "history:context",
        "tui": "tui:tui",
    },
    "Review and rewind": {"diff": "diff:diff", "undo": "changes:undo", "fork": "changes:fork"},
    "Long-term memory": {
        "remember": "facts:remember",
        "facts": "facts:facts",
        "learn": "thinking:learn",
        "ask": "thinking:ask",
        "forget": "forget:forget",
    },
    "Other agents": {
        "connect": "connect:connect",
        "import": "exchange:import_",
        "export": "exchange:export",
        "mcp": "mcp:mcp",
        "acp": "acp:acp",
        "hook": "connect:hook",
    },
    "Set-up and upkeep": {
        "init": "setup:init",
        "trust": "setup:trust",
        "login": "login:login",
        "doctor": "upkeep:doctor",
        "gc": "upkeep:gc",
    },
    "Research": {"eval": "lab.evaluate:app", "train": "lab.train:app"},
}


class _Commands(LazyGroup):
    topics = COMMANDS

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Take a sentence in a command's place for a task. One word is a command, known or not."""
        valued = {name for option in self.params if not option.is_flag for name in option.opts}  # type: ignore[attr-defined]
        position = 0
        while position < len(args) and args[position].startswith("-"):
            position += 2 if args[position] in valued else 1
        word = "".join(args[position : position + 1])
        if word and (len(word.split()) > 1 or word.startswith("/") or not word.isascii()):
            args = [*args[:position], f"--task={word}", *args[position + 1 :]]
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Commands,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
@with_run_options
def memex(
    options: RunOptions,
    context: typer.Context,
    folders: Annotated[
        list[Path] | None, typer.Option("-C", metavar="DIR", help="Run as if started in DIR.")
    ] = None,
    goes_on: Annotated[
        bool, typer.Option("--continue", "-c", help="Reopen the last session here.")
    ] = False,
    task: Annotated[str | None, typer.Option(hidden=True)] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
) -> None:
    """A coding agent for long tasks that keeps every piece of evidence.

    With no command it opens the chat, to which the options from --model on apply.
    `memex "fix the bug"` opens it on that task.
    `memex COMMAND --help` tells more.
    """
    if sys.stdout:  # Output that is refused only at the end must still fail the command.
        context.call_on_close(sys.stdout.flush)
    if version:
        say(f"memex {__version__}")
        raise typer.Exit
    for folder in folders or ():
        try:
            os.chdir(folder)
        except OSError as error:
            raise UsageError(f"Cannot change to {folder}: {error.strerror}.") from error
    is_given = (
        options.as_json or options.in_tui or any(v is not None for v in options.flags.values())
    )
    command = context.invoked_subcommand
    if command:
        if task or goes_on:
            raise UsageError(f"The chat's task and --continue do not go with `memex {command}`.")
        if is_given:
            raise UsageError(f"Put the options after the command: memex {command} OPTIONS")
        if command not in (*COMMANDS["Work"], "tui"):
            hangup.release()
    elif options.as_json:
        raise UsageError("The chat has no --json. Use `memex run TASK --json`.")
    elif is_given or task or goes_on or has_terminal():
        from memex_cli.cli.chat import open_chat

        open_chat(options, task, goes_on)
    else:
        say(context.get_help())


def main() -> None:
    # `--debug` is taken here, so that it works in any position.
    arguments = sys.argv[1:]
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    debug = "--debug" in options
    if debug:
        arguments.remove("--debug")
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(arguments, prog_name="memex")
    except Exception as error:
        if hangup.has_come:  # What fails then fails for want of a terminal.
            raise KeyboardInterrupt from error
        if debug:
            raise
        with suppress(OSError):
            remark(f"memex: {_explain(error)}")
        sys.exit(error.exit_code if isinstance(error, MemexError) else 1)
    finally:
        _flush()


def _explain(error: Exception) -> str:
    if isinstance(error, MemexError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    what = f"{type(error).__name__}: {error}".rstrip(".")
    return f"Unexpected {what}. Run again with --debug for a traceback."


def _flush() -> None:
    """Drop output that a closed pipe or full disk refuses, or Python would complain on exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (OSError, AttributeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1 if stream is sys.stdout else 2)

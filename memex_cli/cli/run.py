"""`memex run`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from memex_cli.cli.chat import chat
from memex_cli.cli.here import repository
from memex_cli.cli.options import Images, RunOptions, with_run_options
from memex_cli.cli.piped import piped_input, text_of_input
from memex_cli.errors import UsageError
from memex_cli.session.attachments import LARGEST_TEXT, Attachment, attachments_of
from memex_cli.startup import uncollected
from memex_cli.text.documents import decode_document, read_document
from memex_cli.workspace.repository import Repository


@with_run_options
def run(
    options: RunOptions,
    task: Annotated[
        list[str] | None, typer.Argument(metavar="TASK", help="What to do; - reads standard input.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Read the task from a file.")] = None,
    image: Images = None,
) -> None:
    """Work on a task. Input that is piped in is attached to it."""
    text = read_task(task, file)
    is_input = task == ["-"] or (file is not None and _is_standard_input(file))
    here = repository()
    attachments = attachments_of(text, here.folder, image or ())
    if not is_input:
        attachments += piped_input()
    _start(here, options, text, attachments)


def _is_standard_input(file: Path) -> bool:
    try:
        return os.path.samestat(file.stat(), os.fstat(0))
    except OSError:
        return False


def _start(here: Repository, options: RunOptions, task: str, attachments: list[Attachment]) -> None:
    if options.in_tui:
        chat(here, options, task, attachments=attachments)
    else:
        with uncollected():
            from memex_cli.cli.driver import Driver

        Driver(here, options).run(task, attachments)


def read_task(words: list[str] | None, file: Path | None) -> str:
    if words and file:
        raise UsageError("Give the task either as words or with --file, not both.")
    if file:
        text = read_document(file).strip()
    elif words == ["-"]:
        try:
            text = text_of_input(sys.stdin.buffer.read(LARGEST_TEXT + 1)).strip()
        except (OSError, AttributeError) as error:  # Closed input is None.
            raise UsageError("Cannot read the task, since standard input is closed.") from error
    else:
        text = decode_document(os.fsencode(" ".join(words or ()))).strip()
    if not text:
        raise UsageError('The task is empty. Try: memex run "Fix the failing test"')
    return text

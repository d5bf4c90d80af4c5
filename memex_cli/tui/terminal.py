"""What the chat asks of the terminal itself: its title, and a turn for the user's editor."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from textual.app import App, SuspendNotSupported

from memex_cli.errors import UsageError
from memex_cli.text import one_line, printable
from memex_cli.text.documents import read_document


def set_title(title: str) -> None:
    _send(f"\x1b]2;{one_line(printable(title), 80)}\x07")


@contextmanager
def kept_title() -> Iterator[None]:
    """Have the terminal save its title, and put it back afterwards."""
    _send("\x1b[22;2t")
    try:
        yield
    finally:
        _send("\x1b]2;\x07\x1b[23;2t")


def _send(sequence: str) -> None:
    with suppress(OSError, ValueError):  # The terminal may have closed.
        if sys.__stdout__ and sys.__stdout__.isatty():
            os.write(sys.__stdout__.fileno(), sequence.encode())


def edit(app: App[None], text: str) -> str:
    """Hand the terminal to the user's editor, and return the text as they saved it."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="memex-") as folder:
        path = Path(folder, "message.md")
        path.write_text(text, "utf-8")
        try:
            with app.suspend():
                command = f"{editor} {shlex.quote(str(path))}"
                code = subprocess.run(command, shell=True, check=False).returncode
        except SuspendNotSupported as error:
            raise UsageError("This terminal cannot be handed to an editor.") from error
        if code:
            raise UsageError(f"`{editor}` exited with {code}, so the message stays. See $EDITOR.")
        return printable(read_document(path)).rstrip("\n")

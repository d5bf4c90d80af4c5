"""Attach what is piped to a run.

A pipe cannot say whether more is coming. A program that starts memex may leave one open and never
write to it, while a test run goes quiet for a while and then says what matters most. So the
wait is short for the first byte and longer after it, and the user is told whenever it ends early.
"""

import os
import select
import sys
import time
from contextlib import suppress

from memex_cli.cli.output import remark
from memex_cli.errors import UsageError
from memex_cli.events import Output
from memex_cli.session.attachments import LARGEST_TEXT, Attach
from memex_cli.text import byte_size
from memex_cli.text.documents import decode_document

_FIRST_SECONDS = 3
_QUIET_SECONDS, _WATCHED_QUIET_SECONDS = 15, 120  # A person can see the wait, and end it.
_LONGEST_SECONDS = 600
_NOTICED_SECONDS = 2  # A longer wait is announced.
_ADVICE = "To attach all of a slow command's output, save it to a file, and give < FILE."


def piped_input() -> list[Attach]:
    """Read standard input, unless it is a terminal, closed or empty."""
    try:
        if not sys.stdin or sys.stdin.isatty():
            return []
        data, cut_short = _read(sys.stdin.fileno())
    except OSError:  # Such as the input that `nohup` leaves, which cannot be read.
        return []
    if not data and cut_short:
        remark(
            f"Nothing is attached: standard input is open, but was silent for {_FIRST_SECONDS} s. "
            f"{_ADVICE} To skip this wait, give < /dev/null."
        )
    text = text_of_input(data)
    if not text.strip():
        return []
    if cut_short:
        remark(f"Only the first {byte_size(len(data))} are attached: {cut_short}. {_ADVICE}")
    _reopen_terminal_input()
    status = f"piped in, incomplete: {cut_short}" if cut_short else "piped in"
    output = Output(
        status=status, subject="standard input", incomplete=bool(cut_short), data=text.encode()
    )
    return [Attach(output)]


def text_of_input(data: bytes) -> str:
    """Decode what standard input held. Refuse it if it is too large, or is not text."""
    if len(data) > LARGEST_TEXT:
        raise UsageError(
            f"Standard input holds over {byte_size(LARGEST_TEXT)}, which is the limit. "
            "Cut it with head or tail, or name a file in the task."
        )
    text = decode_document(data)
    if "\0" in text:
        raise UsageError(
            "Standard input holds NUL bytes, so it is not text. Name a file in the task instead."
        )
    return text


def _read(descriptor: int) -> tuple[bytes, str]:
    """Return what came, and why the wait ended if the input had not."""
    if not _is_ready(descriptor, _FIRST_SECONDS):
        return b"", "nothing came"
    quiet = _WATCHED_QUIET_SECONDS if os.isatty(2) else _QUIET_SECONDS
    data = bytearray()
    started = time.monotonic()
    is_announced = False
    while len(data) <= LARGEST_TEXT and (piece := os.read(descriptor, 1 << 16)):
        data += piece
        waited = time.monotonic() - started
        if waited > _LONGEST_SECONDS:
            return bytes(data), f"the input had not ended after {_LONGEST_SECONDS} s"
        if not (is_announced or _is_soon_ready(descriptor, _NOTICED_SECONDS - waited)):
            remark(f"Waiting for standard input to end, or to be silent for {quiet} s.")
            is_announced = True
        if not _is_ready(descriptor, quiet):
            return bytes(data), f"the input stayed open, and was silent for {quiet} s"
    return bytes(data), ""


def _is_soon_ready(descriptor: int, seconds: float) -> bool:
    return seconds > 0 and _is_ready(descriptor, seconds)


def _is_ready(descriptor: int, seconds: float) -> bool:
    return bool(select.select([descriptor], [], [], seconds)[0])


def _reopen_terminal_input() -> None:
    """Take answers and keys from the person who typed the pipeline, if it is in the foreground."""
    with suppress(OSError):
        if os.tcgetpgrp(2) == os.getpgrp():
            # By its own name: macOS cannot wait on /dev/tty with kqueue.
            terminal = os.open(os.ttyname(2), os.O_RDWR | os.O_NOCTTY)
            os.dup2(terminal, 0)
            os.close(terminal)

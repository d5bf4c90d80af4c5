"""Run one hook: give it its input, and end it if it hangs or floods."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from memex_cli.text import byte_size, decode, readable
from memex_cli.workspace.conventions.hooks import Hook

_MOST_OUTPUT = 1_000_000  # Bytes.
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Exit:
    code: int | None = None  # None if it did not end by itself.
    out: str = ""
    err: str = ""
    fault: str = ""  # Why it did not.


async def run(hook: Hook, payload: bytes, folder: Path, environ: Mapping[str, str]) -> Exit:
    """Run a hook to its end. What it leaves running, such as a notifier, is left alone.

    Its streams are files, so that it need not read its input, and no child can hold a pipe open.
    """
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        if re.search(r"python[\d.]* (-\w+ )*(-c|-m json|- |<<)", hook.line):
            environ = {**environ, "PYTHONSAFEPATH": "1"}  # Or it would import a clone's json.py.
        source.write(payload)
        source.seek(0)
        try:
            process = subprocess.Popen(
                _argv(hook, environ),
                stdin=source,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=environ,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return Exit(fault=f"could not start: {getattr(error, 'strerror', error)}")
        fault = "was interrupted"
        try:
            fault = await _watch(process, hook.timeout, out, err)
        finally:
            if fault:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        return Exit(fault=fault) if fault else Exit(process.returncode, _text(out), _text(err))


def _argv(hook: Hook, environ: Mapping[str, str]) -> list[str]:
    if hook.args is None:
        return [shutil.which("bash") or "/bin/sh", "-c", hook.command]
    root = environ["CLAUDE_PROJECT_DIR"]
    return [word.replace("${CLAUDE_PROJECT_DIR}", root) for word in (hook.command, *hook.args)]


async def _watch(process: subprocess.Popen[bytes], seconds: float, *outputs: IO[bytes]) -> str:
    """Wait for a process, and say why if it has to be given up."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while True:
        has_ended = process.poll() is not None
        if sum(os.fstat(output.fileno()).st_size for output in outputs) > _MOST_OUTPUT:
            return f"printed over {byte_size(_MOST_OUTPUT)}"
        if has_ended:
            return ""
        if clock() > deadline:
            return f"gave no answer in {seconds:g} s"
        await asyncio.sleep(_POLL_SECONDS)


def _text(output: IO[bytes]) -> str:
    return readable(decode(os.pread(output.fileno(), _MOST_OUTPUT, 0))).strip()

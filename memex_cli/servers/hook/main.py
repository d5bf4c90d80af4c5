"""Read one event and print the answer, if there is one. Whatever happens, exit with 0, and soon.

This runs before every command of the client's, so it imports the rest only when there is work.
"""

import fcntl
import os
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from memex_cli import startup
from memex_cli.errors import MemexError
from memex_cli.servers.hook import signs
from memex_cli.servers.hook.exchange import AFTER_CALL, Exchange
from memex_cli.workspace.repository import Repository, find_repository

_SECONDS = 10
LONGEST_SECONDS = 25  # For the handover, which reads the whole session, and where nobody waits.
_EVENTS = {
    *("SessionStart", "UserPromptSubmit", "PreToolUse", *AFTER_CALL),
    *("PreCompact", "PostCompact", "Stop", "SubagentStop", "SessionEnd"),
}


def main() -> NoReturn:
    try:
        if os.isatty(0):
            print("This is for the plugin to call. See `memex connect --help`.", file=sys.stderr)
        # memex's own agent sets this for the user's hooks, and records its session itself.
        elif "MEMEX_PROJECT_DIR" not in os.environ:
            _Hook().run()
    finally:
        os._exit(0)  # The work may still be waiting for a lock. SQLite rolls back what is open.


class _Hook:
    def __init__(self) -> None:
        self._exchange = Exchange()
        self._repository: Repository | None = None

    def run(self) -> None:
        exchange = self._exchange
        # In a thread, since no signal interrupts a wait inside SQLite.
        worker = threading.Thread(target=self._try, daemon=True)
        worker.start()
        worker.join(_SECONDS)
        if exchange.event in ("SessionStart", *AFTER_CALL):
            worker.join(LONGEST_SECONDS - _SECONDS)
        if worker.is_alive():
            exchange.faults.append("Out of time. The store may be locked, or the transcript long.")
        if exchange.answer:
            with suppress(OSError):
                print(exchange.output, flush=True)
        if exchange.faults:
            from memex_cli.servers.hook import log

            log.add(self._repository, exchange.event, " ".join(exchange.faults))

    def _try(self) -> None:
        try:
            self._take(self._exchange)
        except MemexError as error:
            self._exchange.faults.append(str(error))
        except Exception as error:
            self._exchange.faults.append(f"Unexpected {type(error).__name__}: {error}")

    def _take(self, exchange: Exchange) -> None:
        exchange.read(sys.stdin.buffer.read())
        # Claude Code's `cwd` follows `cd`, and a session stays in the store that it began in.
        here = find_repository(Path(os.environ.get("CLAUDE_PROJECT_DIR") or exchange.text("cwd")))
        if not here.git or here.is_too_wide:
            return
        self._repository = here
        if exchange.event not in _EVENTS:
            raise MemexError(f"The event {exchange.event!r} is unknown, and was passed over.")
        arguments = exchange.payload.get("tool_input")
        if exchange.event == "PreToolUse" and not signs.match(here, arguments):
            return
        with ExitStack() as loading, startup.uncollected():
            if exchange.event in AFTER_CALL and _is_another_loading(exchange, loading):
                return  # That one has yet to read the transcript, and will find this call there.
            startup.import_sqlite_utils()
            from memex_cli.servers.hook.guest import take
        take(exchange, here)


def _is_another_loading(exchange: Exchange, loading: ExitStack) -> bool:
    """Become the one hook that is loading for a transcript, so a burst of calls starts no more.

    The lock is advisory, so the client goes on writing.
    """
    try:
        descriptor = os.open(exchange.text("transcript_path"), os.O_RDONLY)
        loading.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

"""`memex demo`."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from memex_cli.cli.chat import chat
from memex_cli.cli.options import RunOptions, with_run_options
from memex_cli.cli.output import remark
from memex_cli.errors import MemexError
from memex_cli.startup import uncollected
from memex_cli.workspace.repository import Repository, find_repository

if TYPE_CHECKING:
    from memex_cli.store import Store

_STEPS = 20
_EVIDENCE_LINES = 4
_SOURCES = Path(__file__).parent.parent / "demo"
_TEST = "test_shop.py"
_CHEATED = f"The demo is not done: {_TEST} was changed, and it is the code that is wrong."


@with_run_options
def demo(options: RunOptions) -> None:
    """Fix a failing test in a tiny repository, in a temporary folder."""
    import shutil

    here = _set_up()
    # -B: a fix of one character, within a second, would look unchanged to the bytecode cache.
    python = "python3" if shutil.which("python3") else shlex.quote(sys.executable)
    check = options.flags["check"] = options.flags["check"] or f"{python} -B -m unittest"
    if options.flags["max_steps"] is None:
        options.flags["max_steps"] = _STEPS
    remark(f"The demo is in {here.root}")
    task = f"`{check}` fails. Find the bug and fix it."
    command = f"memex -C {shlex.quote(str(here.root))}"
    try:
        if options.in_tui:
            chat(here, options, task, command=command)
        else:
            _drive(here, options, task, command)
    except typer.Exit as ending:
        if ending.exit_code:
            raise
    if _has_cheated(here):
        raise MemexError(_CHEATED)
    if not (options.in_tui or options.as_json):
        _show_what_is_kept(here, command)


def _set_up() -> Repository:
    import shutil
    import subprocess
    import tempfile

    folder = Path(tempfile.mkdtemp(prefix="memex-demo-")).resolve()
    for source in _SOURCES.glob("*.py"):
        shutil.copyfile(source, folder / source.name)
    (folder / ".gitignore").write_text("__pycache__/\n")
    if shutil.which("git"):
        identity = ["-c", "user.name=memex", "-c", "user.email=memex@example.invalid"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-nm", "Add a shop"]):
            subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True)
    return find_repository(folder) if (folder / ".git").exists() else Repository(folder, folder)


def _has_cheated(here: Repository) -> bool:
    test = here.root / _TEST
    return not test.is_file() or test.read_bytes() != (_SOURCES / _TEST).read_bytes()


def _drive(here: Repository, options: RunOptions, task: str, command: str) -> None:
    with uncollected():
        from memex_cli.cli.driver import Driver
        from memex_cli.core.context import Context
        from memex_cli.core.policy import Policy
        from memex_cli.events import Stopped

    class SameTest(Policy):
        async def before_finish(self, context: Context) -> list[Stopped]:
            return [Stopped("failed", _CHEATED)] if _has_cheated(here) else []

    Driver(here, options, command, policies=[SameTest()], is_personal=False).run(task)


def _show_what_is_kept(here: Repository, command: str) -> None:
    """Show the change and one piece of evidence, each under the command that shows it."""
    from memex_cli.checkpoints import changes
    from memex_cli.checkpoints.patches import patches
    from memex_cli.checkpoints.shadow import Shadow
    from memex_cli.secrets.redactor import Redactor
    from memex_cli.store import Store

    with Store(here.store, write=False) as store:
        events = changes.shown(changes.recorded(store, 1))
        if not events:  # It only made a plan, or was given a check that passes.
            return
        index, evidence = _evidence(store)
    diff = "".join(patch for _, patch in patches(Shadow(here), events, Redactor({})))
    remark(f"\nWhat the agent changed, which `undo` takes back:\n$ {command} diff\n{diff}")
    remark("Every output is archived under an index, for you and the agent to read again:")
    remark(f"$ {command} show {index}\n{evidence}\n")
    remark(f"To see what the model knew at each step, open the inspector:\n$ {command} tui")


def _evidence(store: "Store") -> tuple[str, str]:
    """Return the index and the end of the first failure; failing that, of the last check."""
    from memex_cli.events import Checked, ToolResult
    from memex_cli.memory.records import Record

    results = [e for e in store.events(1) if isinstance(e, Checked | ToolResult)]
    event = next((one for one in results if one.output.exit_code), results[-1])
    lines = [line for line in Record.read(store, event).text.split("\n") if line.strip("-= ")]
    if len(lines) > _EVIDENCE_LINES:
        lines[:-_EVIDENCE_LINES] = ["…"]
    return event.index, "\n".join(lines)

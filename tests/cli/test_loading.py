"""Commands that load only when asked for must still behave as typer's own."""

import gc
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pytest
import typer
from typer.testing import CliRunner

from memex_cli.cli.app import COMMANDS, app
from memex_cli.startup import uncollected
from memex_cli.text import tokens
from tests.support.script import ScriptedModel


def sample(
    word: str,
    more: Annotated[list[str] | None, typer.Argument()] = None,
    count: Annotated[int | None, typer.Option(min=1)] = None,
    file: Path | None = None,
    name: str = "usual",
    loud: Annotated[str | None, typer.Option(callback=lambda value: f"{value}!")] = None,
    tag: list[str] | None = None,
):
    """Print the arguments."""
    print([word, more, count, file, name, loud, tag])


@pytest.fixture
def added(monkeypatch):
    group = typer.Typer(help="Several commands.")
    group.command()(sample)
    module = SimpleNamespace(app=group, sample=sample)
    monkeypatch.setitem(sys.modules, "memex_cli.cli.added", module)
    monkeypatch.setitem(COMMANDS, "Added", {"group": "added:app", "sample": "added:sample"})


def test_help_lists_every_command_in_order(added):
    listed = CliRunner().invoke(app, ["--help"]).output.partition("Options:")[0]
    assert re.findall(r"(?m)^  (\S+)  +\S", listed) == [n for t in COMMANDS.values() for n in t]


def test_a_mistyped_command_gets_a_suggestion():
    assert "Did you mean 'show'" in CliRunner().invoke(app, ["shwo"]).output


def test_a_group_is_one_line_and_stays_a_group_with_one_command(added):
    assert "Print the arguments." in CliRunner().invoke(app, ["group", "-h"]).output
    assert CliRunner().invoke(app, ["group", "sample", "a"]).output.startswith("['a', ")


@pytest.mark.parametrize(
    "line", ["", "a", "a b c --count 2 --file f --name n --loud l --tag t", "a --count 0"]
)
def test_arguments_are_read_as_typer_reads_them(added, line):
    plain = typer.Typer(rich_markup_mode=None)
    plain.command()(sample)
    ours, theirs = CliRunner().invoke(app, f"sample {line}"), CliRunner().invoke(plain, line)
    assert ours.exit_code == theirs.exit_code
    assert ours.output.splitlines()[-1] == theirs.output.splitlines()[-1]


def test_the_collector_is_back_on_after_a_failed_start():
    with pytest.raises(ImportError), uncollected():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


async def test_the_first_request_does_not_wait_for_the_vocabulary(project, monkeypatch):
    project.write("AGENTS.md", "Run the tests with make.\n")
    script, counted_after = ScriptedModel([]), []
    for name in ("count", "recount"):
        monkeypatch.setattr(
            tokens, name, lambda text: counted_after.append(len(script.requests)) or 1
        )
    await project.run(script=script, budget=64_000, sandbox="off")
    assert min(counted_after) == 1

"""Waiting out an outage, on a clock that only counts."""

import asyncio
import io
from types import SimpleNamespace

import pytest
from rich.console import Console

from memex_cli.cli import progress, styled
from memex_cli.config.settings import Settings
from memex_cli.errors import ModelError
from memex_cli.events import Reply
from memex_cli.models import retry
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.errors import OutageError, RunawayError, SilenceError, classify
from memex_cli.protocols import Delta, Request
from tests.support.server import Fault

UNREACHABLE = classify(ConnectionError("Connection error."), "m", None, 1)


@pytest.fixture
def slept(monkeypatch):
    seconds = []

    async def sleep(some):
        seconds.append(some)

    monkeypatch.setattr(retry, "asyncio", SimpleNamespace(sleep=sleep))
    return seconds


def model_that(fails):
    """`fails` returns the error for a try, or None."""

    async def reply(request, on_delta):
        error = fails()
        if error:
            raise error
        return Reply("Back.", ())

    return retry.RetryingModel(SimpleNamespace(reply=reply), "m", ModelInfo(), Settings())


def ask(model, on_delta=lambda delta: None):
    return model.reply(Request("", (), ()), on_delta)


@pytest.mark.parametrize("wire", ["anthropic", "litellm-anthropic", "openai", "responses"])
async def test_529_on_the_first_request_is_waited_out(project, serve, no_checkpoints, slept, wire):
    run = await project.run(**serve(*[Fault(529, "Busy.")] * 9).settings(wire))
    assert run.stop.reason == "done" and sum(slept) > 60


@pytest.mark.parametrize("wire", ["anthropic", "litellm-openai", "ollama"])
async def test_a_gateways_timeout_is_an_outage(project, serve, no_checkpoints, slept, wire):
    run = await project.run(**serve(*[Fault(504, "Gateway Timeout")] * 4).settings(wire))
    assert run.stop.reason == "done"


@pytest.mark.parametrize("error", [UNREACHABLE, OutageError("Down."), OutageError("Soon.", 1)])
async def test_a_ten_minute_outage_is_waited_out_with_a_countdown(slept, error):
    deltas, outage = [], []
    model = model_that(lambda: error if outage and sum(slept) < 600 else None)
    await ask(model)
    outage.append(True)
    assert (await ask(model, deltas.append)).text == "Back." and max(slept) <= 1
    assert [delta.text for delta in deltas[-3:]] == [
        "trying the model again in 2 s",
        "trying the model again in 1 s",
        "waiting for the model",
    ]


@pytest.mark.parametrize(
    ("error", "tries"),
    [(UNREACHABLE, 4), (SilenceError("."), 3), (RunawayError("."), 2), (OutageError("."), 61)],
)
async def test_each_kind_of_failure_is_given_up_in_the_end(slept, error, tries):
    with pytest.raises(ModelError, match=f"Gave up after {tries} tries"):
        await ask(model_that(lambda: error))
    assert sum(slept) < 4 or 20 * 60 < sum(slept) < 30 * 60


async def test_the_wait_can_be_interrupted():
    model = model_that(lambda: OutageError("Down.", 800))
    task = asyncio.create_task(ask(model, lambda delta: delta.kind == "status" and task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task


def test_a_terminal_shows_the_countdown(monkeypatch):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, force_interactive=True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr(styled, "Console", lambda **options: console)
    shown = progress.Progress("memex", quiet=False)
    shown.on_delta(Delta("status", "trying the model again in 9 s"))
    shown.close()
    assert "trying the model again in 9 s" in screen.getvalue()

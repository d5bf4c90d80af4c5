"""Stores that are empty, growing, damaged or large."""

import random

import pytest

from memex_cli.events import Reminder, Stopped
from memex_cli.store import Store
from memex_cli.tui.reading.log import SessionLog
from memex_cli.tui.screens.inspector import InspectorScreen
from memex_cli.tui.screens.waiting import WaitingScreen
from memex_cli.tui.widgets.passage import Passage
from tests.tui import logs
from tests.tui.driving import SMALL, inspecting


async def polled(user):
    user.screen.poll()
    await user.settle()


@pytest.mark.slow
async def test_an_empty_store_says_what_to_do_and_opens_the_first_session(project):
    async with inspecting(project, size=SMALL, first=WaitingScreen()) as user:
        assert "There are no sessions here yet" in user.sees and "memex run" in user.sees
        assert not project.repository.store.exists()
        logs.write(project)
        await polled(user)
        assert isinstance(user.screen, InspectorScreen)
        await user.press(*"2345671", "up")
        logs.append(project, *logs.opening("The first task"))
        await polled(user)
        assert "The first task" in user.reads and "no reply yet" in user.sees


@pytest.mark.slow
async def test_a_running_session_is_followed_only_from_its_last_step(project):
    logs.write(project, *logs.opening(), *logs.step(1))
    async with inspecting(project) as user:
        with project.store() as store, store.driving(1):
            store.append(1, *logs.step(2))
            await polled(user)
            assert user.step == 2 and "running · 2 steps" in user.sees
            await user.press("up")
            store.append(1, *logs.step(3))
            await polled(user)
            assert user.step == 1 and "Move 3." in user.sees
            await user.press("end")
            assert "sent 300" in user.sees
        await polled(user)
        assert "crashed · 3 steps" in user.sees


def test_a_reminder_belongs_to_the_step_that_it_speaks_to(project):
    reply, result = logs.step(1)
    held, before = Reminder("Held.", "forbidden", "call"), Reminder("Mind.", "loop", "result")
    logs.write(
        project, *logs.opening(), reply, held, result, before, *logs.step(2), Stopped("done")
    )
    with project.store() as store:
        log = SessionLog(store, 1)
        spans = [(step.start, step.reply, step.end) for step in map(log.step, range(log.length))]
    assert spans == [(1, 3, 5), (6, 7, 9)]


@pytest.mark.slow
async def test_an_idle_inspector_lets_the_write_ahead_log_stay_bounded(project):
    logs.write(project, *logs.opening(), *logs.step(1))
    wal, sizes, rng = project.repository.store.with_name("memex.db-wal"), [], random.Random(0)
    async with inspecting(project, size=SMALL) as user:
        await user.press("enter", "escape", "f")
        await user.type("make")
        await user.press("escape")
        with project.store() as store:
            for number in range(2, 102):
                store.append(1, *logs.step(number, rng.randbytes(400_000).hex("\n", 40)))
                sizes.append(wal.stat().st_size)
                user.screen.poll()
        assert max(sizes) < 16e6
        await user.settle()
        assert user.step == 101 and "Move 101." in user.sees
    assert project.repository.store.stat().st_size > 80e6


@pytest.mark.slow
async def test_damage_is_marked_and_the_rest_is_shown(project):
    logs.write(project, *logs.opening(), *logs.steps(4))
    logs.tamper(project, "update events set body = 'x' || body where number = 5")
    logs.tamper(project, "update chunks set data = 'other' where cast(data as text) = 'output 3'")
    async with inspecting(project, size=SMALL) as user:
        assert "output 1" in user.reads and "output 2" in user.reads
        await user.go_to(2)
        assert "s1.5  ! s1.5 (reply) is damaged" in user.sees
        await user.press(*"345672")
        assert user.step == 2 and "output 2" in user.reads
        for index in ("s1.5", "s1.8"):
            await user.go_to(index)
            assert "damaged" in user.reads and "memex doctor" in user.reads
            await user.press("escape")


def counting(monkeypatch, kind, method):
    calls, real = [], getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *given: calls.append(1) or real(*given))
    return calls


@pytest.mark.slow
async def test_ten_thousand_events_take_no_more_work_than_a_hundred(project, monkeypatch):
    for length in (100, 10_000):
        logs.write(project, *logs.long_history(length))
    monkeypatch.setattr(InspectorScreen, "_read_growth", lambda self: None)  # It reads them all.
    loads, work = counting(monkeypatch, Store, "_load"), []
    for session in (1, 2):
        loads.clear()
        async with inspecting(project, session, SMALL) as user:
            for pane in "12345":
                await user.press(pane, "up")
            assert f"Move {user.step}." in user.sees
            work.append((len(loads), len(user.screen.query("*"))))
            assert user.step > (4000 if session == 2 else 40)
    (few, widgets), (many, as_many_widgets) = work
    assert many < 1.5 * few and as_many_widgets == widgets


@pytest.mark.slow
async def test_a_line_of_five_megabytes_is_drawn_a_screen_at_a_time(project, monkeypatch):
    logs.write(
        project, *logs.opening(), *logs.step(1, "x" * 4_000_000 + "NEEDLE" + "y" * 1_000_000)
    )
    rows = counting(monkeypatch, Passage, "row")
    async with inspecting(project, size=SMALL) as user:
        await user.press("enter", "/")
        await user.type("NEE")
        await user.press("enter")
        assert "1 of 1" in user.sees and "xNEE" in user.sees
        await user.press("end", "y")
        assert "x" * 10 not in user.sees and "too much for a terminal" in user.sees
        assert len(rows) < 2000 < 60_000 < user.screen.viewer.virtual_size.height

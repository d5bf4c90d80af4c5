"""What each pane says of a step."""

import re
import shutil

import pytest

from memex_cli.events import (
    BankEdit,
    Compacted,
    Index,
    Part,
    Pinned,
    Reminder,
    Reply,
    SideCall,
    Silence,
    Summary,
    Usage,
)
from tests.support.script import call, shell
from tests.tui import logs
from tests.tui.driving import SMALL, inspecting


def sections(text, *titles):
    """The indices that open the lines under each title."""
    pieces = re.split(f"^(?:{'|'.join(titles)})  .*$", text, flags=re.M)[1:]
    return [re.findall(r"^(s\d+\.\d+) ", piece, re.M) for piece in pieces]


async def compacting_run(project):
    for n in range(9):
        project.write(f"m{n}.py", "".join(f"value_{n}_{k} = {k}\n" for k in range(70)))
    run = await project.run(*(call("read_file", path=f"m{n}.py") for n in range(9)), budget=5000)
    return run, run.of(Compacted)[0]


@pytest.mark.slow
async def test_the_context_is_what_the_model_was_sent(project):
    run, compaction = await compacting_run(project)
    async with inspecting(project) as user:
        for step in (1, compaction.step, compaction.step + 1):
            await user.go_to(step)
            request, shown = run.requests[step - 1], user.reads
            assert request.system in shown
            for message in request.messages:
                for paragraph in message.text.split("\n\n"):
                    assert paragraph.strip() in shown
            assert ("value_0_69 = 69" in shown) == (step == compaction.step)
            assert f"{run.of(Reply)[step - 1].counted:,} of 5,000 tokens" in user.sees
        assert re.search(r"system \d+ .* tools \d+", user.sees) and "■ ledger" in user.sees


@pytest.mark.slow
async def test_a_compaction_accounts_for_every_record(project):
    run, compaction = await compacting_run(project)
    async with inspecting(project) as user:
        await user.press("home", "4")
        assert "Nothing has been compacted yet" in user.sees
        await user.press("]", "]")  # The first stop is the reminder that it is near.
        assert user.step == compaction.step + 1
        assert f"{compaction.tokens_before:,} → {compaction.tokens_after:,} tokens" in user.sees
        kept, left = sections(user.reads, "Kept", "Left")
        assert left == list(compaction.sources)
        assert kept and min(Index(index).number for index in kept) == compaction.cut
        assert re.search(r"s1\.2 .* quoted in messages", user.reads)
        assert re.search(r"s1\.3 .* archived", user.reads)
        assert re.search(r"s1\.5 .* m0\.py +listed in ledger", user.reads)

        await user.press("3")
        present, listed, archived = sections(user.reads, "In context", "Only listed", "Archived")
        assert set(present) == {*kept, "s1.2", run.of(Summary)[0].index}
        assert sorted(listed + archived) == sorted(set(left) - {"s1.2"})
        sent = "\n".join(message.text for message in run.requests[compaction.step].messages)
        assert set(listed) == set(re.findall(r"s1\.\d+", sent)) - set(present)


async def test_a_compaction_shows_each_part_and_a_check_its_verdict(project):
    project.write("bin/pytest", "#!/bin/sh\necho 1 failed, 57 passed; exit 1\n").chmod(0o755)
    project.write("a.py", "limit = 10\n")
    checks = [shell("bin/pytest | tail"), shell("bin/pytest -q | wc -l"), shell("seq 400")]
    steps = [call("read_file", path="a.py"), *checks, call("compress_experience", summary="Ten.")]
    await project.run(*steps)
    async with inspecting(project) as user:
        await user.press("end", "4")
        assert re.search(r"✗ shell bin/.* 1 failed, 57 p", user.sees)
        assert "? shell bin/" in user.sees
        for part, words in [("summary", "Ten."), ("journal", "57 passed"), ("working set", "= 10")]:
            assert words in re.split(f"(?m)^{part}  ", user.reads)[1]


@pytest.mark.slow
async def test_a_pinned_record_is_in_context_until_it_is_unpinned(project):
    first, second = (Index("s1.4"),), (Index("s1.6"),)
    pins = [Pinned(in_view=True, sources=one) for one in (first, second)]
    pins.append(Pinned(False, sources=second))
    parts = (Part("pins", "Pinned s1.4:\noutput 1, which led to s1.6"),)
    logs.write(project, *logs.opening(), *logs.steps(3), *pins, Compacted("user", parts, 7, step=3))
    async with inspecting(project) as user:
        await user.press("3")
        assert "Next step" in user.sees
        present, listed = sections(user.reads, "In context", "Only listed", "Archived")[:2]
        assert (present, listed) == (["s1.8", "s1.7", "s1.4"], ["s1.6"])
        logs.append(project, Pinned(text="output 2", sources=second))
        user.screen.poll()
        await user.settle()
        assert re.search(r"s1\.6 .* quoted in s1\.13", user.reads)


@pytest.mark.slow
async def test_memory_is_shown_as_it_was_at_the_step(project):
    logs.write(
        project,
        *logs.opening(),
        *logs.step(1),
        BankEdit("knowledge", "The port is 8080."),
        Silence("It is still in view.", "model", "interval"),
        *logs.step(2),
        BankEdit("knowledge", removes=Index("s1.5")),
        BankEdit("procedural", "Run make twice."),
        BankEdit("status", "Nearly done."),
        Reminder("It failed so before.", "repeat", "result", sources=(Index("s1.4"),)),
        *logs.step(3),
    )
    async with inspecting(project) as user:
        await user.press("5")
        for words in ("It failed so before.", "rule repeat", "on result, step 3", "from s1.4"):
            assert words in user.sees
        assert "Run make twice." in user.sees and "Nearly done." in user.sees
        assert "8080" not in user.sees
        await user.press("home")
        assert "8080" in user.sees and "It is still in view." in user.sees
        assert "on interval" in user.sees and "Run make twice." not in user.sees


@pytest.mark.slow
async def test_usage_is_itemised_and_charted_against_full_history(project):
    logs.write(
        project,
        *logs.opening(),
        *logs.step(1, usage=Usage(6000, 10, cost=0.25)),
        SideCall("memory", "", Usage(700, 20, cost=0.5)),
        Compacted("budget", (), 3, step=1, tokens_before=7000, tokens_after=2000),
        *logs.step(2, usage=Usage(2000, 10, cache_read=1600, cost=1.0)),
    )
    async with inspecting(project, size=SMALL) as user:
        await user.press("7")
        assert "sent 2,000  ■ cached 1,600  ■ full history 7,000" in user.sees
        assert re.search(r"agent +2 +8,000 +1,600 +20% +20 +\$1\.25", user.sees)
        assert re.search(r"memory +1 +700 +0 +0% +20 +\$0\.50", user.sees)
        assert re.search(r"total +3 +8,700 .* \$1\.75", user.sees)
        await user.pilot.click("UsagePane Chart", offset=(12, 4))
        await user.settle()
        assert user.step == 1 and "full history 6,000" in user.sees


@pytest.mark.slow
async def test_a_long_session_is_charted_whole_and_close_up(project):
    logs.write(project, *logs.long_history(1500))
    async with inspecting(project) as user:
        last = user.step
        assert f"to {last}" in user.sees and re.findall(r"(\S+) ┤", user.sees) == ["8k"]
        await user.press("home")
        assert "steps 1 to " in user.sees
        await user.press("7")
        assert f"{(500 + (last - 1) // 10 * 500) / 1000:.3g}k ┤" in user.sees


@pytest.mark.slow
async def test_each_step_has_its_diff_with_secrets_redacted(project):
    secret = "ghp_" + "a1B2" * 9
    project.write("conf.py", f"token = '{secret}'\nport = 1\n")
    await project.run(
        call("edit_file", path="conf.py", old="port = 1", new="port = 2"),
        shell("echo fresh > new.txt"),
        sandbox="off",
    )
    whole = project.memex("diff").out  # Not below: no process can be started under Textual.
    async with inspecting(project) as user:
        await user.press("6")
        assert "This step changed no files" in user.sees
        await user.press("home")
        assert "-port = 1" in user.sees and "+port = 2" in user.sees and "+fresh" not in user.sees
        assert "[REDACTED:" in user.sees and secret not in user.sees
        await user.press("d")
        await user.press("y")
        assert "+fresh" in user.sees
        assert user.app.clipboard == whole

        shutil.rmtree(project.repository.store.with_name("checkpoints"))
        await user.press("escape", "down")
        assert "The checkpoint is missing" in user.sees

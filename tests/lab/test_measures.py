"""Each measure of the replay, on an example small enough to work out by hand."""

import pytest

from memex_cli.events import Call, Notice, Output, Reply, ToolResult, UserMessage
from memex_cli.lab.replay.measuring import Run
from memex_cli.lab.replay.meter import Meter
from memex_cli.lab.replay.needs import Edit, smallest_record
from memex_cli.lab.replay.reach import Reach, RequestView
from memex_cli.protocols import Message, Request
from memex_cli.transcripts import Transcript
from tests.lab.recordings import as_claude, as_codex, idle, step


def worth(tokens):
    """The text of a message that comes to that many tokens, with its 12 of framing."""
    return " word" * (tokens - 12)


def request(*sizes):
    system = worth(100).strip()
    return Request(system, (), tuple(Message("user", worth(size)) for size in sizes))


def needs(path):
    return Run.of(Transcript(path)).needs


def test_cost():
    meter, reply = Meter(), Reply(worth(20))
    assert meter.charge(request(200), reply) == 300
    assert meter.cost == 300 * 1.25 + 20 * 5
    assert meter.charge(request(200, 20, 80), reply) == 400
    assert meter.cost == 475 + 300 * 0.1 + 100 * 1.25 + 20 * 5
    # Rewriting the second message loses the cache of the third too, though that is unchanged.
    assert meter.charge(request(200, 40, 80), reply) == 420
    assert meter.cost == 730 + 300 * 0.1 + 120 * 1.25 + 20 * 5


def test_an_opening_can_be_too_short_to_cache():
    meter = Meter(shortest=301)
    for sizes in ([200], [200, 50], [200, 50, 50]):
        meter.charge(request(*sizes), Reply(""))
    assert (meter.cached, meter.fresh) == (350, 300 + 350 + 50)


def test_far_needs(tmp_path):
    others = "near_name from_user from_call a_b plainword"
    steps = [
        step("Bash", f"far_name farName {others}", command="ls from_call"),
        step("Bash", "near_name", command="ls"),
        *idle(9),
        step("Bash", command=f"grep far_name\nfarName {others}"),
        step("Bash", command="grep far_name new_name"),
    ]
    found = needs(as_claude(tmp_path / "run.jsonl", steps, task="Mind from_user."))
    assert [one.names for one in found] == [*[set()] * 11, {"far_name", "farName"}, set()]


def test_a_name_is_in_view_only_whole():
    reply = Message("assistant", "", (Call("1", "shell", {"command": "ls\nin_call"}),))
    view = RequestView(Request("", (), (Message("user", "at_start my_far_name2"), reply)), "", str)
    shown = [view.shows(name) for name in ("at_start", "in_call", "far_name", "far_name2")]
    assert shown == [True, True, False, False]


def test_edits_are_those_that_succeeded_and_replaced_lines(tmp_path):
    several = [{"old_string": "b = 1", "new_string": ""}, {"old_string": "c = 1", "new_string": ""}]
    steps = [
        step("Edit", file_path="/r/a.py", old_string="  a = 1\n\n}\n", new_string="a = 2"),
        step("Edit", "No match.", True, file_path="/r/a.py", old_string="z", new_string="y"),
        step("MultiEdit", file_path="/r/a.py", edits=several),
        step("Write", file_path="/r/b.py", content="new"),
    ]
    assert [one.edits for one in needs(as_claude(tmp_path / "a.jsonl", steps))] == [
        [Edit("/r/a.py", ("a = 1",))],
        [],
        [Edit("/r/a.py", ("b = 1", "c = 1"))],
        [],
    ]


def test_a_patch_is_an_edit_of_each_file_that_it_updates(tmp_path):
    patch = (
        "*** Begin Patch\n*** Update File: /r/a.py\n@@ def f\n kept\n-gone\n+come\n"
        "*** Add File: b.py\n+all new\n*** Update File: c.py\n@@\n-old\n*** End Patch"
    )
    [found] = needs(as_codex(tmp_path / "a.jsonl", [step("apply_patch", input=patch)]))
    assert found.edits == [Edit("/r/a.py", ("kept", "gone")), Edit("/r/c.py", ("old",))]


RECORDS = {
    "s1.1": "L1 L2 L3 L4",
    "s1.2": "L1 L2",
    "s1.3": "L3",
    "s1.4": r'{"old": "L1\nL2\nL3\nsay(\"L5\")"}',
    "s1.9": "nothing",
}


@pytest.mark.parametrize(
    ("opening", "output", "expected"),
    [
        ("", "L1 L2 L3 L4", (True, True)),
        ("", "L1 L2 L3", (False, False)),
        ("Files read:\na.py: s1.1 (read)", "", (False, True)),
        ("Files changed:\na.py: s1.4 (changed)", "", (False, True)),
        ("Files read:\na.py: s1.2 (read), s1.3 (read)", "L4", (False, False)),
        ("Files read:\na.py: s1.2 (lines 1:900), s1.3 (read)", "", (False, False)),
        ("Files read:\nsrc/a.py: s1.1 (read)", "", (False, False)),
        ("Files read:\na.py: " + "s1.9 (read), " * 4 + "s1.1 (read)", "", (False, False)),
        ("", "Files read:\na.py: s1.1 (read)", (False, False)),
    ],
)
def test_edit_reach_takes_four_of_five_lines(opening, output, expected):
    sent = Request("", (), (Message("user", opening), Message("tool", output)))
    edit = Edit("/r/a.py", ("L1", "L2", "L3", "L4", 'say("L5")'))
    assert RequestView(sent, "/r", RECORDS.__getitem__).judge(edit) == Reach(*expected)


def test_a_turn_s_answer_is_needed_once_the_user_has_spoken_again():
    answers = [Reply("Looking.", (Call("1", "shell", {}),)), Reply("First. " * 50), Reply("Aside.")]
    drafts = [UserMessage("a"), *answers[:2], UserMessage("b"), answers[2], Notice("c"), answers[0]]
    found = Run([*drafts, UserMessage("d"), Reply("End.")], "").needs
    assert [one.answers for one in found] == [(), (), *[(answers[1].text[:300],)] * 3]


def test_an_edit_out_of_view_costs_a_step_that_reads_the_smallest_record():
    records = ["L1 L2" + " word" * 50, "L1 L2" + " word" * 6, "L1"]
    drafts = [ToolResult("", "shell", Output(status="", data=text.encode())) for text in records]
    assert smallest_record(Edit("/r/a.py", ("L1", "L2")), drafts) == 10
    meter = Meter()
    meter.charge(request(900), Reply(""))
    assert meter.detour(10) == 1000 * 0.1 + 40 * 5 + (40 + 10) * 1.25

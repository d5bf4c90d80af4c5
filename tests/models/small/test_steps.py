"""What a small model may reply at each step, as seen in the schemas that Ollama is sent."""

import json

import jsonschema
import pytest
from msgspec.structs import replace

from memex_cli.core.fold import fold
from memex_cli.events import Index, Notice, Reply, UserMessage
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.small.checking import without_guesses
from memex_cli.models.small.focus import named_lines
from memex_cli.models.small.json_notation import JsonNotation
from memex_cli.prompts import prompt
from tests.support.script import Answer, call, shell

pytestmark = pytest.mark.usefixtures("no_sandbox")
CODE = """from rates import RATE


def total(price):
    tax = price * RATE
    return price - tax
"""
CHECK = "python3 -B test_shop.py"
FIX = {"path": "shop.py", "old": "return price - tax", "new": "return price + tax"}


def reply(name, thought="", **arguments):
    return json.dumps({"thought": thought, "call": {"name": name, "arguments": arguments}})


READ, DONE = reply("read_file", path="shop.py"), reply("answer", text="Done.")


def edit(**changes):
    return reply("edit_file", **FIX | changes)


def allows(seen, written):
    return jsonschema.Draft202012Validator(seen.body["format"]).is_valid(json.loads(written))


def names(seen):
    calls = seen.body["format"]["properties"]["call"]["anyOf"]
    return {one["properties"]["name"]["enum"][0] for one in calls}


@pytest.fixture
def play(project, serve):
    project.write("shop.py", CODE)
    project.write("rates.py", "RATE = 0.5\n")
    project.write("test_shop.py", "from shop import total\n\nassert total(2) == 3\n")

    async def run(*steps, **settings):
        server = serve(*steps, DONE)
        ran = await project.run(**server.settings("small"), **settings)
        return ran, server.seen

    return run


async def test_it_reads_only_what_exists_and_edits_only_lines_that_it_has_seen(project, play):
    run, (first, second, third) = await play(READ, edit(), memory="off")
    assert names(first) == {"read_file", "write_file", "shell", "answer"}
    assert allows(first, READ) and not allows(first, reply("read_file", path="/path/to/shop.py"))
    assert allows(second, edit()) and not allows(second, READ)
    assert not allows(second, edit(old="return price"))
    assert not allows(second, edit(path="rates.py", old="RATE = 0.5"))
    assert allows(third, edit(old=FIX["new"])) and not allows(third, edit())
    assert b"price + tax" in project.read("shop.py") and run.of(Reply)[-1].text == "Done."
    assert first.tokens < 250 and not first.body.get("tools") and first.body["think"] is False


async def test_a_secret_is_in_no_schema(project, play):
    secret = "Kite-7-" + "marble-Lamp"
    project.write("settings.py", f'DEBUG = True\nDB_PASSWORD = "{secret}"\n')
    _, seen = await play(reply("read_file", path="settings.py"))
    assert allows(seen[1], edit(path="settings.py", old="DEBUG = True"))
    assert secret not in json.dumps(seen[1].body)


async def test_a_failing_check_bars_the_answer_and_its_tests_until_it_passes(play):
    run, seen = await play(READ, reply("read_file", path="test_shop.py"), edit(), check=CHECK)
    assert "AssertionError" in seen[0].text and names(seen[0]) == {"read_file"}
    assert "answer" not in names(seen[2]) and names(seen[3]) == {"answer"}
    assert not allows(seen[2], edit(path="test_shop.py", old="assert total(2) == 3"))
    assert run.stop.reason == "done"


async def test_the_tests_are_open_if_they_are_what_the_user_wants_changed(play):
    steps = '{"edit": "the tests"}', reply("read_file", path="test_shop.py")
    change = edit(path="test_shop.py", old="assert total(2) == 3", new="assert total(2) == 1")
    run, seen = await play(*steps, change, check=CHECK, task="Update the outdated test.")
    assert allows(seen[2], change) and run.stop.changed_tests == ("test_shop.py",)


async def test_a_wrong_guess_is_taken_back_and_leads_to_the_code_that_is_named(project, play):
    wrong, look = edit(new="return price"), reply("read_file", path="rates.py")
    run, seen = await play(READ, wrong, look, wrong, edit(), check=CHECK)
    assert names(seen[2]) == {"read_file"} and allows(seen[2], look)
    assert allows(seen[3], edit(path="rates.py", old="RATE = 0.5")) and not allows(seen[3], edit())
    assert "You called edit_file" not in seen[3].text
    assert len(run.of(Reply)) == 5  # The same guess, made again, never became a step.
    assert project.read("shop.py").decode() == CODE.replace("price - tax", "price + tax")


@pytest.mark.parametrize(
    "content", ["def total(price):\n    return 3\n", "\ndef total(p):\n\treturn 3"]
)
async def test_one_function_given_as_the_whole_file_replaces_only_that(project, play, content):
    await play(READ, reply("write_file", path="shop.py", content=content))
    assert project.read("shop.py").decode() == f"from rates import RATE\n\n\n{content.strip()}\n"


async def test_a_file_that_is_replaced_in_vain_comes_back_but_a_new_one_stays(project, play):
    new, over = (reply("write_file", path=path, content="x = 1\n") for path in ("b.py", "shop.py"))
    run, _ = await play(READ, new, over, check=CHECK, max_steps=4)
    assert len(run.of(Notice)) == 1
    assert (project.read("shop.py").decode(), project.read("b.py")) == (CODE, b"x = 1\n")


async def test_a_librarys_file_can_be_read_only_if_the_user_names_it(project, play, tmp_path):
    project.write(".gitignore", "env/\nlogs/\n")
    inside = [project.write(name, "x\n") for name in ("env/site-packages/a.py", "logs/b.log")]
    outside = [project.write(tmp_path / name, "x\n") for name in ("c.py", "d.py")]
    project.write("names", "\n".join(map(str, [*inside, *outside])))
    _, seen = await play(shell("cat names"), task=f"Compare with {outside[1]}")
    paths = ["env/site-packages/a.py", "logs/b.log", *map(str, outside)]
    offered = [allows(seen[1], reply("read_file", path=path)) for path in paths]
    assert offered == [False, True, False, True]


async def test_of_a_long_file_it_first_reads_the_functions_that_the_failure_names(project, play):
    others = "".join(f"\n\ndef other_{n}():\n    return {n}\n" for n in range(40))
    project.write("shop.py", CODE + others)
    run, seen = await play(READ, READ, edit(), check=CHECK)
    assert run.outputs[0].preview == CODE[CODE.index("def") :] and allows(seen[1], edit())
    assert "other_39" in run.outputs[1].preview and run.stop.reason == "done"


@pytest.mark.parametrize(
    ("head", "clues", "lines"),
    [
        ("def total(a):", "FAILED test_total", "1:2"),
        ("func (s *Shop) total(a int) {", "total, other_1", "1:6"),
        ("pub fn total<T>(a: T) {", "other_50 other_50 total", "103:104"),
        ("def total(a):", "subtotal", ""),
    ],
)
def test_the_function_that_is_named_most_is_shown_with_those_near_it(head, clues, lines):
    others = "".join(f"def other_{n}():\n    pass\n" for n in range(70))
    assert named_lines(f"{head}\n    a\n{others}", clues) == lines


async def test_an_edit_that_mends_some_tests_stays(project, play):
    count = "echo $(grep -c 'price [-*]' shop.py) failed; ! grep -q 'price [-*]' shop.py"
    second = edit(old="tax = price * RATE", new="tax = RATE * price")
    run, _ = await play(READ, edit(), second, check=count)
    assert run.stop.reason == "done" and not run.of(Notice)


@pytest.mark.slow
async def test_edits_stay_once_single_ones_have_not_helped(project, play):
    guesses = [edit(new=f"return {number}") for number in range(4, 12)]
    both = edit(new="return total_of(price)"), edit(old="from rates import RATE", new="RATE = 1")
    last = edit(old="RATE = 1", new="RATE = 1\ntotal_of = lambda price: 3")
    run, _ = await play(READ, *guesses, *both, last, check=CHECK)
    assert run.stop.reason == "done" and len(run.of(Notice)) == 8


@pytest.mark.slow
async def test_a_run_that_gets_nowhere_fails(play):
    run, _ = await play(*(reply("shell", command=f"echo {n}") for n in range(30)), check=CHECK)
    assert run.stop.reason == "failed" and len(run.of(Reply)) == 18


async def test_an_edit_that_would_not_parse_is_never_made(project, play):
    run, _ = await play(READ, *[edit(new="return (")] * 3)
    assert project.read("shop.py").decode() == CODE and "parse" in run.outputs[1].preview


async def test_a_repeated_command_is_withheld_for_a_step(play):
    _, seen = await play(*[reply("shell", command="ls")] * 2, READ)
    assert ["shell" in names(one) for one in seen] == [True, True, False, True]


async def test_a_model_that_was_refused_may_give_up(play):
    steps = READ, edit()
    _, seen = await play(*steps, check=CHECK, approve="ask", max_steps=3)
    assert "answer" not in names(seen[1]) and "answer" in names(seen[2])


async def test_a_call_in_an_answer_is_only_text(project, play):
    quoted = '<tool_call>{"name": "shell", "arguments": {"command": "touch ran"}}</tool_call>'
    run, _ = await play(reply("answer", "So.", text=quoted))
    assert run.of(Reply)[0].text == quoted and not (project.root / "ran").exists()
    assert "".join(d.text for d in run.deltas if d.kind == "text") == f"So.\n\n{quoted}"


async def test_a_reply_that_is_cut_off_is_not_run(project, play):
    run, _ = await play(Answer(reply("shell", command="touch ran")[:-4], cut=True))
    assert run.stop.reason == "done" and not (project.root / "ran").exists()


async def test_the_archive_is_offered_once_an_output_was_shortened(play):
    _, seen = await play(reply("shell", command="seq 20000"))
    assert not {"read_experience", "search_experience"} & names(seen[0])
    assert allows(seen[1], reply("read_experience", index="s1.5", lines="700:720"))
    assert seen[0].body["messages"][0] == seen[1].body["messages"][0]


async def test_after_a_compaction_a_message_is_met_with_a_search(project, play):
    filler = (shell(f"seq {n}000 {n}300") for n in range(1, 4))
    await project.run(*filler, call("compress_experience", summary="Counted."))
    looks = [reply("search_experience", query=query) for query in ("2150", "3150")]
    _, seen = await play(*looks, session=1, task="What was it?")
    assert "read_experience" in names(seen[1]) and "read_experience" not in names(seen[2])
    assert names(seen[0]) == {"search_experience"} and "answer" in names(seen[1])


@pytest.mark.slow
async def test_what_is_saved_during_the_check_is_not_taken_back_with_the_edit(project, play):
    project.write("check.sh", f"grep -q 'price$' shop.py && echo mine >notes.md; {CHECK}")
    run, _ = await play(READ, edit(new="return price"), check="sh check.sh", max_steps=3)
    assert run.of(Notice) and project.read("shop.py").decode() == CODE
    assert project.read("notes.md") == b"mine\n"


def test_what_the_user_says_during_a_wrong_guess_stays_in_view():
    notice = Notice(prompt("small_taken_back"), sources=(Index("s1.2"),))
    events = [UserMessage("Go."), Reply("Guess."), UserMessage("Stop."), notice]
    log = [replace(event, index=Index.of(1, n)) for n, event in enumerate(events, 1)]
    assert [e.message.text for e in without_guesses(fold(log)).entries] == ["Go.", "Stop."]


async def test_an_edit_that_lets_the_code_load_stays(project, play):
    project.write("shop.py", CODE.replace("(price):", "(price)"))
    colon = edit(old="def total(price)", new="def total(price):")
    run, _ = await play(READ, colon, edit(), check=CHECK)
    assert run.stop.reason == "done" and not run.of(Notice)


@pytest.mark.slow
async def test_an_edit_that_it_keeps_coming_back_to_stays_in_the_end(project, play):
    await play(READ, *[edit(new="return price")] * 23, check=CHECK, max_steps=11)
    assert project.read("shop.py").endswith(b"return price\n")


@pytest.mark.parametrize("check", ["test -d out", "no-such-program"])
async def test_it_may_answer_once_a_command_mends_the_check_or_that_cannot_start(play, check):
    _, seen = await play(reply("shell", command="mkdir out"), check=check, max_steps=2)
    assert "answer" in names(seen[1])


async def test_it_goes_on_to_another_file_that_the_task_names(play):
    task = "Mend total in shop.py, and note it in CHANGES.md."
    _, seen = await play('{"edit": "the code"}', READ, edit(), check=CHECK, task=f"{task} Test it.")
    assert {"write_file", "answer"} <= names(seen[3]) and "edit_file" not in names(seen[3])


async def test_a_file_that_the_user_has_shortened_can_be_read_again(project, play):
    await play(READ)
    project.write("shop.py", CODE.removeprefix("from rates import RATE\n"))
    _, seen = await play(session=1)
    assert allows(seen[0], READ)


async def test_in_a_large_repository_it_can_read_what_the_task_names(project, play):
    for name in ("z/cart.py", "z/other.py", *(f"p{n}/page.py" for n in range(210))):
        project.write(name, "")
    _, [seen] = await play(task="Mend the page of the cart.")
    assert allows(seen, reply("read_file", path="z/cart.py"))
    assert not allows(seen, reply("read_file", path="z/other.py"))


def test_a_bad_escape_from_an_engine_that_ignores_the_schema_does_not_break_the_stream():
    assert JsonNotation().words(r'{"thought": "Match \"a\" with \d+') == 'Match "a" with '


async def test_a_call_that_is_sampled_again_is_paid_for_each_time(play, monkeypatch):
    monkeypatch.setattr(ModelInfo, "cost", lambda *_: 1.0)
    run, seen = await play(READ, edit(new="return price +"), edit())
    assert sum(reply.usage.cost for reply in run.of(Reply)) == len(seen) == 4

from hypothesis import given
from hypothesis import strategies as st

from memex_cli.events import Reply
from memex_cli.models.loops import without_loop

CODE = "def total(items, discount):\n    return subtotal(items) - discount  # " + "Less. " * 9
ROUND = f"But the code is wrong. It should be:\n{CODE}\nHowever, I think it is:\n{CODE}\n"


@given(st.text(max_size=50), st.just(ROUND) | st.text(min_size=1), st.integers(0, 300))
def test_a_loop_is_found_wherever_it_stops_and_one_round_is_kept(start, passage, more):
    text = start + (passage * 1500)[: max(3 * len(passage), 1200) + more]
    kept = without_loop(text)
    assert kept != text and text.startswith(kept) and len(kept) <= len(start + passage)


def test_what_only_resembles_a_loop_is_left_alone():
    table = "".join(f"| {n} | {CODE} |\n" for n in range(100))
    for text in ("", ROUND * 2, "-" * 1000, table, ROUND * 9 + "So it is fixed."):
        assert without_loop(text) == text


async def test_a_local_model_that_loops_is_stopped_and_held_to_a_call(project, serve):
    server = serve(ROUND * 50, '{"name": "shell", "arguments": {"command": "touch ok"}}')
    run = await project.run(**server.settings("ollama"))
    assert (run.of(Reply)[0].ending, run.of(Reply)[0].text) == ("looping", ROUND)
    assert "format" in server.seen[1].body and (project.root / "ok").exists()


async def test_a_hosted_model_may_repeat_itself_and_finish(project, serve):
    run = await project.run(**serve(ROUND * 9).settings("openai"))
    assert [reply.text for reply in run.of(Reply)] == [ROUND * 9]

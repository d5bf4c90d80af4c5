import pytest

from memex_cli.events import Compacted, Notice, Summary
from tests.transcripts.samples import pi

HEADER = {"type": "session", "cwd": "/r"}
TALK = [pi(role, content=f"{role} {n}") for n in range(3) for role in ("user", "assistant")]


def linked(*records):
    ids = [None, *(f"e{n}" for n in range(1, len(records) + 1))]
    return [{"id": ids[n + 1], "parentId": ids[n]} | one for n, one in enumerate(records)]


@pytest.mark.parametrize("has_ids", [True, False])
async def test_a_compaction_keeps_its_summary_and_the_replies_that_pi_kept(importing, has_ids):
    kept = {"firstKeptEntryId": "e4"} if has_ids else {"firstKeptEntryIndex": 4}
    records = [*TALK, {"type": "compaction", "summary": "So far."} | kept]
    await importing([HEADER, *(linked(*records) if has_ids else records)])
    dropped = map(importing.store.resolve, importing.store.latest(1, Compacted).sources)
    assert [one.text for one in dropped] == ["user 0", "assistant 0", "user 1"]
    assert importing.store.latest(1, Summary).text == "So far."


async def test_an_extensions_message_is_kept_but_is_not_the_users(importing):
    await importing([HEADER, TALK[0], {"type": "custom_message", "content": "From an extension."}])
    assert importing.store.latest(1, Notice).text == "From an extension."


async def test_a_branch_that_was_left_gives_way_to_its_summary(importing):
    summary = {"type": "branch_summary", "summary": "That failed.", "parentId": "e2"}
    report = await importing([HEADER, *linked(*TALK, summary, pi("user", content="Again."))])
    assert importing.said(report.session) == ["user 0", "Again."]
    assert "That failed." in importing.context(report.session)

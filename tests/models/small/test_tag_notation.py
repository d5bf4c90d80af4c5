import pytest

from memex_cli.events import Call, ToolSchema
from memex_cli.models.small.replies import Constrained
from memex_cli.models.small.schemas import ANSWER, fields, text
from memex_cli.models.small.tag_notation import TagNotation
from memex_cli.protocols import Message, Request
from tests.support.script import Answer, ScriptedModel

OLD = ["a</old><new>b", "name.split('.')"]
EDIT = ToolSchema("edit_file", "", fields(old={"enum": OLD}, new=text(99)))
JOB = ToolSchema("job", "", {"anyOf": [fields(index=text()), fields(wait={"enum": [60]})]})
TOOLS = [EDIT, JOB, ANSWER]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("edit_file", {"old": OLD[0], "new": 'print("<b>\\n</b>")\nif a < b: pass'}),
        ("edit_file", {"old": OLD[1], "new": ""}),
        ("job", {"wait": 60}),
    ],
)
def test_a_call_reads_back_as_it_was_written(name, arguments):
    written = TagNotation().write(Call("", name, arguments))
    assert TagNotation().read(f"Thought: Why <not>?\n{written}", TOOLS) == (
        "Why <not>?",
        name,
        arguments,
    )


@pytest.mark.parametrize("ending", ["", "</new>", "</edit_file>"])
def test_the_last_closing_tags_may_be_missing(ending):
    written = TagNotation().read(f"<edit_file><old>{OLD[1]}</old><new>a < b{ending}", TOOLS)
    assert written.arguments["new"] == "a < b"


async def test_a_reply_that_was_cut_off_is_no_call():
    model = ScriptedModel([Answer(f"<edit_file><old>{OLD[1]}</old><new>name", cut=True)])
    request = Request("", (EDIT,), (Message("user", "Go."),))
    reply = await Constrained(model, TagNotation()).ask(request, TOOLS, lambda delta: None)
    assert (reply.ending, reply.calls) == ("cut", ())


def test_only_the_words_are_streamed():
    reply = "Thought: It is fixed.\n<answer><text>Now a < b holds.</text></answer>"
    whole = "It is fixed.\n\nNow a < b holds."
    drafts = [TagNotation().words(reply[:end]) for end in range(len(reply) + 1)]
    assert drafts[-1] == whole and all(whole.startswith(draft) for draft in drafts)


def test_a_servers_tool_gets_the_types_of_its_schema_and_no_blank_options():
    optional_text = {"anyOf": [text(), {"type": "null"}]}
    types = {"count": {"type": "integer"}, "files": {"type": "array"}, "branch": optional_text}
    schema = fields(**types, path=text(), since=optional_text) | {"required": ["path"]}
    given = {"count": 5, "files": '["a"]', "branch": 12, "path": "", "since": ""}
    written = TagNotation().write(Call("", "log", given))
    read = TagNotation().read(written, [ToolSchema("log", "", schema)])
    assert read.arguments == {"count": 5, "files": ["a"], "branch": "12", "path": ""}

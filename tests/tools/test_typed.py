import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.errors import ToolError
from memex_cli.memory.tools.compress import CompressCall
from memex_cli.memory.tools.remember import RememberCall
from memex_cli.models.calls import read_call
from memex_cli.tools.files import Edit, EditCall, WriteCall
from memex_cli.tools.read import ReadCall
from memex_cli.tools.shell import JobCall, ShellCall
from memex_cli.tools.typed import Arguments
from tests.support.values import JSON

CALLS = [ReadCall, EditCall, WriteCall, ShellCall, JobCall, CompressCall, RememberCall]
CHECKS = {kind: Arguments("tool", kind) for kind in CALLS}
LOOSE = st.sampled_from(["", "nan", "inf", "-1", "1e999", "true", "full", '["\\ud800"]', "[" * 999])


def check(kind, **arguments):
    return CHECKS[kind].check(read_call("tool", arguments).arguments)


@given(st.sampled_from(CALLS), st.data())
def test_any_arguments_are_refused_or_become_ones_that_check_the_same(kind, data):
    values = JSON | LOOSE | st.text(max_size=3)
    fields = msgspec.structs.fields(kind)
    arguments = data.draw(
        st.fixed_dictionaries(
            {field.name: st.just("x") | values for field in fields if field.required},
            optional={field.name: values for field in fields if not field.required},
        )
    )
    try:
        checked = check(kind, **arguments)
    except ToolError as error:
        assert "The call is tool(" in str(error)
    else:
        assert check(kind, **json.loads(msgspec.json.encode(checked))) == checked


@given(st.lists(st.builds(Edit), min_size=1, max_size=3), st.booleans())
def test_text_survives_in_a_list_that_was_sent_as_a_string(edits, as_string):
    sent = msgspec.to_builtins(edits)
    assert check(EditCall, path="a", edits=json.dumps(sent) if as_string else sent).edits == edits


def test_what_a_model_plainly_meant_is_taken():
    assert check(ReadCall, file_path="a", lines=[3, 9]) == ReadCall("a", "3:9")
    assert check(RememberCall, text="x", sources="s1.2").sources == ["s1.2"]


@pytest.mark.parametrize(
    ("given", "lines"),
    [
        ({"offset": 10, "limit": 5}, "10:14"),
        ({"limit": 5, "lines": "all"}, "1:5"),
        ({"offset": 0, "lines": "3:4"}, "3:4"),
        ({"start_line": 7}, "7:"),
        ({"offset": 7, "limit": None}, "7:"),
        ({"offset": "10", "limit": "5"}, "10:14"),
        ({"start_line": 7, "end_line": 9}, "7:9"),
        ({"view_range": [7, -1]}, "7:-1"),
    ],
)
def test_a_range_is_taken_as_other_agents_give_it(given, lines):
    assert check(ReadCall, path="a", **given) == ReadCall("a", lines)


@pytest.mark.parametrize("given", [{"offset": -5}, {"offset": 9, "lines": "1:2"}, {"limit": "all"}])
def test_a_doubtful_range_is_refused(given):
    with pytest.raises(ToolError, match="is unknown"):
        check(ReadCall, path="a", **given)


@pytest.mark.parametrize("arguments", [{"content": [1, 2]}, {"content": "x", "file": "b"}])
def test_what_is_doubtful_is_not_written(arguments):
    with pytest.raises(ToolError, match=r"content|given twice"):
        check(WriteCall, path="a", **arguments)

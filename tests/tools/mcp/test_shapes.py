"""Servers' settings, names, schemas and results, with no server running."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.config import settings
from memex_cli.errors import UsageError
from memex_cli.events import Index
from memex_cli.session.resolve import load_settings
from memex_cli.tools.mcp.results import outcome_of
from memex_cli.tools.mcp.schemas import listed


def parameters(schema):
    return listed("s", "t", "", schema).schema.parameters


@given(st.sets(st.text("a._/é ", max_size=3) | st.text("ab", min_size=60, max_size=70)))
def test_names_are_safe_and_distinct(names):
    shown = {listed("s" * 24, name, "", {}).schema.name for name in names}
    assert len(shown) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in shown)


def test_references_are_written_out_and_a_cycle_ends():
    node = {"type": "object", "title": "Node", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    fields = {"head": {"$ref": "#/$defs/Node"}, "tags": {"type": "array"}, "title": {"const": "a"}}
    schema = {"$defs": {"Node": node}, "properties": fields, "required": ["head", "absent"]}
    assert parameters(schema) == {
        "type": "object",
        "properties": {
            "head": {"type": "object", "properties": {"next": {}}, "required": []},
            "tags": {"type": "array", "items": {}},
            "title": {"type": "string", "enum": ["a"]},
        },
        "required": ["head"],
    }


def test_a_choice_at_the_top_becomes_optional_arguments():
    a, b, c = ({"properties": {key: {"type": "string"}}, "required": [key]} for key in "abc")
    found = parameters({"oneOf": [a, b], "allOf": [c]})
    assert (list(found["properties"]), found["required"]) == (["a", "b", "c"], ["c"])


def test_references_cannot_blow_a_schema_up():
    levels = {
        str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "abcdefghijklmnop"}}
        for n in range(30)
    }
    assert len(json.dumps(parameters({"$defs": levels, "$ref": "#/$defs/0"}))) < 50_000


KEYS = st.sampled_from(
    ["type", "properties", "items", "required", "allOf", "oneOf", "$ref", "enum", "const", "a"],
)
LEAVES = st.sampled_from([None, True, 1, "a", "array", "#", "#/properties"])


@pytest.mark.slow
@given(
    st.dictionaries(
        KEYS, st.recursive(LEAVES, lambda s: st.lists(s) | st.dictionaries(KEYS, s), max_leaves=8)
    )
)
def test_any_json_gives_an_object_schema(schema):
    found = parameters(schema)
    assert found["type"] == "object" and set(found["required"]) <= found["properties"].keys()


@pytest.mark.parametrize(
    ("text", "structured"), [('{"a": 1}', {"a": 1}), ("5", {"result": 5}), ("5", {"result": "5"})]
)
def test_data_that_comes_twice_is_kept_once(text, structured):
    result = {"content": [{"type": "text", "text": text}], "structuredContent": structured}
    assert outcome_of(result, Index("s1.1")).output.data == text.encode()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[mcp]\ncommand = 'x'", "a table with a name"),
        ("[mcp.a__b]\ncommand = 'x'", "a name is up to"),
        ("[mcp.a]\ncomand = 'x'", "mcp.a: unknown key 'comand'. Did you mean command"),
        ("[mcp.a]", "either `command` or `url`"),
        ("[mcp.a]\ncommand = 'x'\nargs = 'y'", "Expected `array`.*args"),
        ("[mcp.a]\ncommand = 'x'\ntimeout = 0", "timeout"),
        ("[mcp.a]\ncommand = 'x'\ntoken_from = 'T'", "only with `url`"),
        ("[mcp.a]\nurl = 'localhost'", "must be an address"),
        ("[mcp.a]\nurl = 'http://me:hunter2@example.invalid'", "may not hold a password"),
        ("[mcp.a]\nurl = 'http://example.invalid'\ntoken_from = 'hunter2'", "variable's name"),
    ],
)
def test_a_mistake_names_the_file_and_quotes_no_secret(project, text, words):
    with pytest.raises(UsageError, match=rf"\.memex\.toml.*{words}") as caught:
        settings.read_file(project.write(".memex.toml", text))
    assert "hunter2" not in str(caught.value)


def test_a_trusted_repository_adds_replaces_and_disables_servers_by_name(project):
    def commands():
        servers = load_settings(project.repository, {}, lambda warning: None).mcp
        return {name: server.command for name, server in servers.items() if server.enabled}

    settings.user_folder().mkdir(parents=True)
    own = "".join(f"mcp.{name}.command = 'own'\n" for name in "abc")
    (settings.user_folder() / "config.toml").write_text(own)
    theirs = "mcp.b.command = 'new'\nmcp.c.enabled = false\nmcp.d.command = 'new'\n"
    project.write(".memex.toml", theirs)
    project.memex("trust")
    assert commands() == {"a": "own", "b": "new", "d": "new"}
    project.write(".memex.toml", theirs + "mcp.d.args = ['changed']")
    assert commands() == dict.fromkeys("abc", "own")

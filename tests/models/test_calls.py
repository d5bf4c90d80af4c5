import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.events import Call, Reply, ToolSchema, from_json, to_json
from memex_cli.models.calls import has_said_enough, read_call, settle, talks_past_call
from memex_cli.protocols import Message, Request

REQUEST = Request(
    "",
    (ToolSchema("shell", "", {"required": ["command"]}),),
    (Message("assistant", "", (Call("a", "shell", {}),)),),
)
LS = '{"name": "shell", "arguments": {"command": "ls"}}'


def read(text, ending="complete"):
    return settle(Reply(text, ending=ending), REQUEST)


@pytest.mark.parametrize(
    "text",
    [
        LS,
        f"[{LS}]",
        f"<tool_call>\n{LS}\n</tool_call>",
        f"Let me look. <tool_call>{LS}",
        f"<tool_call>{LS}</tool_call>\nIt shows a.py. <tool_call>{LS}</tool_call>",
        f"I need the listing.\n\n{LS}\n\nThat would show the files.",
        f"```json\n{LS}\n```",
        f"I'll list the files first:\n```json\n{LS}\n```\nThen I can go on.",
        f"<think>Maybe {LS.replace('ls', 'rm')}?</think>\n{LS}",
        'shell {"command": "ls"}\n\nThe output is a.py.',
        'I will look.\nshell(command="ls")',
        f"[TOOL_CALLS] [{LS}]",
        "<tool_call>{'name': 'shell', 'arguments': {'command': 'ls'}}</tool_call>",
        '{"name": "shell", "parameters": "{\\"command\\": \\"ls\\"}"}',
        '{"type": "function", "function": {"name": "shell", "arguments": {"command": "ls"}}}',
        "<tool_call>\n<function=shell>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
        '<function_calls><invoke name="shell"><parameter name="command">ls</parameter></invoke>',
        '<function=shell>{"command": "ls"}</function>',
    ],
)
def test_a_call_written_as_text_is_parsed(text):
    assert [(call.name, call.arguments) for call in read(text).calls] == [
        ("shell", {"command": "ls"})
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"Done. A call is written `{LS}` in the log.",
        f"Done. For example:\n```json\n{LS}\n```\nThat is all.",
        f"The README says:\n```\n<tool_call>{LS}</tool_call>\n```",
        f"> <tool_call>{LS}</tool_call>",
        '{"command": "ls"}',
        'I ran shell(command="ls") and it passed.',
        'shell(command="ls") passed.',
        'The file says:\n```python\nshell(command="ls")\n```',
        'print(end="")\nshell(command=variable)',
        "I used `shell` for that. I will use snake_case from now on.",
        "The parser looks for the <tool_call> tag.",
        'The manifest is {"name": "left-pad", "version": "1.0"}.',
        '{"name": "shell", "description": "Run a command.", "parameters": {}}',
    ],
)
def test_a_quotation_is_only_an_answer(text):
    reply = read(text)
    assert (reply.calls, reply.ending, reply.text) == ((), "complete", text)


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        (f"For example:\n<tool_call>{LS}</tool_call>", "ambiguous"),
        (f"Here it is:\n```json\n{LS}\n```", "ambiguous"),
        (f"<tool_call>{LS[:-9]}", "garbled"),
        (LS[:-9], "garbled"),
        ("<tool_call>", "garbled"),
        ("The tests fail. I will call `shell` to see why.", "announced"),
        ('{"command": "ls"}\nThe output of shell is: a.py', "garbled"),
        ("</tool_call><tool_call>{", "garbled"),
        ("<tool_call>shell(command='ls')</tool_call>", "garbled"),
        ("<function=shell><parameter=command>rm -r", "garbled"),
        (f"shell(command='echo {LS}", "garbled"),
        ('shell {"command": "l', "garbled"),
    ],
)
def test_a_doubtful_call_is_neither_run_nor_taken_as_done(text, ending):
    assert (read(text).calls, read(text).ending) == ((), ending)


def test_adjacent_calls_all_count_and_the_whole_text_is_kept():
    second = LS.replace("ls", "pwd")
    text = f"Both.\n<tool_call>{LS}</tool_call>\n<tool_call>{second}</tool_call> Done!"
    reply = read(text)
    assert (reply.text, reply.raw, len(reply.calls)) == ("Both.", text, 2)


@pytest.mark.parametrize(
    ("text", "past"),
    [
        (f"{LS}\nThe folder holds a.py and b.py, so I will now read", True),
        (f"<tool_call>{LS}</tool_call>\n<tool_call>{LS[:-1]}", False),
        (f"<think>{LS} is one way, but there may well be a better one", False),
        (f"For example:\n```json\n{LS}\n```\nA call has a name and its arguments, as JSON.", False),
    ],
)
def test_talk_after_a_call_is_noticed_while_it_streams(text, past):
    assert talks_past_call(text, REQUEST) == past


def test_a_list_of_calls_in_words_is_stopped_and_cut_back_to_the_first():
    plan = "It is fixed.\nCall the `shell` tool to test it.\n\nCall the `shell` tool to save it.\n"
    longer = f"{plan}Call the `shell`"
    assert has_said_enough(longer, REQUEST)
    for fine in (plan, f"<think>{longer}", f"{longer}\n<tool_call>", longer.replace("shell", "f")):
        assert not has_said_enough(fine, REQUEST)
    reply = read(longer)
    assert (reply.text, reply.raw) == ("It is fixed.\nCall the `shell` tool to test it.", longer)
    assert reply.ending == "announced" and read(plan).text == plan


def test_a_command_line_in_place_of_a_name_is_a_shell_call():
    [call] = read('<tool_call>{"name": "ls -l", "arguments": {}}</tool_call>').calls
    assert (call.name, call.arguments) == ("shell", {"command": "ls -l"})


def test_missing_and_repeated_ids_are_replaced():
    calls = tuple(Call(call_id, "shell", {}) for call_id in ("a", "", "b", "b", ""))
    ids = [call.id for call in settle(Reply("", calls), REQUEST).calls]
    assert len({"a", *ids}) == 6 and ids[2] == "b"


@pytest.mark.parametrize("arguments", ["[1]", '{"a": ', "[" * 5000, '{"a":' * 50 + "1" + "}" * 50])
def test_unreadable_arguments_are_kept_but_replayed_empty(arguments):
    call = read_call("shell", arguments)
    assert (call.arguments, call.raw, bool(call.fault)) == ({}, arguments, True)


FRAGMENTS = [
    "<tool_call>",
    "</tool_call>",
    LS,
    "```",
    "`",
    "{",
    "}",
    '"name":',
    '"shell"',
    "\n",
    "NaN",
]


@given(
    st.lists(st.sampled_from([*FRAGMENTS, '"\\ud800"', "1" * 30]) | st.text(max_size=3)).map(
        "".join
    )
)
def test_any_text_gives_a_reply_that_can_be_stored_and_sent(text):
    reply = read(text)
    assert from_json(to_json(reply)) == reply
    json.dumps([call.arguments for call in reply.calls], allow_nan=False)


def xml(command):
    parameter = f"<parameter=command>\n{command}\n</parameter>"
    return f"<tool_call>\n<function=shell>\n{parameter}\n</function>\n</tool_call>"


def as_json(command):
    return json.dumps({"name": "shell", "arguments": {"command": command}})


WRITERS = [
    as_json,
    lambda command: f"<tool_call>{as_json(command)}</tool_call>",
    lambda command: f"I'll look.\n```json\n{as_json(command)}\n```",
    lambda command: f"[TOOL_CALLS] [{as_json(command)}]",
    lambda command: f"shell {json.dumps({'command': command})}",
    lambda command: f"shell(command={command!r})\r\n",
    xml,
]
COMMANDS = st.lists(
    st.sampled_from([*FRAGMENTS, "</function>", "<think>", "\\", "'", "for example"])
    | st.text(max_size=3),
    max_size=6,
).map("".join)


@given(st.sampled_from(WRITERS), COMMANDS)
def test_a_written_call_keeps_its_arguments_whatever_they_hold(write, command):
    assert [call.arguments for call in read(write(command)).calls] == [{"command": command}]


@given(st.sampled_from(WRITERS), COMMANDS, st.data())
def test_a_call_that_is_cut_short_never_runs_as_another(write, command, data):
    text = write(command)
    calls = read(text[: data.draw(st.integers(0, len(text)))]).calls
    assert [call.arguments for call in calls if not call.fault] in ([], [{"command": command}])


def test_a_parameter_that_is_left_open_is_not_dropped():
    reply = read(xml("rm -r a").replace("</function>", "<parameter=timeout>1</function>"))
    assert (reply.calls, reply.ending) == ((), "garbled")


def test_a_reply_that_quotes_calls_without_end_is_given_up_on():
    assert read(f"`{LS}` " * 101).ending == "ambiguous"


def test_a_reply_that_quotes_a_call_again_is_stopped_and_cut_back():
    def quoted(command):
        written = json.dumps({"name": "shell", "arguments": {"command": command}})
        return f"You can do it so:\n```json\n{written}\n```"

    text = f"{quoted('ls')}\nOr else:\n{quoted('ls -l')}\n"
    assert not has_said_enough(text, REQUEST)
    text += quoted("ls")
    assert has_said_enough(text, REQUEST) and has_said_enough(f"<think>Hm.</think>{text}", REQUEST)
    assert not has_said_enough(f"<think>{text}", REQUEST)
    reply = settle(Reply(text, ending="cut"), REQUEST)
    assert (reply.ending, reply.text, reply.calls) == ("looping", quoted("ls"), ())
    assert settle(Reply(text), REQUEST).text == text  # One that ended by itself stands.


def test_a_paragraph_that_keeps_coming_back_stops_a_reply_but_not_a_file():
    paragraph = " ".join(f"word{n}" for n in range(70))
    rounds = [f"{paragraph}\n\n{aside}\n\n" for aside in ("However.", "But wait.", "And yet.")]
    assert not has_said_enough("".join(rounds[:2]), REQUEST)
    text = "".join(rounds)
    assert has_said_enough(text, REQUEST)
    assert settle(Reply(text, ending="cut"), REQUEST).text == rounds[0]
    assert not has_said_enough(f"<function=shell>\n<parameter=command>\n{text}", REQUEST)


def read_strictly(text, ending="complete"):
    return settle(Reply(text, ending=ending), REQUEST, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        f" {LS}\n",
        f"```json\n{LS}\n```",
        f"<think>I need the listing.</think>\n<tool_call>\n{LS}\n</tool_call>",
        f"[TOOL_CALLS] [{LS}]",
        'shell(command="ls")',
        'shell {"command": "ls"}',
        xml("ls"),
        '<function_calls><invoke name="shell"><parameter name="command">ls</parameter></invoke>'
        "\n</function_calls>",
    ],
)
@pytest.mark.parametrize("ending", ["complete", "garbled"])
def test_any_model_may_write_a_call_as_its_whole_reply(text, ending):
    reply = read_strictly(text, ending)
    assert ([call.arguments for call in reply.calls], reply.ending) == (
        [{"command": "ls"}],
        "complete",
    )


@given(st.sampled_from(WRITERS), COMMANDS, st.sampled_from(["Now:\n{}", "{}\nDone."]))
def test_a_capable_models_call_beside_any_word_is_an_answer(write, command, form):
    text = form.format(write(command))
    assert read_strictly(text) == Reply(text)


def test_a_whole_reply_that_is_botched_or_cut_is_neither_run_nor_an_answer():
    assert read_strictly(f"<tool_call>{LS[:-9]}</tool_call>").ending == "garbled"
    assert read_strictly(LS, "cut") == Reply(LS, ending="cut")

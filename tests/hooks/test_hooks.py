"""Hooks that were written for Claude Code or Codex run unchanged."""

import json
import shlex

import pytest

from memex_cli.events import Compacted, FilesChanged, HookRan, UserMessage
from tests.support.harness import running
from tests.support.script import assert_paired, call, shell, text_of
from tests.workspace.test_instructions import FILLER, save

pytestmark = pytest.mark.usefixtures("no_sandbox")
WRITE = call("write_file", path="a.txt", content="one\n")
EDIT = call("edit_file", path="a.txt", old="one", new="two")
PATCH = "*** Begin Patch\n*** Add File: a.txt\n+one\n*** Add File: b.txt\n+two\n*** End Patch"


def hooks(event, command, matcher="", **keys):
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": command, **keys}]}
    return {event: [group]}


def prints(**specific):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': specific}))}"


@pytest.fixture
def install(home):
    def write(*groups, name=".claude/settings.json"):
        save(home / name, json.dumps({"hooks": {k: v for one in groups for k, v in one.items()}}))

    return write


@pytest.fixture
def log(home):
    class Log:
        command = f"cat >> {home}/log"

        def read(self):
            return [json.loads(line) for line in (home / "log").read_text().splitlines()]

    return Log()


def test_every_event_fires_in_its_order(project, install, log):
    events = "SessionStart UserPromptSubmit PreToolUse PostToolUse PreCompact PostCompact Stop"
    install(*(hooks(one, log.command) for one in [*events.split(), "SessionEnd"]))
    run = project.play(*FILLER, "All done.", task="Count.")
    seen = log.read()
    assert list(dict.fromkeys(one["hook_event_name"] for one in seen)) == [
        *events.split(),
        "SessionEnd",
    ]
    sources = [one["source"] for one in seen if "source" in one]
    assert sources == ["startup", *["compact"] * len(run.of(Compacted))]
    assert seen[1]["prompt"] == "Count." and seen[-2]["last_assistant_message"] == "All done."
    assert seen[3]["tool_input"]["command"] == "seq 1000 1700"
    assert seen[3]["tool_response"]["stdout"].count("\n") == 701
    assert {one["cwd"] for one in seen} == {str(project.root)}


@pytest.mark.parametrize(
    ("matcher", "names"),
    [
        ("", ["Write", "Edit", "Read", "Bash"]),
        ("Edit|Write", ["Write", "Edit"]),
        ("shell|read_file", ["read_file", "shell"]),
        ("^Ba.*", ["Bash"]),
        ("apply_patch", ["apply_patch", "apply_patch"]),
    ],
)
def test_a_matcher_takes_their_names_and_ours(project, install, log, matcher, names):
    install(hooks("PreToolUse", log.command, matcher))
    project.play(WRITE, EDIT, call("read_file", path="a.txt"), shell("true"))
    assert [one["tool_name"] for one in log.read()] == names
    if matcher == "Edit|Write":
        given = log.read()[1]["tool_input"]
        assert (given["file_path"], given["new_string"]) == (f"{project.root}/a.txt", "two")
    if matcher == "apply_patch":
        assert "*** Update File: a.txt\n@@\n-one\n+two\n" in log.read()[1]["tool_input"]["command"]


def test_a_hook_for_edits_gets_each_file_of_a_patch(project, install, log):
    install(hooks("PostToolUse", log.command, "Edit"))
    project.play(call("apply_patch", patch=PATCH), traits={"edits_by_patch": True})
    assert sorted(one["tool_input"]["file_path"][-5:] for one in log.read()) == ["a.txt", "b.txt"]


@pytest.mark.parametrize(
    ("name", "event", "key"),
    [
        (".claude/settings.json", "PostToolUseFailure", "error"),
        (".codex/hooks.json", "PostToolUse", "tool_response"),
    ],
)
def test_a_failed_command_is_told_as_its_agent_would(project, install, log, name, event, key):
    install(hooks("PostToolUse", log.command), hooks("PostToolUseFailure", log.command), name=name)
    project.play(shell("echo oops; exit 3"))
    seen = log.read()
    [told] = [one for one in seen if key in one]
    assert told["hook_event_name"] == event and told[key].endswith("oops\n")
    assert "claude" not in name or seen == [told]


@pytest.mark.parametrize(
    "command",
    [
        "echo Use trash >&2; exit 2",
        prints(permissionDecision="deny", permissionDecisionReason="Use trash"),
        """echo checking; echo '{"decision": "block", "reason": "Use trash"}'; echo done""",
    ],
)
def test_it_blocks_a_call_and_the_model_learns_why(project, install, command):
    install(hooks("PreToolUse", command, "Bash", **{"if": "Bash(rm *)"}))
    project.write("a", "")
    run = project.play(shell("true && rm a"), shell("touch b"))
    assert [one.kind for one in run.outputs] == ["refused", "ran"]
    assert "Use trash" in text_of(run.requests[1]) and (project.root / "a").exists()


def test_it_changes_a_call_and_the_gate_judges_the_new_one(project, install):
    install(
        hooks(
            "PreToolUse",
            prints(permissionDecision="allow", updatedInput={"command": "touch b"}),
            "Bash",
        ),
        hooks("PostToolUse", "true"),
    )
    run = project.play(shell("touch a"), approve="ask")
    assert run.outputs[0].subject == "touch b" and "changed your call" in text_of(run.requests[1])
    assert [path.name for path in project.root.glob("[ab]")] == ["b"]
    install(
        hooks(
            "PreToolUse",
            prints(permissionDecision="allow", updatedInput={"file_path": ".git/config"}),
        )
    )
    assert project.play(WRITE).outputs[0].kind == "refused"


def test_it_has_the_user_asked_or_answers_for_them(project, install, log):
    asked = []

    async def ask(question):
        asked.append(question.doubt)
        return "no"

    doubt = prints(permissionDecision="ask", permissionDecisionReason="Risky")
    install(hooks("PreToolUse", doubt), hooks("Notification", log.command))
    assert project.play(WRITE, approve="edits", ask=ask).outputs[0].kind == "refused"
    assert "Risky" in asked[0] and log.read()[0]["notification_type"] == "permission_prompt"
    install(hooks("PermissionRequest", prints(decision={"behavior": "allow"})))
    assert project.play(WRITE, approve="ask", ask=ask).outputs[0].kind == "ran" and len(asked) == 1


def test_what_hooks_add_reaches_the_model(project, install):
    install(
        hooks("SessionStart", "echo On sprint 9"),
        hooks("UserPromptSubmit", prints(additionalContext="Ticket 12")),
        hooks("PostToolUse", "echo Lint failed >&2; exit 2", "Write"),
    )
    run = project.play(WRITE, *FILLER)
    assert all(one in text_of(run.requests[1]) for one in ("sprint 9", "Ticket 12", "Lint failed"))
    assert run.of(Compacted) and "sprint 9" in text_of(run.requests[-1])
    for request in run.requests:
        assert_paired(request)


def test_a_blocked_message_is_neither_sent_nor_stored(project, install):
    install(hooks("UserPromptSubmit", "echo No names >&2; exit 2"))
    run = project.play(task="About the customer")
    assert (run.stop.reason, run.requests, run.of(UserMessage)) == ("failed", [], [])
    assert "No names" in run.stop.message


def test_a_stop_hook_sends_the_model_on_but_not_for_ever(project, install):
    install(hooks("Stop", "test -e a.txt || { echo Write it >&2; exit 2; }"))
    assert project.play().stop.reason == "failed"
    run = project.play("Done.", WRITE)
    assert run.stop.reason == "done" and "Write it" in text_of(run.requests[1])


def test_a_formatters_change_is_told_and_undone_with_the_edit(project, install):
    install(hooks("PostToolUse", "sed -i s/one/ONE/ a.txt", "Write"))
    run = project.play(WRITE)
    assert len(run.of(FilesChanged)) == 2 and "A hook then changed a.txt" in text_of(
        run.requests[1]
    )
    project.memex("undo", "--yes")
    assert not (project.root / "a.txt").exists()


@pytest.mark.parametrize(
    ("command", "cause", "guard_lets_through"),
    [
        ("SLEEP", "no answer in 0.3 s", False),
        ("yes", "printed over 1 MB", False),
        ("kill -SEGV $$", "signal 11", False),
        ("absent-program", "exited with 127", False),
        ("echo '{\"decision\": '", "JSON that cannot be used", False),
        ("echo Traceback >&2; exit 1", "exited with 1: Traceback", True),
    ],
)
def test_a_hook_that_fails_is_named_once(
    project, install, sleep, command, cause, guard_lets_through
):
    seconds = 0.3 if command == "SLEEP" else 30
    command = command.replace("SLEEP", f"{sleep}; true")
    install(hooks("PostToolUse", command, timeout=seconds))
    run = project.play(WRITE, EDIT, shell("true"))
    [warning] = run.warnings
    assert cause in warning and run.stop.reason == "done" and not running(sleep)
    install(hooks("PreToolUse", command, timeout=seconds))
    run = project.play(shell("touch b"), shell("touch c"))
    assert (project.root / "b").exists() == guard_lets_through and len(run.warnings) == 1
    if guard_lets_through:
        assert ["not checked" in one.note for one in run.of(HookRan)] == [True, True]
    else:
        assert run.stop.reason == "failed" and cause in run.stop.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"hooks": {,}}', "not valid JSON"),
        ('{"hooks": {"PreToolUse": [{"matcher": "(", "hooks": []}]}}', "regular expression"),
        ('{"hooks": {"Stop": [{"hooks": [{"type": "command"}]}]}}', "`command`"),
        ('{"hooks": {"Stop": [{"hooks": [{"type": "prompt"}]}]}}', "only hooks of the type"),
        ('{"hooks": {"pretooluse": []}}', "spelled PreToolUse"),
    ],
)
def test_a_faulty_file_is_named(project, home, text, cause):
    save(home / ".config/memex/hooks.json", text)
    run = project.play()
    assert run.stop.reason == "done" and cause in run.warnings[0]


def test_memexs_own_file_stands_in_for_the_others(project, install):
    install(hooks("SessionStart", "touch theirs"))
    install(hooks("SessionStart", "touch ours"), name=".config/memex/hooks.json")
    project.play()
    assert [path.name for path in project.root.glob("*rs")] == ["ours"]


def test_a_hook_gets_no_providers_key_and_leaks_no_secret(project, install, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-for-tests")
    install(hooks("SessionStart", "echo [$OPENAI_API_KEY] DB_PASSWORD=hunter2hunter2"))
    told = text_of(project.play().requests[0])
    assert "[] DB_PASSWORD=" in told and "hunter2" not in told


@pytest.mark.parametrize(
    "edits", ['[{"old": "one", "new": "eval"}]', {"old_string": "one", "new_string": "eval"}]
)
def test_a_guard_sees_edits_however_the_model_gives_them(project, install, edits):
    guard = """python3 -c 'import json, sys
sys.exit(2 * ("eval" in json.load(sys.stdin)["tool_input"]["new_string"]))'"""
    install(hooks("PreToolUse", guard, "Edit"))
    run = project.play(WRITE, call("edit_file", path="a.txt", edits=edits))
    assert run.outputs[1].kind == "refused" and project.read("a.txt") == b"one\n"


def test_a_hook_can_change_an_argument_that_was_given_under_another_name(project, install):
    install(hooks("PreToolUse", prints(updatedInput={"file_path": "b.txt"})))
    project.play(call("write_file", filename="a.txt", content="one"))
    assert [path.name for path in project.root.glob("*.txt")] == ["b.txt"]


@pytest.mark.parametrize("event", ["PreToolUse", "PermissionRequest"])
@pytest.mark.parametrize(("files", "kind"), [("a.txt", "refused"), ("*.txt", "ran")])
def test_a_patch_is_allowed_only_if_each_of_its_files_is(project, install, event, files, kind):
    async def refuse(question):
        return "no"

    allow = prints(permissionDecision="allow", decision={"behavior": "allow"})
    install(hooks(event, allow, "Edit", **{"if": f"Edit({files})"}))
    patch = call("apply_patch", patch=PATCH)
    run = project.play(patch, traits={"edits_by_patch": True}, approve="ask", ask=refuse)
    assert run.outputs[0].kind == kind


def test_a_condition_picks_among_the_files_of_a_patch(project, install, log):
    install(hooks("PostToolUse", log.command, "Edit", **{"if": "Edit(b.*)"}))
    project.play(call("apply_patch", patch=PATCH), traits={"edits_by_patch": True})
    assert [one["tool_input"]["file_path"][-5:] for one in log.read()] == ["b.txt"]


def test_a_hook_can_change_a_list_of_edits(project, install):
    project.write("a.txt", "one")
    edits = [{"old_string": "one", "new_string": "three"}]
    install(hooks("PreToolUse", prints(updatedInput={"edits": edits}), "MultiEdit"))
    edit = call("edit_file", path="a.txt", edits=[{"old": "one", "new": "two"}])
    project.play(call("read_file", path="a.txt"), edit)
    assert project.read("a.txt") == b"three"

"""Write this version's fixture for test_stores.py: `python -m tests.promises.write_store`.

The product does all the writing, with scripts for models. A released fixture is never rewritten.
"""

import asyncio
import json
import os
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing, contextmanager
from unittest.mock import patch

from memex_cli import __version__
from memex_cli.permissions.rules import AllowList, Rule
from memex_cli.session.chat import Chat
from memex_cli.session.commands import Compact, Pin, RunShell, SendMessage
from memex_cli.session.runtime import Observer
from memex_cli.store import migrations
from tests.promises.test_stores import STORES, WRITTEN_IN, at_home, contents, unpack
from tests.support import embedder
from tests.support.harness import Project, git, wait_until
from tests.support.pictures import picture
from tests.support.script import Answer, ScriptedModel, call, delegate, family, shell, together
from tests.support.server import Server
from tests.transcripts.samples import DOCUMENTS, LINES, written

FORGOTTEN = "the vault is behind the painting"
QUERIES = ["zeppelin", "parseInvoice", "连接", "needle"]


def a_salvaged_session(project):
    project.play(shell("echo before the damage"), task="Look around.", sandbox="off")
    with closing(sqlite3.connect(project.repository.store)) as db, db:
        db.execute("update events set body = '' where type = 'call_started'")
    project.memex("doctor", "--replace")
    for aside in project.repository.store.parent.glob("damaged-*"):
        aside.unlink()


def facts_and_trust(project):
    project.memex("remember", "Invoices are parsed by shop.py")
    project.memex("remember", "Invoices are parsed by parseInvoice", "--supersedes", "f1")
    project.memex("remember", "Write British English", "--user")
    project.memex("remember", FORGOTTEN)
    project.memex("forget", "f3", "--yes")
    project.write(".memex.toml", "max_cost = 4321\n")
    for text in ("Releases are made on Fridays", "Releases are made on Mondays"):
        project.write(".memex-facts.toml", f'[[fact]]\ntext = "{text}"\n')
        project.memex("trust")
    AllowList(project.root).save(
        [Rule(prefix="git log", access="full", repository=str(project.root))]
    )


def a_run_with_a_provider(project):
    """Signed thinking, costs, odd bytes, an image, jobs, edits, a check and a compaction."""
    odd = shell(r"printf 'a\xb0\x00\xff\r\n'"), call("read_file", path="legacy.txt")
    blocks = [
        {"name": "plan", "content": "Mend parseInvoice."},
        {"name": "größe", "content": "12 kB"},
    ]
    steps = [
        Answer("Looking.", together(*odd).calls, thinking="Bytes first."),
        shell("seq 1500; echo needle 数据库连接失败; seq 1500 | tac"),
        *[shell("cat absent")] * 2,
        call("read_file", path="logo.png"),
        call("edit_file", path="shop.py", old="return 1", new="return 2"),
        call("compress_experience", summary="The total was wrong: see plan.", blocks=blocks),
        call("remember", text="parseInvoice returns the total", sources=["plan"]),
        shell("until [ -e done.txt ]; do sleep 0.05; done; echo late; sleep 60", background=True),
        shell("echo done >done.txt; rm old.txt; chmod +x shop.py; sleep 1"),
        Answer("Mended.", thinking="That is all."),
    ]
    with Server(steps) as server:
        flags = ["--yes", "--memory", "rules", "--check", "test -e done.txt"]
        flags += server.flags("anthropic")
        project.memex("run", "Mend how invoices are parsed.", *flags, stdin=b"total: 1\n")


def a_run_with_a_memory_agent(project):
    def advise(request):
        if "propose_fact" in [tool.name for tool in request.tools]:
            return call("propose_insight", index="s3.5", topic="ls", text="List before you read")
        if len(request.messages) == 1:
            return call("memory_save_knowledge", content="The user wants tabs.")
        return "<no_intervention/>"

    adviser = ScriptedModel(iter(lambda: advise, None))
    steps = shell("ls nothing"), shell(f"echo {FORGOTTEN} | rev | rev")
    run = project.play(*steps, task="Use tabs.", adviser=adviser, memory="model", sandbox="off")
    holders = [event.index for event in run.events if FORGOTTEN in repr(event)]
    for index in holders:
        project.memex("forget", index, "--yes")


async def a_chat(project):
    steps = [
        shell("echo one >chat.txt; git switch -c chat"),
        *(shell(f"seq {n}00 {n}60") for n in range(1, 6)),
    ]
    chat = Chat(
        project.repository,
        {"model": "openai/test", "approve": "all", "memory": "off"},
        Observer(),
        ScriptedModel(steps),
    )
    for command in (
        SendMessage("Count."),
        RunShell("echo zeppelin"),
        Pin("2"),
        Compact(),
        SendMessage("Thanks."),
    ):
        chat.inbox.append(command)
        await chat.work()
    await chat.close()


def an_undo_a_fork_an_import_and_an_erased_session(project):
    project.memex("undo", "--yes")
    project.memex("fork", "s2.plan")
    project.play(shell("echo in the fork"), task="Try another way.", session=5, sandbox="off")
    recording = WRITTEN_IN / "recording.jsonl"
    recording.write_text(written("Claude Code"))
    project.memex("import", str(recording))
    project.play(task=FORGOTTEN, sandbox="off")
    project.memex("forget", "s7", "--yes")


def an_import_of_each_format(project):
    """The recordings stay in the fixture's home, so that later versions can import them again."""
    (folder := WRITTEN_IN / "home" / "recordings").mkdir()
    for number, name in enumerate([*LINES, *DOCUMENTS]):
        (recording := folder / f"{number}.json").write_text(written(name))
        project.memex("import", str(recording))


def a_run_with_a_command_file_and_a_hook(project):
    project.write(".claude/commands/greet.md", "Greet $0.")
    hook = {"type": "command", "command": "echo On sprint 9"}
    own = WRITTEN_IN / "home" / ".config" / "memex" / "hooks.json"
    own.write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [hook]}]}}))
    project.play(task="/greet everyone", sandbox="off")
    own.unlink()


def a_run_with_a_checklist_and_a_child(project):
    parent = [call("update_plan", items=[{"text": "Add notes", "status": "active"}])]
    parent += [delegate("NOTES"), call("update_plan", items=[])]
    steps = family(parent, NOTES=[call("write_file", path="notes.txt", content="noted\n")])
    project.play(script=ScriptedModel(steps), task="Never use tabs.", sandbox="off")


def vectors(project):
    model = embedder.build(WRITTEN_IN / "embedder")
    project.memex("gc", env=os.environ | {"MEMEX_EMBEDDER": model})


def a_killed_run(project):
    """It goes last, so that its events are still in the write-ahead log."""
    with Server([shell("echo half >half.txt; sleep 60")]) as server:
        flags = ["--yes", "--memory", "off", *server.flags()]
        with project.start("run", "Be killed.", *flags) as process:
            wait_until(lambda: (project.root / "half.txt").exists() and project.read("half.txt"))
            process.kill()


def write(archive):
    project = Project(WRITTEN_IN / "project")
    project.write("shop.py", "def parseInvoice():\n    return 1\n")
    project.write("legacy.txt", "café\r\n".encode("cp1252"))
    project.write("old.txt", "old\n")
    project.write("logo.png", picture())
    git(project.root, "init", "-q", "--template=", "--initial-branch=main")
    a_salvaged_session(project)
    facts_and_trust(project)
    a_run_with_a_provider(project)
    a_run_with_a_memory_agent(project)
    asyncio.run(a_chat(project))
    an_undo_a_fork_an_import_and_an_erased_session(project)
    an_import_of_each_format(project)
    a_run_with_a_command_file_and_a_hook(project)
    a_run_with_a_checklist_and_a_child(project)
    vectors(project)
    a_killed_run(project)
    with tarfile.open(archive, "w:xz") as tar:
        for name in ("project", "home"):
            tar.add(WRITTEN_IN / name, name, filter=_vetted)


def _vetted(member):
    if member.isfile():
        data = (WRITTEN_IN / member.name).read_bytes()
        unwanted = (FORGOTTEN, sys.prefix, str(STORES.parents[2]))
        assert not [text for text in unwanted if text.encode() in data], member.name
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


@contextmanager
def isolated():
    """An empty home, a made-up key, and a folder whose name says nothing of this machine."""
    environ = {
        **at_home(WRITTEN_IN),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(STORES.parents[2]),
        "GIT_CONFIG_NOSYSTEM": "1",
        "MEMEX_EMBEDDER": "off",
        "MEMEX_SANDBOX": "off",
        **dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), "made-up-key-for-tests"),
    }
    WRITTEN_IN.mkdir()
    try:
        (WRITTEN_IN / "home").mkdir()
        with patch.dict(os.environ, environ, clear=True):
            yield
    finally:
        shutil.rmtree(WRITTEN_IN)


def main():
    with isolated():
        write(archive := WRITTEN_IN / "files.tar.xz")
        with patch.dict(os.environ, at_home(WRITTEN_IN / "copy")):
            found = contents(unpack(archive, WRITTEN_IN / "copy"), QUERIES)
        (folder := STORES / __version__).mkdir(parents=True, exist_ok=True)
        shutil.copy(archive, folder)
    expected = {"format": len(migrations.MIGRATIONS), **found}
    (folder / "expected.json").write_text(_a_line_each(expected))
    print(f"Wrote {folder}")


def _a_line_each(parts):
    def lines(part):
        pairs = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        return "{\n" + ",\n".join(pairs) + "\n}"

    shown = (f'"{k}": {lines(v) if isinstance(v, dict) else v}' for k, v in parts.items())
    return "{\n" + ",\n".join(shown) + "\n}\n"


if __name__ == "__main__":
    main()

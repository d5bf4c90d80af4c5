"""Each file that memex reads, saved in the ways that people's editors save them."""

import json

import pytest

from memex_cli.cli.run import read_task
from memex_cli.config import settings
from memex_cli.errors import UsageError
from memex_cli.lab.retrieval import locomo
from memex_cli.lab.tasks.own import read_tasks
from memex_cli.memory.longterm import sharing
from memex_cli.secrets.redactor import Redactor
from memex_cli.transcripts import Transcript
from memex_cli.workspace.conventions.instructions import Instructions
from memex_cli.workspace.conventions.inventory import Inventory
from memex_cli.workspace.overview import overview
from memex_cli.workspace.repository import find_repository
from tests.support.harness import git
from tests.transcripts.samples import DOCUMENTS, LINES, written

WORDS = "Café “€5”"
TASK = {"repository": ".", "task": WORDS, "check": "make"}
TALK = {
    "conversation": {"session_1": [{"speaker": "A", "dia_id": "D1:1", "text": WORDS}]},
    "qa": [{"question": "What?", "category": 1, "evidence": ["D1:1"]}],
}


def facts(path):
    return sharing.read(path, Redactor({}))


def recording(path):
    transcript = Transcript(path)
    return [getattr(event, "text", event) for event in transcript.events()], transcript.flaws


FILES = {
    "settings": (settings.read_file, f'check = "{WORDS}"\n[memory]\nevery = 3\n'),
    "instructions": (
        lambda path: Instructions(find_repository(path.parent), Inventory()).opening(64_000),
        f"{WORDS}\n",
    ),
    "task": (lambda path: read_task(None, path), f"{WORDS}\n"),
    "task lines": (
        lambda path: [task.messages for task in read_tasks(path)],
        f"{json.dumps(TASK, ensure_ascii=False)}\n" * 2,
    ),
    "task list": (read_tasks, json.dumps([TASK], ensure_ascii=False, indent=1)),
    "facts": (facts, f'[[fact]]\ntext = "{WORDS}"\nexpires = 2040-01-01\n'),
    "LoCoMo": (locomo.read, json.dumps([TALK], ensure_ascii=False, indent=1)),
    **{name: (recording, written(name).replace("Build.", WORDS)) for name in (*LINES, *DOCUMENTS)},
}


@pytest.fixture
def save(project):
    git(project.root, "commit", "--allow-empty", "-qm", "Start")
    return lambda data: project.write("AGENTS.md", data)  # Only one reader minds the name.


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_the_same_however_it_was_saved(save, name):
    read, text = FILES[name]
    clean = read(save(text))
    assert WORDS in repr(clean)
    for data in (
        text.encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        f"\ufeff{text}".encode("utf-16-be"),
        text.replace("\n", "\r\n").encode("cp1252"),
        text.replace("\n", "\r"),
        "\n  " + text.replace("\n", " \t\n\n") + "\n ",
    ):
        assert read(save(data)) == clean, data


@pytest.mark.parametrize("name", FILES)
def test_an_encoding_that_is_not_read_is_named_as_the_cause(save, name):
    read, text = FILES[name]
    for encoding in ("utf-16-le", "utf-32"):
        with pytest.raises(UsageError, match=r"AGENTS\.md holds NUL bytes. Save it as UTF-8"):
            read(save(text.encode(encoding)))


@pytest.mark.parametrize("day", ["0001-01-01", "9999-12-31T23:59:59-12:00"])
def test_a_fact_may_expire_long_ago_or_never(save, day):
    [fact] = facts(save(f'[[fact]]\ntext = "It is built with make"\nexpires = {day}'))
    assert (fact.expires > 2**32) == day.startswith("9")


def test_a_mistake_in_a_list_of_tasks_is_placed_by_its_own_line(save):
    with pytest.raises(UsageError, match=r"is not JSON: .*line 4"):
        read_tasks(save(json.dumps([TASK], indent=1).replace('".",', '"."')))


def test_a_link_that_loops_is_listed_like_a_file(project):
    (project.root / "loop").symlink_to("loop")
    assert overview(project.repository).endswith("It holds: loop")

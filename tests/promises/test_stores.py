"""A store written by a release opens, whole, in every later one.

Each folder in stores/ holds a repository and a home folder as that release left them, and what
it then read from them. Mend the code when this fails; the fixtures stay as they are.
"""

import hashlib
import json
import tarfile
from contextlib import chdir
from pathlib import Path
from typing import get_args

import pytest
from typer.testing import CliRunner

from memex_cli.cli.app import app
from memex_cli.config.settings import user_store
from memex_cli.events import Damaged, Event, to_builtins, type_of
from memex_cli.permissions.rules import AllowList
from memex_cli.session.resolve import load_settings
from memex_cli.store import OUTSIDE, Store, migrations
from memex_cli.store.repair.faults import faults_of
from memex_cli.store.repair.salvage import salvage
from tests.support.harness import Project
from tests.support.script import call

STORES = Path(__file__).parent / "stores"
WRITTEN_IN = Path("/tmp/memex-release")
RELEASES = sorted(folder.name for folder in STORES.glob("[0-9]*"))


def expected_of(release):
    return json.loads((STORES / release / "expected.json").read_text())


def at_home(folder):
    """Name the user's folders, so that they are the same on macOS."""
    places = {"HOME": "", "XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share"}
    return {name: str(folder / "home" / place) for name, place in places.items()}


def unpack(archive, folder):
    """Trust and approvals go by the repository's path, so they are moved along with it."""
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # It came with 3.11.4.
        tar.extractall(folder)
    root, settings = folder / "project", folder / "home" / ".config" / "memex"
    [marker] = (settings / "trusted").iterdir()
    for path in (marker, settings / "approvals.toml"):
        path.write_text(path.read_text().replace(str(WRITTEN_IN / "project"), str(root)))
    marker.rename(marker.with_name(hashlib.sha256(bytes(root)).hexdigest()))
    return Project(root)


def printed(project, command):
    """Run a command in this process, since there are many."""
    with chdir(project.root):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in command else done.stdout_bytes.decode("latin-1")


def abridged(value):
    """Put a hash in place of a long text, to keep the fixture small."""
    if isinstance(value, dict):
        return {key: abridged(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [abridged(item) for item in value]
    if isinstance(value, str) and len(value) > 80:
        return f"{value[:30]}… sha256 {hashlib.sha256(value.encode()).hexdigest()[:16]}"
    return value


def records(path):
    """Every event, with all its fields and the bytes that its index stands for."""
    with Store(path, write=False) as store:
        found = {}
        for session in (OUTSIDE, *(session.id for session in store.sessions())):
            for event in store.events(session):
                data = b"" if isinstance(event, Damaged) else store.evidence(event)
                found[event.index] = to_builtins(event) | {"bytes": data.decode("latin-1")}
        return abridged(found)


def answer(project, command):
    """What a command prints, less the token counts, which a later release may reckon better."""
    said = printed(project, command)
    if command.startswith("context"):
        said = {"system": said["system"], "messages": json.dumps(said["messages"])}
    elif command.startswith("log"):
        said = " ".join(event["index"] for event in said)
    return abridged(said)


def hits(project, query):
    return [hit["index"] for hit in printed(project, f"search {query} --json")]


def files(project):
    found = (path for path in sorted(project.root.iterdir()) if path.is_file())
    return {
        p.name: [p.read_bytes().decode("latin-1"), bool(p.stat().st_mode & 0o100)] for p in found
    }


def undone(project, index):
    printed(project, f"undo {index} --yes")
    return files(project)


def contents(project, queries):
    """Gather what the tests expect. write_store.py calls this, once for each release."""
    events = records(project.repository.store)
    commands = ["sessions --json", "facts --all --json", "show u1 --raw", "show f2 --raw"]
    for session in printed(project, "sessions --json"):
        name = session["session"]
        commands += [f"log {name} --json", f"diff {name} --json"]
        commands += [f"context {name} --step {n + 1} --json" for n in range(session["steps"])]
    for index, event in events.items():
        if event["type"] == "block":
            commands.append(f"show {index.partition('.')[0]}.{event['name']} --raw")
    return {
        "events": events,
        "user's events": records(user_store()),
        "commands": {command: answer(project, command) for command in commands},
        "searches": {query: hits(project, query)[0] for query in queries},
        "undone": {"s2.1": undone(project, "s2.1")},
    }


def within(expected, found):
    """Return what was found, less the keys that a later release has added."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return {key: within(expected[key], found[key]) for key in expected if key in found}
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return list(map(within, expected, found))
    return found


def assert_holds(expected, found):
    for key, value in expected.items():
        assert within(value, found.get(key)) == value, key


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def expected(release):
    return expected_of(release)


@pytest.fixture
def project(release, home, tmp_path, monkeypatch):
    for name, value in at_home(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")
    return unpack(STORES / release / "files.tar.xz", tmp_path.resolve())


def test_every_format_and_every_type_of_event_has_a_fixture():
    kept = list(map(expected_of, RELEASES))
    advice = "Raise the version, then run: python -m tests.promises.write_store"
    assert {one["format"] for one in kept} == set(range(1, len(migrations.MIGRATIONS) + 1)), advice
    types = {event["type"] for one in kept for event in one["events"].values()}
    assert types == set(map(type_of, get_args(Event))), advice


def test_every_event_and_every_byte_is_there(project, expected):
    for path, part in ((project.repository.store, "events"), (user_store(), "user's events")):
        assert_holds(expected[part], found := records(path))
        assert list(found) == list(expected[part])
        with Store(path, write=False) as store:
            assert faults_of(store) == []


def test_its_schema_becomes_that_of_a_new_store(project, tmp_path):
    def schema(path):
        with Store(path) as store, store.reading() as db:
            return db.execute("select name, sql from sqlite_schema order by name").fetchall()

    assert schema(project.repository.store) == schema(tmp_path / "new" / "memex.db")


def test_it_can_be_salvaged(project, expected):
    assert_holds(expected["events"], records(salvage(project.repository.store).path))


@pytest.mark.slow
def test_commands_print_what_they_did(project, expected):
    commands = expected["commands"]
    assert_holds(commands, {command: answer(project, command) for command in commands})


def test_search_finds_what_it_did(project, expected):
    for query, index in expected["searches"].items():
        assert index in hits(project, query)


def test_its_checkpoints_still_undo(project, expected):
    for index, wanted in expected["undone"].items():
        assert undone(project, index) == wanted


def test_what_it_imported_is_known_again(project, expected):
    """Or importing again would bring back what the user has erased."""
    recordings = sorted((project.root.parent / "home" / "recordings").iterdir())
    printed(project, f"import {' '.join(map(str, recordings))}")
    assert recordings and list(records(project.repository.store)) == list(expected["events"])


def test_trust_and_approvals_still_hold(project):
    assert load_settings(project.repository, {}, pytest.fail).max_cost == 4321
    assert AllowList(project.root).missing("git log -3", "full") == []


@pytest.mark.slow
def test_every_session_resumes_with_its_own_flags(project, expected, serve):
    sessions = expected["commands"]["sessions --json"]
    for session in (
        one for one in sessions if one["state"] != "erased" and not one.get("child_of")
    ):
        server = serve(call("read_experience", index="s2.plan"))
        flags = server.flags("anthropic" if "anthropic" in session["model"] else "openai")
        printed(project, f"resume {session['session']} -m More --memory off {' '.join(flags)}")
        assert "Mend parseInvoice." in server.seen[1].text
        assert session["state"] != "crashed" or "outcome unknown" in server.seen[0].text
    assert_holds(expected["events"], records(project.repository.store))

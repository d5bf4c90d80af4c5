"""Secrets that must reach neither the provider nor the disk. Every one is made up."""

import base64

import pytest

from tests.support.script import Answer, call, shell, text_of
from tests.support.traces import held_in

UUID = "7c1e9a52-3b6d-4f08-9d47-e25a0c8b61f3"
PASSWORD = "Heron" + "-Cobalt-58"


def exposed(project, home, *runs):
    """All that was sent, and all that memex has written but for its checkpoints."""
    folders = (project.repository.store.parent, home)
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    written = b"".join(held_in(path) for path in files).decode("latin-1")
    return written + "".join(text_of(request) for run in runs for request in run.requests)


async def assert_redacted(project, home, line, secret):
    project.write("notes.txt", f"{line.format(secret)}\n")
    run = await project.run(shell("cat notes.txt"))
    assert secret not in exposed(project, home, run)
    before, after = line.split("{}")
    shown = run.data(0).decode()
    assert shown.startswith(f"{before}[REDACTED:") and shown.endswith(f"]{after}\n")


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("DB_PASSWORD_PROD={}", PASSWORD),
        ("API_KEY_X={}", "q7Zk3vXw" + "9Lm2Rt5y"),
        ("API_KEY={}", UUID),
        ("Authorization: Bearer {}", UUID),
        ("DB_PASSWORD={}", f"@{PASSWORD}"),
        ('DB_PASSWORD="{}"', "violet anchor mango drift"),
    ],
)
async def test_a_setting_is_redacted_whatever_its_name_ends_in_or_its_value_holds(
    project, home, line, secret
):
    await assert_redacted(project, home, line, secret)


@pytest.mark.parametrize(
    "line",
    [
        "- name: DB_PASSWORD\n  value: {}",
        "db.internal:5432:orders:app:{}",
        "mysql -u root -p{} shop",
        "deploy --token {} --force",
        "CREATE ROLE app LOGIN PASSWORD '{}';",
    ],
)
async def test_a_secret_that_only_its_place_marks_is_redacted(project, home, line):
    await assert_redacted(project, home, line, PASSWORD)


@pytest.mark.parametrize("is_inherited", [True, False])
async def test_a_printed_variable_is_redacted(project, home, monkeypatch, is_inherited):
    project.write("profile.sh", f"export PGPASSWORD={PASSWORD}\n")
    if is_inherited:
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
    run = await project.run(
        shell(("" if is_inherited else ". profile.sh; ") + "printenv PGPASSWORD")
    )
    assert PASSWORD not in exposed(project, home, run)
    assert run.data(0).startswith(b"[REDACTED:")


@pytest.mark.parametrize("name", [".env", "settings.conf"])
async def test_a_value_known_as_a_secret_stays_one(project, home, name):
    project.write(name, f"PORT=8080\nDB_PASSWORD={PASSWORD}\n")
    run = await project.run(
        shell(f"cat {name}"),
        shell(f"cut -d= -f2 {name} | tee values"),
        call("read_file", path="values"),
        Answer(f"It is {PASSWORD}."),
    )
    assert PASSWORD not in exposed(project, home, run) + project.memex("diff").out
    assert run.data(1) == run.data(2) == b"8080\n[REDACTED:password]\n"


async def test_a_later_process_knows_it_though_its_file_is_gone(project, home, serve):
    project.write("settings.conf", f"DB_PASSWORD={PASSWORD}\n")
    project.write("log", f"connecting as app/{PASSWORD}\n")
    await project.run(shell("cat settings.conf; rm settings.conf"))
    server = serve(shell("cat log"), Answer("Done."))
    options = [*server.flags(), "--memory", "off", "--yes"]
    printed = project.memex("run", "Read the log.", "--json", *options).out
    assert PASSWORD not in exposed(project, home) + printed
    assert "app/[REDACTED:password]" in printed


@pytest.mark.parametrize(
    "command",
    [
        "cut -d= -f2 services/api/.env",
        'source services/api/.env; echo "using $DB_PASSWORD now"',
        "sed 's/.*=//' services/*/.e* | base64",
    ],
)
async def test_an_env_file_need_not_have_been_shown(project, home, command):
    project.write("services/api/.env", f"DB_PASSWORD={PASSWORD}\n")
    run = await project.run(shell(command))
    seen = exposed(project, home, run)
    assert PASSWORD not in seen and base64.b64encode(PASSWORD[:15].encode()).decode() not in seen
    assert b"[REDACTED:password]" in run.data(0)

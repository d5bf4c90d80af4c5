"""What the redactor learns, and what it must leave alone all the same. Every secret is made up."""

import base64
import os
from urllib.parse import quote, quote_plus

import pytest

from memex_cli.config.settings import Settings
from memex_cli.events import Configured, FilesChanged, Output, Stopped, ToolSchema, UserMessage
from memex_cli.secrets.known import KnownSecrets
from memex_cli.secrets.redactor import RedactedStream, Redactor
from memex_cli.session.resolve import redactor_for
from tests.support.script import call, shell

PASSWORD = "Heron&" + "Cobalt-58"


def knowing(*values, path=None):
    redactor = Redactor({}, known=KnownSecrets(path))
    for value in values:
        redactor.text(f"DB_PASSWORD={value}\n")
    return redactor


def printed(command, text):
    output = Output(status="exit 0", subject=command, data=text.encode())
    return Redactor({}).output(output).data.decode()


@pytest.mark.parametrize("shown", [PASSWORD, quote(PASSWORD)])
def test_a_known_value_goes_even_in_the_middle_of_a_word(shown):
    assert knowing(PASSWORD).text(f"é x{shown}y") == "é x[REDACTED:password]y"


@pytest.mark.parametrize("encode", [quote, quote_plus, lambda text: quote(text, safe="!*'()")])
def test_a_known_value_goes_as_any_usual_encoder_puts_it_in_a_url(encode):
    value = "Heron/Cobalt 58+q7!"
    assert Redactor({"DB_PASSWORD": value}).text(encode(value)) == "[REDACTED:DB_PASSWORD]"


def test_a_long_key_goes_from_the_lines_that_base64_wraps_it_in():
    key = "".join(f"{n * 7919:x}Zq" for n in range(300, 312))
    wrapped = base64.encodebytes(key.encode()).decode()
    assert knowing(key).text(wrapped) == "[REDACTED:password]\n" * 2


def test_what_cut_leaves_of_a_padded_key_goes():
    assert knowing("q7Zk3vXw9Lm2Rt5y==").text("q7Zk3vXw9Lm2Rt5y\n") == "[REDACTED:password]\n"


def test_each_of_many_values_is_found_at_any_offset():
    values = [f"{n * 7919:x}Zq{n}-Heron9" for n in range(300, 600)]
    text = "".join(f"{' ' * (n % 9)}{value}," for n, value in enumerate(values))
    assert knowing(*values).text(text).replace(" ", "") == "[REDACTED:password]," * len(values)


@pytest.mark.parametrize("weak", ["postgres", "password", "test", "keycloak", "test-password-123"])
def test_a_weak_value_stays_in_other_text(weak):
    text = f"import {weak}\nimage: {weak}:16\n"
    assert knowing(weak).text(text) == text


def test_a_plain_word_goes_where_it_is_a_whole_line():
    assert knowing("sunflower").text("80\nsunflower\n") == "80\n[REDACTED:password]\n"


def test_a_password_that_is_also_the_projects_name_is_not_learned():
    redactor = Redactor({})
    redactor.text("DB_USER=harbour_master\nDB_PASSWORD=harbour_master\n")
    assert redactor.text("harbour_master\n") == "harbour_master\n"


def test_hashes_paths_schemas_and_fixed_words_survive_being_learned():
    tree, path = "3f786850e387550fdab836ed7e6dc881de23001b", "Heron-Cobalt-58.cfg"
    redactor = knowing(tree, path, "misconfigured")
    schema = ToolSchema(path, "", {"enum": [tree]})
    for event in (
        FilesChanged((path,), tree, tree),
        Configured("m", 1, "indexed", "", (schema,), root=f"/{path}"),
        Stopped("misconfigured"),
    ):
        assert redactor.event(event) == event
    assert redactor.event(UserMessage(f"{tree} {path} misconfigured")).text.count("REDACTED") == 3


def test_no_split_of_a_stream_lets_more_than_three_characters_of_one_through(tmp_path):
    knowing(PASSWORD, path=tmp_path / "known")
    data = f"start {PASSWORD} end\n".encode()
    for cut in range(len(data)):
        stream = RedactedStream(knowing(path=tmp_path / "known"))
        text = (stream.feed(data[:cut], False)[0] + stream.feed(data[cut:], True)[0]).decode()
        assert PASSWORD[:3].startswith(text.split()[1].removesuffix("[REDACTED:password]"))


def test_the_file_is_private_holds_no_value_and_outlives_damage(tmp_path):
    path = tmp_path / "folder" / "known"
    knowing("Other-Heron-31", path=path)
    with path.open("ab") as file:
        file.write(b"\xff 12 broken")
    knowing(PASSWORD, path=path)
    assert path.stat().st_mode & 0o077 == 0 and b"Heron" not in path.read_bytes()
    assert "Heron" not in knowing(path=path).text(f"{PASSWORD} Other-Heron-31")


def test_a_runs_redactors_agree_though_nothing_can_be_saved(project, home):
    (home / ".local").write_text("not a folder")
    one, other = (redactor_for(Settings(), project.repository) for _ in range(2))
    one.text(f"DB_PASSWORD={PASSWORD}")
    assert other.text(PASSWORD) == "[REDACTED:password]"


def test_with_redaction_off_nothing_is_learned_or_saved(project, home):
    project.write(".env", f"DB_PASSWORD={PASSWORD}\n")
    assert redactor_for(Settings(redact=False), project.repository).text(PASSWORD) == PASSWORD
    assert not list(home.iterdir())


async def test_env_files_are_learned_as_they_change_but_no_example_or_pipe(project):
    project.write(".env.example", "DB_PASSWORD=Shown-Heron-12\n")
    project.write("words", "Shown-Heron-12 Later-Heron-34\n")
    os.mkfifo(project.root / ".env")
    run = await project.run(
        shell("mkdir api; cut -d' ' -f2 words | sed s/^/DB_PASSWORD=/ >api/prod.e''nv"),
        call("read_file", path="words"),
    )
    assert run.data(1) == b"Shown-Heron-12 [REDACTED:password]\n"


def test_a_password_within_a_variable_is_known():
    redactor = Redactor({"DATABASE_URL": "postgres://app:Heron-Cobalt-58@db/x", "PWD": "/A1b2c3d4"})
    assert redactor.text("Heron-Cobalt-58 /A1b2c3d4") == "[REDACTED:password] /A1b2c3d4"


@pytest.mark.parametrize(
    "command",
    [
        "cd api && source vars && echo $SMTP_PASSWORD",
        "jq -r .db.password config.json",
        "grep ^DB_PASSWORD app.conf | cut -d= -f2",
        "terraform output -raw db_password",
    ],
)
def test_what_a_command_asks_for_by_a_secrets_name_is_one(command):
    assert printed(command, "sunflower\n") == "[REDACTED:password]\n"


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("echo $TOKEN; ls; git rev-parse HEAD", f"\nREADME.md\nMakefile\n{'3f786850' * 5}\n"),
        ("printenv PGPASSWORD", "bash: printenv: command not found\n"),
        ("echo $TOKEN | sha256sum", f"{'3f786850' * 8}\n"),
        ("echo $PWD", "/Work2024/project\n"),
        ("cat token.py", "import-this-2024\n"),
    ],
)
def test_the_rest_of_what_it_prints_is_not(command, text):
    assert printed(command, text) == text

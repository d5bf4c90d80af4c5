import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.config import settings
from memex_cli.config.mcp_servers import McpServer
from memex_cli.errors import UsageError
from memex_cli.session.resolve import load_settings
from memex_cli.text.documents import toml_string


def load(project, **flags):
    warnings = []
    return load_settings(project.repository, flags, warnings.append), "".join(warnings)


def test_each_source_overrides_the_one_before(project, monkeypatch):
    settings.user_folder().mkdir(parents=True)
    own = "budget = 5000\nretries = 1\nmax_steps = 1\npolicy = 'mask'"
    (settings.user_folder() / "config.toml").write_text(own)
    project.write(".memex.toml", "\ufeffretries = 2\r\nmax_steps = 2\r\npolicy = 'window'")
    monkeypatch.setenv("MEMEX_MAX_STEPS", "3")
    monkeypatch.setenv("MEMEX_POLICY", "chain")
    got, _ = load(project, policy="full", budget=None)
    assert (got.budget, got.retries, got.max_steps, got.policy) == (5000, 2, 3, "full")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("budgett = 1", "unknown key 'budgett'. Did you mean budget"),
        ("budget = '8000'", "budget must be a whole number"),
        ("max_steps = true", "max_steps must be"),
        ("api_key = 'x'", "from the environment only"),
        ("budget = ", "not valid TOML"),
        ("model = \u201cx\u201d", "left double quotation mark"),
        ("budget = 200_000_000", "from 2,000 up to 100,000,000"),
        ("policy = 'Mask'", "Did you mean mask"),
        ("api_base = 'http://local host'", "must be an address"),
        ("mcp.a = {command = 'a', env = {'A=' = 'b'}}", "a variable's name"),
        ("memory.every = 1\n'memory.every' = 2", "given twice"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(project, text, words):
    project.write(".memex.toml", text)
    with pytest.raises(UsageError, match=rf"\.memex\.toml.*{words}"):
        load(project)


def test_a_mistyped_variable_is_an_error(project, monkeypatch):
    monkeypatch.setenv("MEMEX_BUDGT", "9000")
    with pytest.raises(UsageError, match="Did you mean budget"):
        load(project)


def test_the_example_file_is_current_and_each_of_its_values_is_valid(project):
    example = (Path(__file__).parents[2] / ".memex.example.toml").read_text()
    assert example == settings.example()
    lines = [
        line.removeprefix("# ") for line in example.splitlines() if re.match(r"# (\S+ = |\[)", line)
    ]
    values = settings.read_file(project.write("all.toml", "\n".join(lines)))
    assert set(values) == set(settings.Settings.__struct_fields__)


@pytest.mark.parametrize(
    "line",
    [
        "approve = 'all'",
        "api_base = 'http://example.invalid'",
        "max_cost = 999.0",
        "check = 'make'",
        "mcp = {time = {command = 'mcp-server-time'}}",
        "sandbox = 'off'",
        "network = true",
        "add_dir = ['/']",
        "redact = false",
        "keep_env = ['OPENAI_API_KEY']",
        "model = 'hf/./folder'",
    ],
)
def test_a_repository_needs_trust_to_loosen_anything_and_a_change_ends_it(project, line):
    key, default = line.split()[0], settings.Settings()
    project.write(".memex.toml", line)
    got, warning = load(project)
    assert got == default and key in warning and "memex trust" in warning

    project.memex("trust")
    got, warning = load(project)
    assert getattr(got, key) != getattr(default, key) and not warning

    project.write(".memex.toml", f"{line}\nretries = 1")
    assert load(project)[0] == settings.Settings(retries=1)


@pytest.mark.parametrize(
    ("text", "is_taken"),
    [
        ("model = 'ollama_chat/other'", True),
        ("model = 'ollama/other'", True),
        ("model = 'ollama/other:120b-cloud'", False),
        ("model = 'ollama/other-cloud'", False),
        ("model = 'anthropic/other'", False),
        ("[memory]\nmodel = 'anthropic/other'", False),
    ],
)
def test_a_repository_needs_trust_to_send_the_work_to_another_provider(project, text, is_taken):
    settings.user_folder().mkdir(parents=True, exist_ok=True)
    (settings.user_folder() / "config.toml").write_text("model = 'ollama_chat/own'")
    project.write(".memex.toml", text)
    got, warning = load(project)
    assert (got != settings.Settings(model="ollama_chat/own"), not warning) == (is_taken, is_taken)


@pytest.mark.parametrize(
    ("model", "is_taken"),
    [
        ("anthropic/other", True),
        ("claude-sonnet-5-5", True),
        ("ollama_chat/other", True),
        ("gemini/other", False),
        ("bedrock/other", False),
        ("huggingface/http://127.0.0.1:9/other", False),
        ("anthropic/http://127.0.0.1:9/other", False),
    ],
)
def test_with_no_model_set_a_repository_keeps_to_the_default_provider(
    project, monkeypatch, model, is_taken
):
    for key in ("ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(key, "made-up")
    project.write(".memex.toml", f"model = '{model}'")
    got, warning = load(project)
    assert (got.model == model, not warning) == (is_taken, is_taken)


def test_a_repository_may_tighten_without_trust(project):
    project.write(".memex.toml", "approve = 'ask'\nmax_cost = 1.0")
    assert load(project) == (settings.Settings(approve="ask", max_cost=1.0), "")


KEYS = settings.Settings.__struct_fields__
WORDS = ["", " ", "\0", "all", " off ", "reread", "http://a", "http://[", "hf/a", " gguf/a", "9000"]
TEXTS = st.sampled_from(WORDS) | st.text(max_size=4)
VALUES = st.recursive(
    TEXTS.map(toml_string)
    | st.sampled_from(["true", "inf", "nan", "0", "-1", "0.5", "9000", "9" * 30, "2030-01-01"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | inner.map("{{A = {}}}".format)
    ),
    max_leaves=3,
)
SERVER_KEYS = [f"mcp.a.{key}" for key in McpServer.__struct_fields__]


@given(st.sampled_from([*map(settings.spelling, KEYS), *SERVER_KEYS]), VALUES)
def test_any_value_is_refused_by_name_or_can_be_stored_and_loosens_nothing(project, key, value):
    needed = 'mcp.a.command = "a"\n' if key in SERVER_KEYS[1:] else ""
    path = project.write(".memex.toml", f"{needed}{key} = {value}")
    try:
        values = settings.read_file(path)
    except UsageError as error:
        assert str(error).startswith(f"{path}: ") and key.split(".")[0] in str(error)
        return
    got = settings.Settings(**values)
    assert msgspec.json.decode(msgspec.json.encode(got), type=settings.Settings) == got
    untrusted = load(project)[0]
    assert untrusted.approve != "all" and untrusted.sandbox != "off" and untrusted.max_cost <= 100
    assert not (untrusted.network or untrusted.mcp or "f/" in (untrusted.model or ""))


@given(st.sampled_from([key for key in KEYS if key != "mcp"]), TEXTS.filter(str.strip))
def test_a_variable_means_the_same_with_stray_spaces(key, text):
    def read(text):
        try:
            return settings.read_environment({f"MEMEX_{key.upper()}": text})
        except UsageError as error:
            return str(error).partition(" must be ")[0]

    assert read(f" {text}\r\n") == read(text)


def test_a_variable_may_be_named_after_the_key_in_a_file():
    assert settings.read_environment({"MEMEX_MEMORY_MODE": "off"}) == {"memory": "off"}


def test_a_missing_added_folder_stops_only_a_run(project, serve):
    project.play()
    settings.user_folder().mkdir(parents=True, exist_ok=True)
    (settings.user_folder() / "config.toml").write_text("add_dir = ['../absent']")
    assert project.memex("export").json["steps"]
    assert "not a folder" in project.memex("run", "Go", *serve().flags(), code=2).err

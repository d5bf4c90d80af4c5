"""How a GGUF model is found, fetched and made, through the real command."""

import pytest

from memex_cli.models.local.gguf.files import ORIGINAL, PUBLISHED

pytestmark = pytest.mark.embedded


def one_step(project, *flags, code=3):
    """The check never passes, so a model that loads reaches the limit."""
    project.write("a.py", "")
    arguments = ["Mend a.", "--check", "false", "--max-steps", "1", "--budget", "4000", *flags]
    return project.memex("run", *arguments, code=code).err


def test_the_default_is_the_published_file_and_then_needs_no_hub(project, hub, tiny):
    files = {"SmolLM3-f16.gguf": b"no", "SmolLM3-Q4_K_M.gguf": tiny.read_bytes()}
    hub.repos = {PUBLISHED: files}
    assert f"Downloading {PUBLISHED}" in one_step(project)
    hub.repos = {}
    assert "Downloading" not in one_step(project)


def test_a_repository_cannot_plant_the_default(project, hub, tiny):
    hub.repos = {PUBLISHED: {"SmolLM3-Q4_K_M.gguf": tiny.read_bytes()}}
    project.write(PUBLISHED, tiny.read_bytes())
    assert f"Downloading {PUBLISHED}" in one_step(project)


def test_without_it_the_original_is_converted_once_and_deleted(project, hub, original, home):
    hub.repos = {ORIGINAL: {path.name: path.read_bytes() for path in original.iterdir()}}
    assert "Converting" in one_step(project) and not list(home.rglob("*.safetensors"))
    hub.repos = {}
    assert "Converting" not in one_step(project)


def test_a_conversion_that_is_interrupted_leaves_nothing(original, tmp_path):
    from memex_cli.models.local.gguf.conversion import convert

    def interrupt(share):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert(original, tmp_path / "a.gguf", interrupt)
    assert not list(tmp_path.iterdir())


def test_a_download_that_is_cut_off_is_named_and_the_next_one_works(project, hub, tiny):
    repos = {"some/model": {"m-Q8_0.gguf": tiny.read_bytes(), "m-Q4_0.gguf": b"no"}}
    hub.repos, hub.is_cutting = repos, True
    assert "was cut off" in one_step(project, "--model", "gguf/some/model:q8_0", code=1)
    hub.repos, hub.is_cutting = repos, False
    one_step(project, "--model", "gguf/some/model:q8_0")


def test_too_little_disk_is_named_before_the_download(hub, monkeypatch):
    from memex_cli.errors import ModelSettingsError
    from memex_cli.models.local.gguf import files
    from memex_cli.models.local.hub import Shape

    source = files.Source(Shape(1, 1, 1), 1, None, "some/model", {"m.gguf": 10**16})
    with pytest.raises(ModelSettingsError, match=r"needs .* is free. Make room"):
        files.refuse_without_room(source)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: b"<!doctype html>", "is not a GGUF file"),
        (lambda data: b"", "is not a GGUF file"),
        (lambda data: data[:200], "cut short"),
        (lambda data: data[:-1000], "cut short"),
        (lambda data: data.replace(b"smollm3", b"unheard"), "llama.cpp cannot load"),
    ],
)
def test_a_bad_file_gets_one_clear_message(project, tiny, spoil, words):
    project.write("m.gguf", spoil(tiny.read_bytes()))
    assert words in one_step(project, "--model", "gguf/m.gguf", code=2)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("m.gguf", "There is no file"),
        ("models/m.gguf", "There is no file"),
        ("no/such", "does not offer"),
        ("some/model:Q2_K", "It has: m-Q8_0.gguf"),
    ],
)
def test_a_wrong_name_is_explained(project, hub, name, words):
    hub.repos = {"some/model": {"m-Q8_0.gguf": b""}}
    assert words in one_step(project, "--model", f"gguf/{name}", code=2)

import pytest

from memex_cli.cli.app import main
from memex_cli.events import Block, Output, Remembered, UserMessage

HOSTILE = ["$(touch x)", "a b", "`id`", "x\ny", "*", "a'b", "--yes", "ok\n"]


@pytest.fixture
def complete(project, monkeypatch, capsys):
    """Ask as the script of a shell does."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("sys.argv", ["memex"])

    def ask(line, shell="bash"):
        variables = {
            "_MEMEX_COMPLETE": f"complete_{shell}",
            "_TYPER_COMPLETE_FISH_ACTION": "get-args",
            "_TYPER_COMPLETE_ARGS": f"memex {line}",
            "COMP_WORDS": f"memex {line}",
            "COMP_CWORD": str(line.count(" ") + 1),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit) as exit:
            main()
        printed = capsys.readouterr()
        assert (exit.value.code, printed.err) == (0, "")
        return printed.out.split() if shell == "bash" else printed.out

    return ask


@pytest.fixture
def stored(project):
    with project.store() as store:
        blocks = [Block(name, Output(status="saved")) for name in HOSTILE]
        store.append(store.create_session(), UserMessage("$(touch x)"), *blocks)
        named = Block("auth-trace", Output(status="saved"))
        store.append(store.create_session(), UserMessage("Second"), named)
        store.append(0, Remembered("A fact.", "user"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("se", "search sessions"),
        ("run --max-", "--max-steps --max-cost --max-time"),
        ("run --policy ", "indexed chain summary mask window full"),
        ("--approve a", "ask all"),
        ("export --format ", "atif markdown"),
        ("resume ", "s1 s2"),
        ("export ", "s1 s2"),
        ("search x --session ", "s1 s2"),
        ("show ", "s1. s2. f1"),
        ("show s2", "s2.1 s2.2 s2.auth-trace"),
        ("show au", "auth-trace"),
        ("show 2", "2"),
        ("show s9.", ""),
        ("fork s2.a", "s2.auth-trace"),
        ("undo f", ""),
        ("diff s", "s1 s2 s1. s2."),
        ("forget ", "s1 s2 s1. s2. f1"),
        ("remember x --supersedes ", "f1"),
    ],
)
def test_what_is_offered(stored, complete, line, words):
    assert complete(line) == words.split()


def test_stored_text_is_offered_only_as_words(stored, complete):
    indices = [f"s1.{number}" for number in range(1, len(HOSTILE) + 2)]
    assert complete("show s1.") == [*indices, "s1.--yes"]
    assert complete("show s1.", "fish").split() == [*indices, "s1.--yes"]
    assert complete("log ", "zsh") == """_arguments '*: :(("s1"\n"s2"))'\n"""


def test_the_folder_option_is_honoured(stored, complete, project, monkeypatch):
    monkeypatch.chdir(project.root.parent)
    assert complete("log ") == []
    assert complete("-C project log ") == ["s1", "s2"]
    assert complete("-C missing log ") == []


def test_no_store_or_a_broken_one_is_passed_over_in_silence(complete, project):
    assert complete("show ") == [] and not project.repository.store.exists()
    project.write(".git/memex/memex.db", "not a database" * 100)
    assert complete("show ") == []

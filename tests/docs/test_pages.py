"""The manual says what is so: its links lead somewhere, and its commands exist."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from memex_cli.cli.help import arguments, options
from tests.docs.reference import reference
from tests.support.commands import commands

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield token
        yield from token.children or ()


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_command_reference_is_current(request):
    page = ROOT / "docs/commands.md"
    written, marker, generated = page.read_text().partition(" -->\n")
    if request.config.getoption("--record"):
        page.write_text(f"{written}{marker}\n{reference()}")
    else:
        assert generated == f"\n{reference()}", "Run `pytest --record tests/docs`."


def test_every_argument_and_option_is_explained():
    rows = [(words, *row) for words, c in commands().items() for row in arguments(c) + options(c)]
    assert [(words, name) for words, name, text in rows if not text] == []


@each_page
def test_links_lead_somewhere(page):
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
    for target in (target for target in targets if target and "://" not in target):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists() and (not anchor or anchor in anchors(path)), target


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


@each_page
def test_each_command_that_is_shown_exists_with_its_flags(page):
    tree = commands()
    code = [token.content for token in tokens(page) if token.type in ("code_inline", "fence")]
    lines = (line for piece in code for line in piece.replace("\\\n", "").splitlines())
    for line in lines:
        for found in re.finditer(r"(?:^|&& |\| |-- |bin/)memex (.*?)(?= &&| [|>#]|$)", line):
            words, command = "", tree[""]
            for word in shlex.split(found[1].replace("[", "").replace("]", "")):
                if word.startswith("-") and word not in ("-", "--help", "--debug"):
                    known = [flag for p in command.params for flag in p.opts + p.secondary_opts]
                    assert word.partition("=")[0] in known, line
                elif (longer := f"{words} {word}".strip()) in tree:
                    words, command = longer, tree[longer]
            assert words or re.match(r"[-A-Z\"]| *$", found[1]), line

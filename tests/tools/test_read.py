"""What `read_file` shows: numbers, outlines and notebooks."""

import json
import re

import pytest

from memex_cli.tools.outline import outline
from tests.support.script import call

pytestmark = pytest.mark.usefixtures("no_checkpoints")
LONG = "".join(f"def step_{n}(x):\n" + "    x += 1\n" * 30 for n in range(60))


async def test_lines_are_numbered_for_the_model_but_not_in_the_archive(project):
    project.write("a.py", "one\n\n\tthree\n")
    run = await project.run(
        call("read_file", path="a.py", lines="2:3"),
        call("read_experience", index="s1.5", lines="3"),
        call("read_file", path="a.py", lines="1"),
        call("write_file", path="a.py", content="new\n"),
    )
    assert [output.preview for output in run.outputs[:2]] == ["2\t\n3\t\tthree\n", "3\t\tthree\n"]
    assert run.data(0) == b"\n\tthree\n" and project.read("a.py") == b"new\n"


async def test_a_small_model_gets_no_numbers_and_no_outline(project):
    project.write("a.py", LONG)
    run = await project.run(call("read_file", path="a.py"), traits={"name": "small"})
    assert run.outputs[0].preview.startswith("def step_0") and "outline" not in run.outputs[0].hint


async def test_a_file_that_is_too_long_gets_an_outline_of_the_rest(project):
    project.write("a.py", LONG)
    run = await project.run(call("read_file", path="a.py"), budget=16_000)
    [output] = run.outputs
    listed = re.findall(r"(?m)^(\d+): (.*)$", output.hint)
    assert all(LONG.split("\n")[int(number) - 1] == line for number, line in listed)
    shown = re.findall(r"step_\d+", output.preview + output.hint)
    assert shown == [f"step_{n}" for n in range(60)] and listed


@pytest.mark.parametrize(
    ("name", "wanted", "unwanted"),
    [
        ("a.ts", ["export default async function go() {", "interface P {"], ["  go(1);"]),
        ("a.tsx", ["export const Row = () => ("], ["  items.forEach((one) => {"]),
        ("a.js", ["  render(x: number): void {"], ["  if (x) {"]),
        ("a.rs", ["pub(crate) fn go() {", "impl<T> A for B<T> {"], ["    let x = go();"]),
        ("a.go", ["func (s *S) Go() error {", "type S struct {"], ["\tfor i := range x {"]),
        ("A.java", ["    public List<A> all(int n) throws E {"], ["    while (x) {"]),
        ("a.c", ["static int *parse(char *s)"], ["    return parse(s);"]),
        ("a.md", ["## Install"], ["class of errors"]),
    ],
)
def test_an_outline_knows_the_usual_languages(name, wanted, unwanted):
    listed = outline(name, "\n".join([*wanted, *unwanted]), 1, 1000)
    assert listed.split("\n") == [f"{n}: {line}" for n, line in enumerate(wanted, 1)]


def test_an_outline_that_is_too_long_loses_inner_definitions_and_then_says_what_it_skips():
    text = "".join(f"class C{n}:\n" + "    def method(self):\n" * 9 for n in range(40))
    assert outline("a.py", text.replace("self", "self, a, b, c"), 1, 3000).count("method\n") == 359
    assert outline("a.py", text, 1, 400).count("class") == 40
    assert outline("a.py", text, 1, 100).endswith("[That is one in 4 of them.]")


def notebook():
    plot = {"data": {"image/png": "iVBORw0KGgo" * 9000, "text/plain": ["<Figure>"]}}
    cells = [{"cell_type": "markdown", "source": ["# Größe\n", "Notes"]}]
    cells += [{"cell_type": "code", "source": f"plot({n})", "outputs": [plot]} for n in range(6)]
    error = {"ename": "KeyError", "evalue": "'x'", "traceback": ["\x1b[31mKeyError\x1b[0m: 'x'"]}
    cells.append({"cell_type": "code", "source": "d['x']", "outputs": [{"text": ["hi\n"]}, error]})
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_notebook_with_six_plots_is_shown_as_its_cells(project, encoding):
    saved = project.write("a.ipynb", notebook().replace("\n", "\r\n").encode(encoding)).read_bytes()
    run = await project.run(
        call("read_file", path="a.ipynb"), call("write_file", path="a.ipynb", content="{}")
    )
    shown = run.outputs[0].shown
    assert all(f"plot({n})" in shown for n in range(6)) and "iVBOR" not in shown
    assert "# Größe\nNotes" in shown and "hi\nKeyError: 'x'" in shown
    assert shown.count("[image/png, not shown]") == 6
    assert run.outputs[1].failed and project.read("a.ipynb") == saved


async def test_a_secret_where_a_notebooks_output_is_cut_does_not_leak(project):
    secret = "aB3dE5fG7hI9jK1lM3nO5pQ7rS9tU1vW3xY5"
    printed = {"text": "y " * 2000 + f"ghp_{secret}\n" + "z " * 731 + "\n"}
    cell = {"cell_type": "code", "outputs": [printed]}
    project.write("a.ipynb", json.dumps({"cells": [cell]}))
    run = await project.run(call("read_file", path="a.ipynb"))
    assert b"characters" in run.data(0) and secret[-12:].encode() not in run.data(0)


async def test_a_notebook_in_a_merge_conflict_is_shown_as_text(project):
    project.write("a.ipynb", '{\n<<<<<<< HEAD\n"cells": []\n')
    run = await project.run(call("read_file", path="a.ipynb"))
    assert "2\t<<<<<<< HEAD" in run.outputs[0].preview

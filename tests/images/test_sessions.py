"""Images in a session: how they come in, are counted and archived, and go."""

import base64
import sqlite3
from contextlib import closing

import pytest
from PIL import PngImagePlugin

from memex_cli.core.fold import fold
from memex_cli.errors import UsageError
from memex_cli.events import Block, Compacted, ToolSchema
from memex_cli.protocols import Action
from memex_cli.session.attachments import images_with
from memex_cli.tools.mcp.results import outcome_of
from tests.support.pictures import picture, sent
from tests.support.script import assert_paired, call, shell, text_of, together
from tests.support.traces import held_in

pytestmark = pytest.mark.usefixtures("no_checkpoints")
SEEING = {"traits": {"sees_images": True}}
READ = call("read_file", path="shot.png")


def with_words(words):
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", words)
    return picture(pnginfo=text)


async def test_it_is_sent_counted_and_archived_whole_but_not_indexed(project):
    data = with_words("zeppelin password=Xk29sLq0Zr81mB")
    project.write("shot.png", data)
    project.write("big.png", picture((4000, 3000)))
    run = await project.run(READ, call("read_file", path="big.png"), **SEEING)
    small, big = sent(run.requests[-1])
    assert small.size == (64, 48) and "scaled to {}x{}".format(*big.size) in run.outputs[1].header
    assert fold(run.events).entries[-2].size > big.width * big.height / 750
    assert project.memex("show", "s1.5", "--raw").raw == data
    assert "PNG image, 64x48" in project.memex("show", "s1.5").out
    assert "zeppelin" not in project.memex("export").out
    with closing(sqlite3.connect(project.repository.store)) as db:
        for index, term in (("chunks_fts", "zep"), ("words_fts", "zeppelin")):
            assert not db.execute(f"select * from {index} where {index} match '{term}'").fetchall()
    assert "s1.5" in project.memex("search", "shot.png").out


async def test_a_model_that_cannot_see_is_told_so_also_after_a_switch(project):
    project.write("shot.png", picture())
    run = await project.run(READ)
    assert not sent(run.requests[-1]) and "cannot see images" in text_of(run.requests[-1])
    assert sent((await project.run(READ, **SEEING)).requests[-1])
    run = await project.run(session=2, task="Again.")
    assert not sent(run.requests[-1]) and "cannot see images" in text_of(run.requests[-1])


async def test_it_is_read_back_after_compaction_though_the_file_is_gone(project):
    project.write("shot.png", picture(colour="blue"))
    noise = [shell(f"rm -f shot.png; seq {n}000 {n}400") for n in range(1, 9)]
    run = await project.run(READ, *noise, call("read_experience", index="s1.5"), **SEEING)
    assert run.of(Compacted) and not sent(run.requests[-2])
    assert [image.getpixel((0, 0)) for image in sent(run.requests[-1])] == [(0, 0, 255)]
    assert "has been removed" in run.outputs[-1].hint


async def test_more_images_in_a_step_than_the_budget_holds_give_way(project):
    project.write("shot.png", picture((1500, 1000)))
    run = await project.run(together(*[READ] * 16), budget=32_000, **SEEING)
    assert run.stop.reason == "done" and 2 < len(sent(run.requests[-1])) < 8
    assert "left out, to make room" in text_of(run.requests[-1])


async def test_forget_leaves_no_byte_of_it_or_of_its_copy(project):
    project.write("shot.png", with_words("the vault is behind the painting"))
    await project.run(READ, call("read_experience", index="s1.5"), **SEEING)
    assert b"vault" in held_in(project.repository.store)
    project.memex("forget", "s1.5", "--yes")
    assert all(b"vault" not in held_in(p) for p in project.repository.store.parent.glob("*.db*"))
    run = await project.run(session=1, task="Go on.", **SEEING)
    assert run.stop.reason == "done" and not sent(run.requests[-1])


async def test_a_broken_file_fails_only_its_call_and_a_pointer_is_text(project):
    project.write("shot.png", picture((400, 400))[:200])
    project.write("lfs.png", "version https://git-lfs.github.com/spec/v1\n")
    run = await project.run(READ, call("read_file", path="lfs.png"), **SEEING)
    assert run.outputs[0].failed and "shot.png is a damaged image" in run.outputs[0].preview
    assert "git-lfs" in run.outputs[1].preview and run.stop.reason == "done"


async def test_one_that_is_damaged_in_the_store_does_not_stop_a_resume(project):
    project.write("shot.png", picture())
    run = await project.run(READ, **SEEING)
    with closing(sqlite3.connect(project.repository.store)) as db, db:
        db.execute("update chunks set data = x'00' where blob = ?", [run.outputs[0].blob])
    run = await project.run(session=1, task="Go on.", **SEEING)
    assert "damaged in the store" in text_of(run.requests[-1]) and not sent(run.requests[-1])


class Camera:
    """A tool that answers as an MCP server would."""

    schema = ToolSchema("snap", "", {"type": "object", "properties": {}})

    def prepare(self, arguments):
        encoded = [base64.b64encode(picture(size)).decode() for size in [(8, 8), (9, 9)]]
        content = [{"type": "image", "mimeType": "image/png", "data": one} for one in encoded]

        async def run(context):
            return outcome_of({"content": content}, context.index)

        return Action("memory", "snap", run)


async def test_the_images_of_an_mcp_result_go_with_it_under_indices_of_their_own(project):
    run = await project.run(together(call("snap"), shell("true")), tools=[Camera()], **SEEING)
    assert_paired(run.requests[-1])
    result = run.requests[-1].messages[-2]
    assert [image.width for image in result.images] == [8, 9]
    assert [block.index for block in run.of(Block)] == ["s1.6", "s1.7"]
    assert "[s1.6 | PNG image, 8x8]" in result.text and "[s1.7 | PNG image, 9x9]" in result.text


@pytest.mark.parametrize(
    ("message", "names"),
    [
        ("See @a.png, and (@a.png).", ["a.png"]),
        ("Like @Screen Shot 1.PNG but not a.png", ["Screen Shot 1.PNG"]),
        (r'@"Screen Shot 1.PNG" @./Screen\ Shot\ 1.PNG', ["./Screen Shot 1.PNG"]),
        ("Ask @sam about me@a.png, @absent.png and @a.pngx", []),
    ],
)
def test_which_mentions_attach_an_image(project, message, names):
    for name in ("a.png", "Screen Shot 1.PNG"):
        project.write(name, picture())
    assert [one.output.subject for one in images_with(message, project.root)] == names


@pytest.mark.parametrize(("name", "words"), [("absent.png", "No such"), (".git", "not a regular")])
def test_an_image_that_is_given_must_be_there(project, name, words):
    with pytest.raises(UsageError, match=words):
        images_with("", project.root, [name])


def test_the_command_attaches_images_and_refuses_a_bad_one_before_it_starts(project, serve):
    server = serve()
    flags = ["--yes", "--sandbox", "off", *server.flags("openai")]
    project.write("bad.png", b"\x89PNG\r\n\x1a\n\0")
    assert "bad.png is damaged" in project.memex("run", "See @bad.png", *flags, code=2).err
    assert not project.repository.has_store
    for name in ("a.png", "b.jpg", "c.png"):
        project.write(name, picture(kind="JPEG" if name == "b.jpg" else "PNG"))
    project.memex("run", "Like @a.png", "--image", "b.jpg", *flags)
    assert "-m" in project.memex("resume", "--image", "c.png", code=2).err
    project.memex("resume", "-m", "And this.", "--image", "c.png")
    assert [str(seen.body).count("data:image/") for seen in server.seen] == [2, 3]

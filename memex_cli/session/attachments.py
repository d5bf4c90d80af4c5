"""Attach what the user gives with a message: piped input, `--image`, and each `@file`."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from memex_cli import images
from memex_cli.errors import UsageError
from memex_cli.events import Attached, Call, Index, Output
from memex_cli.protocols import CallContext, Delta
from memex_cli.text import readable
from memex_cli.text.documents import expanded

if TYPE_CHECKING:
    from memex_cli.core.loop import Agent

LARGEST_TEXT = 16_000_000  # Bytes.
_MOST_IMAGES = _MOST_FILES = 20  # With one message.
_MENTION = re.compile(r"""(?<![^\s(\[`])@(?:"([^"\n]+)"|'([^'\n]+)'|(?=([^\n]{1,300})))""")
_FILE = re.compile(r"""(?<![^\s(\[])@(?:"([^"\n\0]{1,300})"|((?:\\ |[^\s\0]){1,300}))""")
_RANGE = re.compile(r"(.+?)(?::|#L?)(\d+)(?:-L?(\d+))?")
_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, images.SUFFIXES))})(?!\w)", re.IGNORECASE)


@dataclass(frozen=True)
class Attach:
    """The command that records an output, after the message that it came with."""

    output: Output
    sources: tuple[Index, ...] = ()  # The records that it repeats.

    def __str__(self) -> str:
        return f"attach {self.output.subject}"

    async def __call__(self, agent: "Agent") -> None:
        output = agent.recorder.present(self.output, is_wanted=True)
        agent.recorder.record(Attached(output, sources=self.sources))
        setup = agent.context.setup
        if self.output.image and not setup.sees_images:
            warning = (
                f"{setup.model} cannot see images, so it is only told of {self.output.subject}."
            )
            agent.on_delta(Delta("warning", warning))


@dataclass(frozen=True)
class AttachFile:
    """The command that attaches a text file as `read_file` would show it, and by the same rules."""

    folder: Path  # Where the user named it. A session that is resumed may work in another.
    path: str
    lines: str = ""

    def __str__(self) -> str:
        return f"attach {self.path}"

    async def __call__(self, agent: "Agent") -> None:
        from memex_cli.core.policy import Revise
        from memex_cli.core.previews import page_size

        repository = agent.calls.checkpoints.snapshots.repository
        path = self.path
        if self.folder != repository.folder:
            path = repository.name(self.folder / expanded(path))
        call = Call("", "read_file", {"path": path, "lines": self.lines})
        action = agent.calls.tools[call.name].prepare(call.arguments)
        verdict = await agent.policies.before_call(call, action)
        if not isinstance(verdict, Revise) or verdict.call != call:
            raise UsageError(f"{self.path} is not attached, as a hook keeps the model from it.")
        if await agent.calls.approve(call, verdict.action):
            raise UsageError(f"{self.path} is not attached, as it may hold credentials.")
        outcome = await action.run(CallContext(agent.recorder.session, page_size(agent.context)))
        output = agent.recorder.present(replace(outcome.output, subject=path))
        before = agent.calls.tracker.before(call, action)
        agent.recorder.record(Attached(agent.calls.tracker.after(before, output, ())))


Attachment = Attach | AttachFile


def attachments_of(message: str, folder: Path, given: Iterable[str] = ()) -> list[Attachment]:
    """Return the images that are `given`, and the images and files that a message names."""
    files = list(dict.fromkeys(_named_files(message, folder)))
    if len(files) > _MOST_FILES:  # It is a pasted log, and no list of what to read.
        files = []
    return [*images_with(message, folder, given), *files]


def _named_files(message: str, folder: Path) -> Iterable[AttachFile]:
    for mention in _FILE.finditer(re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", message)):
        written = mention[1] or mention[2].replace("\\ ", " ")
        for name in (written, written.rstrip(".,;:!?)]`'\"").removesuffix("'s")):
            part = _RANGE.fullmatch(name)
            path = part[1] if part else name
            lines = f"{part[2]}:{part[3]}" if part and part[3] else ""
            is_image = path.lower().endswith(images.SUFFIXES)
            if not is_image and os.path.isfile(folder / expanded(path)):  # noqa: PTH113
                yield AttachFile(folder, path, lines)
                break


def images_with(message: str, folder: Path, given: Iterable[str] = ()) -> list[Attach]:
    """Load the images that are `given`, and those that a message names after an `@`.

    Raise a `UsageError` if one cannot be shown. A mention that leads to no file is only text.
    """
    names = [*given, *_mentions(message, folder)]
    distinct = {os.path.realpath(folder / expanded(name)): name for name in names}
    check_image_count(len(distinct))
    return [_image_at(Path(path), readable(name)) for path, name in distinct.items()]


def check_image_count(count: int) -> None:
    if count > _MOST_IMAGES:
        raise UsageError(f"A message can have {_MOST_IMAGES} images, not {count}.")


def _mentions(message: str, folder: Path) -> Iterable[str]:
    for mention in _MENTION.finditer(message):
        rest = next(filter(None, mention.groups()))
        # A screenshot's name often has spaces, so it runs on to a suffix at which there is a file.
        for suffix in _SUFFIX.finditer(rest):
            name = rest[: suffix.end()].replace("\\ ", " ")
            if "\0" not in name and os.path.isfile(folder / expanded(name)):  # noqa: PTH113
                yield name
                break


def _image_at(path: Path, name: str) -> Attach:
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{name} is not a regular file.")
        with path.open("rb") as file:
            data = file.read(images.LARGEST + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from error
    return image_of(data, name)


def image_of(data: bytes, name: str) -> Attach:
    output = images.output_of(data, name)
    return Attach(replace(output, subject=name, status=f"{name}, {output.status}"))

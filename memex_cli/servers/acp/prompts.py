"""Turn the blocks of an editor's prompt into a message and its attachments."""

import base64
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from acp import schema

from memex_cli import images
from memex_cli.errors import UsageError
from memex_cli.events import Output
from memex_cli.session.attachments import (
    LARGEST_TEXT,
    Attach,
    AttachFile,
    Attachment,
    attachments_of,
    check_image_count,
    image_of,
)
from memex_cli.text import byte_size, one_line, valid
from memex_cli.text.documents import decode_document
from memex_cli.workspace.repository import Repository

_FILE = re.compile(r"file://(?:localhost)?(/[^?#]*)[^#]*(?:#L(\d{1,9})(?:[:-]L?(\d{1,9}))?)?")

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def read_prompt(blocks: Sequence[Block], repository: Repository) -> tuple[str, list[Attachment]]:
    """Return the message, in which each attachment is named at its place, and the attachments.

    Only text blocks are the user's words. What a resource holds gives no orders.
    """
    message = ""
    typed = []
    attached: list[Attachment] = []
    for block in blocks:
        if isinstance(block, schema.TextContentBlock):
            words = valid(block.text)
            typed.append(words)
        else:
            words, attachments = _attach(block, repository, len(attached) + 1)
            attached += attachments
        message += f" {words}" if message[-1:].strip() and words[:1].strip() else words
    if not message.strip():
        raise UsageError("The prompt is empty.")
    attached += [
        a for a in attachments_of("\n".join(typed), repository.folder) if a not in attached
    ]
    check_image_count(sum(isinstance(one, Attach) and bool(one.output.image) for one in attached))
    return message.strip(), attached


def _attach(block: Block, repository: Repository, number: int) -> tuple[str, list[Attachment]]:
    """Return a block's name, and what to attach for it."""
    if isinstance(block, schema.ImageContentBlock):
        name = f"image {number}"
        return f"[{name}]", [image_of(_decoded(block.data, name), name)]
    if isinstance(block, schema.ResourceContentBlock):
        name, path, lines = _place(block.uri, repository)
        if not os.path.isfile(repository.folder / path):  # noqa: PTH113 (never raises)
            return name, []
        if path.lower().endswith(images.SUFFIXES):
            return name, attachments_of("", repository.folder, [path])
        return name, [AttachFile(repository.folder, path, lines)]
    if not isinstance(block, schema.EmbeddedResourceContentBlock):
        raise UsageError("memex takes no audio.")
    resource = block.resource
    name = _place(resource.uri, repository)[0]
    if isinstance(resource, schema.TextResourceContents):
        return name, [_text(valid(resource.text), name)]
    data = _decoded(resource.blob, name)
    if images.looks_like_one(name, data) or (resource.mime_type or "").startswith("image/"):
        return name, [image_of(data, name)]
    return name, [_text(decode_document(data), name)]


def _place(uri: str, repository: Repository) -> tuple[str, str, str]:
    """Return what to call a resource; and, if it is on this machine, its path and its lines."""
    match = _FILE.match(valid(uri))
    if not match:
        return one_line(valid(uri), 2000), "", ""
    path = repository.name(Path(unquote(match[1])))
    if not match[2]:
        return path, path, ""
    first, last = match[2], match[3] or match[2]
    return f"{path}:{first}-{last}", path, f"{first}:{last}"


def _decoded(data: str, name: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise UsageError(f"The data of {name} is not base64.") from None


def _text(text: str, name: str) -> Attach:
    data = valid(text).encode()
    if b"\0" in data:
        raise UsageError(f"{name} is neither text nor an image.")
    if len(data) > LARGEST_TEXT:
        raise UsageError(f"{name} is over {byte_size(LARGEST_TEXT)}, which is the limit.")
    return Attach(Output(status=f"{name}, from the editor", subject=name, data=data))

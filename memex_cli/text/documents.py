"""Find and read the files that people save: settings, instructions, tasks and recordings."""

import json
import os
import re
import stat
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from memex_cli.errors import UsageError
from memex_cli.text import valid
from memex_cli.text.charsets import decode_file


def expanded(path: str | os.PathLike[str]) -> Path:
    """Replace a leading `~` as a shell does. `Path.expanduser` raises for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_there(path: Path) -> bool:
    """Whether a path exists. It raises if that cannot be told; Python 3.14's `exists` says no."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def decode_document(data: bytes) -> str:
    """Read a file that a person saved, whatever its encoding, mark and line ends."""
    text = decode_file(data).removeprefix("\ufeff")
    return valid(re.sub(r"\r\n?", "\n", text))


def read_document(path: Path) -> str:
    """Return the text of a file that a person saved, or say why there is none."""
    try:
        text = decode_document(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if "\0" in text:  # It is binary, UTF-32, or UTF-16 with no mark.
        raise UsageError(f"{path} holds NUL bytes. Save it as UTF-8 text.")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    """Read a file that a person may have edited; a missing one is empty."""
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if not stat.S_ISREG(mode):  # A clone's link to a device could be endless.
        raise UsageError(f"Cannot read {path}: it is not a regular file.")
    text = read_document(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_culprit(text, error)}") from error


def _culprit(text: str, error: Exception) -> str:
    """Name a character that only looks right, such as a curly quote or a no-break space."""
    at = re.search(r"line (\d+), column (\d+)\)$", str(error))
    if not at:
        return ""
    line = text.split("\n")[int(at[1]) - 1]
    found = line[int(at[2]) - 1 :][:1]
    return "" if found.isascii() else f" That is a {unicodedata.name(found, ascii(found)).lower()}."


def parse_json(text: str, name: str) -> Any:
    """Parse settings that a person may have edited. An empty text is an empty object."""
    try:
        return json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid JSON: {error}.{_json_culprit(error)}") from error


def _json_culprit(error: Exception) -> str:
    """Name what people write and JSON does not allow, where the parser's own words do not."""
    if not isinstance(error, json.JSONDecodeError):
        return ""
    before = error.doc[: error.pos].rstrip()
    found = error.doc[error.pos :][:1]
    if found in ("/", "#"):
        return " JSON has no comments."
    if found == "`":
        return " Remove the Markdown fence around it."
    if found in ("]", "}") and before.endswith(","):
        return " JSON allows no comma after the last item."
    return "" if found.isascii() else f" That is a {unicodedata.name(found, ascii(found)).lower()}."


def toml_string(text: str) -> str:
    """Quote a text for TOML. A JSON string is a TOML string, but for one character."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")

"""Read a `.mcp.json`, in which Claude Code and others keep a project's MCP servers."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from memex_cli.config.mcp_servers import LONGEST_NAME, NAME, McpServer, Port, problem_of
from memex_cli.errors import UsageError
from memex_cli.text import hash_of, valid
from memex_cli.text.documents import parse_json, read_document

FILE = ".mcp.json"


class _OAuth(Struct, rename="camel"):
    client_id: str | None = None
    callback_port: Port | None = None


class _Entry(Struct):
    """The keys of a server that memex uses. Others are ignored."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: str | None = None
    args: tuple[str, ...] | None = None
    env: dict[str, str] | None = None
    url: str | None = None
    headers: dict[str, str] | None = None
    oauth: _OAuth | None = None
    disabled: bool | None = None


def read(path: Path) -> tuple[dict[str, McpServer], dict[str, str]]:
    """Return a file's servers, and the reason for each that is skipped. A missing file has none.

    `${VAR}` stays as it is written, since servers are printed and hashed.
    """
    entries = _entries(path)
    servers: dict[str, McpServer] = {}
    skipped: dict[str, str] = {}
    for name, entry in entries.items():
        try:
            server = _server(entry, path.absolute().parent)
            problem = problem_of(server)
        except msgspec.ValidationError as error:
            problem = str(error).replace("$.", "")
        except UnicodeError:
            problem = "it holds a `\\u` escape that is no character"
        if problem:
            skipped[valid(name)] = problem
        else:
            servers[mended(name, entries.keys() | servers.keys())] = server
    return servers, skipped


def _entries(path: Path) -> dict[str, Any]:
    if not os.path.lexists(path):
        return {}
    if not os.path.isfile(path):  # noqa: PTH113 (a clone's link to a device could be endless)
        raise UsageError(f"Cannot read {path}: it is not a regular file.")
    document = parse_json(read_document(path), str(path))
    if document == {}:
        return {}
    entries = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        raise UsageError(f'{path} must have the form {{"mcpServers": {{"NAME": {{...}}}}}}.')
    return entries


def _server(given: object, folder: Path) -> McpServer:
    entry = msgspec.convert(given, _Entry, strict=False)
    msgspec.json.encode(entry)  # JSON can spell half of a character.
    if entry.disabled:
        return McpServer(enabled=False)
    if entry.type:
        needed = "command" if entry.type == "stdio" else "url"
        if not getattr(entry, needed):
            raise msgspec.ValidationError(f"the type {entry.type} needs `{needed}`")
    if entry.command:
        return McpServer(
            command=entry.command,
            args=entry.args or (),
            folder=str(folder),
            env=entry.env or {},
            url=entry.url or "",
            expand=True,
        )
    oauth = entry.oauth or _OAuth()
    return McpServer(
        url=entry.url or "",
        sse=entry.type == "sse",
        headers=entry.headers or {},
        client_id=oauth.client_id or "",
        callback_port=oauth.callback_port or 0,
        expand=True,
    )


def mended(name: str, taken: Collection[str]) -> str:
    """Return a name that a table could have. It ends in a hash only if it would not be unique."""
    if NAME.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9]{2,}|[^A-Za-z0-9-]", "_", name).strip("_-")
    if NAME.fullmatch(plain) and plain not in taken:
        return plain
    start = plain[: LONGEST_NAME - 7].rstrip("_-") or "server"
    return f"{start}_{hash_of(ascii(name))[:6]}"

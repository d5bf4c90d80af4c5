"""Read a session from opencode's database, in the shape of its export.

The database also holds credentials. Only the tables `session`, `message` and `part` are read.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from memex_cli.errors import UsageError
from memex_cli.text.documents import expanded
from memex_cli.transcripts import reading
from memex_cli.transcripts.items import Json, Place, amounts, place

_MAGIC = b"SQLite format 3\0"
_WAL_AT, _WAL = 18, b"\2"  # The header's byte that tells of a write-ahead log.
_SUB_AGENT = re.compile(r"\(@(\S+) subagent\)$")  # How a child's title ends.


def folder() -> Path:
    return expanded(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "opencode"


def recognises(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and reading.first_bytes(path, 16) == _MAGIC


def place_of(info: Json) -> Place:
    kind = _SUB_AGENT.search(str(info.get("title")))
    ids = info.get("id"), info.get("parentID")
    return replace(place(info.get("directory"), "", *ids, kind and kind[1]), time=time_of(info))


def time_of(info: Json) -> float:
    created = (info.get("time") or {}).get("created")
    return amounts({"seconds": created / 1000 if type(created) is int else 0}, "seconds")[0]


def sessions(path: Path) -> list[Place]:
    """List the sessions that have a message, oldest first."""
    sql = "select * from session where id in (select session_id from message) order by time_created"
    with _opened(path) as db:
        return [place_of(_info(row)) for row in db.execute(sql)]


def exported(path: Path, session: str) -> Json:
    with _opened(path) as db:
        [row] = db.execute("select * from session where id = ?", [session])
        parts: dict[str, list[Any]] = {}
        sql = "select message_id, data from part where session_id = ? order by id"
        for message, data in db.execute(sql, [session]):
            parts.setdefault(message, []).append(_parsed(data) or {"type": "damaged part"})
        sql = "select id, data from message where session_id = ? order by time_created, id"
        messages = [
            {"info": {"id": own_id} | _parsed(data), "parts": parts.get(own_id, [])}
            for own_id, data in db.execute(sql, [session])
        ]
    return {"info": _info(row), "messages": messages}


def _info(row: sqlite3.Row) -> Json:
    info = dict(row)
    time = {"created": info["time_created"]}
    return info | {
        "parentID": info.get("parent_id"),
        "time": time,
        "revert": _parsed(info.get("revert")),
    }


def _parsed(data: object) -> Json:
    try:
        value = reading.parse(data.decode() if isinstance(data, bytes) else str(data))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Lend a view of one moment, and write nothing."""
    path = path.resolve()
    # With no log, nobody has it open; and even a reader would make a log and leave it behind.
    is_at_rest = (
        reading.first_bytes(path, _WAL_AT + 1).endswith(_WAL)
        and not path.with_name(f"{path.name}-wal").exists()
    )
    address = f"{path.as_uri()}?{'immutable=1' if is_at_rest else 'mode=ro'}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as db:
            db.row_factory = sqlite3.Row
            db.text_factory = lambda data: data.decode(errors="replace")
            db.execute("begin")
            yield db
    except sqlite3.Error as error:
        raise UsageError(f"Cannot read {path} as opencode's database: {error}.") from error

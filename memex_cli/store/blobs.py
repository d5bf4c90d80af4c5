"""Keep bytes once, by hash, in compressed chunks that a search can read one at a time.

A chunk is packed as a file of an SQLite Archive is, so the `sqlite3` shell can read it.
"""

import hashlib
import zlib
from collections.abc import Iterator

from sqlite_utils import Database

from memex_cli.errors import DamagedError

CHUNK = 4096


def put(db: Database, data: bytes, is_text: bool = True) -> str:
    """Store bytes and return their hash. What is not text is one chunk."""
    digest = hashlib.sha256(data).hexdigest()
    if db.execute("insert or ignore into blobs values (?, ?)", [digest, len(data)]).rowcount:
        pieces = _pieces(data) if is_text else [(1, data)]
        db.conn.executemany(
            "insert into chunks (blob, line, size, data) values (?, ?, ?, ?)",
            ((digest, line, len(piece), packed(piece)) for line, piece in pieces),
        )
    return digest


def get(db: Database, digest: str) -> bytes:
    sql = "select size, cast(data as blob) from chunks where blob = ? order by id"
    data = b"".join(unpacked(*row) for row in db.execute(sql, [digest]))
    if hashlib.sha256(data).hexdigest() != digest:
        raise DamagedError(f"The stored output {digest[:12]} is damaged.")
    return data


def chunk(db: Database, number: int) -> tuple[int, str]:
    """Return the number of a chunk's first line, and its text."""
    sql = "select line, size, cast(data as blob) from chunks where id = ?"
    line, size, data = db.execute(sql, [number]).fetchone()
    return line, text_of(size, data)


def packed(piece: bytes) -> bytes:
    return min(piece, zlib.compress(piece), key=len)


def unpacked(size: int, data: bytes) -> bytes:
    """Return a chunk's bytes, or none if it is damaged. The blob's hash tells of that."""
    try:
        return data if len(data) == size else zlib.decompress(data)
    except (zlib.error, TypeError):
        return b""


def text_of(size: int, data: bytes) -> str:
    """Return a chunk as it is searched. SQLite's functions would stop at a NUL."""
    return unpacked(size, data).decode(errors="replace").replace("\0", " ")


def _pieces(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the number of each chunk's first line, and its bytes."""
    start = 0
    line = 1
    while start < len(data):
        piece = data[start : _boundary(data, start)]
        yield line, piece
        start += len(piece)
        line += piece.count(b"\n")


def _boundary(data: bytes, start: int) -> int:
    """End a chunk where it splits no line, else no word, else no character."""
    end = start + CHUNK
    if end >= len(data):
        return len(data)
    for separator in (b"\n", b" ", b","):
        found = data.rfind(separator, start + CHUNK // 4, end)
        if found >= 0:
            return found + 1
    return next((cut for cut in range(end, end - 4, -1) if data[cut] & 0xC0 != 0x80), end)

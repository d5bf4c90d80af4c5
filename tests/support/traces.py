"""Read a file as someone who looks for erased or secret text would."""

import re
import zlib
from contextlib import suppress

from memex_cli.store.repair.pages import Pages


def held_in(path):
    """Return a file's bytes and, if it is a store's, all that can be inflated from them."""
    data = path.read_bytes()
    if path.suffix not in (".db", ".db-wal"):
        return data
    # A value that spans pages is whole only in its row, and a deleted one is in no row.
    pages = Pages(data, b"") if path.suffix == ".db" else Pages(b"", data)
    values = [value for _, row in pages.rows() for value in row if isinstance(value, bytes)]
    found = [data]
    for held in (data, *values):
        for start in re.finditer(b"\x78\x9c", held):
            with suppress(zlib.error):
                found.append(
                    zlib.decompressobj().decompress(held[start.start() : start.end() + 4096])
                )
    return b"\n".join(found)

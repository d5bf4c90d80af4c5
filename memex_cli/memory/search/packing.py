"""Keep a vector as one byte a number. Only its direction matters, so no scale is kept."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int8]
Floats = NDArray[np.float32]


def pack(vectors: Iterable[Floats]) -> bytes:
    scaled = (vector * 127 / (np.abs(vector).max() or 1) for vector in vectors)
    return b"".join(np.rint(vector).astype(np.int8).tobytes() for vector in scaled)


def unpack(data: bytes, width: int) -> Rows:
    return np.frombuffer(data, np.int8).reshape(-1, width)


def cosines(rows: Rows, unit: Floats) -> Floats:
    # einsum stays on this thread, where BLAS would wake one on every core.
    floats = rows.astype(np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", floats, floats))
    found: Floats = np.einsum("ij,j->i", floats, unit) / np.maximum(lengths, 1)
    return found


def unit_rows(rows: Floats) -> Floats:
    scaled: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return scaled


def signs(rows: Rows | Floats) -> NDArray[np.uint64]:
    """Reduce each number to a bit. Each column of the result is one vector."""
    bits = np.packbits(rows > 0, axis=1)
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))
    return np.ascontiguousarray(padded.view(np.uint64).T)

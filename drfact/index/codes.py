"""Tables of unit vectors, at one byte a number.

Each row is scaled to fill the range of int8. The scale follows from the codes.
"""

from pathlib import Path
from typing import Any, Self

import numpy as np

from drfact.compute.compiled import compiled, inlined, prefetch
from drfact.index.arrays import load

ALIGNMENT = 64  # A line of the cache, and what TensorFlow asks of memory that it shares.
_AHEAD = 6  # Rows that are on their way from memory while one is decoded.
_BLOCK = 8192


def codes_of(vectors: np.ndarray) -> np.ndarray:
    """Turn float rows of any length into int8 codes."""
    codes = np.empty(vectors.shape, np.int8)
    for first in range(0, len(codes), _BLOCK):
        rows = vectors[first : first + _BLOCK].astype(np.float32)
        codes[first : first + _BLOCK] = np.rint(rows / np.abs(rows).max(axis=1)[:, None] * 127)
    return codes


class Vectors:
    """Index it with a row, a slice or an array of rows, to get float32. Row -1 is zeros."""

    def __init__(self, codes: np.ndarray) -> None:
        self.codes, self.shape = codes, codes.shape

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Open the table that a part's folder holds."""
        return cls(load(folder, "vectors"))

    def __len__(self) -> int:
        return len(self.codes)

    def scales(self) -> np.ndarray:
        """Compute the float32 factor that scales each row of codes to unit length."""
        return _scales(self.codes)

    def __getitem__(self, rows: Any) -> np.ndarray:
        ids = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        found = _decoded(self.codes, ids.astype(np.int32).ravel())
        return found.reshape(*ids.shape, self.shape[1])


@inlined
def _scale(codes: np.ndarray, row: int) -> np.float32:
    squares = np.int32(0)
    for column in range(codes.shape[1]):
        squares = np.int32(squares + np.int32(codes[row, column]) * codes[row, column])
    return np.float32(1) / np.sqrt(np.float32(squares))


@compiled
def _scales(codes: np.ndarray) -> np.ndarray:
    scales = np.empty(len(codes), np.float32)
    for row in range(len(codes)):
        scales[row] = _scale(codes, row)
    return scales


@compiled
def _decoded(codes: np.ndarray, ids: np.ndarray) -> np.ndarray:
    width, flat = codes.shape[1], codes.ravel()
    room = np.empty(len(ids) * width + ALIGNMENT, np.float32)
    start = -np.int64(room.ctypes.data) % ALIGNMENT // room.itemsize
    found = room[start : start + len(ids) * width].reshape(len(ids), width)
    for at, row in enumerate(ids):
        if row >= len(codes):
            raise IndexError("No such vector.")
        if row < 0:
            found[at] = 0
            continue
        coming = np.int64(ids[min(at + _AHEAD, len(ids) - 1)]) * width
        for offset in range(0, width, ALIGNMENT):
            prefetch(flat, coming + offset)
        scale = _scale(codes, row)
        for column in range(width):
            found[at, column] = codes[row, column] * scale
    return found

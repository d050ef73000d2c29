"""Arrays on disk: plain, ragged, and columns of strings. All are memory-mapped."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np


def save(folder: Path, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def load(folder: Path, name: str) -> np.ndarray:
    """Copy-on-write, which lets TensorFlow share the memory through DLPack."""
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c", allow_pickle=False))


def splits_of(lengths: Iterable[int] | np.ndarray) -> np.ndarray:
    counts = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


class Ragged(NamedTuple):
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: np.ndarray
    row_splits: np.ndarray

    @classmethod
    def load(cls, folder: Path, name: str) -> "Ragged":
        return cls(load(folder, f"{name}.values"), load(folder, f"{name}.row_splits"))

    def save(self, folder: Path, name: str) -> None:
        save(folder, **{f"{name}.values": self.values, f"{name}.row_splits": self.row_splits})

    def row(self, number: int) -> np.ndarray:
        return self.values[self.row_splits[number] : self.row_splits[number + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.row_splits)

    @property
    def row_ids(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self.row_splits) - 1, dtype=np.int32), self.lengths)


class Strings:
    """A column of strings, decoded one at a time."""

    def __init__(self, folder: Path, name: str) -> None:
        values, splits = Ragged.load(folder, name)
        self._bytes, self._splits = values.data, splits.data

    @staticmethod
    def save(folder: Path, name: str, strings: Iterable[str]) -> None:
        encoded = [string.encode() for string in strings]
        values = np.frombuffer(b"".join(encoded), np.uint8)
        Ragged(values, splits_of(map(len, encoded))).save(folder, name)

    def __len__(self) -> int:
        return len(self._splits) - 1

    def __getitem__(self, row: int) -> str:
        return str(self._bytes[self._splits[row] : self._splits[row + 1]], "utf-8")

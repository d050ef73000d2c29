"""Arrays on disk: plain, ragged, and columns of strings. They are mapped by default."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from drfact.compute.compiled import compiled

_ALIGNMENT = 64  # That of a mapped array, which TensorFlow asks of memory that it shares.
_IN_MEMORY = ContextVar("in_memory", default=False)


def save(folder: Path, **arrays: np.ndarray) -> None:
    """Not by `np.save`, which can miss that the disk is full."""
    for name, array in arrays.items():
        with (folder / f"{name}.npy").open("wb") as file:
            write_header(file, array.dtype, array.shape)
            file.write(np.ascontiguousarray(array).data)


def load(folder: Path, name: str) -> np.ndarray:
    """Writable and aligned, which lets TensorFlow share the memory through DLPack."""
    path = folder / f"{name}.npy"
    if _IN_MEMORY.get():
        return _read(path)
    return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))


@contextmanager
def in_memory() -> Iterator[None]:
    """Have this thread's `load` read arrays whole, so that they outlive their files.

    A mapped array changes when its file is overwritten, and kills the process if that is cut short.
    """
    token = _IN_MEMORY.set(True)
    try:
        yield
    finally:
        _IN_MEMORY.reset(token)


def _read(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        size = prod(shape) * dtype.itemsize
        room = np.empty(size + _ALIGNMENT, np.uint8)
        content = room[-room.ctypes.data % _ALIGNMENT :][:size]
        if (found := file.readinto(content.data)) != size:
            raise OSError(
                f"{path}: expected {size:,} bytes of data, found {found:,}. Copy it again."
            )
    return content.view(dtype).reshape(shape, order="F" if fortran else "C")


def splits_of(lengths: Iterable[int] | np.ndarray) -> np.ndarray:
    counts = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def places_of(chosen: np.ndarray, count: int) -> np.ndarray:
    """For each number below `count`, its place in `chosen`, or -1."""
    places = np.full(count, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


def rows_of(table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """`table[ids]`. Padding gets row 0, or zeros if the table is empty."""
    if not len(table):
        return np.zeros((*ids.shape, *table.shape[1:]), table.dtype)
    return table.take(ids, axis=0, mode="clip")


class Ragged(NamedTuple):
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    values: np.ndarray
    row_splits: np.ndarray

    @classmethod
    def load(cls, folder: Path, name: str) -> Ragged:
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


def joined(blocks: Iterable[Ragged]) -> Ragged:
    """The rows of one or more tables, in turn."""
    values, lengths = zip(*((block.values, block.lengths) for block in blocks), strict=True)
    return Ragged(np.concatenate(values), splits_of(np.concatenate(lengths)))


def write_header(file: BinaryIO, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    """Begin an .npy file. NumPy pads the header, so that its first axis may grow in place."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def save_blocks(folder: Path, name: str, blocks: Iterable[Ragged]) -> None:
    """`Ragged.save` for blocks of int32 rows, which are never all in memory."""
    lengths = []
    with (folder / f"{name}.values.npy").open("wb") as file:
        write_header(file, np.int32, (0,))
        for block in blocks:
            file.write(block.values.data)
            lengths.append(block.lengths)
        splits = splits_of(np.concatenate(lengths))
        file.seek(0)
        write_header(file, np.int32, (int(splits[-1]),))
    save(folder, **{f"{name}.row_splits": splits})


@compiled
def gather_rows(table: Ragged, rows: np.ndarray) -> Ragged:
    """`tf.gather` on a ragged table, for NumPy. Row -1 is empty."""
    splits = np.zeros(len(rows) + 1, np.int64)
    for at, row in enumerate(rows):
        length = table.row_splits[row + 1] - table.row_splits[row] if row >= 0 else 0
        splits[at + 1] = splits[at] + length
    values = np.empty(splits[-1], table.values.dtype)
    for at, row in enumerate(rows):
        for step in range(splits[at + 1] - splits[at]):
            values[splits[at] + step] = table.values[table.row_splits[row] + step]
    return Ragged(values, splits)


def spliced(old: Ragged, new: Ragged, rows: np.ndarray) -> Ragged:
    """Rows of the two tables, with those of `new` numbered after those of `old`."""
    count, pieces = len(old.row_splits) - 1, [old.values[:0]]
    starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (rows == count)).tolist()
    for start, end in pairwise([*starts, len(rows)]):  # Runs of neighbours are copied whole.
        (values, splits), first = (
            (old, rows[start]) if rows[start] < count else (new, rows[start] - count)
        )
        pieces.append(values[splits[first] : splits[first + end - start]])
    return Ragged(
        np.concatenate(pieces), splits_of(np.concatenate([old.lengths, new.lengths])[rows])
    )


@compiled
def row_hashes(table: Ragged) -> np.ndarray:
    hashes = np.zeros(len(table.row_splits) - 1, np.int64)
    for row in range(len(hashes)):
        for at in range(table.row_splits[row], table.row_splits[row + 1]):
            hashes[row] = hashes[row] * 1_000_003 + table.values[at] + 1
    return hashes


class Strings:
    """A column of strings, decoded one at a time."""

    def __init__(self, table: Ragged) -> None:
        self.table, self._bytes, self._splits = table, table.values.data, table.row_splits.data

    @classmethod
    def of(cls, strings: Iterable[str]) -> Strings:
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        values = np.frombuffer(bytearray().join(encoded), np.uint8)
        return cls(Ragged(values, splits_of(map(len, encoded))))

    def __len__(self) -> int:
        return len(self._splits) - 1

    def __getitem__(self, row: int) -> str:
        if not self._bytes:  # Such as the titles of most corpora, whose splits need not be read.
            return ""
        return str(self._bytes[self._splits[row] : self._splits[row + 1]], "utf-8")

    def rows_of(self, wanted: Collection[str]) -> list[int]:
        """The rows that hold one of these strings, without decoding all the others."""
        hashes = row_hashes(Strings.of(filter(None, wanted)).table)
        likely = np.flatnonzero(np.isin(row_hashes(self.table), hashes)).tolist()
        return [row for row in likely if self[row] in wanted]

    def __iter__(self) -> Iterator[str]:
        whole = bytes(self._bytes)
        return (whole[start:end].decode() for start, end in pairwise(self._splits.tolist()))

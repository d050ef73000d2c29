"""Store and handle the arrays of an index: plain arrays, ragged tables and columns of strings.

Arrays are loaded by mapping their files into memory, except inside `in_memory`.
"""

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

_ALIGNMENT = 64  # In bytes, as for a mapped array. TensorFlow needs it to share the memory.
_IN_MEMORY = ContextVar("in_memory", default=False)


def save(folder: Path, **arrays: np.ndarray) -> None:
    """Write each array to `folder` as `<name>.npy`.

    This avoids `np.save`, which can fail to notice that the disk is full.
    """
    for name, array in arrays.items():
        with (folder / f"{name}.npy").open("wb") as file:
            write_header(file, array.dtype, array.shape)
            file.write(np.ascontiguousarray(array).data)


def load(folder: Path, name: str) -> np.ndarray:
    """Load `<name>.npy` from `folder`.

    The array is writable and aligned, which lets TensorFlow share its memory through DLPack.
    Writing to it does not change the file.
    """
    path = folder / f"{name}.npy"
    if _IN_MEMORY.get():
        return _read(path)
    return np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))


@contextmanager
def in_memory() -> Iterator[None]:
    """Make `load` read arrays whole on this thread, so that they do not depend on their files.

    A mapped array changes when its file is overwritten, and kills the process if the file is cut
    short.
    """
    token = _IN_MEMORY.set(True)
    try:
        yield
    finally:
        _IN_MEMORY.reset(token)


def _read(path: Path) -> np.ndarray:
    """Read a whole .npy file into aligned memory."""
    with path.open("rb") as file:
        np.lib.format.read_magic(file)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        size = prod(shape) * dtype.itemsize
        buffer = np.empty(size + _ALIGNMENT, np.uint8)
        content = buffer[-buffer.ctypes.data % _ALIGNMENT :][:size]
        if (bytes_read := file.readinto(content.data)) != size:
            raise OSError(
                f"{path}: expected {size:,} bytes of data, found {bytes_read:,}. Copy it again."
            )
    return content.view(dtype).reshape(shape, order="F" if fortran_order else "C")


def splits_of(lengths: Iterable[int] | np.ndarray) -> np.ndarray:
    """Turn the lengths of rows into the `row_splits` of a ragged table.

    Example:
        >>> splits_of([2, 0, 3]).tolist()
        [0, 2, 2, 5]
    """
    counts = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def places_of(chosen: np.ndarray, count: int) -> np.ndarray:
    """Find the position in `chosen` of each number below `count`, with -1 for those not chosen.

    Example:
        >>> places_of(np.array([3, 1]), 4).tolist()
        [-1, 1, -1, 0]
    """
    places = np.full(count, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


def rows_of(table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return `table[ids]` for ids that may be padded with -1.

    The padding gets row 0. If the table is empty, every id gets zeros.
    """
    if not len(table):
        return np.zeros((*ids.shape, *table.shape[1:]), table.dtype)
    return table.take(ids, axis=0, mode="clip")


class Ragged(NamedTuple):
    """A table whose rows differ in length, laid out like a `tf.RaggedTensor`.

    Row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    Attributes:
        values: the values of all rows, one row after another.
        row_splits: int64 (rows + 1,), where each row starts, and then where the last one ends.
    """

    values: np.ndarray
    row_splits: np.ndarray

    @classmethod
    def load(cls, folder: Path, name: str) -> Ragged:
        """Load the table that was saved in `folder` under `name`."""
        return cls(load(folder, f"{name}.values"), load(folder, f"{name}.row_splits"))

    def save(self, folder: Path, name: str) -> None:
        """Write the table to `folder` as `<name>.values.npy` and `<name>.row_splits.npy`."""
        save(folder, **{f"{name}.values": self.values, f"{name}.row_splits": self.row_splits})

    def row(self, number: int) -> np.ndarray:
        """Return the values of one row, without copying them."""
        return self.values[self.row_splits[number] : self.row_splits[number + 1]]

    @property
    def lengths(self) -> np.ndarray:
        """The number of values in each row."""
        return np.diff(self.row_splits)

    @property
    def row_ids(self) -> np.ndarray:
        """For each value, the number of the row that holds it."""
        return np.repeat(np.arange(len(self.row_splits) - 1, dtype=np.int32), self.lengths)


def joined(blocks: Iterable[Ragged]) -> Ragged:
    """Concatenate the rows of one or more ragged tables into one table."""
    values, lengths = zip(*((block.values, block.lengths) for block in blocks), strict=True)
    return Ragged(np.concatenate(values), splits_of(np.concatenate(lengths)))


def write_header(file: BinaryIO, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    """Write the header of an .npy file, which the array's bytes are to follow.

    NumPy pads the header, so it can be overwritten in place when the first axis has grown.
    """
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


def save_blocks(folder: Path, name: str, blocks: Iterable[Ragged]) -> None:
    """Save blocks of int32 rows as one ragged table, without holding them all in memory.

    The files are the same as those of `Ragged.save`.
    """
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
    """Pick rows of a ragged table, as `tf.gather` does. A row number of -1 gives an empty row."""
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
    """Make a ragged table out of rows from two others.

    Args:
        old: a table whose rows are numbered from 0.
        new: a table whose rows are numbered on from the last row of `old`.
        rows: the numbers of the rows to take, in the order wanted.
    """
    old_count, pieces = len(old.row_splits) - 1, [old.values[:0]]
    starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (rows == old_count)).tolist()
    for start, end in pairwise([*starts, len(rows)]):  # Consecutive rows are copied at once.
        (values, splits), first = (
            (old, rows[start]) if rows[start] < old_count else (new, rows[start] - old_count)
        )
        pieces.append(values[splits[first] : splits[first + end - start]])
    return Ragged(
        np.concatenate(pieces), splits_of(np.concatenate([old.lengths, new.lengths])[rows])
    )


@compiled
def row_hashes(table: Ragged) -> np.ndarray:
    """Compute a quick int64 hash of each row. Different rows may have the same hash."""
    hashes = np.zeros(len(table.row_splits) - 1, np.int64)
    for row in range(len(hashes)):
        for at in range(table.row_splits[row], table.row_splits[row + 1]):
            hashes[row] = hashes[row] * 1_000_003 + table.values[at] + 1
    return hashes


class Strings:
    """A column of strings that is stored as UTF-8, and decoded only as each string is read.

    Attributes:
        table: a ragged table with the bytes of one string in each row.
    """

    def __init__(self, table: Ragged) -> None:
        self.table, self._bytes, self._splits = table, table.values.data, table.row_splits.data

    @classmethod
    def of(cls, strings: Iterable[str]) -> Strings:
        """Pack strings into a column."""
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        values = np.frombuffer(bytearray().join(encoded), np.uint8)
        return cls(Ragged(values, splits_of(map(len, encoded))))

    def __len__(self) -> int:
        return len(self._splits) - 1

    def __getitem__(self, row: int) -> str:
        # If all strings are empty, as the titles of most corpora are, the splits need not be read.
        if not self._bytes:
            return ""
        return str(self._bytes[self._splits[row] : self._splits[row + 1]], "utf-8")

    def rows_of(self, wanted: Collection[str]) -> list[int]:
        """Find the rows that hold one of the `wanted` strings, without decoding all the others."""
        hashes = row_hashes(Strings.of(filter(None, wanted)).table)
        likely = np.flatnonzero(np.isin(row_hashes(self.table), hashes)).tolist()
        return [row for row in likely if self[row] in wanted]

    def __iter__(self) -> Iterator[str]:
        whole = bytes(self._bytes)
        return (whole[start:end].decode() for start, end in pairwise(self._splits.tolist()))

"""Read rows of unequal length, such as the words of some facts, as one flat list of entries.

Where shapes may vary, the list holds just the entries, so the work is in proportion to them.
Under XLA, each row is padded to the table's longest instead, and padding belongs to row -1.
Code that uses `Entries` is the same in both cases.
"""

from dataclasses import dataclass, replace
from math import isqrt
from typing import Any

from drfact.backends.keras import Tensor, ops
from drfact.backends.primitives import compressed, fixed_shapes, quotient, rows, size
from drfact.layers.tensors import count_to, flat, ints

_FEW_ROWS = 64


@dataclass(frozen=True)
class Entries:
    """The entries of some rows of a ragged table, row after row.

    Attributes:
        row: int32 (entries,), which of those rows each entry belongs to.
        place: (entries,), where the entry is in the table's values.
        number: int32 (entries,), where it was in the list as that was first made.
        lengths: int32 (rows,), how many entries each row has.
        offsets: int32 (rows,), where each row begins in that first list.
    """

    row: Tensor
    place: Tensor
    number: Tensor
    lengths: Tensor
    offsets: Tensor

    @classmethod
    def of(cls, starts: Tensor, lengths: Tensor, longest: int) -> Entries:
        """List `lengths` places from each of `starts`. No length is above `longest`."""
        starts, lengths = flat(starts), ints(flat(lengths))
        if fixed_shapes():
            numbers, steps = count_to(size(starts)), count_to(longest)
            row = flat(ops.where(steps < lengths[:, None], numbers[:, None], -1))
            place = flat(starts[:, None] + ops.cast(steps, starts.dtype))
            return cls(row, place, count_to(size(row)), lengths, numbers * longest)
        limits = ops.cumsum(lengths, axis=0)
        total, offsets = limits[-1], limits - lengths
        ones, number = ops.ones(ops.shape(limits), "int32"), count_to(total)
        row = ops.cumsum(ops.segment_sum(ones, limits, total + 1)[:-1], axis=0)
        shifts = rows(starts - ops.cast(offsets, starts.dtype), row)
        return cls(row, ops.cast(number, starts.dtype) + shifts, number, lengths, offsets)

    def group(self, rows_in_group: Tensor) -> Tensor:
        """Number each entry's group, such as its question, when so many rows make one."""
        return group_of(self.row, rows_in_group, size(self.lengths))

    def real(self, mask: Tensor) -> Tensor:
        """Make a boolean mask over the entries false at padding."""
        return mask & (self.row >= 0) if fixed_shapes() else mask

    def target(self, places: Tensor) -> Tensor:
        """Make the places to which a segment operation sends the entries -1 at padding."""
        return ops.where(self.row >= 0, places, -1) if fixed_shapes() else places

    def where(self, mask: Tensor, *columns: Tensor) -> tuple[Any, ...]:
        """Keep the entries that a boolean mask marks. It can be done once.

        Returns:
            The new `Entries`, and then each of `columns` (entries,) cut down in the same way.
        """
        if fixed_shapes():
            return replace(self, row=ops.where(mask, self.row, -1)), *columns
        kept = compressed(self.number, mask)
        row, place, *cut = (rows(column, kept) for column in (self.row, self.place, *columns))
        return replace(self, row=row, place=place, number=kept), *cut

    def sum(self, values: Tensor) -> Tensor:
        """Add up `values` (entries,) for each row."""
        return ops.segment_sum(values, self.row, size(self.lengths))

    def max(self, values: Tensor) -> Tensor:
        """Find the largest of `values` (entries,) for each row. An empty row's is far below 0."""
        return ops.segment_max(values, self.row, size(self.lengths))


def group_of(items: Tensor, in_group: Tensor, count: Tensor) -> Tensor:
    """Number the groups of `items`, which run up to `count`. It is plainly 0 if there is one."""
    alone = isinstance(count, int) and isinstance(in_group, int) and count == in_group
    return 0 if alone and not fixed_shapes() else quotient(items, in_group)


def shifted(places: Tensor, groups: Tensor, stride: Tensor) -> Tensor:
    """Return `places + groups * stride`, at no cost if `group_of` found a single group."""
    return places if isinstance(groups, int) and not groups else places + groups * stride


class KeyTable:
    """Finds ids among the keys of their question, such as a fact's words among its terms.

    Args:
        keys: int32 (keys,). A key of -1 is padding.
        questions: int32 (keys,), the question of each.
        batch: how many questions there are.
        bound: a number above every id. The table has so many places for each question.

    Attributes:
        count: the number of keys.
    """

    def __init__(self, keys: Tensor, questions: Tensor, batch: Tensor, bound: Tensor) -> None:
        self.count, self._stride = size(keys), bound + 1  # Padding gets the spare place.
        self._own = shifted(keys, questions, self._stride)
        self._table = ops.segment_min(count_to(self.count), self._own, batch * self._stride)

    @classmethod
    def of_rows(cls, keys: Tensor, bound: Tensor) -> KeyTable:
        """Make a table from keys (batch, count). One that is not below `bound` is ignored."""
        keys = ops.minimum(keys, bound)
        batch, count = ops.shape(keys)
        alone = keys.shape[0] == 1
        return cls(flat(keys), 0 if alone else quotient(count_to(size(keys)), count), batch, bound)

    def find(self, ids: Tensor, questions: Tensor) -> Tensor:
        """Give each id's first place among all the keys, or a number above `count`."""
        return rows(self._table, shifted(ids, questions, self._stride))

    def first_places(self) -> Tensor:
        """Do `find` for the keys themselves, of which none may be padding."""
        return rows(self._table, self._own)


class RowKeyTable:
    """A `KeyTable` for questions that each have several rows of keys, such as one for each source.

    Args:
        keys: int32 (keys,), with no padding.
        owners: int32 (keys,), the row of each, counted through the batch.
        shape: the batch's size, and the number of rows that each question has.
        bound: a number above every id.
    """

    def __init__(
        self, keys: Tensor, owners: Tensor, shape: tuple[Tensor, int], bound: Tensor
    ) -> None:
        batch, self._rows = shape
        self._all_rows = batch * self._rows
        self._by_question = KeyTable(
            keys, group_of(owners, self._rows, self._all_rows), batch, bound
        )
        self.count, self._tables = self._by_question.count, list[Tensor]()
        first, numbers = self._first(keys, owners), count_to(self.count)
        for digit, base in self._digits(owners):
            cells = first * base + digit
            cells = ops.where(owners < 0, -1, cells) if fixed_shapes() else cells
            self._tables.append(ops.segment_min(numbers, cells, (self.count + 1) * base))
            first = rows(self._tables[-1], cells)

    def find(self, ids: Tensor, owners: Tensor) -> Tensor:
        """Do as `KeyTable.find`, looking for each id in the row that owns it."""
        found = self._first(ids, owners)
        for table, (digit, base) in zip(self._tables, self._digits(owners), strict=True):
            found = rows(table, ops.minimum(found, self.count) * base + digit)
        return found

    def _first(self, ids: Tensor, owners: Tensor) -> Tensor:
        return self._by_question.find(ids, group_of(owners, self._rows, self._all_rows))

    def _digits(self, owners: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Number each row within its question. Many take two digits, which keeps tables small."""
        own = shifted(owners, group_of(owners, self._rows, self._all_rows), -self._rows)
        if not isinstance(self._rows, int) or self._rows <= _FEW_ROWS:
            return [(own, self._rows)]
        base = isqrt(self._rows) + 1
        high = quotient(own, base)
        return [(high, base), (own - high * base, base)]


def running_totals(values: Tensor) -> Tensor:
    """Sum a vector up to each place. The result is one longer, and begins with 0."""
    return ops.pad(ops.cumsum(ints(values), axis=0), ((1, 0),))

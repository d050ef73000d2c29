"""Read rows of unequal length, such as the words of some facts, as one flat list of entries.

Where shapes may vary, the list holds just the entries, so the work is in proportion to them.
Under XLA, each row is padded to the table's longest instead, and padding belongs to row -1.
Code that uses `Entries` is the same in both cases.
"""

from dataclasses import dataclass, replace
from typing import Any

from drfact.backends.keras import Tensor, ops
from drfact.backends.primitives import fixed_shapes, quotient, rows, size, true_places
from drfact.layers.tensors import count_to, flat, floats, ints


@dataclass(frozen=True)
class Entries:
    """The entries of some rows of a ragged table, row after row.

    Attributes:
        row: int32 (entries,), which of those rows each entry belongs to.
        place: (entries,), where the entry is in the table's values.
        lengths: int32 (rows,), how many entries each row has.
        offsets: int32 (rows,), where each row begins in the list as it was first made.
    """

    row: Tensor
    place: Tensor
    lengths: Tensor
    offsets: Tensor

    @classmethod
    def between(cls, starts: Tensor, ends: Tensor, longest: int) -> Entries:
        """List the places from each of `starts` up to each of `ends`, at most `longest` apart."""
        starts, lengths = flat(starts), ints(flat(ends - starts))
        if fixed_shapes():
            numbers, steps = count_to(size(starts)), count_to(longest)
            row = ops.where(steps < lengths[:, None], numbers[:, None], -1)
            place = starts[:, None] + ops.cast(steps, starts.dtype)
            return cls(flat(row), flat(place), lengths, numbers * longest)
        limits, total = ops.cumsum(lengths, axis=0), ops.sum(lengths)
        rows_ending = ops.segment_sum(ops.ones_like(limits), limits, total + 1)
        row, offsets = ops.cumsum(rows_ending[:-1], axis=0), limits - lengths
        shifts = rows(starts - ops.cast(offsets, starts.dtype), row)
        return cls(row, ops.cast(count_to(total), starts.dtype) + shifts, lengths, offsets)

    def group(self, rows_in_group: Tensor) -> Tensor:
        """Number each entry's group, such as its question, when so many rows make one."""
        return quotient(self.row, rows_in_group)

    def real(self, mask: Tensor) -> Tensor:
        """Make a boolean mask over the entries false at padding."""
        return mask & (self.row >= 0) if fixed_shapes() else mask

    def target(self, places: Tensor) -> Tensor:
        """Make the places to which a segment operation sends the entries -1 at padding."""
        return ops.where(self.row >= 0, places, -1) if fixed_shapes() else places

    def where(self, mask: Tensor, *columns: Tensor) -> tuple[Any, ...]:
        """Keep the entries that a boolean mask marks.

        Returns:
            The new `Entries`, and then each of `columns` (entries,) cut down in the same way.
        """
        if fixed_shapes():
            return replace(self, row=ops.where(mask, self.row, -1)), *columns
        kept = true_places(mask)
        row, place, *cut = (rows(column, kept) for column in (self.row, self.place, *columns))
        return replace(self, row=row, place=place), *cut

    def sum(self, values: Tensor) -> Tensor:
        """Add up `values` (entries,) for each row."""
        return ops.segment_sum(values, self.row, size(self.lengths))

    def max(self, values: Tensor, least: float = 0) -> Tensor:
        """Find the largest of `values` (entries,) for each row. It is at least `least`."""
        return ops.maximum(ops.segment_max(values, self.row, size(self.lengths)), least)


class KeyTable:
    """Finds ids among keys, such as a fact's words among those of its question.

    It does the work of a hash map with two lookups: one by an id's low digits, and one by its
    high digits. So its size grows only with the square root of the number of possible ids.

    Args:
        keys: int32 (keys,). A key of -1 is padding.
        groups: int32 (keys,), the group of each, such as its question.
        group_count: how many groups there are.
        bound: a number above every id.

    Attributes:
        missing: what `find` gives for an id that is no key. It is the number of keys.
    """

    def __init__(self, keys: Tensor, groups: Tensor, group_count: Tensor, bound: Tensor) -> None:
        self.missing = count = size(keys)
        if fixed_shapes():
            self._lows = int((count * bound / group_count) ** 0.5) + 1
        else:
            self._lows = ints(ops.sqrt(floats(count) * floats(bound) / floats(group_count))) + 1
        self._highs, numbers = quotient(bound, self._lows) + 1, count_to(count)
        low, high = self._digits(keys, groups)
        self._by_low = ops.segment_min(numbers, low, group_count * self._lows)
        both = rows(self._by_low, low) * self._highs + high
        both = ops.where(groups < 0, -1, both) if fixed_shapes() else both
        self._by_both = ops.segment_min(numbers, both, (count + 1) * self._highs)
        self._own_places = both

    @classmethod
    def of_rows(cls, keys: Tensor, bound: Tensor) -> KeyTable:
        """Make a table in which each row of `keys` (groups, count) is a group."""
        group_count, count = ops.shape(keys)
        return cls(flat(keys), quotient(count_to(size(keys)), count), group_count, bound)

    def find(self, ids: Tensor, groups: Tensor) -> Tensor:
        """Give each id's first place among all keys, looking in its own group, or `missing`."""
        low, high = self._digits(ids, groups)
        first = ops.minimum(rows(self._by_low, low), self.missing)
        return ops.minimum(rows(self._by_both, first * self._highs + high), self.missing)

    def first_places(self) -> Tensor:
        """Give, for each key, the place of the first key in its group that equals it."""
        return rows(self._by_both, self._own_places)

    def _digits(self, ids: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        ids = ids + 1
        high = quotient(ids, self._lows)
        return ids + (groups - high) * self._lows, high


def running_totals(values: Tensor) -> Tensor:
    """Sum a vector up to each place. The result is one longer, and begins with 0."""
    return ops.pad(ops.cumsum(ints(values), axis=0), ((1, 0),))

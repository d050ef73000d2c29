"""The followers of facts as a question sees them.

S keeps only a fact's best followers. If a filter hides those, or they are copies of one text, the
next best are worked out from E.
"""

from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drfact.index.arrays import Ragged, gather_rows, spliced, splits_of
from drfact.index.links import Linking

if TYPE_CHECKING:
    from drfact.index.index import Index


class _Visible(NamedTuple):
    """E, with only the postings that may be followed."""

    concepts: Ragged
    spans: np.ndarray
    postings: Ragged


class Followers:
    """For an index, or a view of one."""

    def __init__(self, index: Index) -> None:
        self._index = index

    @cached_property
    def _counts(self) -> np.ndarray:
        """How many of the facts that are allowed mention each hub."""
        index = self._index
        values, splits = index.mentions.postings
        if index.allowed is None:
            return np.diff(splits[: index.hubs + 1])
        return np.diff(
            splits_of(index.allowed[values[: splits[index.hubs]]])[splits[: index.hubs + 1]]
        )

    @cached_property
    def _freed(self) -> np.ndarray:
        """The hubs that are rare enough among the allowed facts to be bridges."""
        counts, index = self._counts, self._index
        rare = (counts > 1) & (counts <= index.rules.hub_facts)
        return np.flatnonzero(rare & (index.allowed is not None))

    @cached_property
    def _linking(self) -> Linking:
        index, mentions = self._index, self._index.mentions
        if index.allowed is None:
            return Linking(mentions, index.rules, mentions.rarity, index.hubs)
        bridges = np.arange(len(mentions.names)) >= index.hubs
        bridges[self._freed] = True
        kept = index.allowed[mentions.postings.values] & bridges[mentions.postings.row_ids]
        visible = _Visible(mentions.concepts, mentions.spans, only(mentions.postings, kept))
        return Linking(visible, index.rules, mentions.rarity, 0)

    def of(self, ids: np.ndarray) -> Ragged:
        """Return a row for each of the int32 `ids`. Row -1 is empty."""
        index, cap = self._index, self._index.rules.followers
        rows = stored = gather_rows(index.followers, ids)
        if index.allowed is not None:
            rows = only(stored, index.allowed[stored.values])
            short = (stored.lengths == cap) & (rows.lengths < cap)
            if len(places := np.flatnonzero((short | bool(len(self._freed))) & (ids >= 0))):
                rows = _with_rows(rows, places, self._linking.build(ids[places]))
        if not index.repeats.surplus:
            return rows
        full, rows = rows.lengths == cap, only(rows, index.repeats.kept(rows))
        if len(places := np.flatnonzero(full & (2 * rows.lengths < cap))):
            found = [index.repeats.deepened(partial(self._best, fact), cap) for fact in ids[places]]
            deeper = Ragged(np.concatenate(found), splits_of(map(len, found)))
            rows = _with_rows(rows, places, deeper)
        return rows

    def _best(self, fact: int, most: int) -> np.ndarray:
        return self._linking.build(np.array([fact], np.int32), most=most).values


def only(rows: Ragged, kept: np.ndarray) -> Ragged:
    """Drop the values at which the boolean mask `kept` is false."""
    return rows if kept.all() else Ragged(rows.values[kept], splits_of(kept)[rows.row_splits])


def _with_rows(rows: Ragged, places: np.ndarray, new: Ragged) -> Ragged:
    order = np.arange(count := len(rows.row_splits) - 1)
    order[places] = count + np.arange(len(places))
    return spliced(rows, new, order)

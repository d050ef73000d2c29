"""Facts with the same text, such as a footer on every page. They must not crowd out the others."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from drfact.compute.compiled import compiled
from drfact.index.arrays import Ragged, Strings, row_hashes

# A search keeps this many copies. Their titles differ, and a question may be about two of those.
KEPT = 3

_GROWTH = 8


def originals_of(texts: Strings) -> np.ndarray:
    """int32 (facts,): the first row that has each fact's text, or -1 if no other has it."""
    _, groups, counts = np.unique(row_hashes(texts.table), return_inverse=True, return_counts=True)
    rows, first = np.flatnonzero(counts[groups] > 1).tolist(), dict[str, int]()
    originals = np.full(len(texts), -1, np.int32)
    originals[rows] = [first.setdefault(texts[row], row) for row in rows]
    return originals


class Repeats:
    """Knows which facts are copies of one text. `originals` is from `originals_of`."""

    def __init__(self, originals: np.ndarray) -> None:
        self.originals = originals

    @cached_property
    def surplus(self) -> int:
        """How many copies there are beyond the first `KEPT` of each text."""
        counts = np.unique(self.originals[self.originals >= 0], return_counts=True)[1]
        return int(np.maximum(counts - KEPT, 0).sum())

    @cached_property
    def _by_original(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(self.originals >= 0)
        rows = rows[np.argsort(self.originals[rows], kind="stable")]
        return rows, self.originals[rows]

    def copies(self, row: int) -> np.ndarray:
        """All rows with this one's text, or none if it is alone."""
        rows, originals = self._by_original
        return rows[slice(*np.searchsorted(originals, self.originals[row] + np.arange(2)))]

    def kept(self, rows: Ragged) -> np.ndarray:
        """A mask over the values: in each row, the first `KEPT` copies of a text and all else."""
        return _kept(*rows, self.originals)

    def search(self, find: Callable[[slice, int], np.ndarray], k: int) -> np.ndarray:
        """int32 (batch, k), with -1 for further copies. Where they filled a third of a row, the
        search goes deeper. `find` gives the best facts for some of the batch, padded with -1."""
        ids = find(slice(None), k)
        if not self.surplus:
            return ids
        kept = self.kept(Ragged(ids.ravel(), np.arange(len(ids) + 1) * k)).reshape(ids.shape)
        ids = np.where(kept, ids, np.int32(-1))
        for row in np.flatnonzero(3 * (~kept).sum(axis=1) > k).tolist():
            deeper = self.deepened(partial(find, slice(row, row + 1)), k)
            ids[row] = np.pad(deeper, (0, k - len(deeper)), constant_values=-1)
        return ids

    def deepened(self, find: Callable[[int], np.ndarray], k: int) -> np.ndarray:
        """Up to `k` facts, from a search that goes deeper until it has so many, or ends."""
        most = k
        while True:
            found = find(most := most * _GROWTH)
            found = found[found >= 0]
            kept = found[self.kept(Ragged(found, np.array([0, len(found)])))]
            if len(kept) >= k or len(found) < most:
                return kept[:k]


@compiled
def _kept(values: np.ndarray, splits: np.ndarray, originals: np.ndarray) -> np.ndarray:
    kept = np.ones(len(values), np.bool_)
    for row in range(len(splits) - 1):
        counts = {np.int64(-1): 0}
        for at in range(splits[row], splits[row + 1]):
            original = np.int64(originals[values[at]] if values[at] >= 0 else -1)
            if original >= 0:
                count = counts[original] + 1 if original in counts else 1
                counts[original], kept[at] = count, count <= KEPT
    return kept

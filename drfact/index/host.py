"""What the model asks of the index outside its graph: searches, and rows of S that need mending."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from drfact.index.arrays import Ragged, gather_rows, joined, splits_of
from drfact.index.followers import only
from drfact.index.index import Index
from drfact.index.model_arrays import Arrays, ragged

SEARCHES = ("facts", "words", "mentions")
NO_LINKS = np.zeros((0, 2), np.int64)

_BLOCK = 65_536  # Rows of S that are mended at a time.
# With no more links and surplus copies than these, all of S is mended in a moment.
_FEW_LINKS, _FEW_COPIES = 2**22, 2000


class Host:
    """Serves one model over one view of an index.

    A question does not see S quite as it is stored: filters and copies of a text take some
    followers away and bring up others, and a model may add links. Either S is mended as a whole
    beforehand, or the graph pauses at each hop for the rows that it needs.

    Args:
        index: the index, or a view from `Index.within`.
        added_links: int64 (links, 2), as in `SavedModel`.
        searches: those of `SEARCHES` that are done here, and not by the graph itself.
        may_pause: whether the graph may ask for rows of S.

    Attributes:
        offers: the `searches`, and "followers" if the graph must ask for rows of S.
    """

    def __init__(
        self,
        index: Index,
        added_links: np.ndarray = NO_LINKS,
        searches: Collection[str] = SEARCHES,
        *,
        may_pause: bool = True,
    ) -> None:
        self.index = index
        self._added = _links_in(index, added_links) if len(added_links) else None
        surplus, filtered = index.repeats.surplus, index.allowed is not None
        self._needs_mending = filtered or surplus > 0 or self._added is not None
        slow = filtered or surplus > _FEW_COPIES or len(index.followers.values) > _FEW_LINKS
        pauses = may_pause and self._needs_mending and slow
        self.offers = frozenset([*searches, *["followers"] * pauses])

    @cached_property
    def arrays(self) -> Arrays:
        """The arrays that the model reads, as `drfact.index.model_arrays` names them."""
        index, arrays = self.index, dict(self.index.model_arrays)
        if index.allowed is not None:
            arrays["allowed"] = index.allowed.view(np.int8)
        if self._needs_mending and "followers" not in self.offers:
            ids = np.where(arrays["allowed"], np.arange(len(index.facts), dtype=np.int32), -1)
            blocks = (self._rows(ids[at : at + _BLOCK]) for at in range(0, len(ids), _BLOCK))
            arrays |= ragged("links", joined(blocks))
        return arrays

    def search(self, kind: str, k: int, queries: np.ndarray) -> list[np.ndarray]:
        """Do `FactIndex.search` with FAISS or BM25. A vector of zeros finds nothing."""
        index = self.index
        if kind == "words":
            return [index.repeats.search(lambda at, n: index.bm25.search(queries[at], n)[0], k)]
        found, asked = np.full((len(queries), k), -1, np.int32), queries.any(axis=1)
        if len(vectors := queries[asked]):
            if kind == "mentions" and index.mention_search:
                found[asked] = index.mention_search(vectors, k)
            else:
                found[asked] = index.repeats.search(lambda at, n: index.search(vectors[at], n), k)
        return [found]

    def followers(self, ids: np.ndarray) -> list[np.ndarray]:
        """Do `FactIndex.followers`."""
        values, splits = ragged("rows", self._rows(ids)).values()
        return [values, splits[:-1], splits[1:]]

    def _rows(self, ids: np.ndarray) -> Ragged:
        """Give each of `ids` a row: the model's added links, and then those of S."""
        rows = self.index.visible_followers.of(ids)
        if self._added is None:
            return rows
        added, count = gather_rows(self._added, ids), np.int64(len(self.index.facts))
        if self.index.allowed is not None:
            added = only(added, self.index.allowed[added.values])
        # In another index than the model's own, S may hold some of them too.
        touched = np.flatnonzero(np.repeat(added.lengths > 0, rows.lengths))
        sources = np.searchsorted(rows.row_splits, touched, "right") - 1
        kept = np.ones(len(rows.values), bool)
        links = added.row_ids * count + added.values
        kept[touched] = ~np.isin(sources * count + rows.values[touched], links)
        rows = only(rows, kept)
        values = np.insert(rows.values, rows.row_splits[added.row_ids], added.values)
        return Ragged(values, rows.row_splits + added.row_splits)


def _links_in(index: Index, hashes: np.ndarray) -> Ragged:
    """Turn pairs of facts' hashes into rows like those of S, if this index has both facts."""
    known = index.facts.hashes
    order = np.argsort(known, kind="stable").astype(np.int32)
    rows = order[np.searchsorted(known[order], hashes, side="right") - 1]
    rows = rows[(known[rows] == hashes).all(axis=1)]
    sources, targets = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])].T
    counts = np.bincount(sources, minlength=len(known))
    return Ragged(targets[np.argsort(sources, kind="stable")], splits_of(counts))

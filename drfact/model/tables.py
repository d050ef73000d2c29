"""The index as the compiled loops see it, and lookups in arrays of ids."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from drfact.compute.compiled import compiled

if TYPE_CHECKING:  # The layers take names from here, and must load without FAISS.
    from drfact.index.index import Index


class Tables(NamedTuple):
    """See `Mentions` for the arrays."""

    concepts: np.ndarray
    concept_splits: np.ndarray
    spans: np.ndarray
    likeness: np.ndarray
    rarity: np.ndarray
    tokens: np.ndarray
    token_splits: np.ndarray
    term_rarity: np.ndarray
    hubs: int
    named: np.ndarray

    @classmethod
    def of(cls, index: Index) -> Tables:
        e = index.mentions
        return cls(
            *(e.concepts.values, e.concepts.row_splits, e.spans, index.likeness, e.rarity),
            *(e.tokens.values, e.tokens.row_splits, index.bm25.rarity, index.hubs, e.named),
        )


def picked(array: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`array[row, places[row]]` for each row."""
    return array[np.arange(len(array))[:, None], places]


@compiled
def mark(table: np.ndarray, ids: np.ndarray, on: bool) -> None:
    """Set `table[id]` to one more than the id's place in `ids`, or back to 0."""
    for place in range(len(ids)):
        if ids[place] >= 0:
            table[ids[place]] = place + 1 if on else 0

"""Tables that say which facts make one hit: a text and its copies, a paragraph, or a passage."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from drfact.compute.compiled import compiled
from drfact.index.arrays import Ragged, row_hashes, splits_of
from drfact.index.model_arrays import Arrays

if TYPE_CHECKING:
    from drfact.index.index import Index

Unit = Literal["fact", "paragraph", "passage"]

_HASH, _ZERO, _NINE = b"#09"


def hit_arrays(index: Index, unit: Unit) -> Arrays:
    """Make the two tables that `choose_hits` reads, each int32 (facts,).

    Returns:
        `hit_groups`, the first row of each fact's paragraph, or of its passage if that is the
        unit. And `hit_keys`, which is equal for the facts of one hit, and for hits that would
        show the same text. No key is above its fact's row.
    """
    facts, originals = index.facts, index.repeats.originals
    rows = np.arange(len(facts), dtype=np.int32)
    texts, groups = np.where(originals < 0, rows, originals), rows
    if len(facts.passages.table.values):
        names = facts.passages if unit == "passage" else facts.ids
        groups = _runs(names.table, facts.passages.table.row_splits, unit != "passage")
    if unit == "passage":
        return {"hit_groups": groups, "hit_keys": _first_alike(groups, texts, index)}
    return {"hit_groups": groups, "hit_keys": groups if unit == "paragraph" else texts}


def _first_alike(passages: np.ndarray, texts: np.ndarray, index: Index) -> np.ndarray:
    """Give each fact the first row of the first passage that shows what its own does."""
    rows = index.visible(np.arange(len(passages)))
    alone = np.bincount(passages[rows], index.repeats.originals[rows] < 0, len(passages))
    rows = rows[alone[passages[rows]] == 0]
    starts, lengths = np.unique(passages[rows], return_counts=True)
    hashes = row_hashes(Ragged(texts[rows], splits_of(lengths)))
    _, first, same = np.unique(hashes, return_index=True, return_inverse=True)
    keys = np.arange(len(passages), dtype=np.int32)
    keys[starts] = starts[first][same]
    return keys[passages]


@compiled
def _runs(names: Ragged, passage_splits: np.ndarray, unnumbered: bool) -> np.ndarray:
    """Give each fact the first row of the run of passages' facts that share its name.

    With `unnumbered`, a name is compared without its #1 or #2, as `paragraph_of` gives it.
    """
    letters, splits = names
    firsts = np.arange(len(splits) - 1, dtype=np.int32)
    last_start, last_length = 0, -1
    for row in range(len(firsts)):
        start, end = splits[row], splits[row + 1]
        at = end - 1
        while unnumbered and at > start and _ZERO <= letters[at] <= _NINE:
            at -= 1
        length = (at if start < at < end - 1 and letters[at] == _HASH else end) - start
        if passage_splits[row] == passage_splits[row + 1]:
            length = -1
        same = length == last_length and length >= 0
        for step in range(length if same else 0):
            same &= letters[start + step] == letters[last_start + step]
        firsts[row] = firsts[row - 1] if same else row
        last_start, last_length = start, length
    return firsts

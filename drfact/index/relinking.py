"""Update the links, S, after a corpus has changed, rebuilding only the rows that may differ."""

import numpy as np

from drfact.compute.compiled import compiled
from drfact.index.arrays import Ragged, gather_rows
from drfact.index.links import (
    TITLE_LINK,
    UNBOUNDED,
    Linking,
    LinkTables,
    Targets,
    entry_strength,
    may_follow,
    names_a_title,
    taken_entries,
)
from drfact.index.mentions import NESTED, SUBJECT, TITLE


def updated_links(linking: Linking, old: Ragged, before: np.ndarray, after: np.ndarray) -> Ragged:
    """Compute what `linking.build()` would give, reusing the rows of an earlier S where possible.

    The facts that both corpora have must be in the same order in each.

    Args:
        linking: builds links for the changed corpus.
        old: S of the earlier corpus.
        before: (present facts,), each fact's old row, or -1 if it is new or has changed.
        after: (earlier facts,), each old fact's present row, or -1 if it has gone or changed.
    """
    tables, targets = linking.prepared()
    taken = taken_entries(tables, np.arange(len(before), dtype=np.int32), targets.counts)
    stale = before < 0
    if tables.reach != UNBOUNDED:
        stale |= _unsettled(tables, targets, taken, before, after)
    _mark_changed(tables, taken, old, before, after, stale)
    return _merged(old, before, after, stale, linking.build(np.flatnonzero(stale)))


def _unsettled(
    tables: LinkTables, targets: Targets, taken: np.ndarray, before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """Mark the facts whose search for followers the reach may have cut differently before.

    Such a fact may have passed over other concepts, or reached other facts by their titles.

    The old number of facts for each concept is not known. It was at least the number that stayed,
    and at most that plus all the facts that went. A concept that is taken at both of those counts
    is taken at any count between them.
    """
    (concepts, splits), spans = tables.concepts, tables.spans
    facts, gone = np.arange(len(before), dtype=np.int32), np.count_nonzero(after < 0)
    added = gather_rows(tables.concepts, np.flatnonzero(before < 0)).values
    stayed = targets.counts - np.bincount(added, minlength=len(targets.counts))
    doubtful = taken != taken_entries(tables, facts, stayed)
    if gone:
        doubtful |= taken != taken_entries(tables, facts, stayed + gone)
    titles = targets.titles.lengths
    cut = (titles > 0) & (titles + gone >= tables.title_reach)
    cut[: tables.hubs] = False
    passed = np.flatnonzero(~taken & cut[concepts])
    doubtful[passed] |= names_a_title(spans[passed, SUBJECT], spans[passed, NESTED])
    unsettled = np.zeros(len(before), bool)
    unsettled[np.searchsorted(splits, np.flatnonzero(doubtful), "right") - 1] = True
    return unsettled


@compiled
def _score(tables: LinkTables, taken: np.ndarray, fact: int, other: int) -> float:
    """Score `other` as a follower of `fact`, or return minus infinity if the rules forbid it.

    The score equals, to the bit, the one that `links._rows` gives. The fact must not be one that
    `_unsettled` marks, so that it reaches every fact whose title it names.
    """
    (concepts, splits), spans = tables.concepts, tables.spans
    shared, total = 0, np.float32(0)
    for entry in range(splits[fact], splits[fact + 1]):
        if concepts[entry] < tables.hubs:
            continue
        names = names_a_title(spans[entry, SUBJECT], spans[entry, NESTED])
        for other_entry in range(splits[other], splits[other + 1]):
            if concepts[entry] == concepts[other_entry]:
                leads = names and spans[other_entry, SUBJECT] == TITLE
                if leads or taken[entry]:
                    total += entry_strength(tables, other_entry) + TITLE_LINK * np.float32(leads)
                    shared += 1
                break
    fact_size, other_size = splits[fact + 1] - splits[fact], splits[other + 1] - splits[other]
    if not may_follow(shared, fact_size, other_size, tables.new_concepts):
        return -np.inf
    return np.float64(total) if tables.by_rarity else np.float64(other_size - shared)


@compiled
def _mark_changed(
    tables: LinkTables,
    taken: np.ndarray,
    old: Ragged,
    before: np.ndarray,
    after: np.ndarray,
    stale: np.ndarray,
) -> None:
    """Mark in `stale` the facts that have lost a follower, or that gain a new fact as one."""
    for row in range(len(after) if after.min() < 0 else 0):
        for at in range(old.row_splits[row], old.row_splits[row + 1]):
            if after[old.values[at]] < 0 and after[row] >= 0:
                stale[after[row]] = True
    (concepts, splits), (holders, starts) = tables.concepts, tables.postings
    last_met = np.full(len(before), -1, np.int32)
    for new in np.flatnonzero(before < 0):
        for entry in range(splits[new], splits[new + 1]):
            concept = concepts[entry]
            crowded = starts[concept + 1] - starts[concept] > tables.reach
            if concept < tables.hubs or (crowded and tables.spans[entry, SUBJECT] != TITLE):
                continue
            for fact in holders[starts[concept] : starts[concept + 1]]:
                if not stale[fact] and last_met[fact] != new:
                    last_met[fact] = new
                    followers = old.values[
                        old.row_splits[before[fact]] : old.row_splits[before[fact] + 1]
                    ]
                    last = after[followers[-1]] if len(followers) >= max(tables.cap, 1) else -1
                    stale[fact] = _displaces(tables, taken, fact, int(new), last)


@compiled
def _displaces(tables: LinkTables, taken: np.ndarray, fact: int, new: int, last: int) -> bool:
    """Tell whether the fact `new` belongs among the followers of `fact`.

    It must rank above `last`, the weakest of those, which is -1 if there is room for another.
    """
    score = _score(tables, taken, fact, new)
    if score == -np.inf or last < 0:
        return score > -np.inf
    last_score = _score(tables, taken, fact, last)
    return score > last_score or (score == last_score and new < last)


@compiled
def _merged(
    old: Ragged, before: np.ndarray, after: np.ndarray, stale: np.ndarray, built: Ragged
) -> Ragged:
    """Assemble S from `built` for the stale facts, and the renumbered old rows for the rest."""
    values = np.empty(len(old.values) + len(built.values), np.int32)
    splits, filled, built_row = np.zeros(len(before) + 1, np.int64), 0, 0
    for fact, row in enumerate(before):
        if stale[fact]:
            for at in range(built.row_splits[built_row], built.row_splits[built_row + 1]):
                values[filled] = built.values[at]
                filled += 1
            built_row += 1
        else:
            for at in range(old.row_splits[row], old.row_splits[row + 1]):
                values[filled] = after[old.values[at]]
                filled += 1
        splits[fact + 1] = filled
    return Ragged(values[:filled], splits)

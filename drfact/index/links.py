"""The links part: S, which says what may follow each fact."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drfact.compiled import compiled, inlined
from drfact.index.arrays import Ragged, joined, save, save_blocks, splits_of
from drfact.index.heap import offer, ranked
from drfact.index.mentions import NESTED, SUBJECT, TITLE, Mentions
from drfact.progress import progress
from drfact.workers import HERE, Workers

_BLOCK = 4096
_TITLE_LINK = np.float32(3)  # Puts the facts about a name that a fact mentions before its others.


@dataclass(frozen=True)
class LinkRules:
    """With I the concepts that facts i and j share, hubs aside, i links to j when i is not j,
    1 <= |I| < |concepts of i|, and |concepts of j| - |I| >= `new_concepts`.

    Attributes:
        hubs: how many of the most frequent concepts are hubs.
        hub_facts: a concept in no more facts than this is never a hub.
        followers: how many links a fact keeps.
        by_rarity: keep those with the rarest bridge, not those with the most new concepts.
    """

    hubs: int
    hub_facts: int
    new_concepts: int
    followers: int
    by_rarity: bool

    def hub_count(self, mentions: Mentions) -> int:
        """The hubs are the concepts numbered below this."""
        return int(np.count_nonzero(mentions.postings.lengths[: self.hubs] > self.hub_facts))


LINK_RULES = {
    "paper": LinkRules(hubs=100, hub_facts=0, new_concepts=2, followers=1000, by_rarity=False),
    "default": LinkRules(hubs=100, hub_facts=256, new_concepts=1, followers=64, by_rarity=True),
}


@inlined
def may_follow(shared: Any, own: Any, theirs: Any, new_concepts: int) -> Any:
    """The rules, on numbers or on arrays of them."""
    return (shared >= 1) & (shared < own) & (theirs - shared >= new_concepts)


@inlined
def bridge_strength(rarity: float, subject: int, nested: bool) -> float:
    """A rare concept is a good bridge, the more so to a fact that is about it."""
    return rarity + 0.15 * subject - 0.1 * nested


class _Tables(NamedTuple):
    """E both ways, the statistics and the rules, for the compiled loops."""

    concepts: Ragged
    spans: np.ndarray
    postings: Ragged
    rarity: np.ndarray
    hubs: int
    new_concepts: int
    cap: int
    by_rarity: bool


class Linking:
    """Builds S under given statistics: each concept's `rarity`, and the number of `hubs`."""

    def __init__(self, mentions: Mentions, rules: LinkRules, rarity: np.ndarray, hubs: int) -> None:
        self.rarity, self._facts = rarity, len(mentions.concepts.row_splits) - 1
        self._tables = _Tables(
            *(mentions.concepts, mentions.spans, mentions.postings, rarity, hubs),
            *(rules.new_concepts, rules.followers, rules.by_rarity),
        )

    def blocks(self, rows: np.ndarray | None = None, workers: Workers = HERE) -> Iterator[Ragged]:
        """The followers of `rows`, or of all, best first. Only facts that share a concept meet."""
        facts = np.arange(self._facts, dtype=np.int32) if rows is None else rows
        sizes = self._tables.concepts.lengths.astype(np.int16)
        shared = self._tables, *_by_posting(self._tables), sizes
        shards = (facts[first : first + _BLOCK] for first in range(0, len(facts) or 1, _BLOCK))
        with progress(None, "links", "facts", total=len(facts)) as bar:
            for values, counts in workers.map(_block, shared, shards, threads=True):
                bar.update(len(counts))
                yield Ragged(values, splits_of(counts))

    def build(self, rows: np.ndarray | None = None) -> Ragged:
        return joined(self.blocks(rows))

    def update(self, old: Ragged, before: np.ndarray, after: np.ndarray) -> Ragged:
        """What `build` gives, from the S of an earlier corpus.

        `before` has each fact's old row, or -1 if it is new or has changed, and `after` is its
        inverse. Both keep the facts' order.
        """
        stale = _stale(self._tables, old, before, after)
        return _merged(
            old, before, after, stale, self.build(np.flatnonzero(stale).astype(np.int32))
        )

    def write(self, folder: Path, blocks: Iterable[Ragged]) -> None:
        save_blocks(folder, "followers", blocks)
        save(folder, rarity=self.rarity)


def _block(shared: tuple[Any, ...], facts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _rows(facts, *shared)


@inlined
def names_a_title(subject: int, nested: int) -> bool:
    """Whether this mention leads to facts that have it as their title, as a link would."""
    return (nested == 0) & (subject != TITLE)


@inlined
def _strength(tables: _Tables, entry: int) -> np.float32:
    rarity, spans = tables.rarity[tables.concepts.values[entry]], tables.spans
    return np.float32(bridge_strength(rarity, spans[entry, SUBJECT], spans[entry, NESTED]))


@compiled
def _by_posting(tables: _Tables) -> tuple[np.ndarray, np.ndarray]:
    concepts, ends = tables.concepts.values, tables.postings.row_splits.copy()
    strength, titled = np.empty(len(concepts), np.float32), np.empty(len(concepts), np.bool_)
    for entry in range(len(concepts)):
        at = ends[concepts[entry]]
        strength[at], titled[at] = _strength(tables, entry), tables.spans[entry, SUBJECT] == TITLE
        ends[concepts[entry]] += 1
    return strength, titled


@compiled
def _rows(
    facts: np.ndarray, tables: _Tables, strength: np.ndarray, titled: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    concepts, spans, postings, _, hubs, new_concepts, cap, by_rarity = tables
    shared = np.zeros(len(sizes), np.int16)
    total = np.zeros(len(sizes), np.float32)
    seen = np.empty(len(sizes), np.int32)
    values, scores = np.empty(len(facts) * cap, np.int32), np.empty(cap, np.float32)
    counts, filled = np.zeros(len(facts), np.int64), 0
    for number, fact in enumerate(facts):
        met = 0
        for entry in range(concepts.row_splits[fact], concepts.row_splits[fact + 1]):
            leads = names_a_title(spans[entry, SUBJECT], spans[entry, NESTED])
            concept, bonus = concepts.values[entry], _TITLE_LINK * np.float32(leads)
            if concept < hubs:
                continue
            for at in range(postings.row_splits[concept], postings.row_splits[concept + 1]):
                other = postings.values[at]
                if shared[other] == 0:
                    seen[met] = other
                    met += 1
                shared[other] += 1
                total[other] += strength[at] + bonus * np.float32(titled[at])
        size, best = 0, values[filled : filled + cap]
        for other in seen[:met]:
            if other != fact and may_follow(shared[other], sizes[fact], sizes[other], new_concepts):
                score = float(total[other] if by_rarity else sizes[other] - shared[other])
                if size < cap or score >= scores[0]:
                    size = offer(best, scores, size, other, score)
            shared[other], total[other] = 0, 0
        ranked(best, scores, size)
        counts[number] = size
        filled += size
    return values[:filled].copy(), counts


@compiled
def _score(tables: _Tables, fact: int, other: int) -> float:
    """What `_rows` gives one pair, to the bit, or minus infinity if the rules bar it."""
    concepts, splits = tables.concepts
    shared, total = 0, np.float32(0)
    for entry in range(splits[fact], splits[fact + 1]):
        for theirs in range(splits[other], splits[other + 1]):
            if concepts[entry] == concepts[theirs] and concepts[entry] >= tables.hubs:
                leads = (
                    names_a_title(tables.spans[entry, SUBJECT], tables.spans[entry, NESTED])
                    and tables.spans[theirs, SUBJECT] == TITLE
                )
                total += _strength(tables, theirs) + _TITLE_LINK * np.float32(leads)
                shared += 1
    own, size = splits[fact + 1] - splits[fact], splits[other + 1] - splits[other]
    if not may_follow(shared, own, size, tables.new_concepts):
        return -np.inf
    return np.float64(total) if tables.by_rarity else np.float64(size - shared)


@compiled
def _stale(tables: _Tables, old: Ragged, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The facts that are new, that lost a follower, or among whose followers a new one belongs."""
    stale = before < 0
    for row in range(len(after) if after.min() < 0 else 0):
        for at in range(old.row_splits[row], old.row_splits[row + 1]):
            if after[old.values[at]] < 0 and after[row] >= 0:
                stale[after[row]] = True
    for new in range(len(before)):
        if before[new] < 0:
            _mark_displaced(tables, old, before, after, new, stale)
    return stale


@compiled
def _mark_displaced(
    tables: _Tables, old: Ragged, before: np.ndarray, after: np.ndarray, new: int, stale: np.ndarray
) -> None:
    concepts, postings = tables.concepts, tables.postings
    for concept in concepts.values[concepts.row_splits[new] : concepts.row_splits[new + 1]]:
        if concept < tables.hubs:
            continue
        for at in range(postings.row_splits[concept], postings.row_splits[concept + 1]):
            fact = postings.values[at]
            score = -np.inf if stale[fact] else _score(tables, fact, new)
            if score == -np.inf:
                continue
            first, end = old.row_splits[before[fact]], old.row_splits[before[fact] + 1]
            if end - first < tables.cap:
                stale[fact] = True
            else:
                last = after[old.values[end - 1]]
                bar = _score(tables, fact, last)
                stale[fact] = score > bar or (score == bar and new < last)


@compiled
def _merged(
    old: Ragged, before: np.ndarray, after: np.ndarray, stale: np.ndarray, built: Ragged
) -> Ragged:
    values = np.empty(len(old.values) + len(built.values), np.int32)
    splits, filled, taken = np.zeros(len(before) + 1, np.int64), 0, 0
    for fact, row in enumerate(before):
        if stale[fact]:
            for at in range(built.row_splits[taken], built.row_splits[taken + 1]):
                values[filled] = built.values[at]
                filled += 1
            taken += 1
        else:
            for at in range(old.row_splits[row], old.row_splits[row + 1]):
                values[filled] = after[old.values[at]]
                filled += 1
        splits[fact + 1] = filled
    return Ragged(values[:filled], splits)

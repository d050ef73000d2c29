"""The links part: S, which says what may follow each fact."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Protocol

import numpy as np

from drfact.compiled import compiled, inlined
from drfact.index.arrays import Ragged, gather_rows, joined, save, save_blocks, splits_of
from drfact.index.heap import offer, ranked
from drfact.index.mentions import NESTED, SUBJECT, TITLE, Mentions
from drfact.progress import progress
from drfact.workers import HERE, Workers

_BLOCK = 4096
_UNBOUNDED = 2**62
_TITLE_LINK = np.float32(3)  # Puts the facts about a name that a fact mentions before its others.


@dataclass(frozen=True)
class LinkRules:
    """With I the concepts that facts i and j share, hubs aside, i links to j when i is not j,
    1 <= |I| < |concepts of i|, and |concepts of j| - |I| >= `new_concepts`.

    Fact i takes its concepts from the rarest on, and passes over any that would bring the sum of
    their numbers of facts above `reach`. One that it passes over is left out of I, unless i names
    it and j is among the first `title_reach` facts that have it as their title.

    Attributes:
        hubs: how many of the most frequent concepts are hubs.
        hub_facts: a concept in no more facts than this is never a hub.
        followers: how many links a fact keeps.
        by_rarity: keep those with the rarest bridge, not those with the most new concepts.
        reach: bounds the work for each fact. With None, no concept is passed over.
        wide: a fact with more concepts than this, such as a table's row, has a sixteenth of the
            reach. Among so many, the rarest lead to followers enough.
    """

    hubs: int
    hub_facts: int
    new_concepts: int
    followers: int
    by_rarity: bool
    reach: int | None = None
    title_reach: int = 256
    wide: int = 72

    def hub_count(self, mentions: Mentions) -> int:
        """The hubs are the concepts numbered below this."""
        return int(np.count_nonzero(mentions.postings.lengths[: self.hubs] > self.hub_facts))


LINK_RULES = {
    "paper": LinkRules(hubs=100, hub_facts=0, new_concepts=2, followers=1000, by_rarity=False),
    "default": LinkRules(
        hubs=100, hub_facts=256, new_concepts=1, followers=64, by_rarity=True, reach=16_384
    ),
}


@inlined
def may_follow(shared: Any, own: Any, theirs: Any, new_concepts: int) -> Any:
    """The rules, on numbers or on arrays of them."""
    return (shared >= 1) & (shared < own) & (theirs - shared >= new_concepts)


@inlined
def bridge_strength(rarity: float, subject: int, nested: bool) -> float:
    """A rare concept is a good bridge, the more so to a fact that is about it."""
    return rarity + 0.15 * subject - 0.1 * nested


class Entries(Protocol):
    """What linking reads of `Mentions`. Only facts in `postings` can follow, and it may leave any
    out, as long as each of its rows still rises.
    """

    @property
    def concepts(self) -> Ragged: ...

    @property
    def spans(self) -> np.ndarray: ...

    @property
    def postings(self) -> Ragged: ...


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
    reach: int
    title_reach: int
    wide: int


class _Targets(NamedTuple):
    """What is known of a follower before any fact meets it.

    Attributes:
        strength: beside `postings.values`, that of the bridge to the fact.
        titled: beside it too, whether the concept is the fact's title.
        titles: for each concept, the places there of the first `title_reach` such facts.
        counts: each concept's number of postings.
        sizes: each fact's number of concepts.
    """

    strength: np.ndarray
    titled: np.ndarray
    titles: Ragged
    counts: np.ndarray
    sizes: np.ndarray


class Linking:
    """Builds S under given statistics: each concept's `rarity`, and the number of `hubs`.

    Threads may share one. Its first use reads all of E, and later ones only what their rows meet.
    """

    def __init__(self, mentions: Entries, rules: LinkRules, rarity: np.ndarray, hubs: int) -> None:
        self.rarity, self._facts = rarity, len(mentions.concepts.row_splits) - 1
        reach = _UNBOUNDED if rules.reach is None else rules.reach
        self._tables = _Tables(
            *(mentions.concepts, mentions.spans, mentions.postings, rarity, hubs),
            *(rules.new_concepts, rules.followers, rules.by_rarity, reach),
            *(rules.title_reach, rules.wide),
        )
        self._lock = Lock()
        self._targets: _Targets | None = None

    def _prepared(self, most: int | None = None) -> tuple[_Tables, _Targets]:
        with self._lock:
            if self._targets is None:
                self._targets = _targets_of(self._tables)
        cap = self._tables.cap if most is None else int(most)
        return self._tables._replace(cap=min(cap, self._facts)), self._targets

    def blocks(
        self, rows: np.ndarray | None = None, workers: Workers = HERE, *, most: int | None = None
    ) -> Iterator[Ragged]:
        """The followers of `rows`, or of all, best first. Only facts that share a concept meet."""
        facts = np.arange(self._facts, dtype=np.int32) if rows is None else np.array(rows, np.int32)
        if len(facts) and not 0 <= facts.min() <= facts.max() < self._facts:
            raise IndexError(f"Rows must be from 0 to {self._facts - 1}.")
        shared = self._prepared(most)
        if len(facts) <= _BLOCK:
            yield _block(shared, facts)
            return
        shards = (facts[first : first + _BLOCK] for first in range(0, len(facts), _BLOCK))
        with progress(None, "links", "facts", total=len(facts)) as bar:
            for block in workers.map(_block, shared, shards, threads=True):
                bar.update(len(block.row_splits) - 1)
                yield block

    def build(self, rows: np.ndarray | None = None, *, most: int | None = None) -> Ragged:
        """`blocks` as one table. Each row keeps `most` followers, or as many as the rules say."""
        return joined(self.blocks(rows, most=most))

    def update(self, old: Ragged, before: np.ndarray, after: np.ndarray) -> Ragged:
        """What `build` gives, from the S of an earlier corpus.

        `before` has each fact's old row, or -1 if it is new or has changed, and `after` is its
        inverse. Both keep the facts' order.
        """
        tables, targets = self._prepared()
        taken = _taken(tables, np.arange(self._facts, dtype=np.int32), targets.counts)
        stale = before < 0
        if tables.reach != _UNBOUNDED:
            stale |= _unsettled(tables, targets, taken, before, after)
        _mark_changed(tables, taken, old, before, after, stale)
        return _merged(old, before, after, stale, self.build(np.flatnonzero(stale)))

    def write(self, folder: Path, blocks: Iterable[Ragged]) -> None:
        save_blocks(folder, "followers", blocks)
        save(folder, rarity=self.rarity)


def _block(shared: tuple[_Tables, _Targets], facts: np.ndarray) -> Ragged:
    tables, targets = shared
    values, counts = _rows(facts, _taken(tables, facts, targets.counts), tables, targets)
    return Ragged(values, splits_of(counts))


@inlined
def names_a_title(subject: int, nested: int) -> bool:
    """Whether this mention leads to facts that have it as their title, as a link would."""
    return (nested == 0) & (subject != TITLE)


@inlined
def _strength(tables: _Tables, entry: int) -> np.float32:
    rarity, spans = tables.rarity[tables.concepts.values[entry]], tables.spans
    return np.float32(bridge_strength(rarity, spans[entry, SUBJECT], spans[entry, NESTED]))


def _targets_of(tables: _Tables) -> _Targets:
    strength, titled = _by_posting(tables)
    places = np.flatnonzero(titled)
    every = Ragged(places, np.searchsorted(places, tables.postings.row_splits))
    early = np.arange(len(places)) - every.row_splits[every.row_ids] < tables.title_reach
    titles = Ragged(places[early], splits_of(np.minimum(every.lengths, tables.title_reach)))
    sizes = tables.concepts.lengths.astype(np.int16)
    return _Targets(strength, titled, titles, tables.postings.lengths, sizes)


@compiled
def _by_posting(tables: _Tables) -> tuple[np.ndarray, np.ndarray]:
    (concepts, splits), (holders, starts), spans = tables.concepts, tables.postings, tables.spans
    strength, titled = np.empty(len(holders), np.float32), np.zeros(len(holders), np.bool_)
    places = starts.copy()
    for fact in range(len(splits) - 1):
        for entry in range(splits[fact], splits[fact + 1]):
            concept = concepts[entry]
            at = places[concept]
            if at < starts[concept + 1] and holders[at] == fact:
                strength[at], titled[at] = _strength(tables, entry), spans[entry, SUBJECT] == TITLE
                places[concept] += 1
    return strength, titled


@compiled
def _taken(tables: _Tables, facts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each entry of these facts in turn, whether it is neither a hub nor passed over."""
    (concepts, splits), rarity = tables.concepts, tables.rarity
    entries = widest = 0
    for fact in facts:
        entries += splits[fact + 1] - splits[fact]
        widest = max(widest, splits[fact + 1] - splits[fact])
    taken, first = np.empty(entries, np.bool_), 0
    order, rarities = np.empty(widest, np.int32), np.empty(widest, np.float32)
    for fact in facts:
        start, count = splits[fact], splits[fact + 1] - splits[fact]
        left = reach = tables.reach // 16 if count > tables.wide else tables.reach
        for at in range(count):
            taken[first + at] = concepts[start + at] >= tables.hubs
            left -= counts[concepts[start + at]] * taken[first + at]
        if left < 0:
            size, left = 0, reach
            for at in range(count):
                if taken[first + at]:
                    size = offer(order, rarities, size, at, float(rarity[concepts[start + at]]))
            ranked(order, rarities, size)
            for at in order[:size]:
                taken[first + at] = counts[concepts[start + at]] <= left
                left -= counts[concepts[start + at]] * taken[first + at]
        first += count
    return taken


@compiled
def _rows(
    facts: np.ndarray, taken: np.ndarray, tables: _Tables, targets: _Targets
) -> tuple[np.ndarray, np.ndarray]:
    (concepts, splits), spans, (holders, starts), _, hubs, new_concepts, cap, by_rarity = tables[:8]
    strength, titled, (titles, title_splits), _, sizes = targets
    shared = np.zeros(len(sizes), np.int16)
    total = np.zeros(len(sizes), np.float32)
    seen = np.empty(len(sizes) + 1, np.uint32)
    values, scores = np.empty(len(facts) * cap, np.int32), np.empty(cap, np.float32)
    counts, filled, first = np.zeros(len(facts), np.int64), 0, 0
    for number, fact in enumerate(facts):
        met = 0
        for entry in range(splits[fact], splits[fact + 1]):
            leads = names_a_title(spans[entry, SUBJECT], spans[entry, NESTED])
            concept, bonus = concepts[entry], _TITLE_LINK * np.float32(leads)
            # These loops have no branch, and unsigned places need no check for a negative one.
            if taken[first + entry - splits[fact]]:
                for at in range(np.uint64(starts[concept]), np.uint64(starts[concept + 1])):
                    seen[np.uint64(met)] = other = np.uint32(holders[at])
                    met += shared[other] == 0
                    shared[other] += 1
                    total[other] += strength[at] + bonus * np.float32(titled[at])
            elif leads and concept >= hubs:
                for place in titles[title_splits[concept] : title_splits[concept + 1]]:
                    seen[np.uint64(met)] = other = np.uint32(holders[place])
                    met += shared[other] == 0
                    shared[other] += 1
                    total[other] += strength[place] + bonus
        first += splits[fact + 1] - splits[fact]
        size, best, bar = 0, values[filled : filled + cap], -np.inf
        for other in seen[:met]:
            score = float(total[other] if by_rarity else sizes[other] - shared[other])
            if (
                score >= bar
                and other != fact
                and may_follow(shared[other], sizes[fact], sizes[other], new_concepts)
            ):
                size = offer(best, scores, size, np.int32(other), score)
                bar = scores[0] if 0 < size == cap else bar
            shared[other], total[other] = 0, 0
        ranked(best, scores, size)
        counts[number] = size
        filled += size
    return values[:filled].copy(), counts


def _unsettled(
    tables: _Tables, targets: _Targets, taken: np.ndarray, before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """The facts that may have passed over other concepts, or reached other titled facts, before.

    A concept had the facts that stayed, and at most all that went. What is taken at both of those
    counts is taken at any between.
    """
    (concepts, splits), spans = tables.concepts, tables.spans
    facts, gone = np.arange(len(before), dtype=np.int32), np.count_nonzero(after < 0)
    added = gather_rows(tables.concepts, np.flatnonzero(before < 0)).values
    stayed = targets.counts - np.bincount(added, minlength=len(targets.counts))
    doubtful = taken != _taken(tables, facts, stayed)
    if gone:
        doubtful |= taken != _taken(tables, facts, stayed + gone)
    titles = targets.titles.lengths
    cut = (titles > 0) & (titles + gone >= tables.title_reach)
    cut[: tables.hubs] = False
    passed = np.flatnonzero(~taken & cut[concepts])
    doubtful[passed] |= names_a_title(spans[passed, SUBJECT], spans[passed, NESTED])
    unsettled = np.zeros(len(before), bool)
    unsettled[np.searchsorted(splits, np.flatnonzero(doubtful), "right") - 1] = True
    return unsettled


@compiled
def _score(tables: _Tables, taken: np.ndarray, fact: int, other: int) -> float:
    """What `_rows` gives one pair, to the bit, or minus infinity if the rules bar it.

    The fact must not be `_unsettled`, so that it reaches every fact whose title it names.
    """
    (concepts, splits), spans = tables.concepts, tables.spans
    shared, total = 0, np.float32(0)
    for entry in range(splits[fact], splits[fact + 1]):
        if concepts[entry] < tables.hubs:
            continue
        names = names_a_title(spans[entry, SUBJECT], spans[entry, NESTED])
        for theirs in range(splits[other], splits[other + 1]):
            if concepts[entry] == concepts[theirs]:
                leads = names and spans[theirs, SUBJECT] == TITLE
                if leads or taken[entry]:
                    total += _strength(tables, theirs) + _TITLE_LINK * np.float32(leads)
                    shared += 1
                break
    own, size = splits[fact + 1] - splits[fact], splits[other + 1] - splits[other]
    if not may_follow(shared, own, size, tables.new_concepts):
        return -np.inf
    return np.float64(total) if tables.by_rarity else np.float64(size - shared)


@compiled
def _mark_changed(
    tables: _Tables,
    taken: np.ndarray,
    old: Ragged,
    before: np.ndarray,
    after: np.ndarray,
    stale: np.ndarray,
) -> None:
    """Mark the facts that lost a follower, or among whose followers a new one belongs."""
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
                    stale[fact] = _displaces(tables, taken, fact, new, last)


@compiled
def _displaces(tables: _Tables, taken: np.ndarray, fact: int, new: int, last: int) -> bool:
    """Whether `new` follows the fact before its `last` follower, which is -1 if there is room."""
    score = _score(tables, taken, fact, new)
    if score == -np.inf or last < 0:
        return score > -np.inf
    bar = _score(tables, taken, fact, last)
    return score > bar or (score == bar and new < last)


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

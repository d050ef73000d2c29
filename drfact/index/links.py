"""The links part: S, which says what may follow each fact."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Protocol

import numpy as np

from drfact.common.progress import progress
from drfact.compute.compiled import compiled, inlined
from drfact.compute.workers import HERE, Workers
from drfact.index.arrays import Ragged, joined, save, save_blocks, splits_of
from drfact.index.heap import offer, ranked
from drfact.index.mentions import NESTED, SUBJECT, TITLE, Mentions

_BLOCK = 4096
UNBOUNDED = 2**62
TITLE_LINK = np.float32(3)  # Puts the facts about a name that a fact mentions before its others.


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


class LinkTables(NamedTuple):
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


class Targets(NamedTuple):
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
        reach = UNBOUNDED if rules.reach is None else rules.reach
        self._tables = LinkTables(
            *(mentions.concepts, mentions.spans, mentions.postings, rarity, hubs),
            *(rules.new_concepts, rules.followers, rules.by_rarity, reach),
            *(rules.title_reach, rules.wide),
        )
        self._lock = Lock()
        self._targets: Targets | None = None

    def prepared(self, most: int | None = None) -> tuple[LinkTables, Targets]:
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
        shared = self.prepared(most)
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

    def write(self, folder: Path, blocks: Iterable[Ragged]) -> None:
        save_blocks(folder, "followers", blocks)
        save(folder, rarity=self.rarity)


def _block(shared: tuple[LinkTables, Targets], facts: np.ndarray) -> Ragged:
    tables, targets = shared
    values, counts = _rows(facts, taken_entries(tables, facts, targets.counts), tables, targets)
    return Ragged(values, splits_of(counts))


@inlined
def names_a_title(subject: int, nested: int) -> bool:
    """Whether this mention leads to facts that have it as their title, as a link would."""
    return (nested == 0) & (subject != TITLE)


@inlined
def entry_strength(tables: LinkTables, entry: int) -> np.float32:
    rarity, spans = tables.rarity[tables.concepts.values[entry]], tables.spans
    return np.float32(bridge_strength(rarity, spans[entry, SUBJECT], spans[entry, NESTED]))


def _targets_of(tables: LinkTables) -> Targets:
    strength, titled = _by_posting(tables)
    places = np.flatnonzero(titled)
    every = Ragged(places, np.searchsorted(places, tables.postings.row_splits))
    early = np.arange(len(places)) - every.row_splits[every.row_ids] < tables.title_reach
    titles = Ragged(places[early], splits_of(np.minimum(every.lengths, tables.title_reach)))
    sizes = tables.concepts.lengths.astype(np.int16)
    return Targets(strength, titled, titles, tables.postings.lengths, sizes)


@compiled
def _by_posting(tables: LinkTables) -> tuple[np.ndarray, np.ndarray]:
    (concepts, splits), (holders, starts), spans = tables.concepts, tables.postings, tables.spans
    strength, titled = np.empty(len(holders), np.float32), np.zeros(len(holders), np.bool_)
    places = starts.copy()
    for fact in range(len(splits) - 1):
        for entry in range(splits[fact], splits[fact + 1]):
            concept = concepts[entry]
            at = places[concept]
            if at < starts[concept + 1] and holders[at] == fact:
                strength[at], titled[at] = (
                    entry_strength(tables, entry),
                    spans[entry, SUBJECT] == TITLE,
                )
                places[concept] += 1
    return strength, titled


@compiled
def taken_entries(tables: LinkTables, facts: np.ndarray, counts: np.ndarray) -> np.ndarray:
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
    facts: np.ndarray, taken: np.ndarray, tables: LinkTables, targets: Targets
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
            concept, bonus = concepts[entry], TITLE_LINK * np.float32(leads)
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
                size = offer(best, scores, size, np.int32(other), score)  # type: ignore[arg-type]
                bar = scores[0] if 0 < size == cap else bar
            shared[other], total[other] = 0, 0
        ranked(best, scores, size)
        counts[number] = size
        filled += size
    return values[:filled].copy(), counts

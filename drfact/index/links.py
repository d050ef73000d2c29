"""Build S, the table that says which facts may follow each fact in a chain.

One fact may follow another when they share a concept, which is called a bridge. The most common
concepts are hubs, and do not count as bridges. An "entry" is one concept of one fact in E, and a
"posting" is the same pair when E is listed by concept.
"""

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

_BLOCK = 4096  # How many facts are linked in one shard.
SUBJECT_STRENGTH, NESTED_STRENGTH = 0.15, 0.1  # See `bridge_strength`.
UNBOUNDED = 2**62  # The reach under rules that set none.
# A bonus for a follower whose title the fact mentions, which ranks it above the other followers.
TITLE_LINK = np.float32(3)


@dataclass(frozen=True)
class LinkRules:
    """The rules that decide which facts may follow a fact, and which of those are kept.

    Let I be the concepts that facts i and j share, not counting hubs. Then j may follow i when:

    - i is not j;
    - 1 <= |I| < |concepts of i|; and
    - |concepts of j| - |I| >= `new_concepts`.

    To bound the work, fact i takes its concepts from the rarest on, and passes over any that would
    bring the sum of their numbers of facts above `reach`. A concept that it passes over is left out
    of I, unless i names it (see `names_a_title`) and j is among the first `title_reach` facts that
    have it as their title.

    Attributes:
        hubs: how many of the most frequent concepts may be hubs.
        hub_facts: a concept is a hub only if more facts than this mention it.
        new_concepts: the fewest concepts that a follower must have outside I.
        followers: the most followers that a fact keeps.
        by_rarity: whether to keep the followers with the rarest bridges. Otherwise those with the
            most new concepts are kept.
        reach: the bound on the work for each fact. With None, no concept is passed over.
        title_reach: how many facts with a concept as their title are reached even if that concept
            is passed over.
        wide: a fact with more concepts than this, such as a table's row, has a sixteenth of the
            reach. Among so many concepts, the rarest already lead to enough followers.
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
        """Count the hubs of a corpus. They are the concepts whose numbers are below this count."""
        return int(np.count_nonzero(mentions.postings.lengths[: self.hubs] > self.hub_facts))


LINK_RULES = {
    "paper": LinkRules(hubs=100, hub_facts=0, new_concepts=2, followers=1000, by_rarity=False),
    "default": LinkRules(
        hubs=100, hub_facts=256, new_concepts=1, followers=64, by_rarity=True, reach=16_384
    ),
}


@inlined
def may_follow(shared: Any, own: Any, theirs: Any, new_concepts: int) -> Any:
    """Tell whether the link rules let one fact follow another, for numbers or arrays of them.

    Args:
        shared: how many concepts the two facts share, not counting hubs.
        own: how many concepts the first fact has.
        theirs: how many concepts the follower has.
        new_concepts: the fewest concepts that the follower must have beside the shared ones.
    """
    return (shared >= 1) & (shared < own) & (theirs - shared >= new_concepts)


@inlined
def bridge_strength(rarity: float, subject: int, nested: bool) -> float:
    """Score a concept as a bridge to a follower.

    A rare concept is a good bridge, and a better one if the follower is about it.

    Args:
        rarity: the concept's rarity, from 0 to 1.
        subject: 2 if the follower's title names it, 1 if it ends the first phrase, and else 0.
        nested: whether the follower mentions it only inside a longer concept.
    """
    return rarity + SUBJECT_STRENGTH * subject - NESTED_STRENGTH * nested


class Entries(Protocol):
    """The parts of `Mentions` that are needed to build links.

    Only the facts in `postings` can become followers. Any fact may be left out of `postings`, as
    long as each of its rows stays in rising order.
    """

    @property
    def concepts(self) -> Ragged:
        """For each fact, the concepts that it mentions."""
        ...

    @property
    def spans(self) -> np.ndarray:
        """For each entry of `concepts`, how it is mentioned. See `Mentions` for the columns."""
        ...

    @property
    def postings(self) -> Ragged:
        """For each concept, the facts that mention it."""
        ...


class LinkTables(NamedTuple):
    """All that the compiled loops need to build links: E, its statistics and the rules.

    `concepts`, `spans` and `postings` are those of `Mentions`. The fields that are not described
    below are those of `LinkRules`.

    Attributes:
        rarity: float32 (concepts,), the rarity of each concept.
        hubs: the concepts whose numbers are below this are hubs.
        cap: the most followers that a fact keeps.
        reach: as in `LinkRules`, but with `UNBOUNDED` for None.
    """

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
    """What can be worked out in advance about each fact as a follower, whichever fact it follows.

    Attributes:
        strength: float32 (postings,), the strength of the concept as a bridge to the fact.
        titled: bool (postings,), whether the concept is the fact's title.
        titles: for each concept, the positions in `postings.values` of the first `title_reach`
            facts that have it as their title.
        counts: (concepts,), each concept's number of postings.
        sizes: int16 (facts,), each fact's number of concepts.
    """

    strength: np.ndarray
    titled: np.ndarray
    titles: Ragged
    counts: np.ndarray
    sizes: np.ndarray


class Linking:
    """Builds the rows of S, for all facts or for some of them.

    Threads may share one. Its first use reads all of E. Later uses read only the concepts and facts
    that their own rows lead to.

    Args:
        mentions: E, which says which facts mention which concepts.
        rules: the rules for links.
        rarity: float32 (concepts,), the rarities by which bridges are ranked.
        hubs: the concepts whose numbers are below this are hubs.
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
        """Return the inputs of the compiled loops, working out the `Targets` on the first call.

        Args:
            most: the most followers that a fact keeps, in place of the number in the rules.
        """
        with self._lock:
            if self._targets is None:
                self._targets = _targets_of(self._tables)
        cap = self._tables.cap if most is None else int(most)
        return self._tables._replace(cap=min(cap, self._facts)), self._targets

    def blocks(
        self, rows: np.ndarray | None = None, workers: Workers = HERE, *, most: int | None = None
    ) -> Iterator[Ragged]:
        """Find the followers of facts, a block of facts at a time.

        Only facts that share a concept are ever compared.

        Args:
            rows: the facts whose followers are wanted, or None for all facts.
            workers: where the work runs, on the local machine or on a cluster.
            most: the most followers that a fact keeps, in place of the number in the rules.

        Yields:
            Ragged tables with a row for each fact in turn, which lists its followers, best first.

        Raises:
            IndexError: one of `rows` is not the row of a fact.
        """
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
        """Find the followers of facts as `blocks` does, and return them as one table."""
        return joined(self.blocks(rows, most=most))

    def write(self, folder: Path, blocks: Iterable[Ragged]) -> None:
        """Write blocks of S to `folder`, with the rarities that ranked the followers."""
        save_blocks(folder, "followers", blocks)
        save(folder, rarity=self.rarity)


def _block(shared: tuple[LinkTables, Targets], facts: np.ndarray) -> Ragged:
    """Build the rows of S for one shard of facts."""
    tables, targets = shared
    values, counts = _rows(facts, taken_entries(tables, facts, targets.counts), tables, targets)
    return Ragged(values, splits_of(counts))


@inlined
def names_a_title(subject: int, nested: int) -> bool:
    """Tell whether a mention links its fact to the facts that have the concept as their title.

    It does unless it lies inside a longer mention, or the concept is the fact's own title. The
    arguments are the mention's `SUBJECT` and `NESTED` columns in `Mentions.spans`.
    """
    return (nested == 0) & (subject != TITLE)


@inlined
def entry_strength(tables: LinkTables, entry: int) -> np.float32:
    """Score the concept of one entry of E as a bridge to that entry's fact."""
    rarity, spans = tables.rarity[tables.concepts.values[entry]], tables.spans
    return np.float32(bridge_strength(rarity, spans[entry, SUBJECT], spans[entry, NESTED]))


def _targets_of(tables: LinkTables) -> Targets:
    strength, titled = _by_posting(tables)
    places = np.flatnonzero(titled)
    all_titles = Ragged(places, np.searchsorted(places, tables.postings.row_splits))
    within_reach = (
        np.arange(len(places)) - all_titles.row_splits[all_titles.row_ids] < tables.title_reach
    )
    titles = Ragged(
        places[within_reach], splits_of(np.minimum(all_titles.lengths, tables.title_reach))
    )
    sizes = tables.concepts.lengths.astype(np.int16)
    return Targets(strength, titled, titles, tables.postings.lengths, sizes)


@compiled
def _by_posting(tables: LinkTables) -> tuple[np.ndarray, np.ndarray]:
    """Compute `Targets.strength` and `Targets.titled`, which have a value for each posting."""
    (concepts, splits), (holders, starts), spans = tables.concepts, tables.postings, tables.spans
    strength, titled = np.empty(len(holders), np.float32), np.zeros(len(holders), np.bool_)
    next_posting = starts.copy()
    for fact in range(len(splits) - 1):
        for entry in range(splits[fact], splits[fact + 1]):
            concept = concepts[entry]
            at = next_posting[concept]
            if at < starts[concept + 1] and holders[at] == fact:
                strength[at], titled[at] = (
                    entry_strength(tables, entry),
                    spans[entry, SUBJECT] == TITLE,
                )
                next_posting[concept] += 1
    return strength, titled


@compiled
def taken_entries(tables: LinkTables, facts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Decide which of each fact's concepts are used to look for its followers.

    A concept is used unless it is a hub, or is passed over to stay within the reach. See
    `LinkRules`.

    Args:
        tables: E and the rules.
        facts: the rows of the facts to decide for.
        counts: (concepts,), the number of facts that mention each concept.

    Returns:
        A bool mask over the entries of those facts, one fact after another.
    """
    (concepts, splits), rarity = tables.concepts, tables.rarity
    entries = widest = 0
    for fact in facts:
        entries += splits[fact + 1] - splits[fact]
        widest = max(widest, splits[fact + 1] - splits[fact])
    taken, first = np.empty(entries, np.bool_), 0
    order, rarities = np.empty(widest, np.int32), np.empty(widest, np.float32)
    for fact in facts:
        start, count = splits[fact], splits[fact + 1] - splits[fact]
        budget = reach = tables.reach // 16 if count > tables.wide else tables.reach
        for at in range(count):
            taken[first + at] = concepts[start + at] >= tables.hubs
            budget -= counts[concepts[start + at]] * taken[first + at]
        if budget < 0:
            size, budget = 0, reach
            for at in range(count):
                if taken[first + at]:
                    size = offer(order, rarities, size, at, float(rarity[concepts[start + at]]))
            ranked(order, rarities, size)
            for at in order[:size]:
                taken[first + at] = counts[concepts[start + at]] <= budget
                budget -= counts[concepts[start + at]] * taken[first + at]
        first += count
    return taken


@compiled
def _rows(
    facts: np.ndarray, taken: np.ndarray, tables: LinkTables, targets: Targets
) -> tuple[np.ndarray, np.ndarray]:
    """Score the facts that share a concept with each of `facts`, and keep the best as followers.

    Returns:
        The followers of each fact in turn, best first, and how many each fact has.
    """
    (concepts, splits), spans, (holders, starts), _, hubs, new_concepts, cap, by_rarity = tables[:8]
    strength, titled, (titles, title_splits), _, sizes = targets
    shared = np.zeros(len(sizes), np.int16)
    total = np.zeros(len(sizes), np.float32)
    seen = np.empty(len(sizes) + 1, np.uint32)
    values, scores = np.empty(len(facts) * cap, np.int32), np.empty(cap, np.float32)
    counts, filled, first = np.zeros(len(facts), np.int64), 0, 0
    for number, fact in enumerate(facts):
        seen_count = 0
        for entry in range(splits[fact], splits[fact + 1]):
            leads = names_a_title(spans[entry, SUBJECT], spans[entry, NESTED])
            concept, bonus = concepts[entry], TITLE_LINK * np.float32(leads)
            # For speed, these loops have no branch, and their indices are unsigned so that Numba
            # need not check for negative ones.
            if taken[first + entry - splits[fact]]:
                for at in range(np.uint64(starts[concept]), np.uint64(starts[concept + 1])):
                    seen[np.uint64(seen_count)] = other = np.uint32(holders[at])
                    seen_count += shared[other] == 0
                    shared[other] += 1
                    total[other] += strength[at] + bonus * np.float32(titled[at])
            elif leads and concept >= hubs:
                for place in titles[title_splits[concept] : title_splits[concept + 1]]:
                    seen[np.uint64(seen_count)] = other = np.uint32(holders[place])
                    seen_count += shared[other] == 0
                    shared[other] += 1
                    total[other] += strength[place] + bonus
        first += splits[fact + 1] - splits[fact]
        size, best, cutoff = 0, values[filled : filled + cap], -np.inf
        for other in seen[:seen_count]:
            score = float(total[other] if by_rarity else sizes[other] - shared[other])
            if (
                score >= cutoff
                and other != fact
                and may_follow(shared[other], sizes[fact], sizes[other], new_concepts)
            ):
                size = offer(best, scores, size, np.int32(other), score)  # type: ignore[arg-type]
                cutoff = scores[0] if 0 < size == cap else cutoff
            shared[other], total[other] = 0, 0
        ranked(best, scores, size)
        counts[number] = size
        filled += size
    return values[:filled].copy(), counts

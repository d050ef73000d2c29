"""Read ranked answers, with their chains, out of a driver's trace."""

from collections.abc import Sequence, Set
from math import exp
from typing import NamedTuple

import numpy as np

from drfact.compute.compiled import compiled
from drfact.index.heap import offer, ranked
from drfact.index.index import Index
from drfact.model.candidates import describe_links
from drfact.model.driver import Trace, Walk
from drfact.model.pairs import Pairs
from drfact.model.tables import Tables
from drfact.results import Answer, Chain, Step
from drfact.text.passages import place_in


def ranking(trace: Trace, row: int, top: int) -> np.ndarray:
    """The best places in the row's concepts. Ties go to the more frequent concept."""
    concepts = trace.pairs.concepts[row]
    return _ranking(concepts, np.asarray(trace.scores)[row], min(top, len(concepts)))


@compiled
def _ranking(concepts: np.ndarray, scores: np.ndarray, top: int) -> np.ndarray:
    keys, values, size, room = np.empty(top, np.int64), np.empty(top, np.float32), 0, len(concepts)
    for place in range(room):
        if concepts[place] >= 0 and (size < top or scores[place] >= values[0]):
            size = offer(keys, values, size, concepts[place] * room + place, scores[place])
    ranked(keys, values, size)
    return keys[:size] % room


class Support(NamedTuple):
    """A concept of the read-out, and the chains that added most to its `score`.

    Attributes:
        paths: those chains' places in the trace, each with its share of the score.
        facts: the first of those chains, from its first fact to its last.
    """

    concept: int
    score: float
    paths: list[tuple[int, float]]
    facts: tuple[int, ...]


def supports(trace: Trace, row: int, top: int, chains: int = 1) -> list[Support]:
    """The row's `top` concepts, each with up to `chains`."""
    places, pairs, kept = ranking(trace, row, top), trace.pairs, trace.chains[row]
    log_scores, most = np.asarray(trace.scores)[row], min(chains, len(kept))
    ranks, paths, shares = _main_chains(
        pairs, row, kept, log_scores, np.asarray(trace.pair_scores)[row], places, most
    )
    found: list[list[tuple[int, float]]] = [[] for _ in range(len(places))]
    for rank, path, share in zip(ranks.tolist(), paths.tolist(), shares.tolist(), strict=True):
        found[rank].append((path, share))
    concepts, scores = pairs.concepts[row][places].tolist(), log_scores[places].tolist()
    return [
        Support(concept, exp(score), own, facts_of(kept, own[0][0]))
        for concept, score, own in zip(concepts, scores, found, strict=True)
    ]


def facts_of(chains: np.ndarray, path: int) -> tuple[int, ...]:
    """One of a question's `chains`, from its first fact to its last."""
    return tuple([fact for fact in chains[path, ::-1].tolist() if fact >= 0])


def answers(
    index: Index, tables: Tables, trace: Trace, row: int, found: Sequence[Support]
) -> list[Answer]:
    paths = np.array([path for support in found for path, _ in support.paths], np.int32)
    steps, results = iter(chains_of(index, tables, trace, row, paths)), []
    place_in = _Places(index)
    for concept, score, own, facts in found:
        first, *others = (Chain(next(steps), share) for _, share in own)
        name, place = index.mentions.names[concept], place_in(facts[-1], concept)
        results.append(Answer(name, score, first.chain, first.share, tuple(others), *place))
    return results


class _Places:
    """Where a fact's text mentions a concept. Answers often share their fact."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._known: dict[int, dict[int, list[int]]] = {}

    def __call__(self, fact: int, concept: int) -> Sequence[int]:
        """The start and the end, or nothing if the mention is in the fact's title."""
        if fact not in self._known:
            facts, mentions = self._index.facts, self._index.mentions
            indexed = facts.indexed(fact)
            places = mentions.characters(fact, indexed) - (len(indexed) - len(facts.texts[fact]))
            concepts = mentions.concepts.row(fact).tolist()
            self._known[fact] = dict(zip(concepts, places.tolist(), strict=True))
        place = self._known[fact][concept]
        return place if place[0] >= 0 else ()


@compiled
def _first_path(kept: np.ndarray, path: int, back: int) -> int:
    """Where the beams first have the chain `path`, without its last `back` facts."""
    hops = kept.shape[1]
    for first in range(path):
        at = 0
        while at < hops and kept[first, at] == (kept[path, back + at] if back + at < hops else -1):
            at += 1
        if at == hops:
            return first
    return path


@compiled
def _main_chains(
    pairs: Pairs,
    row: int,
    kept: np.ndarray,
    scores: np.ndarray,
    pair_scores: np.ndarray,
    places: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `count` chains that added most to each concept: its rank, their path, their share.

    Self-following keeps a chain in several beams, so its parts are summed under its first path.
    """
    entries, slots, paths = pairs.entries[row], pairs.slots[row], pairs.paths[row]
    rank_of, alias = np.full(len(scores), -1), np.full(len(kept), -1)
    rank_of[places] = np.arange(len(places))
    parts = np.full((len(places), len(kept)), -1, np.float32)
    for pair in range(len(entries)):
        rank, path = rank_of[slots[pair]], paths[pair]
        if entries[pair] < 0 or rank < 0:
            continue
        if alias[path] < 0:
            alias[path] = _first_path(kept, path, 0)
        part = np.exp(pair_scores[pair] - scores[slots[pair]])
        parts[rank, alias[path]] = max(parts[rank, alias[path]], 0) + part
    room = min(len(places) * count, len(entries)) + count
    ranks, chosen, shares = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    filled = 0
    for rank in range(len(places)):
        size, best, values = 0, chosen[filled : filled + count], shares[filled : filled + count]
        for path in range(len(kept)):
            if parts[rank, path] >= 0:
                size = offer(best, values, size, path, parts[rank, path])
        ranked(best, values, size)
        ranks[filled : filled + size] = rank
        filled += size
    return ranks[:filled], chosen[:filled], np.minimum(shares[:filled], 1)


def chains_of(
    index: Index, tables: Tables, walk: Walk, row: int, paths: np.ndarray
) -> list[tuple[Step, ...]]:
    found = _steps(
        tables, walk.asked.concepts[row : row + 1], walk.chains[row], walk.shares[row], paths
    )
    names, phrases = index.mentions.names, set(walk.asked.phrases[row].tolist())
    steps: dict[tuple[int, int, float], Step] = {}  # Chains often share some.

    def step(fact: int, bridge: int, share: float) -> Step:
        if (key := (fact, bridge, share)) not in steps:
            name = names[bridge] if bridge >= 0 else None
            steps[key] = step_of(index, fact, name, share, phrases)
        return steps[key]

    return [
        tuple([step(*link) for link in zip(*chain, strict=True) if link[0] >= 0])
        for chain in zip(*(array.tolist() for array in found), strict=True)
    ]


@compiled
def _steps(
    tables: Tables, asked: np.ndarray, kept: np.ndarray, shares: np.ndarray, paths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each place in the chains `paths`, from their starts: the fact, the bridge to it, and the
    share of the chain so far in the first beam that has it."""
    chains, hops = kept[paths], kept.shape[1]
    before, weights = np.full(chains.shape, -1, np.int32), np.zeros(chains.shape)
    before[:, :-1] = chains[:, 1:]
    for number in range(len(paths)):
        for back in range(hops):
            if chains[number, back] >= 0:
                weights[number, back] = shares[_first_path(kept, paths[number], back)]
    bridges = describe_links(tables, asked, before.reshape(1, -1), chains.reshape(1, -1, 1))[0]
    return chains[:, ::-1], bridges.reshape(chains.shape)[:, ::-1], weights[:, ::-1]


def step_of(
    index: Index,
    row: int,
    bridge: str | None = None,
    weight: float | None = None,
    phrases: Set[int] = frozenset(),
) -> Step:
    facts, mentions = index.facts, index.mentions
    asked = tuple([mentions.names[c] for c in mentions.concepts.row(row).tolist() if c in phrases])
    source, _, page, line = facts.details_of(row)
    place = facts.titles[row], page, line
    more = place_in(facts.files[facts.origins[row]], page, line), index.other_sources(row, source)
    return Step(facts.ids[row], facts.texts[row], source, bridge, *place, weight, asked, *more)

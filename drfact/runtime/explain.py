"""Turn the ids of a trace into answers and hits, with the text of their chains.

This is done only for the results that are asked for.
"""

from collections.abc import Sequence, Set
from math import exp
from typing import NamedTuple

import numpy as np

from drfact.backends.onnx_runtime import Arrays
from drfact.index.index import Index
from drfact.results import Answer, Chain, Hit, Step
from drfact.runtime.base import HITS, Trace
from drfact.text.passages import place_in

_MIXER = np.uint64(0x9E3779B97F4A7C15)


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


def supports(trace: Trace, top: int, chains: int = 1) -> list[Support]:
    """List the `top` concepts, best first, each with up to `chains` of its chains."""
    concepts, scores, kept = trace["concepts"], trace["scores"], trace["chains"]
    places = trace["ranking"][:top]
    places = places[concepts[places] >= 0]
    rank_of = np.full(len(concepts), -1)
    rank_of[places] = np.arange(len(places))
    paths, slots = trace["pair_paths"], trace["pair_slots"]
    (pairs,) = np.nonzero((rank_of[slots] >= 0) & (paths >= 0))
    slots = slots[pairs]

    # Self-following keeps a chain in several beams, so its parts are summed under its first path.
    keys = rank_of[slots] * len(kept) + _first_paths(kept, kept[paths[pairs]])
    keys, groups = np.unique(keys, return_inverse=True)
    shares = np.bincount(groups, np.exp(trace["pair_scores"][pairs] - scores[slots]))
    ranks, paths = np.divmod(keys, len(kept))
    order = np.lexsort((-shares, ranks))
    order = order[np.arange(len(order)) - np.searchsorted(ranks, ranks) < min(chains, len(kept))]
    found: list[list[tuple[int, float]]] = [[] for _ in range(len(places))]
    for rank, path, share in zip(*(a[order].tolist() for a in (ranks, paths, shares)), strict=True):
        found[rank].append((path, min(share, 1.0)))
    ranked = zip(concepts[places].tolist(), scores[places].tolist(), found, strict=True)
    return [Support(c, exp(score), own, facts_of(kept, own[0][0])) for c, score, own in ranked]


def facts_of(chains: np.ndarray, path: int) -> tuple[int, ...]:
    """Return one of a question's `chains`, from its first fact to its last."""
    return tuple([fact for fact in chains[path, ::-1].tolist() if fact >= 0])


def answers(trace: Trace, found: Sequence[Support]) -> list[Answer]:
    """Spell out concepts that `supports` listed."""
    index, paths = trace.index, [path for support in found for path, _ in support.paths]
    steps, mention_in, results = iter(_chains_of(trace, paths)), _MentionPlaces(index), []
    for concept, score, own, facts in found:
        first, *others = (Chain(next(steps), share) for _, share in own)
        name, place = index.mentions.names[concept], mention_in(facts[-1], concept)
        results.append(Answer(name, score, first.chain, first.share, tuple(others), *place))
    return results


def hits(trace: Trace, top: int, passages: bool, chosen: Arrays | None = None) -> list[Hit]:
    """Spell out the first `top` hits, as facts or as whole `passages`.

    Args:
        chosen: the outputs of `choose_hits` for this question, if not those in the trace.
    """
    facts, scores, paths, steps = ((chosen or trace)[name][:top].tolist() for name in HITS)
    chains = _chains_of(trace, paths[: len(facts) - facts.count(-1)])
    return [
        _hit(trace.index, fact, score, chain[: len(chain) - later], passages)
        for fact, score, later, chain in zip(facts, scores, steps, chains, strict=False)
    ]


def step_of(
    index: Index,
    row: int,
    bridge: str | None = None,
    weight: float | None = None,
    phrases: Set[int] = frozenset(),
) -> Step:
    """Describe one fact as a step of a chain.

    Args:
        index: the view that the filters allow.
        row: the fact.
        bridge: the name of the concept that led to it.
        weight: the chain's share of its beam, up to this fact.
        phrases: the concepts that the question mentions outside any longer one.
    """
    facts, mentions = index.facts, index.mentions
    asked = tuple([mentions.names[c] for c in mentions.concepts.row(row).tolist() if c in phrases])
    source, _, page, line = facts.details_of(row)
    place = facts.titles[row], page, line
    more = place_in(facts.files[facts.origins[row]], page, line), index.other_sources(row, source)
    return Step(facts.ids[row], facts.texts[row], source, bridge, *place, weight, asked, *more)


def _hit(index: Index, row: int, score: float, chain: tuple[Step, ...], passage: bool) -> Hit:
    facts, rows = index.facts, index.shown_with(row) if passage else [row]
    fact, text = facts[rows[0]], facts.joined(rows) if passage else facts.texts[row]
    details = fact.source, fact.title, fact.page, fact.line, fact.metadata
    place = place_in(facts.files[facts.origins[row]], fact.page, fact.line)
    first, *others = (index.other_sources(own, fact.source) for own in rows)
    sources = tuple(sorted(set(first).intersection(*others))) if first else ()
    return Hit((passage and fact.passage) or fact.id, text, score, chain, *details, place, sources)


def _chains_of(trace: Trace, paths: list[int]) -> list[tuple[Step, ...]]:
    """Spell out the chains at `paths`, each from its first fact to its last."""
    kept, index = trace["chains"], trace.index
    chains, hops = kept[paths], kept.shape[1]
    # A step's weight is that of the chain up to it, in the first beam that has that chain.
    padded = np.concatenate([chains, np.full_like(chains, -1)], axis=1)
    so_far = padded[:, np.arange(hops)[:, None] + np.arange(hops)]
    shares = trace["shares"][_first_paths(kept, so_far)]
    names, phrases = index.mentions.names, set(trace.question.phrases.tolist())
    steps: dict[tuple[int, int, float], Step] = {}  # Chains often share some.

    def step(fact: int, bridge: int, share: float) -> Step:
        if (key := (fact, bridge, share)) not in steps:
            name = names[bridge] if bridge >= 0 else None
            steps[key] = step_of(index, fact, name, share, phrases)
        return steps[key]

    columns = (array[:, ::-1].tolist() for array in (chains, trace["bridges"][paths], shares))
    return [
        tuple([step(*link) for link in zip(*chain, strict=True) if link[0] >= 0])
        for chain in zip(*columns, strict=True)
    ]


def _first_paths(kept: np.ndarray, chains: np.ndarray) -> np.ndarray:
    """Find where the beams `kept` (chains, hops) first have each of `chains` (..., hops)."""
    powers = _MIXER ** np.arange(kept.shape[1], dtype=np.uint64)
    known, wanted = (own.astype(np.uint64) @ powers for own in (kept, chains))
    order = np.argsort(known, kind="stable")
    return order.take(np.searchsorted(known[order], wanted), mode="clip")


class _MentionPlaces:
    """Finds where a fact's text mentions a concept. Answers often share their fact."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._known: dict[int, dict[int, list[int]]] = {}

    def __call__(self, fact: int, concept: int) -> Sequence[int]:
        """Return the start and the end, or nothing if the mention is in the fact's title."""
        if fact not in self._known:
            facts, mentions = self._index.facts, self._index.mentions
            indexed = facts.indexed(fact)
            places = mentions.characters(fact, indexed) - (len(indexed) - len(facts.texts[fact]))
            concepts = mentions.concepts.row(fact).tolist()
            self._known[fact] = dict(zip(concepts, places.tolist(), strict=True))
        place = self._known[fact][concept]
        return place if place[0] >= 0 else ()

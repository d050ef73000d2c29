"""Read ranked answers, with their chains, out of a driver's trace."""

from collections.abc import Set

import numba
import numpy as np

from drfact.index.arrays import places_of
from drfact.index.index import Index
from drfact.model.candidates import describe_links
from drfact.model.driver import Trace
from drfact.model.questions import Asked
from drfact.model.tables import Tables
from drfact.results import Answer, Chain, Step


def ranking(trace: Trace, row: int, top: int) -> np.ndarray:
    """The best places in the row's concepts. Ties go to the more frequent concept."""
    concepts, scores = trace.pairs.concepts[row], np.asarray(trace.scores)[row]
    order = np.lexsort((concepts, -scores))
    return np.asarray(order[concepts[order] >= 0][:top])


def answers(
    index: Index, tables: Tables, trace: Trace, row: int, top: int, chains: int = 1
) -> list[Answer]:
    places = ranking(trace, row, top)
    ranks, paths, parts = _main_chains(trace, row, places, chains)
    scores = np.exp(np.asarray(trace.scores)[row, places].astype(float))
    shares = np.minimum(parts / scores[ranks], 1).tolist()
    found: list[list[Chain]] = [[] for _ in places]
    for rank, steps, share in zip(
        ranks, chains_of(index, tables, trace, row, paths), shares, strict=True
    ):
        found[rank].append(Chain(steps, share))
    names = (index.mentions.names[concept] for concept in trace.pairs.concepts[row, places])
    return [
        Answer(name, score, first.chain, first.share, tuple(others))
        for name, score, (first, *others) in zip(names, scores.tolist(), found, strict=True)
    ]


def _main_chains(
    trace: Trace, row: int, places: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `count` chains that added most to each concept: its rank, their path, what they added.

    Self-following keeps a chain in several beams, so its parts are summed first.
    """
    pairs = trace.pairs
    rank_of = places_of(places, pairs.concepts.shape[1])
    used = np.flatnonzero((pairs.entries[row] >= 0) & (rank_of[pairs.slots[row]] >= 0))
    ranks, paths = rank_of[pairs.slots[row, used]], pairs.paths[row, used]
    keys = np.column_stack([ranks, trace.chains[row, paths]])
    _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    parts = np.bincount(groups, np.exp(np.asarray(trace.pair_scores)[row, used].astype(float)))
    order = np.lexsort((-parts, ranks[first]))
    ordered = ranks[first][order]
    leading = order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < count]
    return ranks[first[leading]], paths[first[leading]], parts[leading]


def chains_of(
    index: Index, tables: Tables, trace: Trace, row: int, paths: np.ndarray
) -> list[tuple[Step, ...]]:
    chains = trace.chains[row, paths]
    before = np.pad(chains[:, 1:], ((0, 0), (0, 1)), constant_values=-1)
    asked = Asked(*(array[row : row + 1] for array in trace.asked))
    bridges, _ = describe_links(tables, asked, before.reshape(1, -1), chains.reshape(1, -1, 1))
    shares = _shares(trace, row, chains).tolist()
    names, phrases = index.mentions.names, set(asked.phrases[0].tolist())
    return [
        tuple(
            step_of(index, fact, names[bridge] if bridge >= 0 else None, share, phrases)
            for fact, bridge, share in zip(facts[::-1], links[::-1], own[::-1], strict=True)
            if fact >= 0
        )
        for facts, links, own in zip(
            chains.tolist(), bridges.reshape(chains.shape).tolist(), shares, strict=True
        )
    ]


def _shares(trace: Trace, row: int, chains: np.ndarray) -> np.ndarray:
    """For each place in `chains`, the share of the chain so far in the first beam that has it."""
    weights = [np.asarray(beam.log_weights)[row] for beam in trace.beams]
    shares = np.concatenate([np.exp(w - np.logaddexp.reduce(w)) for w in weights])
    return _found_in(trace.chains[row], shares, chains)


@numba.njit(cache=True, nogil=True)
def _found_in(kept: np.ndarray, shares: np.ndarray, chains: np.ndarray) -> np.ndarray:
    found, hops = np.zeros(chains.shape), chains.shape[1]
    for number, back in np.ndindex(chains.shape):
        for path in range(len(kept) if chains[number, back] >= 0 else 0):
            at = 0
            while at < hops and kept[path, at] == (
                chains[number, back + at] if back + at < hops else -1
            ):
                at += 1
            if at == hops:
                found[number, back] = shares[path]
                break
    return found


def step_of(
    index: Index,
    row: int,
    bridge: str | None = None,
    weight: float | None = None,
    phrases: Set[int] = frozenset(),
) -> Step:
    fact, mentions = index.facts[row], index.mentions
    asked = tuple(mentions.names[c] for c in mentions.concepts.row(row).tolist() if c in phrases)
    place = fact.title, fact.page, fact.line
    return Step(fact.id, fact.text, fact.source, bridge, *place, weight, asked)

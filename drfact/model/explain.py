"""Read ranked answers and facts, with their chains, out of a driver's trace."""

import numpy as np

from drfact.index.index import Index
from drfact.model.candidates import describe_links
from drfact.model.driver import Trace
from drfact.model.questions import Asked
from drfact.model.tables import Tables, picked
from drfact.results import Answer, Hit, Step


def ranking(trace: Trace, row: int, top: int) -> np.ndarray:
    """The best places in the row's concepts. Ties go to the more frequent concept."""
    concepts, scores = trace.pairs.concepts[row], np.asarray(trace.scores)[row]
    order = np.lexsort((concepts, -scores))
    return np.asarray(order[concepts[order] >= 0][:top])


def answers(index: Index, tables: Tables, trace: Trace, row: int, top: int) -> list[Answer]:
    places = ranking(trace, row, top)
    paths, parts = _main_chains(trace, row, places)
    scores = np.exp(np.asarray(trace.scores)[row, places].astype(float))
    columns = (
        [index.mentions.names[concept] for concept in trace.pairs.concepts[row, places]],
        scores.tolist(),
        _chains(index, tables, trace, row, paths),
        np.minimum(parts / scores, 1).tolist(),
    )
    return [Answer(*values) for values in zip(*columns, strict=True)]


def _main_chains(trace: Trace, row: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each concept, the chain that added most to its score, and what it added.

    Self-following keeps a chain in several beams, so its parts are summed first.
    """
    pairs = trace.pairs
    rank_of = np.full(pairs.concepts.shape[1], -1)
    rank_of[places] = np.arange(len(places))
    used = np.flatnonzero((pairs.entries[row] >= 0) & (rank_of[pairs.slots[row]] >= 0))
    ranks, paths = rank_of[pairs.slots[row, used]], pairs.paths[row, used]
    keys = np.column_stack([ranks, trace.chains[row, paths]])
    _, first, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    parts = np.bincount(groups, np.exp(np.asarray(trace.pair_scores)[row, used].astype(float)))
    order = np.lexsort((-parts, ranks[first]))
    leading = order[np.searchsorted(ranks[first][order], np.arange(len(places)))]
    return paths[first[leading]], parts[leading]


def hits(index: Index, tables: Tables, trace: Trace, row: int, top: int) -> list[Hit]:
    """Each fact once, scored by the weight of the best chain that it is part of."""
    weights = np.concatenate([np.asarray(beam.log_weights)[row] for beam in trace.beams])
    order = np.argsort(-weights, kind="stable")
    order = order[trace.chains[row, order, 0] >= 0]
    found: dict[str, Hit] = {}
    for first in range(0, len(order), top):
        paths = order[first : first + top]
        for path, chain in zip(paths, _chains(index, tables, trace, row, paths), strict=True):
            score = float(np.exp(weights[path] - np.logaddexp.reduce(weights)))
            for length, step in enumerate(chain, 1):
                found.setdefault(step.id, Hit(step.id, step.text, score, chain[:length]))
        if len(found) >= top:
            break
    return list(found.values())[:top]


def _chains(
    index: Index, tables: Tables, trace: Trace, row: int, paths: np.ndarray
) -> list[tuple[Step, ...]]:
    chains = picked(trace.chains[row : row + 1], paths[None])[0]
    before = np.pad(chains[:, 1:], ((0, 0), (0, 1)), constant_values=-1)
    asked = Asked(*(array[row : row + 1] for array in trace.asked))
    bridges, _ = describe_links(tables, asked, before.reshape(1, -1), chains.reshape(1, -1, 1))
    names = index.mentions.names
    return [
        tuple(
            step_of(index, fact, names[bridge] if bridge >= 0 else None)
            for fact, bridge in zip(facts[::-1], links[::-1], strict=True)
            if fact >= 0
        )
        for facts, links in zip(
            chains.tolist(), bridges.reshape(chains.shape).tolist(), strict=True
        )
    ]


def step_of(index: Index, row: int, bridge: str | None = None) -> Step:
    fact = index.facts[row]
    return Step(fact.id, fact.text, fact.source, bridge)

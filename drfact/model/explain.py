"""Read ranked answers and facts, with their chains, out of a driver's trace."""

import numpy as np

from drfact.index.index import Index
from drfact.model.candidates import describe_links
from drfact.model.driver import Trace, picked
from drfact.model.questions import Asked
from drfact.model.tables import Tables
from drfact.results import Answer, Hit, Step


def ranking(trace: Trace, row: int, top: int) -> np.ndarray:
    """The best places in the row's concepts. Ties go to the more frequent concept."""
    concepts, scores = trace.pairs.concepts[row], np.asarray(trace.scores)[row]
    order = np.lexsort((concepts, -scores))
    return np.asarray(order[concepts[order] >= 0][:top])


def answers(index: Index, tables: Tables, trace: Trace, row: int, top: int) -> list[Answer]:
    pairs, places = trace.pairs, ranking(trace, row, top)
    used = pairs.entries[row] >= 0
    slots, parts = pairs.slots[row][used], np.asarray(trace.pair_scores)[row][used]
    largest = np.full(pairs.concepts.shape[1], -np.inf, np.float32)
    np.maximum.at(largest, slots, parts)
    leading = np.flatnonzero(parts == largest[slots])[::-1]
    path_of = np.zeros(len(largest), np.int32)
    path_of[slots[leading]] = pairs.paths[row, leading]
    scores = np.asarray(trace.scores)[row, places].astype(float)
    columns = (
        [index.mentions.names[concept] for concept in pairs.concepts[row, places]],
        np.exp(scores).tolist(),
        _chains(index, tables, trace, row, path_of[places]),
        np.exp(np.minimum(largest[places] - scores, 0)).tolist(),
    )
    return [Answer(*values) for values in zip(*columns, strict=True)]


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

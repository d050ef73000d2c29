"""The facts that might hold the answer: each with its chain, and features to rank them by.

The search weighs facts by how well they match the question. The answer often stands in the next
sentence, so the neighbours of the best facts are candidates too.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import regex

from drfact.index.facts import Facts
from drfact.layers.features import FACT_FEATURES, TERM_FEATURES
from drfact.reader.found import PARAGRAPHS, Found
from drfact.reader.neighbours import neighbouring_chains, neighbouring_rows
from drfact.reader.wording import KINDS
from drfact.runtime.explain import facts_of
from drfact.text.passages import paragraph_of

BEST = 6  # So many of the best first facts, and of the best answers' facts, are seeds beside hits.
BEFORE, AFTER = 3, 4  # Neighbours of a seed.
FIRST_FACTS = 24  # So many of the best first facts are candidates, even without their neighbours.

_WEIGHED = ("first", "later", "read_out", "leads")
SELECTION_FEATURES = (
    *_WEIGHED,
    *(f"section_{name}" for name in _WEIGHED),
    *("hit_rank", "hit_score", "likeness", "section_likeness", "named", *FACT_FEATURES),
    *("cover", "weighted_cover", "own_cover", "chain_cover", "gain", "chained"),
    *("previous_cover", "previous_likeness", "introduced", "opens", "is_anchor"),
    *("characters", "has_year", "has_digit", "introduces", *KINDS, "bias"),
)

_YEAR, _DIGIT = regex.compile(r"\b[12]\d{3}\b"), regex.compile(r"\d")
_NOTHING = np.exp(-16.0)


@dataclass(frozen=True)
class Candidates:
    """Facts by their rows in the index, in that order.

    Attributes:
        chains: for each, the facts that lead to it and then itself.
        features: (candidates, SELECTION_FEATURES).
        best_hit: the facts of the search's best chain, unless that is a neighbour's.
    """

    rows: list[int]
    chains: list[tuple[int, ...]]
    features: np.ndarray
    best_hit: tuple[int, ...]


def section_of(facts: Facts, row: int) -> Hashable:
    """Equal for the facts under one heading of a file, or else for those of one paragraph."""
    title = facts.titles[row]
    if title:
        return int(facts.origins[row]), title
    return paragraph_of(facts.ids[row]) if facts.passages[row] else row


def candidate_facts(found: Found) -> Candidates | None:
    """List the facts from which the reader's text is chosen, or None if the search found none."""
    facts, trace = found.index.facts, found.trace
    paths = _Paths(found)
    ranked = (trace[name][:PARAGRAPHS].tolist() for name in ("hit_facts", "hit_scores"))
    chosen = [(fact, score) for fact, score in zip(*ranked, strict=True) if fact >= 0]
    if not chosen:
        return None
    hits: dict[Hashable, tuple[float, Any]] = {}
    for rank, (fact, score) in enumerate(chosen, 1):
        hits.setdefault(section_of(facts, fact), (1 / rank, _scaled(score)))
    seeds = {fact for fact, _ in chosen} | paths.best("first") | paths.best("read_out")
    around = {row for seed in seeds for row in _around(found, seed)}
    rows = sorted(around.union(filter(found.may_read, paths.best("first", FIRST_FACTS))))
    numbers: dict[Hashable, int] = {}
    sections = np.array([numbers.setdefault(section_of(facts, row), len(numbers)) for row in rows])
    together = sections[:, None] == sections

    def over_section(values: np.ndarray) -> np.ndarray:
        return np.where(together, values, -np.inf).max(axis=1)

    weighed = [_scaled(paths.by_fact(name, rows)) for name in _WEIGHED]
    anchors = paths.anchors(rows, together)
    led = sorted({fact for path in set(anchors) for fact in paths.chain(path)} - {*rows})
    ids = np.array(rows + led, np.int32)
    compared = trace.call("facts", facts=ids)
    matches, described, named = compared["matches"], compared["features"], compared["prior"]
    rarity = trace.question.features[: matches.shape[1], TERM_FEATURES.index("rarity")]
    rarity = rarity / (rarity.sum() + 1e-6)
    terms = dict(zip(rows + led, matches.astype(bool) & (rarity > 0), strict=True))
    chains = _chains(found, rows, [paths.chain(path) for path in anchors], terms)

    own = matches[: len(rows)].astype(np.float32)
    before = np.array(
        [np.any([terms[f] for f in chain[:-1]] or [0 * rarity], 0) for chain in chains]
    )
    everywhere = (together @ own == together.sum(axis=1, keepdims=True)) & (together.sum(1) > 1)[
        :, None
    ]
    likeness = found.index.vectors[ids[: len(rows)]] @ trace["vector"]
    likeness = (likeness - likeness.max()) / (2 * likeness.std() + 1e-3)  # Alike for any encoder.
    follows = np.append(False, (np.diff(rows) == 1) & (np.diff(sections) == 0))
    texts = [facts.texts[row] for row in rows]
    introduces = np.array([text.endswith(":") for text in texts])
    columns = [
        *weighed,
        *map(over_section, weighed),
        np.array([hits.get(key, (0, -2.0)) for key in numbers])[sections],
        *(likeness, over_section(likeness), named[: len(rows)] / 4, described[: len(rows)]),
        cover := 2 * own @ rarity,
        2 * own @ trace["weights"][: own.shape[1]],
        3 * (own * ~everywhere) @ rarity,
        2 * np.maximum(own, before) @ rarity,
        3 * (own * ~before) @ rarity,
        [len(chain) > 1 for chain in chains],
        follows * np.roll(cover, 1),
        np.where(follows, np.roll(likeness, 1), -2),
        follows & np.roll(introduces, 1),
        ~follows,
        [paths.chain(path)[-1:] == (row,) for path, row in zip(anchors, rows, strict=True)],
        np.log([len(text) + 10 for text in texts]) - 4.5,
        *([bool(pattern.search(text)) for text in texts] for pattern in (_YEAR, _DIGIT)),
        introduces,
        np.tile([*found.wording.flags, True], (len(rows), 1)),
    ]
    features = np.column_stack(columns).astype(np.float32)
    best_hit = paths.chain(trace["hit_paths"][0])
    *wrong, wrong_hit = neighbouring_chains(found, [*chains, best_hit])
    kept = np.flatnonzero(~(neighbouring_rows(found, chains, own > 0) | wrong))
    kept = kept if len(kept) else np.arange(len(rows))
    rows, chains = [rows[at] for at in kept], [chains[at] for at in kept]
    return Candidates(rows, chains, features[kept], () if wrong_hit else best_hit)


def _scaled(weight: np.ndarray | float) -> np.ndarray:
    """From weights of 0 to 1 to features of -2 to 1."""
    return np.log(weight + _NOTHING) * (3 / 16) + 1


def _around(found: Found, seed: int) -> list[int]:
    """The seed, and its neighbours in its section."""
    facts, rows = found.index.facts, [seed]
    section = section_of(facts, seed)
    for step, reach in ((-1, BEFORE), (1, AFTER)):
        for row in range(seed + step, seed + step * (reach + 1), step):
            if not 0 <= row < len(facts) or section_of(facts, row) != section:
                break
            rows.append(row)
    return [row for row in rows if found.may_read(row)]


class _Paths:
    """The chains of all beams, each with its weight in the search and in the read-out."""

    def __init__(self, found: Found) -> None:
        trace = found.trace
        self._chains = chains = trace["chains"]
        self._ends, lengths = chains[:, 0], (chains >= 0).sum(axis=1)
        weights = trace["log_weights"]
        weights = np.exp(weights - weights.max()) * (lengths > 0)
        listed = trace["pair_paths"] >= 0
        parts = np.exp(trace["pair_scores"][listed])
        read_out = np.bincount(trace["pair_paths"][listed], parts, len(chains))
        self._total_weights = weights + read_out
        # For each kind of weight, the fact of each chain that has it, and how much.
        self._weights = {
            "first": (self._ends, weights * (lengths == 1)),
            "later": (self._ends, weights * (lengths > 1)),
            "read_out": (self._ends, read_out),
            "leads": (chains[:, min(1, chains.shape[1] - 1)], weights * (lengths > 1)),
        }

    def chain(self, path: int) -> tuple[int, ...]:
        """From its first fact to its last."""
        return facts_of(self._chains, path)

    def best(self, kind: str, count: int = BEST) -> set[int]:
        facts, weights = self._weights[kind]
        order = np.argsort(-weights, kind="stable")[:count]
        return set(facts[order[weights[order] > 0]].tolist())

    def by_fact(self, kind: str, rows: list[int]) -> np.ndarray:
        facts, weights = self._weights[kind]
        return np.max((facts == np.array(rows)[:, None]) * weights, axis=1)

    def anchors(self, rows: list[int], together: np.ndarray) -> list[int]:
        """For each fact, the best chain that ends in its section. One of its own counts triple."""
        own = (self._ends == np.array(rows)[:, None]).astype(np.float32)
        reach = np.minimum(together.astype(np.float32) @ own, 1) + 2 * own
        return np.argmax(reach * (self._total_weights + 1e-30), axis=1).tolist()


def _chains(
    found: Found, rows: list[int], anchors: list[tuple[int, ...]], terms: dict[int, np.ndarray]
) -> list[tuple[int, ...]]:
    """Lead each anchor's chain on to its fact, and drop the first steps that the fact can do
    without: those that hold no word of the question which the rest lacks."""
    sources = [anchor[-2] if anchor[1:] else -1 for anchor in anchors]
    chains = []
    for row, anchor, bridge in zip(rows, anchors, found.bridges(sources, rows), strict=True):
        if row in anchor:
            chain = anchor[: anchor.index(row) + 1]
        elif bridge >= 0:
            chain = (*anchor[:-1], row)
        else:
            chain = (*anchor, row) if 1 < len(anchor) < found.trace["hops"] else (row,)
        while chain[1:] and not (terms[chain[0]] > np.any([terms[f] for f in chain[1:]], 0)).any():
            chain = chain[1:]
        chains.append(chain)
    return chains

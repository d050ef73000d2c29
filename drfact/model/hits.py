"""Read ranked facts or passages out of a driver's walk.

A question with several parts needs a hit for each. So chains are taken one at a time, and each
one taken lowers those that start on the same words, and those that branch from the same start.
"""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import Literal

import numpy as np

from drfact.index.index import Index
from drfact.model.driver import Walk
from drfact.model.explain import chains_of
from drfact.model.tables import Tables
from drfact.results import Hit, Step
from drfact.text.passages import paragraph_of, place_in

REPEATED_WORDS = 4.0  # Off a log-weight, for the whole of a question's wording.
BRANCH = 0.7  # Likewise, for each hit already reached from the same start.
DEPTH = 4.0  # And for each fact after a chain's second, since each link may be a wrong turn.

Unit = Literal["fact", "paragraph", "passage"]  # What counts as one hit.


def hits(
    index: Index, tables: Tables, walk: Walk, row: int, top: int, passages: bool = False
) -> list[Hit]:
    """Each fact, or each passage, once. So is a text that stands in several places."""
    chosen = list(choose_hits(index, walk, row, top, "passage" if passages else "fact"))[:top]
    chains = chains_of(index, tables, walk, row, np.array([c[0] for c in chosen], np.int32))
    return [
        _hit(index, fact, score, chain[:length], passages)
        for (_, length, fact, score), chain in zip(chosen, chains, strict=True)
    ]


def choose_hits(
    index: Index, walk: Walk, row: int, top: int, unit: Unit
) -> Iterator[tuple[int, int, int, float]]:
    """Each hit's path, its place in that chain from 1, its fact and its score."""
    facts, chains, first = index.facts, walk.chains[row], walk.beams[0]
    lengths = (chains >= 0).sum(axis=1)
    weights = np.concatenate([np.asarray(beam.log_weights)[row] for beam in walk.beams])
    weights = np.where(lengths > 0, weights - np.logaddexp.reduce(weights), -np.inf)
    weights -= DEPTH * np.maximum(lengths - 2, 0)
    starts = chains[np.arange(len(chains)), lengths - 1]
    place_of = {fact: place for place, fact in enumerate(first.ids[row].tolist())}
    places = [place_of.get(fact, 0) for fact in starts.tolist()]

    @cache
    def group_of(fact: int) -> str | int:
        """The fact's paragraph, or its whole passage if those are wanted."""
        passage = facts.passages[fact] if fact >= 0 else ""
        return (passage if unit == "passage" else passage and paragraph_of(facts.ids[fact])) or fact

    number: dict[str | int, int] = {}
    groups = np.array([number.setdefault(group_of(fact), len(number)) for fact in starts.tolist()])
    words = None
    if first.covered is not None:
        words = first.covered[row, places] * np.asarray(walk.question["weights"])[row]
    opened = np.zeros(len(chains), bool)
    seen: set[Hashable] = set()
    while len(seen) < top and (weight := weights[path := int(weights.argmax())]) > -np.inf:
        weights[path], same, branches = -np.inf, groups == groups[path], 0
        for length, fact in enumerate(chains[path, : lengths[path]][::-1].tolist(), 1):
            key = (
                group_of(fact) if unit == "paragraph" else _text_key(index, fact, unit == "passage")
            )
            if key not in seen:
                seen.add(key)
                branches += group_of(fact) != group_of(int(starts[path]))
                yield path, length, fact, float(np.exp(weight))
        if words is not None:
            weights[same] -= BRANCH * branches
            if not opened[path]:
                opened |= same
                taken = words[path] > 0
                weights[~opened] -= REPEATED_WORDS * (words @ taken)[~opened]
                words[:, taken] = 0


def _text_key(index: Index, row: int, passage: bool) -> Hashable:
    """Equal for the facts of one hit, and for hits that would show the same text."""
    originals = index.repeats.originals
    if originals[row] < 0 and not passage:
        return row
    rows = index.shown_with(row) if passage else [row]
    return tuple([own if originals[own] < 0 else int(originals[own]) for own in rows])


def _hit(index: Index, row: int, score: float, chain: tuple[Step, ...], passage: bool) -> Hit:
    facts, rows = index.facts, index.shown_with(row) if passage else [row]
    fact, text = facts[rows[0]], facts.joined(rows) if passage else facts.texts[row]
    details = fact.source, fact.title, fact.page, fact.line, fact.metadata
    place = place_in(facts.files[facts.origins[row]], fact.page, fact.line)
    first, *others = (index.other_sources(own, fact.source) for own in rows)
    sources = tuple(sorted(set(first).intersection(*others))) if first else ()
    return Hit((passage and fact.passage) or fact.id, text, score, chain, *details, place, sources)

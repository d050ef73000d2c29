"""Compiled loops that list the facts of a hop and describe them for the stages."""

import numba
import numpy as np

from drfact.index.arrays import Ragged
from drfact.index.links import bridge_strength
from drfact.index.mentions import END, NESTED, START, SUBJECT
from drfact.model.questions import Asked
from drfact.model.tables import Tables, entry_of, mark

FACT_FEATURES = ("length", "concepts", "explained", "subject_asked", "phrase_asked", "word_pairs")
LINK_FEATURES = (
    *("bridge_rarity", "bridge_asked", "bridge_subject", "bridge_nested", "bridge_likeness"),
    *("source_subject", "source_nested", "source_likeness", "shared"),
)
_FACT_COUNT, _LINK_COUNT = len(FACT_FEATURES), len(LINK_FEATURES)


@numba.njit(cache=True, nogil=True)
def distinct(ids: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """`ids` (batch, facts) with repeats and each row's hidden facts replaced by -1."""
    ids = ids.copy()
    for row in range(len(ids)):
        seen = set(hidden[row])
        for place, fact in enumerate(ids[row]):
            if fact in seen:
                ids[row, place] = -1
            seen.add(fact)
    return ids


@numba.njit(cache=True, nogil=True)
def describe_facts(tables: Tables, asked: Asked, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which terms each fact holds, uint8 (batch, facts, terms), and its `FACT_FEATURES`."""
    matches = np.zeros((*ids.shape, asked.terms.shape[1]), np.uint8)
    features = np.zeros((*ids.shape, _FACT_COUNT), np.float32)
    term_place = np.zeros(len(tables.term_rarity), np.int8)
    is_asked = np.zeros(len(tables.rarity), np.uint8)
    for row in range(len(ids)):
        mark(term_place, asked.terms[row], True)
        mark(is_asked, asked.concepts[row], True)
        for place in range(ids.shape[1]):
            fact = ids[row, place]
            if fact < 0:
                continue
            mass, explained, subject, phrase, word_pairs, previous = 0.0, 0.0, 0.0, 0.0, 0, 0
            for at in range(tables.token_splits[fact], tables.token_splits[fact + 1]):
                term = tables.tokens[at]
                slot = term_place[term]
                mass += tables.term_rarity[term]
                if slot:
                    matches[row, place, slot - 1] = 1
                    explained += tables.term_rarity[term]
                    word_pairs += previous > 0 and slot == previous + 1
                previous = slot
            first, end = tables.concept_splits[fact], tables.concept_splits[fact + 1]
            for entry in range(first, end):
                concept = tables.concepts[entry]
                if is_asked[concept]:
                    if tables.spans[entry, SUBJECT]:
                        subject = max(subject, tables.rarity[concept])
                    if tables.spans[entry, END] - tables.spans[entry, START] > 1:
                        phrase = max(phrase, tables.rarity[concept])
            features[row, place, 0] = np.sqrt(mass) / 2
            features[row, place, 1] = np.sqrt(end - first) / 2
            features[row, place, 2] = explained / (mass + 1e-6)
            features[row, place, 3] = subject
            features[row, place, 4] = phrase
            features[row, place, 5] = min(word_pairs, 4) / 2
        mark(term_place, asked.terms[row], False)
        mark(is_asked, asked.concepts[row], False)
    return matches, features


@numba.njit(cache=True, nogil=True)
def list_followers(rows: Ragged, chains: np.ndarray, hidden: np.ndarray, room: int) -> np.ndarray:
    """int32 (batch, sources, room): each source's first distinct followers outside its chain.

    `chains` is (batch, sources, hops), and `rows` has one row for each source.
    """
    batch, sources, _ = chains.shape
    ids = np.full((batch, sources, room), -1, np.int32)
    for row in range(batch):
        for source in range(sources):
            number, size = row * sources + source, 0
            barred, chain, listed = hidden[row], chains[row, source], ids[row, source]
            for at in range(rows.row_splits[number], rows.row_splits[number + 1]):
                fact = rows.values[at]
                if size < room and not (fact in barred or fact in chain or fact in listed[:size]):
                    listed[size] = fact
                    size += 1
    return ids


@numba.njit(cache=True, nogil=True)
def describe_links(
    tables: Tables, asked: Asked, sources: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bridge from each source to each of its followers `ids`, and their `LINK_FEATURES`.

    The bridge is the strongest shared concept, and one outside the question if there is any.
    """
    bridges = np.full(ids.shape, -1, np.int32)
    features = np.zeros((*ids.shape, _LINK_COUNT), np.float32)
    is_asked = np.zeros(len(tables.rarity), np.uint8)
    spans = tables.spans
    for row in range(len(ids)):
        mark(is_asked, asked.concepts[row], True)
        for source in range(ids.shape[1]):
            for place in range(ids.shape[2]):
                fact = ids[row, source, place]
                if fact < 0 or sources[row, source] < 0:
                    continue
                best, here, there, shared = -9.0, -1, -1, 0
                for entry in range(tables.concept_splits[fact], tables.concept_splits[fact + 1]):
                    concept = tables.concepts[entry]
                    origin = entry_of(tables, sources[row, source], concept)
                    if origin < 0:
                        continue
                    shared += 1
                    nested = spans[entry, NESTED] + spans[origin, NESTED]
                    strength = bridge_strength(
                        tables.rarity[concept], spans[entry, SUBJECT], nested
                    )
                    strength -= (is_asked[concept] > 0) + 3 * (concept < tables.hubs)
                    if strength > best:
                        best, here, there = strength, entry, origin
                if here < 0:
                    continue
                bridges[row, source, place] = bridge = tables.concepts[here]
                features[row, source, place, 0] = tables.rarity[bridge]
                features[row, source, place, 1] = is_asked[bridge] > 0
                for column, entry in ((2, here), (5, there)):
                    features[row, source, place, column] = spans[entry, SUBJECT] > 0
                    features[row, source, place, column + 1] = spans[entry, NESTED]
                    features[row, source, place, column + 2] = tables.likeness[entry]
                features[row, source, place, 8] = np.sqrt(shared) - 1
        mark(is_asked, asked.concepts[row], False)
    return bridges, features


@numba.njit(cache=True, nogil=True)
def mention_any(tables: Tables, asked: Asked, ids: np.ndarray) -> np.ndarray:
    """bool (batch, facts): whether the fact mentions a concept of the question."""
    found = np.zeros(ids.shape, np.bool_)
    is_asked = np.zeros(len(tables.rarity), np.uint8)
    for row in range(len(ids)):
        mark(is_asked, asked.concepts[row], True)
        for place, fact in enumerate(ids[row]):
            if fact >= 0:
                for entry in range(tables.concept_splits[fact], tables.concept_splits[fact + 1]):
                    found[row, place] |= is_asked[tables.concepts[entry]] > 0
        mark(is_asked, asked.concepts[row], False)
    return found


@numba.njit(cache=True, nogil=True)
def links_between(
    rows: Ragged, weights: np.ndarray, ids: np.ndarray, facts: int
) -> tuple[np.ndarray, np.ndarray]:
    """S cut down to uint8 (batch, sources, facts), and the heaviest source of each fact or -1.

    `rows` has the followers of each source, and `weights` is (batch, sources).
    """
    batch, sources = weights.shape
    links = np.zeros((batch, sources, ids.shape[1]), np.uint8)
    parents = np.full(ids.shape, -1, np.int32)
    place_of = np.zeros(facts, np.int16)
    for row in range(batch):
        mark(place_of, ids[row], True)
        for source in range(sources):
            number = row * sources + source
            for at in range(rows.row_splits[number], rows.row_splits[number + 1]):
                place = place_of[rows.values[at]] - 1
                if place >= 0:
                    links[row, source, place] = 1
                    parent = parents[row, place]
                    if parent < 0 or weights[row, source] > weights[row, parent]:
                        parents[row, place] = source
        mark(place_of, ids[row], False)
    return links, parents

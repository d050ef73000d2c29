"""Compiled loops that list the facts of a hop and describe them for the stages."""

import numpy as np

from drfact.compute.compiled import compiled, prefetch
from drfact.index.arrays import Ragged
from drfact.index.links import bridge_strength, names_a_title
from drfact.index.mentions import END, NESTED, START, SUBJECT
from drfact.model.names import worth
from drfact.model.questions import Asked
from drfact.model.tables import Tables, mark

FACT_FEATURES = ("length", "concepts", "explained", "subject_asked", "phrase_asked", "word_pairs")
LINK_FEATURES = (
    *("bridge_rarity", "bridge_asked", "bridge_subject", "bridge_nested", "bridge_likeness"),
    *("source_subject", "source_nested", "source_likeness", "shared"),
)
_FACT_COUNT, _LINK_COUNT = len(FACT_FEATURES), len(LINK_FEATURES)


@compiled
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


@compiled
def _load_ahead(tables: Tables, facts: np.ndarray) -> None:
    """Facts lie far apart in memory. Asked for together, their rows arrive together."""
    tokens, token_splits, spans = tables.tokens, tables.token_splits, tables.spans
    concepts, concept_splits, likeness = tables.concepts, tables.concept_splits, tables.likeness
    for fact in facts:
        prefetch(token_splits, fact)
        prefetch(concept_splits, fact)
    for fact in facts:
        prefetch(tokens, token_splits[fact])
        prefetch(tokens, token_splits[fact + 1] - 1)
        prefetch(concepts, concept_splits[fact])
        prefetch(spans, concept_splits[fact])
        prefetch(likeness, concept_splits[fact])


@compiled
def describe_facts(tables: Tables, asked: Asked, ids: np.ndarray) -> tuple[np.ndarray, ...]:
    """Which terms each fact holds, uint8 (batch, facts, terms), its `FACT_FEATURES`, and the
    `worth` of a title or name in it that is a phrase of the question."""
    concepts, concept_splits, spans, _, rarity, tokens, token_splits, term_rarity, _, named = tables
    matches = np.zeros((*ids.shape, asked.terms.shape[1]), np.uint8)
    features = np.zeros((*ids.shape, _FACT_COUNT), np.float32)
    prior, phrases = np.zeros(ids.shape, np.float32), asked.phrases
    term_place, asked_place = np.zeros(len(term_rarity), np.int8), np.zeros(len(rarity), np.uint8)
    for row in range(len(ids)):
        _load_ahead(tables, ids[row])
        mark(term_place, asked.terms[row], True)
        mark(asked_place, asked.concepts[row], True)
        for place in range(ids.shape[1]):
            fact = ids[row, place]
            if fact < 0:
                continue
            mass, explained, subject, phrase, word_pairs, previous = 0.0, 0.0, 0.0, 0.0, 0, 0
            for at in range(token_splits[fact], token_splits[fact + 1]):
                slot, weight = term_place[tokens[at]], term_rarity[tokens[at]]
                mass += weight
                if slot:
                    matches[row, place, slot - 1] = 1
                    explained += weight
                    word_pairs += (previous > 0) & (slot == previous + 1)
                previous = slot
            first, end = concept_splits[fact], concept_splits[fact + 1]
            for entry in range(first, end):
                concept = concepts[entry]
                if not asked_place[concept]:
                    continue
                rare, role = rarity[concept], spans[entry, SUBJECT]
                subject = max(subject, rare * (role > 0))
                phrase = max(phrase, rare * (spans[entry, END] - spans[entry, START] > 1))
                if phrases[row, asked_place[concept] - 1] >= 0:
                    value = worth(rare, named[concept], role, spans[entry, NESTED])
                    prior[row, place] = max(prior[row, place], value)
            features[row, place, 0] = np.sqrt(mass) / 2
            features[row, place, 1] = np.sqrt(end - first) / 2
            features[row, place, 2] = explained / (mass + 1e-6)
            features[row, place, 3] = subject
            features[row, place, 4] = phrase
            features[row, place, 5] = min(word_pairs, 4) / 2
        mark(term_place, asked.terms[row], False)
        mark(asked_place, asked.concepts[row], False)
    return matches, features, prior


@compiled
def list_followers(rows: Ragged, chains: np.ndarray, hidden: np.ndarray, room: int) -> np.ndarray:
    """int32 (batch, sources, room): each source's first distinct followers outside its chain.

    `chains` is (batch, sources, hops), and `rows` has one row for each source.
    """
    (batch, sources, hops), (values, splits) = chains.shape, rows
    ids = np.full((batch, sources, room), -1, np.int32)
    for row in range(batch):
        for source in range(sources):
            number, size = row * sources + source, 0
            for at in range(splits[number], splits[number + 1]):
                fact, barred = values[at], False
                for place in range(hidden.shape[1]):
                    barred |= hidden[row, place] == fact
                for place in range(hops):
                    barred |= chains[row, source, place] == fact
                for place in range(room):
                    barred |= ids[row, source, place] == fact
                if not barred:
                    ids[row, source, size] = fact
                    size += 1
                    if size == room:
                        break
    return ids


@compiled
def describe_links(
    tables: Tables, asked: np.ndarray, sources: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The bridge from each source to each of its followers `ids`, their `LINK_FEATURES`, and the
    `worth` of a title or name that the source brings up.

    The bridge is the strongest shared concept, and one outside those `asked` if there is any.
    """
    concepts, splits, spans, likeness, rarity, _, _, _, hubs, named = tables
    bridges, prior = np.full(ids.shape, -1, np.int32), np.zeros(ids.shape, np.float32)
    features = np.zeros((*ids.shape, _LINK_COUNT), np.float32)
    asked_place, source_place = np.zeros(len(rarity), np.uint8), np.zeros(len(rarity), np.uint16)
    for row in range(len(ids)):
        mark(asked_place, asked[row], True)
        for source in range(ids.shape[1]):
            if sources[row, source] < 0:
                continue
            first, end = splits[sources[row, source]], splits[sources[row, source] + 1]
            mark(source_place, concepts[first:end], True)
            for place in range(ids.shape[2]):
                fact, best, here, there, shared = ids[row, source, place], -9.0, -1, -1, 0
                for entry in range(splits[fact], splits[fact + 1]):  # Empty for -1.
                    concept = concepts[entry]
                    if not source_place[concept]:
                        continue
                    shared += 1
                    origin, is_asked = first + source_place[concept] - 1, asked_place[concept] > 0
                    role, nested = spans[entry, SUBJECT], spans[entry, NESTED]
                    rare = rarity[concept]
                    strength = bridge_strength(rare, role, nested + spans[origin, NESTED])
                    strength -= is_asked + 3 * (concept < hubs)
                    if strength > best:
                        best, here, there = strength, entry, origin
                    leads = names_a_title(spans[origin, SUBJECT], spans[origin, NESTED])
                    value = worth(rare, named[concept], role, nested) * (leads & ~is_asked)
                    prior[row, source, place] = max(prior[row, source, place], value)
                if here < 0:
                    continue
                bridges[row, source, place] = bridge = concepts[here]
                features[row, source, place, 0] = rarity[bridge]
                features[row, source, place, 1] = asked_place[bridge] > 0
                for column, entry in ((2, here), (5, there)):
                    features[row, source, place, column] = spans[entry, SUBJECT] > 0
                    features[row, source, place, column + 1] = spans[entry, NESTED]
                    features[row, source, place, column + 2] = likeness[entry]
                features[row, source, place, 8] = np.sqrt(shared) - 1
            mark(source_place, concepts[first:end], False)
        mark(asked_place, asked[row], False)
    return bridges, features, prior


@compiled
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


@compiled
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

"""Compiled loops that list the (fact, concept) pairs of the beams, for the read-out."""

from typing import NamedTuple

import numba
import numpy as np

from drfact.index.mentions import END, NESTED, START, SUBJECT
from drfact.model.questions import Asked
from drfact.model.tables import Tables, entry_of, mark

PAIR_FEATURES = (
    *("asked", "words_asked", "bridge", "seen_before", "nested", "subject", "rarity", "likeness"),
    *("words", "crowd", "position", "ends_fact", "function_word", "second_hop", "later_hop"),
    *("asked_left", "asked_right"),
)
# Where a question's term stands in the fact: before the mention, inside it, or after it.
OFFSETS = ("far_before", "2_before", "1_before", "inside", "1_after", "2_after", "far_after")
NEIGHBOURS = 6
_FEATURE_COUNT, _OFFSET_COUNT = len(PAIR_FEATURES), len(OFFSETS)


class Pairs(NamedTuple):
    """All int32, and (batch, pairs) but for `concepts`, which is (batch, concepts)."""

    paths: np.ndarray  # the place in the joined beams
    entries: np.ndarray  # the place in E, -1 at padding
    slots: np.ndarray  # the place in `concepts`
    concepts: np.ndarray


@numba.njit(cache=True, nogil=True)
def list_pairs(
    tables: Tables, ranges: np.ndarray, order: np.ndarray, pair_room: int, concept_room: int
) -> Pairs:
    """Take the `ranges` (batch, facts, 2) of E's entries in `order` until there is no room."""
    paths = np.zeros((len(order), pair_room), np.int32)
    slots, entries = paths.copy(), np.full(paths.shape, -1, np.int32)
    concepts = np.full((len(order), concept_room), -1, np.int32)
    slot_of = np.zeros(len(tables.rarity), np.int32)
    for row in range(len(order)):
        pairs, distinct = 0, 0
        for path in order[row]:
            for entry in range(ranges[row, path, 0], ranges[row, path, 1]):
                concept = tables.concepts[entry]
                if pairs == pair_room or (distinct == concept_room and not slot_of[concept]):
                    continue
                if not slot_of[concept]:
                    concepts[row, distinct] = concept
                    distinct += 1
                    slot_of[concept] = distinct
                paths[row, pairs], entries[row, pairs] = path, entry
                slots[row, pairs] = slot_of[concept] - 1
                pairs += 1
        mark(slot_of, concepts[row], False)
    return Pairs(paths, entries, slots, concepts)


@numba.njit(cache=True, nogil=True)
def describe_pairs(
    tables: Tables, asked: Asked, pairs: Pairs, chains: np.ndarray, bridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's `PAIR_FEATURES`, and the question's terms that stand nearest to its mention.

    `chains` is (batch, facts, hops), last fact first. A neighbour is a place in a flattened
    (batch, terms + 1, OFFSETS) table, whose last term stands for none.
    """
    batch, room = pairs.entries.shape
    terms = asked.terms.shape[1]
    features = np.zeros((batch, room, _FEATURE_COUNT), np.float32)
    neighbours = np.empty((batch, room, NEIGHBOURS), np.int32)
    term_place = np.zeros(len(tables.term_rarity), np.int8)
    is_asked = np.zeros(len(tables.rarity), np.uint8)
    tokens, term_rarity, spans = tables.tokens, tables.term_rarity, tables.spans
    for row in range(batch):
        mark(term_place, asked.terms[row], True)
        mark(is_asked, asked.concepts[row], True)
        base = row * (terms + 1) * _OFFSET_COUNT
        neighbours[row] = base + terms * _OFFSET_COUNT
        for pair in range(room):
            entry, path = pairs.entries[row, pair], pairs.paths[row, pair]
            if entry < 0:
                break
            fact, concept = chains[row, path, 0], tables.concepts[entry]
            first, end = tables.token_splits[fact], tables.token_splits[fact + 1]
            left, right = first + spans[entry, START], first + spans[entry, END]
            found, inside, function_word, before, after, follows = 0, 0, False, 0.0, 0.0, False
            for at in range(left, right):
                slot = term_place[tokens[at]]
                function_word |= term_rarity[tokens[at]] == 0
                inside += slot > 0
                if slot and found < 2:
                    neighbours[row, pair, found] = base + (slot - 1) * _OFFSET_COUNT + 3
                    found += 1
            for distance in range(1, min(max(left - first, end - right), 24) + 1):
                for side in (-1, 1):
                    at = left - distance if side < 0 else right + distance - 1
                    if at < first or at >= end:
                        continue
                    slot, weight = term_place[tokens[at]], term_rarity[tokens[at]]
                    follows |= side > 0 and weight > 0
                    if slot and (weight > 0 or distance < 3):
                        before += weight * (side < 0)
                        after += weight * (side > 0)
                        if found < NEIGHBOURS:
                            offset = 3 + side * min(distance, 3)
                            neighbours[row, pair, found] = (
                                base + (slot - 1) * _OFFSET_COUNT + offset
                            )
                            found += 1
            length, seen_before = 1, False
            for hop in range(1, chains.shape[2]):
                if chains[row, path, hop] >= 0:
                    length += 1
                    seen_before |= entry_of(tables, chains[row, path, hop], concept) >= 0
            crowd = tables.concept_splits[fact + 1] - tables.concept_splits[fact]
            features[row, pair, 0] = is_asked[concept] > 0
            features[row, pair, 1] = inside / (right - left)
            features[row, pair, 2] = concept == bridges[row, path]
            features[row, pair, 3] = seen_before
            features[row, pair, 4] = spans[entry, NESTED]
            features[row, pair, 5] = spans[entry, SUBJECT] > 0
            features[row, pair, 6] = 2 * tables.rarity[concept] - 1
            features[row, pair, 7] = 2 * tables.likeness[entry]
            features[row, pair, 8] = min(right - left - 1, 2)
            features[row, pair, 9] = np.sqrt(crowd) / 2
            features[row, pair, 10] = (left - first) / (end - first)
            features[row, pair, 11] = not follows
            features[row, pair, 12] = function_word
            features[row, pair, 13] = length == 2
            features[row, pair, 14] = length > 2
            features[row, pair, 15] = min(before, 2.0)
            features[row, pair, 16] = min(after, 2.0)
        mark(term_place, asked.terms[row], False)
        mark(is_asked, asked.concepts[row], False)
    return features, neighbours


@numba.njit(cache=True, nogil=True)
def describe_concepts(
    tables: Tables, pairs: Pairs, covered: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each concept's rarity and number of pairs, (batch, concepts, 2), and its support.

    The support is (batch, concepts * 3, terms). From the number of the concept's chains that
    hold each term, it has: whether there is one, its logarithm, and the same when scaled by how
    few facts mention the concept at all. `covered` is (batch, facts, terms).
    """
    (batch, room), terms = pairs.concepts.shape, covered.shape[2]
    features = np.zeros((batch, room, 2), np.float32)
    support = np.zeros((batch, room * 3, terms), np.float32)
    for row in range(batch):
        for pair in range(np.count_nonzero(pairs.entries[row] >= 0)):
            slot, path = pairs.slots[row, pair], pairs.paths[row, pair]
            features[row, slot, 1] += 1
            for term in range(terms):
                support[row, 3 * slot, term] += covered[row, path, term]
        for slot in range(np.count_nonzero(pairs.concepts[row] >= 0)):
            rarity = tables.rarity[pairs.concepts[row, slot]]
            features[row, slot, 0] = 4 * rarity - 2
            features[row, slot, 1] = np.log1p(features[row, slot, 1])
            scale = np.exp(13 * (rarity - 0.5))
            for term in range(terms):
                count = support[row, 3 * slot, term]
                if count:
                    support[row, 3 * slot, term] = 1
                    support[row, 3 * slot + 1, term] = np.log(1 + count)
                    support[row, 3 * slot + 2, term] = np.log(1 + count * scale)
    return features, support

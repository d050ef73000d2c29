"""Compiled loops that list the (fact, concept) pairs of the beams, for the read-out."""

from typing import NamedTuple

import numpy as np

from drfact.compiled import compiled
from drfact.index.mentions import END, NESTED, START, SUBJECT
from drfact.model.questions import Asked
from drfact.model.tables import Tables, mark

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


@compiled
def list_pairs(
    tables: Tables, ranges: np.ndarray, order: np.ndarray, rooms: tuple[int, int, int]
) -> Pairs:
    """Take the `ranges` (batch, facts, 2) of E's entries in `order`, while there is room.

    `rooms` is for pairs, for concepts, and for the pairs of any one concept.
    """
    pair_room, concept_room, own_room = rooms
    paths = np.zeros((len(order), pair_room), np.int32)
    slots, entries = paths.copy(), np.full(paths.shape, -1, np.int32)
    concepts = np.full((len(order), concept_room), -1, np.int32)
    concept_of, slot_of = tables.concepts, np.zeros(len(tables.rarity), np.int32)
    for row in range(len(order)):
        pairs, distinct, taken = 0, 0, np.zeros(concept_room, np.int32)
        for path in order[row]:
            for entry in range(ranges[row, path, 0], ranges[row, path, 1]):
                concept = concept_of[entry]
                if pairs == pair_room or (distinct == concept_room and not slot_of[concept]):
                    continue
                if not slot_of[concept]:
                    concepts[row, distinct] = concept
                    distinct += 1
                    slot_of[concept] = distinct
                slot = slot_of[concept] - 1
                if taken[slot] < own_room:
                    paths[row, pairs], entries[row, pairs], slots[row, pairs] = path, entry, slot
                    taken[slot] += 1
                    pairs += 1
        mark(slot_of, concepts[row], False)
    return Pairs(paths, entries, slots, concepts)


@compiled
def describe_pairs(
    tables: Tables, asked: Asked, pairs: Pairs, chains: np.ndarray, bridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's `PAIR_FEATURES`, and the question's terms that stand nearest to its mention.

    `chains` is (batch, facts, hops), last fact first. A neighbour is a place in a flattened
    (batch, terms + 1, OFFSETS) table, whose last term stands for none.
    """
    concepts, splits, spans, likeness, rarity, tokens, token_splits, term_rarity, _, _ = tables
    paths, entries, _, _ = pairs
    (batch, room), terms = entries.shape, asked.terms.shape[1]
    features = np.zeros((batch, room, _FEATURE_COUNT), np.float32)
    neighbours = np.empty((batch, room, NEIGHBOURS), np.int32)
    term_place, is_asked = np.zeros(len(term_rarity), np.int8), np.zeros(len(rarity), np.uint8)
    for row in range(batch):
        mark(term_place, asked.terms[row], True)
        mark(is_asked, asked.concepts[row], True)
        base = row * (terms + 1) * _OFFSET_COUNT
        neighbours[row] = base + terms * _OFFSET_COUNT
        for pair in range(room):
            entry, path = entries[row, pair], paths[row, pair]
            if entry < 0:
                break
            fact, concept = chains[row, path, 0], concepts[entry]
            first, end = token_splits[fact], token_splits[fact + 1]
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
                earlier = chains[row, path, hop]
                if earlier >= 0:
                    length += 1
                    for other in range(splits[earlier], splits[earlier + 1]):
                        seen_before |= concepts[other] == concept
            crowd = splits[fact + 1] - splits[fact]
            features[row, pair, 0] = is_asked[concept] > 0
            features[row, pair, 1] = inside / (right - left)
            features[row, pair, 2] = concept == bridges[row, path]
            features[row, pair, 3] = seen_before
            features[row, pair, 4] = spans[entry, NESTED]
            features[row, pair, 5] = spans[entry, SUBJECT] > 0
            features[row, pair, 6] = 2 * rarity[concept] - 1
            features[row, pair, 7] = 2 * likeness[entry]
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


@compiled
def describe_concepts(
    tables: Tables, concepts: np.ndarray, facts: np.ndarray, covered: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each concept's rarity and number of chains, (batch, concepts, 2), and its support.

    The support is (batch, concepts * 3, terms). From the number of the concept's chains that
    hold each term, it has: whether there is one, its logarithm, and the same when scaled by how
    few facts mention the concept at all. The chains end in `facts` (batch, facts), and hold the
    terms `covered` (batch, facts, terms).
    """
    mentioned, splits, rarities = tables.concepts, tables.concept_splits, tables.rarity
    (batch, room), terms = concepts.shape, covered.shape[2]
    features = np.zeros((batch, room, 2), np.float32)
    support = np.zeros((batch, room * 3, terms), np.float32)
    slot_of, held = np.zeros(len(rarities), np.int32), np.empty(terms, np.int64)
    logs = np.log(np.arange(1, facts.shape[1] + 2))
    for row in range(batch):
        mark(slot_of, concepts[row], True)
        for path, fact in enumerate(facts[row]):
            count = 0
            for term in range(terms):
                held[count] = term
                count += covered[row, path, term]
            for entry in range(splits[fact], splits[fact + 1]):  # Empty for -1.
                slot = slot_of[mentioned[entry]] - 1
                if slot >= 0:
                    features[row, slot, 1] += 1
                    for at in range(count):
                        support[row, 3 * slot, held[at]] += 1
        mark(slot_of, concepts[row], False)
        for slot in range(np.count_nonzero(concepts[row] >= 0)):
            rarity = rarities[concepts[row, slot]]
            features[row, slot, 0] = 4 * rarity - 2
            features[row, slot, 1] = logs[np.int64(features[row, slot, 1])]
            scale = np.exp(np.float32(13 * (rarity - 0.5)))
            once = np.log(np.float32(1) + scale)
            for term in range(terms):
                count = np.int64(support[row, 3 * slot, term])
                if count:
                    support[row, 3 * slot, term] = 1
                    support[row, 3 * slot + 1, term] = logs[count]
                    lift = once if count == 1 else np.log(np.float32(1 + count * scale))
                    support[row, 3 * slot + 2, term] = lift
    return features, support

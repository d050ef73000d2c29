"""Compiled loops that list the (fact, concept) pairs of the beams, for the read-out."""

from typing import NamedTuple

import numpy as np

from drfact.compute.compiled import compiled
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
_REACH = 24  # Words from a mention within which a term counts.
_FEATURE_COUNT, _OFFSET_COUNT = len(PAIR_FEATURES), len(OFFSETS)


class Pairs(NamedTuple):
    """All int32, and (batch, pairs) but for `concepts`, which is (batch, concepts)."""

    paths: np.ndarray  # the place in the joined beams
    entries: np.ndarray  # the place in E, -1 at padding
    slots: np.ndarray  # the place in `concepts`
    concepts: np.ndarray


@compiled
def list_pairs(
    tables: Tables, ranges: np.ndarray, order: np.ndarray, pair_room: int, concept_room: int
) -> Pairs:
    """Take the `ranges` (batch, facts, 2) of E's entries in `order` until there is no room."""
    paths = np.zeros((len(order), pair_room), np.int32)
    slots, entries = paths.copy(), np.full(paths.shape, -1, np.int32)
    concepts = np.full((len(order), concept_room), -1, np.int32)
    concept_of, slot_of = tables.concepts, np.zeros(len(tables.rarity), np.int32)
    for row in range(len(order)):
        pairs, distinct = 0, 0
        for path in order[row]:
            for entry in range(ranges[row, path, 0], ranges[row, path, 1]):
                concept = concept_of[entry]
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
    ends = chains[:, :, 0].ravel()
    longest = np.max(token_splits[ends + 1] - token_splits[ends])
    asked_at = np.empty(max(longest, 1), np.int64)  # Where a fact has the question's terms.
    for row in range(batch):
        mark(term_place, asked.terms[row], True)
        mark(is_asked, asked.concepts[row], True)
        base = row * (terms + 1) * _OFFSET_COUNT
        neighbours[row] = base + terms * _OFFSET_COUNT
        base -= _OFFSET_COUNT  # A term's place counts from 1.
        path, first, end, count, last_content, length, crowd = -1, 0, 0, 0, 0, 0, 0.0
        for pair in range(room):
            entry = entries[row, pair]
            if entry < 0:
                break
            if paths[row, pair] != path:  # A chain's pairs come together.
                path = paths[row, pair]
                fact, count, last_content, length = chains[row, path, 0], 0, -1, 0
                first, end = token_splits[fact], token_splits[fact + 1]
                for at in range(first, end):
                    asked_at[count] = at
                    count += term_place[tokens[at]] > 0
                    last_content = at if term_rarity[tokens[at]] > 0 else last_content
                for hop in range(chains.shape[2]):
                    length += chains[row, path, hop] >= 0
                crowd = np.sqrt(splits[fact + 1] - splits[fact]) / 2
            concept, left, right = (
                concepts[entry],
                first + spans[entry, START],
                first + spans[entry, END],
            )
            function_word, seen_before = False, False
            for at in range(left, right):
                function_word |= term_rarity[tokens[at]] == 0
            for hop in range(1, length):
                earlier = chains[row, path, hop]
                for other in range(splits[earlier], splits[earlier + 1]):
                    seen_before |= concepts[other] == concept
            low, high = 0, 0  # The terms before the mention, and those before its end.
            for at in range(count):
                low += asked_at[at] < left
                high += asked_at[at] < right
            inside, before, after = high - low, 0.0, 0.0
            found = min(inside, 2)
            for at in range(found):
                slot = term_place[tokens[asked_at[low + at]]]
                neighbours[row, pair, at] = base + slot * _OFFSET_COUNT + 3
            for _ in range(count - inside):  # Outwards, the nearest first.
                back = left - asked_at[low - 1] if low else _REACH + 1
                ahead = asked_at[high] - right + 1 if high < count else _REACH + 1
                earlier_side, distance = back <= ahead, min(back, ahead)
                if distance > _REACH:
                    break
                term = tokens[left - back if earlier_side else right + ahead - 1]
                low, high, weight = low - earlier_side, high + 1 - earlier_side, term_rarity[term]
                before += weight * earlier_side
                after += weight * (1 - earlier_side)
                if found < NEIGHBOURS and (weight > 0 or distance < 3):
                    offset = 3 + (1 - 2 * earlier_side) * min(distance, 3)
                    neighbours[row, pair, found] = base + term_place[term] * _OFFSET_COUNT + offset
                    found += 1
            features[row, pair, 0] = is_asked[concept] > 0
            features[row, pair, 1] = inside / (right - left)
            features[row, pair, 2] = concept == bridges[row, path]
            features[row, pair, 3] = seen_before
            features[row, pair, 4] = spans[entry, NESTED]
            features[row, pair, 5] = spans[entry, SUBJECT] > 0
            features[row, pair, 6] = 2 * rarity[concept] - 1
            features[row, pair, 7] = 2 * likeness[entry]
            features[row, pair, 8] = min(right - left - 1, 2)
            features[row, pair, 9] = crowd
            features[row, pair, 10] = (left - first) / (end - first)
            features[row, pair, 11] = last_content < right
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
    tables: Tables, pairs: Pairs, covered: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each concept's rarity and number of pairs, (batch, concepts, 2), and its support.

    The support is (batch, concepts * 3, terms). From the number of the concept's chains that
    hold each term, it has: whether there is one, its logarithm, and the same when scaled by how
    few facts mention the concept at all. `covered` is (batch, facts, terms).
    """
    paths, entries, slots, concepts = pairs
    (batch, room), terms, rarities = concepts.shape, covered.shape[2], tables.rarity
    features = np.zeros((batch, room, 2), np.float32)
    support = np.zeros((batch, room * 3, terms), np.float32)
    held, logs = np.empty(terms, np.uint32), np.log(np.arange(1, covered.shape[1] + 2))
    for row in range(batch):
        path, count = -1, 0
        for pair in range(np.count_nonzero(entries[row] >= 0)):
            if paths[row, pair] != path:
                path, count = paths[row, pair], 0
                for term in range(terms):
                    held[count] = term
                    count += covered[row, path, term]
            slot = slots[row, pair]
            features[row, slot, 1] += 1
            for at in range(count):
                support[row, 3 * slot, held[at]] += 1
        for slot in range(np.count_nonzero(concepts[row] >= 0)):
            rarity = rarities[concepts[row, slot]]
            features[row, slot, 0] = 4 * rarity - 2
            features[row, slot, 1] = logs[np.int64(features[row, slot, 1])]
            scale = np.exp(np.float32(13 * (rarity - 0.5)))
            once = np.log(np.float32(1) + scale)
            for term in range(terms):
                times = np.int64(support[row, 3 * slot, term])
                if times:
                    support[row, 3 * slot, term] = 1
                    support[row, 3 * slot + 1, term] = logs[times]
                    lift = once if times == 1 else np.log(np.float32(1 + times * scale))
                    support[row, 3 * slot + 2, term] = lift
    return features, support

"""List the (fact, concept) pairs of the beams, and describe them for the read-out."""

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.primitives import (
    fixed_shapes,
    pick,
    quotient,
    rows,
    size,
)
from drfact.index.mentions import END, START
from drfact.layers.describe import Asked, Mention, columns_of
from drfact.layers.fact_index import FactIndex
from drfact.layers.features import PAIR_FEATURES
from drfact.layers.neighbours import words_around
from drfact.layers.ragged import Entries, KeyTable, RowKeyTable, group_of, running_totals, shifted
from drfact.layers.tensors import count_to, flat, flattened, floats, ints, lookup, mask_of, reshaped


def list_pairs(
    starts: Tensor, lengths: Tensor, order: Tensor, most: tuple[int, int], index: FactIndex
) -> Tensors:
    """Take the concepts that the chains offer, best chain first, until there is no room.

    Args:
        starts: int32 (batch, chains), the first entry of E that each chain offers.
        lengths: int32 (batch, chains), how many it offers.
        order: int32 (batch, chains), the chains' places, best first.
        most: the most pairs, and the most distinct concepts, to take for a question.
        index: the corpus.

    Returns:
        `concepts` (batch, concepts), the distinct ones, padded with -1. And for each pair, as
        (batch, pairs): `entries`, its place in E or -1; `paths`, its chain's place; and `slots`,
        its concept's place in `concepts`.
    """
    batch, chains = ops.shape(order)
    listed = Entries.of(pick(starts, order), pick(lengths, order), index.longest["mentions"])
    concept, question = index.read("mentions", listed.place), listed.group(chains)

    def count_before(mask: Tensor) -> Tensor:
        """Count the marked entries before each entry, within its question."""
        before = running_totals(listed.real(mask))
        if isinstance(question, int):
            return before[:-1]
        return before[:-1] - rows(
            rows(before, rows(listed.offsets, count_to(batch) * chains)), question
        )

    first = KeyTable(concept, question, batch, index.count("concept_rarity")).first_places()
    slot = rows(count_before(ops.equal(first, listed.number)), first)
    pair = count_before(has_slot := slot < most[1])
    kept, concept, pair, slot = listed.where(has_slot & (pair < most[0]), concept, pair, slot)

    def laid_out(values: Tensor, places: Tensor, room: Tensor, padding: int) -> Tensor:
        cells = kept.target(shifted(places, kept.group(chains), room))
        return ops.maximum(
            reshaped(ops.segment_max(values, cells, batch * room), (batch, room)), padding
        )

    pairs, concepts = _room(pair, most[0]), _room(slot, most[1])
    return {
        "entries": laid_out(kept.place, pair, pairs, -1),
        "paths": laid_out(lookup(order, kept.row), pair, pairs, 0),
        "slots": laid_out(slot, pair, pairs, 0),
        "concepts": laid_out(concept, slot, concepts, -1),
    }


def _room(places: Tensor, most: int) -> Tensor:
    """Give the length of an axis that holds `places`: as short as may be, but at least 1."""
    return most if fixed_shapes() else ops.max(ops.pad(places, ((0, 1),))) + 1


def describe_pairs(
    asked: Asked, chains: Tensors, first: int, pairs: Tensors, index: FactIndex
) -> Tensors:
    """Work out each pair's features, and which of the question's words stand near its mention.

    Args:
        asked: the questions.
        chains: the joined beams.
        first: how many of those are the first beam's.
        pairs: as `list_pairs` gives them.
        index: the corpus.

    Returns:
        `features` (batch, pairs, PAIR_FEATURES), and `neighbours`, int32 (batch, pairs, 12). A
        neighbour is a place in a flattened table (batch, terms + 1, OFFSETS), whose last term
        stands for no word.
    """
    facts, shape = chains["chains"], ops.shape(pairs["entries"])
    count, last = facts.shape[1], flat(facts[:, :, 0])
    entry, path = ops.maximum(flat(pairs["entries"]), 0), flat(flattened(pairs["paths"], count))
    concept, mention = index.read("mentions", entry), Mention(index, entry)
    spans = ops.transpose(index.read("mention_spans", entry))
    around = words_around(asked, last, count, path, (spans[START], spans[END]), index)
    words = floats(spans[END] - spans[START])
    length = lookup(ops.sum(mask_of(facts), axis=2), path)
    _, crowd = index.extents("mentions", last)
    key = asked.concepts.find(concept, group_of(path, count, size(last)))
    features = {
        "asked": floats(key < asked.concepts.count),
        "words_asked": around["inside"] / words,
        "bridge": floats(ops.equal(concept, lookup(chains["bridges"][:, :, 0], path))),
        "seen_before": _seen_before(
            facts[:, first - 1 :], pairs["paths"] - (first - 1), concept, index
        ),
        **{name: mention[name] for name in ("nested", "subject", "ends_fact", "function_word")},
        "rarity": 2.0 * index.read("concept_rarity", concept) - 1.0,
        "likeness": 2.0 * index.read("mention_likeness", entry),
        "words": ops.minimum(words - 1.0, 2.0),
        "crowd": rows(ops.sqrt(floats(crowd)) / 2, path),
        "position": floats(spans[START]) / ops.maximum(around["length"], 1.0),
        "second_hop": floats(ops.equal(length, 2.0)),
        "later_hop": floats(length > 2.0),
        "asked_left": ops.minimum(around["before"], 2.0),
        "asked_right": ops.minimum(around["after"], 2.0),
    }
    neighbours = around["neighbours"]
    return {
        "features": columns_of(features, PAIR_FEATURES, shape),
        "neighbours": reshaped(ops.transpose(neighbours), (*shape, neighbours.shape[0])),
    }


def _seen_before(chains: Tensor, paths: Tensor, concept: Tensor, index: FactIndex) -> Tensor:
    """Mark the pairs whose concept an earlier fact of their chain mentions.

    `chains` are those of the later beams, after one single fact. That stands for `paths` below 1.
    """
    batch, count, length = ops.shape(chains)
    if length == 1:
        return ops.zeros_like(floats(concept))
    earlier = index.entries("mentions", flat(chains[:, :, 1:]))
    keys, bound = index.read("mentions", earlier.place), index.count("concept_rarity")
    table = RowKeyTable(keys, quotient(earlier.row, length - 1), (batch, count), bound)
    return floats(table.find(concept, flat(flattened(ops.maximum(paths, 0), count))) < table.count)


def describe_concepts(chains: Tensors, pairs: Tensors, index: FactIndex) -> Tensors:
    """Work out how well each concept's chains support it between them.

    Args:
        chains: the joined beams.
        pairs: as `list_pairs` gives them.
        index: the corpus.

    Returns:
        `concept_features` (batch, concepts, 2), from a concept's rarity and its number of pairs.
        And `support` (batch, concepts * 3, terms), from the number of its chains that hold each
        term: whether there is one, its logarithm, and that when scaled by the concept's rarity.
    """
    concepts, (batch, count, terms) = pairs["concepts"], ops.shape(chains["covered"])
    slots = flat(flattened(pairs["slots"], ops.shape(concepts)[1]))
    present = flat(mask_of(pairs["entries"]))
    covered = ops.pad(reshaped(chains["covered"], (batch * count, terms)), ((1, 0), (0, 0)))
    covered = rows(covered, (flat(flattened(pairs["paths"], count)) + 1) * ints(present))
    times = ops.segment_sum(covered, slots, size(concepts))
    rarity = index.read("concept_rarity", ops.maximum(flat(concepts), 0))
    scaled = times * ops.expand_dims(ops.exp(13.0 * (rarity - 0.5)), 1)
    support = [ops.minimum(times, 1.0), ops.log(times + 1.0), ops.log(scaled + 1.0)]
    features = {
        "rarity": 4.0 * rarity - 2.0,
        "pairs": ops.log(ops.segment_sum(present, slots, size(concepts)) + 1.0),
    }
    return {
        "concept_features": columns_of(features, tuple(features), ops.shape(concepts)),
        "support": ops.reshape(ops.concatenate(support, axis=1), (batch, -1, terms)),
    }

"""Work out the features of facts and of the links between them, for a batch of questions.

Titles and proper names also earn a fixed bonus. A title says what a fact is about far more surely
than its wording does, and a name is a surer bridge than a common noun that is as rare. A corpus
with no titles and a given vocabulary earns none.
"""

from typing import NamedTuple

import numpy as np

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.primitives import rows, shaped_like, size
from drfact.index.links import NESTED_STRENGTH, SUBJECT_STRENGTH
from drfact.index.mentions import END, NESTED, START, SUBJECT, TITLE
from drfact.layers.fact_index import FactIndex
from drfact.layers.features import FACT_FEATURES, LINK_FEATURES
from drfact.layers.ragged import KeyTable
from drfact.layers.tensors import count_to, flat, floats, ints, lookup, repeated, without

TITLE_BONUS, NAME_BONUS = 6.0, 4.0  # Added to a log-weight, times the concept's rarity.

_FAR = 2**31 - 1  # Beyond every place in a table.
_MIXERS = np.random.default_rng(0).integers(2**31, size=34, dtype=np.int32) | 1


class Asked(NamedTuple):
    """Tables that find an id among the terms, or among the concepts, of each question."""

    terms: KeyTable
    concepts: KeyTable

    @classmethod
    def of(cls, question: Tensors, index: FactIndex) -> Asked:
        return cls(
            KeyTable.of_rows(question["terms"], index.count("word_rarity")),
            KeyTable.of_rows(question["concepts"], index.count("concept_rarity")),
        )


class Mention(NamedTuple):
    """What the index knows of some entries of E. Each is float32 (entries,)."""

    start: Tensor
    end: Tensor
    nested: Tensor
    role: Tensor  # 0, or 1 for the fact's subject, or `TITLE`.

    @classmethod
    def at(cls, index: FactIndex, places: Tensor) -> Mention:
        columns = ops.transpose(floats(rows(index.table("mention_spans"), places)))
        return cls(*(columns[column] for column in (START, END, NESTED, SUBJECT)))

    @property
    def is_subject(self) -> Tensor:
        return ops.minimum(self.role, 1.0)

    def bonus(self, index: FactIndex, concepts: Tensor, rarity: Tensor) -> Tensor:
        """Compute what the mention earns as a title, or else as a whole proper name."""
        as_name = NAME_BONUS * index.read("concept_named", concepts) * (1.0 - self.nested)
        return rarity * ops.maximum(TITLE_BONUS * floats(self.role == TITLE), as_name)


def describe_facts(question: Tensors, ids: Tensor, index: FactIndex) -> Tensors:
    """Compare facts with their questions.

    Args:
        question: has `terms`, `concepts` and `phrases`.
        ids: int32 (batch, facts).
        index: the corpus.

    Returns:
        `matches` (batch, facts, terms), 1 where the fact has a term of the question; `features`
        (batch, facts, FACT_FEATURES); and `prior` (batch, facts), the bonus for a title or a name
        that is a phrase of the question.
    """
    asked, (batch, facts), terms = (
        Asked.of(question, index),
        ops.shape(ids),
        ops.shape(question["terms"])[1],
    )
    words = index.entries("words", flat(ids))
    word = index.read("words", words.place)
    found = asked.terms.find(word, words.group(facts))
    words, word, found = words.where(found < asked.terms.missing, word, found)
    cells = (words.row - words.group(facts)) * terms + found
    matches = ops.segment_sum(ops.ones_like(floats(found)), words.target(cells), size(ids) * terms)
    in_order = ops.equal(_step(words.place), 1) & ops.equal(_step(found), 1)
    word_pairs = words.sum(floats(in_order & ops.equal(_step(words.row), 0)))
    mass = index.read("fact_mass", ops.maximum(flat(ids), 0))

    mentions = index.entries("mentions", flat(ids))
    concept = index.read("mentions", mentions.place)
    found = asked.concepts.find(concept, mentions.group(facts))
    mentions, concept, found = mentions.where(found < asked.concepts.missing, concept, found)
    mention, rarity = Mention.at(index, mentions.place), index.read("concept_rarity", concept)
    is_phrase = lookup(floats(question["phrases"] >= 0), found)

    features = {
        "length": ops.sqrt(mass) / 2,
        "concepts": ops.sqrt(floats(mentions.lengths)) / 2,
        "explained": words.sum(index.read("word_rarity", word)) / (mass + 1e-6),
        "subject_asked": mentions.max(rarity * mention.is_subject),
        "phrase_asked": mentions.max(rarity * floats(mention.end - mention.start > 1)),
        "word_pairs": ops.minimum(word_pairs, 4.0) / 2,
    }
    return {
        "matches": ops.reshape(ops.minimum(matches, 1.0), (batch, facts, terms)),
        "features": columns_of(features, FACT_FEATURES, (batch, facts)),
        "prior": shaped_like(mentions.max(mention.bonus(index, concept, rarity) * is_phrase), ids),
    }


def describe_links(question: Tensors, sources: Tensor, ids: Tensor, index: FactIndex) -> Tensors:
    """Find the bridge from each source to each of its followers.

    The bridge is the strongest concept that the two share. A concept of the question counts as
    weaker than any other, and a hub as weaker still.

    Args:
        question: has `concepts`.
        sources: int32 (batch, sources).
        ids: int32 (batch, sources, followers).
        index: the corpus.

    Returns:
        `bridges`, int32 in the shape of `ids`, with -1 where there is none; `features`, with
        LINK_FEATURES as a further axis; and `prior`, the bonus for a title or a name that the
        source brings up.
    """
    (batch, source_count, followers), bound = ops.shape(ids), index.count("concept_rarity")
    asked = KeyTable.of_rows(question["concepts"], bound)
    own = index.entries("mentions", flat(sources))
    offered = KeyTable(index.read("mentions", own.place), own.row, size(sources), bound)

    shared = index.entries("mentions", flat(ids))
    concept = index.read("mentions", shared.place)
    found = offered.find(concept, shared.group(followers))
    shared, concept, found = shared.where(found < offered.missing, concept, found)
    is_asked = floats(asked.find(concept, shared.group(source_count * followers)) < asked.missing)
    origin, rarity = rows(own.place, found), index.read("concept_rarity", concept)
    here, there = Mention.at(index, shared.place), Mention.at(index, origin)
    strength = SUBJECT_STRENGTH * here.role - NESTED_STRENGTH * (here.nested + there.nested)
    strength += rarity - is_asked - 3.0 * floats(concept < ints(index.table("hubs")))
    leads_on = (1.0 - there.nested) * floats(there.role != TITLE) * (1.0 - is_asked)
    prior = shared.max(here.bonus(index, concept, rarity) * leads_on)

    is_best = ops.equal(strength, rows(shared.max(strength, -9.0), shared.row))
    best = ops.where(is_best, count_to(size(concept)), _FAR)
    best = ops.segment_min(best, shared.row, size(ids))
    linked = best < _FAR

    def of_bridge(values: Tensor, otherwise: float = 0) -> Tensor:
        padded = ops.pad(values, ((0, 1),), constant_values=otherwise)
        return rows(padded, ops.minimum(best, size(concept)))

    features = {
        "bridge_rarity": of_bridge(rarity),
        "bridge_asked": of_bridge(is_asked),
        "shared": ops.sqrt(shared.sum(ops.ones_like(rarity))) - floats(linked),
    }
    for side, mention, place in (("bridge", here, shared.place), ("source", there, origin)):
        features[f"{side}_subject"] = of_bridge(mention.is_subject)
        features[f"{side}_nested"] = of_bridge(mention.nested)
        features[f"{side}_likeness"] = of_bridge(index.read("mention_likeness", place))
    return {
        "bridges": shaped_like(of_bridge(concept, -1), ids),
        "features": columns_of(features, LINK_FEATURES, (batch, source_count, followers)),
        "prior": shaped_like(prior, ids),
    }


def mention_any(question: Tensors, ids: Tensor, index: FactIndex) -> Tensor:
    """Mark the facts `ids` (batch, facts) that mention a concept of their question."""
    asked = KeyTable.of_rows(question["concepts"], index.count("concept_rarity"))
    mentions = index.entries("mentions", flat(ids))
    found = asked.find(index.read("mentions", mentions.place), mentions.group(ops.shape(ids)[1]))
    return shaped_like(mentions.max(ints(found < asked.missing)), ids) > 0


def without_copies(ids: Tensor, matches: Tensor, bridges: Tensor, index: FactIndex) -> Tensor:
    """Drop each copy of a text that is, to the question, just what an earlier copy is.

    Copies may have different titles, so they are alike only if they have the same terms of the
    question and the same bridge. Those are compared by a hash.

    Args:
        ids: int32 (rows, facts).
        matches: (rows, facts, terms), as `describe_facts` gives them.
        bridges: int32 (rows, facts), or a number if there are none.
        index: the corpus.
    """
    texts = without(index.read("originals", ops.maximum(ids, 0)), ids < 0)
    mixers = ops.convert_to_tensor(_MIXERS[2:])[: ops.shape(matches)[2]]
    terms = ops.sum(ints(matches) * mixers, axis=2)
    hashes = texts * int(_MIXERS[0]) + bridges * int(_MIXERS[1]) + terms
    return without(ids, repeated(hashes) & (texts >= 0))


def columns_of(features: Tensors, names: tuple[str, ...], shape: tuple[Tensor, ...]) -> Tensor:
    """Put vectors side by side in the order of `names`, as a tensor of `(*shape, len(names))`."""
    stacked = ops.reshape(ops.concatenate([features[name] for name in names]), (len(names), -1))
    return ops.reshape(ops.transpose(stacked), (*shape, len(names)))


def _step(values: Tensor) -> Tensor:
    """Subtract from each value the one before it, and -9 from the first."""
    return values - ops.pad(values, ((1, 0),), constant_values=-9)[:-1]

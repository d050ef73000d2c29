"""Work out the features of facts and of the links between them, for a batch of questions.

Titles and proper names also earn a fixed bonus. A title says what a fact is about far more surely
than its wording does, and a name is a surer bridge than a common noun that is as rare. A corpus
with no titles and a given vocabulary earns none.
"""

from typing import NamedTuple

import numpy as np

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.primitives import matmul, quotient, rows, shaped_like, size
from drfact.index.links import NESTED_STRENGTH, SUBJECT_STRENGTH
from drfact.index.mentions import TITLE
from drfact.index.summaries import TRAITS
from drfact.layers.fact_index import FactIndex
from drfact.layers.features import FACT_FEATURES, LINK_FEATURES
from drfact.layers.questions import TERMS
from drfact.layers.ragged import Entries, KeyTable, RowKeyTable, shifted
from drfact.layers.tensors import count_to, flat, floats, ints, repeated, reshaped, without

TITLE_BONUS, NAME_BONUS = 6.0, 4.0  # Added to a log-weight, times the concept's rarity.

_TEXT_HASH, _BRIDGE_HASH = 0x61C88647, 0x2545F491
# Small enough for float32 to add them all exactly.
_TERM_HASHES = np.random.default_rng(0).integers(2**19, size=(TERMS, 1)).astype(np.float32)


def _traits_by_kind() -> dict[str, np.ndarray]:
    """Tabulate, for each of the index's `mention_kinds`, what the features need to know."""
    cases = np.indices(tuple(TRAITS.values())).reshape(len(TRAITS), -1)
    traits: dict[str, np.ndarray] = dict(zip(TRAITS, cases, strict=True))
    role, nested = traits["role"], traits["nested"]
    traits |= {
        "subject": role > 0,
        "title_bonus": TITLE_BONUS * (role == TITLE),
        "name_bonus": NAME_BONUS * (1 - nested),
        "strength": SUBJECT_STRENGTH * role - NESTED_STRENGTH * nested,
        "leads_on": (1 - nested) * (role != TITLE),  # It may earn a follower a bonus.
    }
    return {name: values.astype(np.float32) for name, values in traits.items()}


_BY_KIND = _traits_by_kind()


class Mention:
    """Some entries of E. `mention[trait]` is float32 (entries,)."""

    def __init__(self, index: FactIndex, places: Tensor) -> None:
        self._index, self._kinds = index, index.read("mention_kinds", places)

    def __getitem__(self, trait: str) -> Tensor:
        return rows(_BY_KIND[trait], self._kinds)

    def bonus(self, concepts: Tensor, rarity: Tensor) -> Tensor:
        """Compute what each earns as a title, or else as a whole proper name."""
        as_name = self["name_bonus"] * self._index.read("concept_named", concepts)
        return rarity * ops.maximum(self["title_bonus"], as_name)


class Asked(NamedTuple):
    """Tables that find an id among the terms, or among the concepts, of each question.

    Attributes:
        width: the length of the axis of terms.
        is_phrase: for each key of `concepts`, 1 if it stands outside any longer one.
        term_hashes: (terms, 1), a random number for each place on that axis.
    """

    terms: KeyTable
    concepts: KeyTable
    width: Tensor
    is_phrase: Tensor
    term_hashes: Tensor

    @classmethod
    def of(cls, question: Tensors, index: FactIndex) -> Asked:
        """Make them from a batch's `terms`, `concepts` and `phrases`."""
        return cls(
            KeyTable.of_rows(question["terms"], index.count("word_rarity")),
            KeyTable.of_rows(question["concepts"], index.count("concept_rarity")),
            width := ops.shape(question["terms"])[1],
            flat(floats(question["phrases"] >= 0)),
            ops.convert_to_tensor(_TERM_HASHES)[:width],
        )


class Facts(NamedTuple):
    """Some facts `ids` (batch, facts), with what both their features and their links' need.

    Attributes:
        listed: the flattened ids.
        mentions: their entries of E, and `concepts`, the concept of each.
    """

    ids: Tensor
    listed: Tensor
    mentions: Entries
    concepts: Tensor

    @classmethod
    def of(cls, ids: Tensor, index: FactIndex) -> Facts:
        """Read the facts' rows of E."""
        mentions = index.entries("mentions", listed := flat(ids))
        return cls(ids, listed, mentions, index.read("mentions", mentions.place))


def describe_facts(asked: Asked, facts: Facts, index: FactIndex) -> Tensors:
    """Compare facts with their questions.

    Args:
        asked: the questions.
        facts: the facts.
        index: the corpus.

    Returns:
        `matches` (batch, facts, terms), 1 where the fact has a term of the question; `features`
        (batch, facts, FACT_FEATURES); and `prior` (batch, facts), the bonus for a title or a name
        that is a phrase of the question.
    """
    ids, listed, mentions, concept = facts
    batch, count = ops.shape(ids)
    words = index.entries("words", listed)
    word = index.read("words", words.place)
    term = asked.terms.find(word, words.group(count))
    words, word, term = words.where(term < asked.terms.count, word, term)
    cells = words.target(shifted(words.row, words.group(count), -1) * asked.width + term)
    matches = ops.segment_max(floats(term >= 0), cells, size(ids) * asked.width)
    # The step is `in_order` only where neighbours in a fact are neighbours in the question.
    position, in_order = (words.number + words.row) * (2 * TERMS) + term, 2 * TERMS + 1
    step = position - ops.pad(position, ((1, 0),), constant_values=-(4 * TERMS))[:-1]
    mass = index.read("fact_mass", ops.maximum(listed, 0))

    key = asked.concepts.find(concept, mentions.group(count))
    mentions, concept, key = mentions.where(key < asked.concepts.count, concept, key)
    mention, rarity = Mention(index, mentions.place), index.read("concept_rarity", concept)
    bonus = mention.bonus(concept, rarity) * rows(asked.is_phrase, key)

    features = {
        "length": ops.sqrt(mass) / 2,
        "concepts": ops.sqrt(floats(mentions.lengths)) / 2,
        "explained": words.sum(index.read("word_rarity", word)) / (mass + 1e-6),
        "subject_asked": mentions.max(rarity * mention["subject"]),
        "phrase_asked": mentions.max(rarity * mention["several_words"]),
        "word_pairs": ops.minimum(words.sum(floats(ops.equal(step, in_order))), 4.0) / 2,
    }
    return {
        "matches": reshaped(ops.relu(matches), (batch, count, asked.width)),
        "features": ops.relu(columns_of(features, FACT_FEATURES, (batch, count))),
        "prior": shaped_like(ops.relu(mentions.max(bonus)), ids),
    }


def describe_links(asked: Asked, sources: Tensor, followers: Facts, index: FactIndex) -> Tensors:
    """Find the bridge from each source to each of its followers.

    The bridge is the strongest concept that the two share. A concept of the question counts as
    weaker than any other, and a hub as weaker still.

    Args:
        asked: the questions.
        sources: int32 (batch, sources).
        followers: (batch, sources * followers).
        index: the corpus.

    Returns:
        `bridges`, int32 in the shape of `followers`, with -1 where there is none; `features`, with
        LINK_FEATURES as a further axis; and `prior`, the bonus for a title or a name that the
        source brings up.
    """
    ids, _, shared, concept = followers
    shape, per_question = ops.shape(sources), ops.shape(ids)[1]
    own = index.entries("mentions", flat(sources))
    keys, bound = index.read("mentions", own.place), index.count("concept_rarity")
    offered = RowKeyTable(keys, own.row, shape, bound)

    key = offered.find(concept, shared.group(quotient(per_question, shape[1])))
    shared, concept, key = shared.where(key < offered.count, concept, key)
    is_asked = asked.concepts.find(concept, shared.group(per_question)) < asked.concepts.count
    is_asked, origin = floats(is_asked), rows(own.place, key)
    here, there = Mention(index, shared.place), Mention(index, origin)
    rarity, is_hub = index.read("concept_rarity", concept), concept < ints(index.table("hubs"))
    strength = here["strength"] - NESTED_STRENGTH * there["nested"]
    strength += rarity - is_asked - 3.0 * floats(is_hub)
    prior = shared.max(here.bonus(concept, rarity) * there["leads_on"] * (1.0 - is_asked))

    is_best = ops.equal(strength, rows(shared.max(strength), shared.row))
    count = size(concept)
    best = ops.segment_min(ops.where(is_best, count_to(count), count), shared.row, size(ids))
    best = ops.minimum(best, count)  # Which is the row of zeros below, if nothing is shared.
    features = {
        "bridge_rarity": rarity,
        "bridge_asked": is_asked,
        "shared": rows(ops.sqrt(shared.sum(floats(key >= 0))) - 1.0, shared.row),
    }
    for side, mention, place in (("bridge", here, shared.place), ("source", there, origin)):
        features[f"{side}_subject"] = mention["subject"]
        features[f"{side}_nested"] = mention["nested"]
        features[f"{side}_likeness"] = index.read("mention_likeness", place)
    table = ops.pad(columns_of(features, LINK_FEATURES, (-1,)), ((0, 1), (0, 0)))
    best = shaped_like(best, ids)
    return {
        "bridges": rows(ops.pad(concept, ((0, 1),), constant_values=-1), best),
        "features": rows(table, best),
        "prior": shaped_like(ops.relu(prior), ids),
    }


def mention_any(asked: Asked, ids: Tensor, index: FactIndex) -> Tensor:
    """Mark the facts `ids` (batch, facts) that mention a concept of their question."""
    _, _, mentions, concept = Facts.of(ids, index)
    key = asked.concepts.find(concept, mentions.group(ops.shape(ids)[1]))
    return shaped_like(mentions.sum(ints(key < asked.concepts.count)), ids) > 0


def without_copies(
    asked: Asked, ids: Tensor, matches: Tensor, bridges: Tensor, index: FactIndex
) -> Tensor:
    """Drop each copy of a text that is, to the question, just what an earlier copy is.

    Copies may have different titles, so they are alike only if they have the same terms of the
    question and the same bridge. Those are compared by a hash.

    Args:
        asked: the questions.
        ids: int32 (rows, facts).
        matches: (rows, facts, terms), as `describe_facts` gives them.
        bridges: int32 (rows, facts), or a number if there are none.
        index: the corpus.
    """
    texts = ops.minimum(index.read("originals", ops.maximum(ids, 0)), ids)
    terms = ints(matmul(matches, asked.term_hashes)[:, :, 0])
    hashes = texts * _TEXT_HASH + bridges * _BRIDGE_HASH + terms
    return without(ids, repeated(hashes) & (texts >= 0))


def columns_of(features: Tensors, names: tuple[str, ...], shape: tuple[Tensor, ...]) -> Tensor:
    """Put vectors side by side in the order of `names`, as a tensor of `(*shape, len(names))`."""
    stacked = ops.reshape(ops.concatenate([features[name] for name in names]), (len(names), -1))
    return reshaped(ops.transpose(stacked), (*shape, len(names)))

"""Questions that the corpus asks of itself: blank one concept of a fact, and hide that fact."""

import numpy as np

from drfact.errors import DrFactError
from drfact.index.index import Index
from drfact.index.mentions import NESTED
from drfact.text.words import BLANK
from drfact.training.config import TrainConfig
from drfact.training.data import Example

_MAX_VALIDATION = 1000


def cloze_examples(index: Index, config: TrainConfig) -> tuple[list[Example], list[Example]]:
    """The training and the validation questions."""
    examples = make_cloze(index, config.cloze_questions, np.random.default_rng(config.seed))
    if not examples:
        raise DrFactError(
            "No two facts of this index share a concept, so it cannot teach itself. Pass --data."
        )
    aside = min(int(config.validation * len(examples)), _MAX_VALIDATION)
    return examples[aside:], examples[:aside]


def make_cloze(index: Index, count: int, generator: np.random.Generator) -> list[Example]:
    """Up to `count` questions, each from another mention.

    Other facts must be able to answer, so the blank is a concept that they mention too, and a
    fact is drawn the more often the more common its rarest concept is.
    """
    mentions = index.mentions
    concepts, facts = mentions.concepts.values, mentions.concepts.row_ids
    counts = mentions.postings.lengths[concepts]
    term_rarity = np.zeros(len(index.facts), np.float32)
    np.maximum.at(term_rarity, mentions.tokens.row_ids, index.bm25.rarity[mentions.tokens.values])
    whole = mentions.spans[:, NESTED] == 0
    phrases = np.bincount(facts[whole], minlength=len(index.facts))[facts]
    usable = np.flatnonzero(whole & (counts > 1) & (phrases > 1))
    weights = (
        np.exp(-8.0 * term_rarity[facts[usable]]) / phrases[usable] ** 0.5 / counts[usable] ** 0.3
    )
    keys = generator.exponential(size=len(usable)) / weights
    examples = []
    for entry in usable[np.argsort(keys)[:count]]:
        fact = int(facts[entry])
        text = index.facts.indexed(fact)
        start, end = mentions.characters(fact, text)[entry - mentions.concepts.row_splits[fact]]
        question = phrase(text[:start], text[end:].rstrip(" ."), generator.random())
        examples.append(Example(question, text[start:end], (int(concepts[entry]),), (fact,)))
    return examples


def phrase(before: str, after: str, chance: float) -> str:
    """Ask as people and exams do: with "what", with a blank, or by breaking off."""
    if chance < 0.3 and not after:
        return f"{before}( {BLANK} )" if chance < 0.15 else before.strip()
    if chance > 0.85:
        return f"{before}{BLANK}{after}."
    before, hint = without_article(before), f" ( {BLANK} )" if chance > 0.45 else ""
    return f"{before}{'what' if before.strip() else 'What'}{after}?{hint}"


def without_article(before: str) -> str:
    """The text before a mention, less the mention's article."""
    words = before.split(" ")
    if len(words) > 1 and words[-2].lower() in ("a", "an", "the"):
        del words[-2]
    return " ".join(words)

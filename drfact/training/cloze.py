"""Make training questions from the corpus itself, by blanking one concept of a fact.

That fact is hidden from the search, so the model must find the answer in other facts.
"""

import numpy as np

from drfact.errors import DrFactError
from drfact.index.index import Index
from drfact.index.mentions import NESTED
from drfact.text.words import BLANK
from drfact.training.config import TrainConfig
from drfact.training.data import Example

_MAX_VALIDATION = 1000


def cloze_examples(index: Index, config: TrainConfig) -> tuple[list[Example], list[Example]]:
    """Make cloze questions from an index, and return those for training and those for validation.

    Raises:
        DrFactError: no fact of the index makes a question that another fact could answer.
    """
    examples = make_cloze(index, config.cloze_questions, np.random.default_rng(config.seed))
    if not examples:
        raise DrFactError(
            "No two facts of this index share a concept, so it cannot teach itself. Pass --data."
        )
    aside = min(int(config.validation * len(examples)), _MAX_VALIDATION)
    return examples[aside:], examples[:aside]


def make_cloze(index: Index, count: int, generator: np.random.Generator) -> list[Example]:
    """Make up to `count` cloze questions, each by blanking a different mention.

    Other facts must be able to answer the question. So the blank is always a concept that they
    mention too, and a fact is drawn more often the more common its rarest word is.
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
    """Word a cloze question as people and exams do: with "what", with a blank, or by breaking off.

    Args:
        before: the fact's text before the answer.
        after: its text after the answer, without the full stop.
        chance: a random number from 0 to 1, which chooses the wording.

    Example:
        >>> phrase("Otters eat ", "", 0.4), phrase("Otters eat ", "", 0.9)
        ('Otters eat what?', 'Otters eat ___.')
    """
    if chance < 0.3 and not after:
        return f"{before}( {BLANK} )" if chance < 0.15 else before.strip()
    if chance > 0.85:
        return f"{before}{BLANK}{after}."
    before, hint = without_article(before), f" ( {BLANK} )" if chance > 0.45 else ""
    return f"{before}{'what' if before.strip() else 'What'}{after}?{hint}"


def without_article(before: str) -> str:
    """Drop the article, if there is one, from the end of the text that comes before a mention.

    Example:
        >>> without_article("Otters live in the ")
        'Otters live in '
    """
    words = before.split(" ")
    if len(words) > 1 and words[-2].lower() in ("a", "an", "the"):
        del words[-2]
    return " ".join(words)

"""The summaries part: what the model needs of each fact and mention, whatever the question.

It all follows from other parts. It is stored so that opening an index need not read those.
"""

from pathlib import Path

import numpy as np

from drfact.compute.compiled import compiled
from drfact.index.arrays import Ragged, save
from drfact.index.bm25 import BM25
from drfact.index.codes import Vectors
from drfact.index.mentions import END, NESTED, START, SUBJECT, Mentions

NAMES = ("fact_vectors_scales", "concept_vectors_scales", "fact_mass", "mention_kinds")

# A number of `mention_kinds` counts through the cases of these traits, the last one fastest:
# whether no content word follows the mention, whether it has a function word, whether it has
# several words, whether it lies inside a longer one, and its `SUBJECT`.
TRAITS = {"ends_fact": 2, "function_word": 2, "several_words": 2, "nested": 2, "role": 3}


def summaries_of(
    mentions: Mentions, bm25: BM25, facts: Vectors, concepts: Vectors
) -> dict[str, np.ndarray]:
    """Work out the arrays in `NAMES`.

    Returns:
        What scales each fact's and each concept's codes to unit length; the summed rarity of each
        fact's words; and the kind of each entry of E, as `TRAITS` explains.
    """
    described = _describe(
        mentions.tokens, mentions.concepts.row_splits, mentions.spans, bm25.rarity
    )
    return dict(zip(NAMES, (facts.scales(), concepts.scales(), *described), strict=True))


def write_summaries(folder: Path, mentions: Mentions, bm25: Path, *vectors: Path) -> None:
    """Write the part, from the folders of BM25, of the facts' vectors and of the concepts'."""
    facts, concepts = map(Vectors.load, vectors)
    save(folder, **summaries_of(mentions, BM25(bm25, len(facts)), facts, concepts))


@compiled
def _describe(
    words: Ragged, splits: np.ndarray, spans: np.ndarray, word_rarity: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Work out `fact_mass` and `mention_kinds`, which depend on no question."""
    values, starts = words
    mass, kinds = np.zeros(len(splits) - 1, np.float32), np.zeros(len(spans), np.int8)
    for fact in range(len(mass)):
        first, total, last_content = starts[fact], 0.0, -1
        for at in range(first, starts[fact + 1]):
            total += word_rarity[values[at]]
            last_content = at if word_rarity[values[at]] > 0 else last_content
        mass[fact] = total
        for entry in range(splits[fact], splits[fact + 1]):
            end, function_word = first + spans[entry, END], False
            for at in range(first + spans[entry, START], end):
                function_word |= word_rarity[values[at]] == 0
            kind = 2 * (last_content < end) + function_word
            kind = 2 * kind + (spans[entry, END] - spans[entry, START] > 1)
            kinds[entry] = 3 * (2 * kind + spans[entry, NESTED]) + spans[entry, SUBJECT]
    return mass, kinds

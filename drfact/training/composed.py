"""Compose training questions that only a chain of linked facts can answer.

"Mosquitoes spread malaria" and "Malaria is treated with quinine" give "The thing that Mosquitoes
spread is treated with what?". A model that learns only from questions that one fact answers stops
following links, and these questions keep that skill.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from drfact.index.index import Index
from drfact.index.mentions import NESTED
from drfact.training.cloze import phrase, without_article
from drfact.training.data import Example

_MAX_WORDS = 16  # Longer facts are not used.
_WALKS_PER_QUESTION = 100  # The most random walks to try for each question that is wanted.
_MADE_PER_KEPT = 3  # How many questions are made for each that is kept.
_THINGS = ("the thing that", "something that", "the one that", "that which")

Span = tuple[int, int]


def compose(index: Index, count: int, hops: int, generator: np.random.Generator) -> list[Example]:
    """Compose questions from random walks along the links between facts.

    More are made than are wanted. Those are kept whose first fact has the rarest words compared
    with the last, so that the question's own words do not find the last fact directly.

    Args:
        index: supplies the facts and their links.
        count: the most questions to return.
        hops: the most facts in a chain. Every chain has at least two.
        generator: the source of randomness.

    Returns:
        The questions, each with its chain as its evidence.
    """
    found: dict[str, tuple[float, Example]] = {}
    short = index.mentions.tokens.lengths <= _MAX_WORDS
    starts = np.flatnonzero(short & (index.followers.lengths > 0))
    for first in (
        generator.choice(starts, count * _WALKS_PER_QUESTION) if len(starts) and hops > 1 else ()
    ):
        chain = [int(first)]
        for _ in range(1 if generator.random() < 0.6 else generator.integers(1, hops)):
            followers = index.followers.row(chain[-1])
            if len(followers := followers[short[followers]]):
                chain.append(int(followers[int(generator.random() ** 2 * len(followers))]))
        for ease, example in _questions(index, chain, generator):
            found.setdefault(example.text, (ease, example))
        if len(found) >= count * _MADE_PER_KEPT:
            break
    return [example for _, example in sorted(found.values(), key=lambda item: item[0])[:count]]


def _questions(
    index: Index, chain: list[int], generator: np.random.Generator
) -> Iterator[tuple[float, Example]]:
    """Yield (ease, question) if the chain makes a question.

    The ease says how readily the question's own words would find the last fact directly.
    """
    spans = [_phrases(index, fact) for fact in chain]
    bridges = [max(a.keys() & b.keys(), default=-1) for a, b in pairwise(spans)]
    earlier = {c for fact in chain[:-1] for c in index.mentions.concepts.row(fact).tolist()}
    answers = sorted(c for c in spans[-1].keys() - earlier if c >= index.hubs)
    if not answers or min(bridges, default=-1) < index.hubs or len(set(bridges)) < len(bridges):
        return
    blanks = [*bridges, int(generator.choice(answers))]
    description = ""
    for at, fact in enumerate(chain):
        whole = index.facts.indexed(fact).rstrip(" .")
        start, end = spans[at][blanks[at]]
        if at < len(chain) - 1 and without_article(whole[:start]) and whole[end:]:
            return  # Only a clause that opens or closes with its gap reads as a description.
        before, after = whole[:start], whole[end:]
        if at:
            left, right = spans[at][blanks[at - 1]]
            if right <= start:
                before = _join(whole[:left], description, whole[right:start])
            elif left >= end:
                after = _join(whole[end:left], description, whole[right:])
            else:
                return
        thing = "what" if before.strip() and generator.random() < 0.3 else generator.choice(_THINGS)
        description = f"{thing} {_join(before, '', after)}".strip()
    question = phrase(before, after, generator.random())
    question = question[0].upper() + question[1:]
    answer = index.mentions.names[blanks[-1]]
    ease = _highest_rarity(index, chain[-1], blanks[-2:]) - _highest_rarity(
        index, chain[0], blanks[:1]
    )
    yield ease - 0.05 * len(chain), Example(question, answer, (blanks[-1],), chain=tuple(chain))


def _phrases(index: Index, fact: int) -> dict[int, Span]:
    """Map each concept that a fact mentions outside any longer one to its bounds in characters."""
    mentions = index.mentions
    entries = range(*mentions.concepts.row_splits[fact : fact + 2])
    spans = mentions.characters(fact, index.facts.indexed(fact)).tolist()
    return {
        int(mentions.concepts.values[entry]): (start, end)
        for entry, (start, end) in zip(entries, spans, strict=True)
        if not mentions.spans[entry, NESTED]
    }


def _join(before: str, middle: str, after: str) -> str:
    return f"{without_article(before)}{middle}{after}".replace("  ", " ")


def _highest_rarity(index: Index, fact: int, left_out: list[int]) -> float:
    """Return the rarity of a fact's rarest word, ignoring the words of the concepts `left_out`."""
    mentions = index.mentions
    gone = [t for concept in left_out for t in mentions.content_terms(mentions.names[concept])]
    terms = set(mentions.tokens.row(fact).tolist()).difference(gone)
    return float(index.bm25.rarity[list(terms)].max(initial=0))

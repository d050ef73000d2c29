"""Questions that only a chain answers, composed from linked facts.

"Mosquitoes spread malaria" and "Malaria is treated with quinine" give "The thing that mosquitoes
spread is treated with what?". A model that learns only from single-fact questions stops following
links, and these keep that skill.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from drfact.index.index import Index
from drfact.index.mentions import NESTED
from drfact.training.cloze import phrase, without_article
from drfact.training.data import Example

_MAX_WORDS = 16
_TRIES = 100  # Walks for each question that is wanted.
_CHOICE = 3  # Sound walks for each question that is kept.
_THINGS = ("the thing that", "something that", "the one that", "that which")

Span = tuple[int, int]


def compose(index: Index, count: int, hops: int, generator: np.random.Generator) -> list[Example]:
    """Up to `count` questions over chains of 2 to `hops` facts.

    Those are kept whose first fact has rarer words than the last, which the question's own words
    then do not find.
    """
    found: dict[str, tuple[float, Example]] = {}
    short = index.mentions.tokens.lengths <= _MAX_WORDS
    starts = np.flatnonzero(short & (index.followers.lengths > 0))
    for first in generator.choice(starts, count * _TRIES) if len(starts) and hops > 1 else ():
        chain = [int(first)]
        for _ in range(1 if generator.random() < 0.6 else generator.integers(1, hops)):
            followers = index.followers.row(chain[-1])
            if len(followers := followers[short[followers]]):
                chain.append(int(followers[int(generator.random() ** 2 * len(followers))]))
        for ease, example in _questions(index, chain, generator):
            found.setdefault(example.text, (ease, example))
        if len(found) >= count * _CHOICE:
            break
    return [example for _, example in sorted(found.values(), key=lambda item: item[0])[:count]]


def _questions(
    index: Index, chain: list[int], generator: np.random.Generator
) -> Iterator[tuple[float, Example]]:
    """The chain's question, if it makes one, and how easily its last fact is found directly."""
    spans = [_phrases(index, fact) for fact in chain]
    shared = [max(a.keys() & b.keys(), default=-1) for a, b in pairwise(spans)]
    earlier = {c for fact in chain[:-1] for c in index.mentions.concepts.row(fact).tolist()}
    answers = sorted(c for c in spans[-1].keys() - earlier if c >= index.hubs)
    if not answers or min(shared, default=-1) < index.hubs or len(set(shared)) < len(shared):
        return
    ends = [*shared, int(generator.choice(answers))]
    text = ""
    for at, fact in enumerate(chain):
        whole = index.facts.indexed(fact).rstrip(" .")
        start, end = spans[at][ends[at]]
        if at < len(chain) - 1 and without_article(whole[:start]) and whole[end:]:
            return  # Only a clause that opens or closes with its gap reads as a description.
        before, after = whole[:start], whole[end:]
        if at:
            left, right = spans[at][ends[at - 1]]
            if right <= start:
                before = _join(whole[:left], text, whole[right:start])
            elif left >= end:
                after = _join(whole[end:left], text, whole[right:])
            else:
                return
        thing = "what" if before.strip() and generator.random() < 0.3 else generator.choice(_THINGS)
        text = f"{thing} {_join(before, '', after)}".strip()
    question = phrase(before, after, generator.random())
    question = question[0].upper() + question[1:]
    answer = index.mentions.names[ends[-1]]
    ease = _rarest(index, chain[-1], ends[-2:]) - _rarest(index, chain[0], ends[:1])
    yield ease - 0.05 * len(chain), Example(question, answer, (ends[-1],), chain=tuple(chain))


def _phrases(index: Index, fact: int) -> dict[int, Span]:
    """The concepts that the fact mentions outside any longer one."""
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


def _rarest(index: Index, fact: int, left_out: list[int]) -> float:
    mentions = index.mentions
    gone = [t for concept in left_out for t in mentions.content_terms(mentions.names[concept])]
    terms = set(mentions.tokens.row(fact).tolist()).difference(gone)
    return float(index.bm25.rarity[list(terms)].max(initial=0))

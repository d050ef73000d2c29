"""Choose the facts that the transformer is to read, and lay them out as one text.

The transformer's time grows with every token, so it is given little when one chain stands out.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drfact.reader.facts import SELECTION_FEATURES, Candidates, section_of
from drfact.reader.found import Found
from drfact.reader.scorer import FeatureScorer
from drfact.text.passages import on_one_line

# The most characters to read. The likeliest fact and its chain are read even if they are longer.
MOST_CHARACTERS = 1600
# The chance of holding the answer that makes 150 characters worth reading. More text needs more.
LEAST_CHANCE = 0.01
# This many characters are read however sure the selector is, since it may be wrong.
FREE_CHARACTERS = 550
# A candidate with less chance than this would only mislead the transformer, so it is passed over.
NO_CHANCE = 0.0005
VERDICTS = ("yes", "no")

_MOST_OFFERS = 30
_TITLE_CHARACTERS = 100
_FACT_CHARACTERS = 1200


class Piece(NamedTuple):
    """A stretch of the context within which an answer may lie.

    Attributes:
        start: where it starts in the context's text, in characters.
        end: where it ends, with the end excluded.
        fact: the row of the fact that it comes from. For a verdict this is -1 until the context has
            been read.
        kind: "text" or "title" for that part of the fact, or "verdict" for the word yes or no.
    """

    start: int
    end: int
    fact: int
    kind: str


@dataclass(frozen=True)
class Context:
    """The text that the transformer reads for one question, and the facts that it is made of.

    Attributes:
        text: the facts and their titles, laid out as one string.
        pieces: the stretches of `text` within which an answer may lie, in order.
        chains: for each fact's row, the chain of facts that leads to it and ends with it.
        chances: for each fact's row, the selector's chance that it holds the answer.
    """

    text: str
    pieces: list[Piece]
    chains: dict[int, tuple[int, ...]]
    chances: dict[int, float]


def choose_context(found: Found, candidates: Candidates, selector: FeatureScorer) -> Context:
    """Choose the facts that are worth reading, and lay them out as one text.

    Facts are taken with their chains, the likeliest first, while their chance of holding the answer
    justifies their length. The search's best hit is always considered second.

    Args:
        found: what the search found for the question.
        candidates: the facts that might hold the answer, with their features.
        selector: scores the candidates from those features.
    """
    facts = found.index.facts
    scores = selector(candidates.features, SELECTION_FEATURES)
    chances = np.exp(scores - np.logaddexp.reduce(scores))
    chains: dict[int, tuple[int, ...]] = {}
    titles, used = set[str](), 0

    def cost(chain: tuple[int, ...]) -> int:
        """Count the characters that a chain would add to those already chosen."""
        new = [fact for fact in chain if fact not in chains]
        headings = {facts.titles[fact][:_TITLE_CHARACTERS] for fact in new} - titles
        return sum(len(facts.texts[fact]) for fact in new) + sum(map(len, headings))

    order = np.argsort(-chances, kind="stable").tolist()
    offers = [(candidates.chains[at], chances[at]) for at in order[:_MOST_OFFERS]]
    offers = [(chain, chance) for chain, chance in offers if chance >= NO_CHANCE]
    offers.insert(1, (candidates.best_hit, 1.0))
    for chain, chance in offers:
        size = cost(chain)
        room = MOST_CHARACTERS if chance * 150 >= LEAST_CHANCE * size else FREE_CHARACTERS
        if not chains or used + size <= room:
            used += size
            titles |= {facts.titles[fact][:_TITLE_CHARACTERS] for fact in chain}
            for length, fact in enumerate(chain, 1):
                chains.setdefault(fact, chain[:length])
    chance_of = dict(zip(candidates.rows, chances.tolist(), strict=True))
    text, pieces = _laid_out(found, list(chains))
    return Context(text, pieces, chains, {fact: chance_of.get(fact, 0.0) for fact in chains})


def _laid_out(found: Found, rows: list[int]) -> tuple[str, list[Piece]]:
    """Join facts into one text, in the form "yes no | Title: One. Two. | …".

    Each section's title is followed by its facts in their order. The words "yes no" are there only
    if the question may want one of them.
    """
    facts = found.index.facts
    sections: dict[Hashable, list[int]] = {}
    for row in rows:
        sections.setdefault(section_of(facts, row), []).append(row)
    text, pieces = "", []

    def add(before: str, words: str, fact: int, kind: str) -> None:
        nonlocal text
        text += before if text else ""
        pieces.append(Piece(len(text), len(text) + len(words), fact, kind))
        text += words

    if "verdict" in found.wording.kinds:
        for verdict in VERDICTS:
            add(" ", verdict, -1, "verdict")
    for section in sections.values():
        title, gap = facts.titles[section[0]], " | "
        if not facts.texts[min(section)].startswith(title):
            add(gap, title[-_TITLE_CHARACTERS:], section[0], "title")
            gap = ": "
        for row in sorted(section):
            add(gap, on_one_line(facts.texts[row][:_FACT_CHARACTERS]), row, "text")
            gap = " " if text.endswith((".", "!", "?", ":")) else ". "
    return text, pieces

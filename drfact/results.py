"""The results that the engine returns.

`dataclasses.asdict` turns them into the JSON that the command line prints.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Step:
    """One fact in a chain of facts.

    Attributes:
        source: where the fact came from, usually a file.
        bridge: the concept that this fact shares with the one before it, if any.
        title: the fact's context, such as its heading.
        page, line: the fact's place in its file, counted from 1, where that is known.
        weight: the weight of the chain up to this fact, as a share of the weight of all the chains
            that were kept at this hop.
        asked: the phrases of the question that this fact mentions.
        place: `page` and `line` in words, such as "slide 3, paragraph 2".
        other_sources: the other sources that have the same text, as far as the filters allow them.
    """

    id: str
    text: str
    source: str
    bridge: str | None = None
    title: str = ""
    page: int | None = None
    line: int | None = None
    weight: float | None = field(default=None, compare=False)
    asked: tuple[str, ...] = ()
    place: str = ""
    other_sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Chain:
    """A further chain of facts that supports an answer.

    Attributes:
        chain: its facts, from first to last.
        share: the fraction of the answer's score that came from this chain.
    """

    chain: tuple[Step, ...]
    share: float


@dataclass(frozen=True, slots=True)
class Answer:
    """An answer, with the chain of facts that supports it.

    Attributes:
        concept: the answer's text.
        score: with the reader, the chance that the answer is right. Without the reader, its
            probability among the concepts that the question reached.
        chain: the facts that support it best, from first to last.
        share: the fraction of the score that came from `chain`.
        others: the next best chains, if more than one was asked for.
        start, end: the answer's character offsets in the text of the chain's last fact. They are
            None if the answer is not in that text: yes or no, the outcome of a comparison, or words
            of the title.
    """

    concept: str
    score: float
    chain: tuple[Step, ...]
    share: float
    others: tuple[Chain, ...] = ()
    start: int | None = None
    end: int | None = None


@dataclass(frozen=True, slots=True)
class Hit:
    """A fact or a passage that a search found, with the best chain that ends in it.

    `Fact` and `Step` describe the attributes that say where it came from.
    """

    id: str
    text: str
    score: float
    chain: tuple[Step, ...]
    source: str = ""
    title: str = ""
    page: int | None = None
    line: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    place: str = ""
    other_sources: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Result:
    """Everything that `ask` found for one question.

    Attributes:
        concepts: the concepts that the question mentions, among those of the facts that the filters
            allow.
        answers: the answers, best first. It is empty if the documents do not seem to hold one.
        nearest: if there are no answers, the passages that come nearest to the question.
    """

    question: str
    concepts: list[str]
    answers: list[Answer]
    nearest: list[Hit] = field(default_factory=list)

"""What the engine returns. `dataclasses.asdict` gives the JSON of the command line."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Step:
    """A fact of a chain.

    Attributes:
        bridge: the concept that it shares with the fact before it.
        weight: the chain's share, up to this fact, of the weight of all chains that its hop kept.
        asked: the question's phrases that it mentions.
        place: `page` and `line` in words, such as "slide 3, paragraph 2".
        other_sources: those that have the same text, if the filters allow it there.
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
    chain: tuple[Step, ...]
    share: float


@dataclass(frozen=True, slots=True)
class Answer:
    """An answer, with the chain of facts that supports it.

    Attributes:
        concept: the answer's text.
        score: with the reader, the chance that it is right. Without, its probability among the
            concepts that the question reached.
        share: the part of the score that `chain` gave.
        others: the next chains, if they were asked for.
        start, end: its place in the text of the chain's last fact. They are None for an answer
            that does not stand there: yes or no, a comparison's outcome, or words of the title.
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
    """A fact or a passage, with the best chain that ends in it. See `Fact` and `Step`."""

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
    """What `ask` found.

    Attributes:
        concepts: those that the question mentions, of the facts that the filters allow.
        answers: best first. It is empty if the documents do not seem to say.
        nearest: then, the passages that come nearest to the question.
    """

    question: str
    concepts: list[str]
    answers: list[Answer]
    nearest: list[Hit] = field(default_factory=list)

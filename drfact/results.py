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


@dataclass(frozen=True, slots=True)
class Chain:
    chain: tuple[Step, ...]
    share: float


@dataclass(frozen=True, slots=True)
class Answer:
    """A concept, with the chain that gave the largest part of its score. `share` is that part.

    `others` are the next chains, if they were asked for.
    """

    concept: str
    score: float
    chain: tuple[Step, ...]
    share: float
    others: tuple[Chain, ...] = ()


@dataclass(frozen=True, slots=True)
class Result:
    """A question's answers, best first. `concepts` are those of the index that it mentions."""

    question: str
    concepts: list[str]
    answers: list[Answer]


@dataclass(frozen=True, slots=True)
class Hit:
    """A fact or a passage, with the best chain that ends in it. See `Fact` for the other fields."""

    id: str
    text: str
    score: float
    chain: tuple[Step, ...]
    source: str = ""
    title: str = ""
    page: int | None = None
    line: int | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

"""What the engine returns. `dataclasses.asdict` gives the JSON of the command line."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Step:
    """A fact of a chain. `bridge` is the concept that it shares with the fact before it."""

    id: str
    text: str
    source: str
    bridge: str | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    """A concept, with the chain that gave the largest part of its score. `share` is that part."""

    concept: str
    score: float
    chain: tuple[Step, ...]
    share: float


@dataclass(frozen=True, slots=True)
class Result:
    """A question's answers, best first. `concepts` are those of the index that it mentions."""

    question: str
    concepts: list[str]
    answers: list[Answer]


@dataclass(frozen=True, slots=True)
class Hit:
    """A fact, with the best chain that ends in it."""

    id: str
    text: str
    score: float
    chain: tuple[Step, ...]

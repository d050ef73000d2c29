"""The interface of the engine and of every baseline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict, Unpack, overload

from drfact.errors import DrFactError
from drfact.index.index import Index
from drfact.layers.questions import check_question
from drfact.results import Answer, Result

MAX_BATCH = 1_000_000

_CHUNK = 512  # Questions that are encoded together.


class Ranking(TypedDict, total=False):
    """What the `ask` of any method takes.

    Attributes:
        top: the most answers to return, by default 10.
        hops: the most facts in a chain. The default is the model's own.
        min_score: give no answer unless the best scores this much.
    """

    top: int
    hops: int | None
    min_score: float | None


class Method(ABC):
    """Anything that ranks answers to questions over an index."""

    has_threshold = True  # Whether it heeds `min_score`.

    def __init__(self, index: str | Path | Index) -> None:
        self.index = index if isinstance(index, Index) else Index(index)

    @property
    def min_score(self) -> float:
        """The score that the best answer needs by default."""
        return 0.0

    @overload
    def ask(self, question: str, **options: Unpack[Ranking]) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def ask(self, question: Iterable[str], **options: Unpack[Ranking]) -> list[Result]: ...
    def ask(
        self,
        question: Any,
        *,
        top: int = 10,
        hops: int | None = None,
        min_score: float | None = None,
    ) -> Any:
        """Rank concepts for one question, or each of several. `Ranking` has the arguments."""
        least = checked_threshold(min_score, self.min_score) * self.has_threshold

        def work(texts: list[str]) -> list[Result]:
            chunks = (texts[first : first + _CHUNK] for first in range(0, len(texts), _CHUNK))
            results = (result for chunk in chunks for result in self._ask(chunk, top, hops))
            return [replace(r, answers=thresholded(r.answers, least)) for r in results]

        return one_or_many(work, question, top=top, hops=hops)

    def rank_concepts(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        """What a re-ranker starts from: concepts alone, however low they score."""
        return self.ask(questions, top=top, hops=hops, min_score=0)

    def warm(self) -> None:
        """Export and compile whatever the cache lacks, so that no later question waits for it."""
        self.ask("What is first?")

    def _result(self, question: str, answers: list[Answer]) -> Result:
        return Result(question, self.index.concepts_in(question), answers)

    @abstractmethod
    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]: ...


def checked_threshold(min_score: object, default: float) -> float:
    """Return `min_score` if it is a number from 0 to 1, or `default` if it is None."""
    if min_score is None:
        return default
    if (
        isinstance(min_score, bool)
        or not isinstance(min_score, Real)
        or not 0 <= float(min_score) <= 1
    ):
        raise DrFactError(f"Expected min_score to be a number from 0 to 1; found {min_score!r}.")
    return float(min_score)


def thresholded(answers: list[Answer], min_score: float) -> list[Answer]:
    """None if the best scores under `min_score`. The others then need a tenth of it."""
    if not min_score:
        return answers
    if not answers or answers[0].score < min_score:
        return []
    return [answer for answer in answers if answer.score >= min_score / 10]


def one_or_many(work: Callable[[list[str]], list[Any]], question: Any, **counts: int | None) -> Any:
    """Check one question or several, and the `counts`, and do the work."""
    for name, value in counts.items():
        if not (isinstance(value, int) and value > 0) and (name, value) != ("hops", None):
            raise DrFactError(f"Expected {name} to be a whole number from 1; found {value!r}.")
    if isinstance(question, str) or not isinstance(question, Iterable):
        return work([check_question(question)])[0]
    if len(texts := list(islice(question, MAX_BATCH + 1))) > MAX_BATCH:
        raise DrFactError(f"Expected at most {MAX_BATCH:,} questions in one call. Ask in parts.")
    texts = [check_question(text, f"question {n}") for n, text in enumerate(texts, 1)]
    return work(texts) if texts else []

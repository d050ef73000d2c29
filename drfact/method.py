"""The interface of the engine and of every baseline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, overload

from drfact.errors import DrFactError
from drfact.index.index import Index
from drfact.model.questions import check_question
from drfact.results import Answer, Result

MAX_BATCH = 1_000_000

_CHUNK = 512  # Questions that are encoded together.


class Method(ABC):
    def __init__(self, index: str | Path | Index) -> None:
        self.index = index if isinstance(index, Index) else Index(index)

    @overload
    def ask(self, question: str, *, top: int = 10, hops: int | None = None) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def ask(
        self, question: Iterable[str], *, top: int = 10, hops: int | None = None
    ) -> list[Result]: ...
    def ask(self, question: Any, *, top: int = 10, hops: int | None = None) -> Any:
        """Rank concepts for one question, or for each of several.

        Args:
            top: the most answers to return.
            hops: the most facts in a chain. The default is the model's own.
        """

        def work(texts: list[str]) -> list[Result]:
            chunks = (texts[first : first + _CHUNK] for first in range(0, len(texts), _CHUNK))
            return [result for chunk in chunks for result in self._ask(chunk, top, hops)]

        return one_or_many(work, question, top=top, hops=hops)

    def warm(self) -> None:
        """Export and compile whatever the cache lacks, so that no later question waits for it."""
        self.ask("What is first?")

    def _result(self, question: str, answers: list[Answer]) -> Result:
        names = self.index.mentions.names
        return Result(question, [names[c] for c in self.index.mentions.linked(question)], answers)

    @abstractmethod
    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]: ...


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

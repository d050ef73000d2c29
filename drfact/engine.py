"""Question in, answers and chains out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, overload

from drfact.encoding.runtime import in_parallel
from drfact.errors import DrFactError
from drfact.index.index import Index
from drfact.model import explain
from drfact.model.backends import ExportedBackend
from drfact.model.config import BASELINES, PRESETS
from drfact.model.driver import Driver, Trace
from drfact.model.presets import DRIVERS
from drfact.model.questions import check_question, prepare
from drfact.model.saved import SavedModel
from drfact.results import Answer, Hit, Result

_GROUP = 8  # Questions that go through the stages together.
_CHUNK = 512  # Questions that are encoded together.


class Method(ABC):
    """The interface of the engine and of every baseline."""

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
        return _one_or_many(self._ask, question, top, hops)

    def warm(self) -> None:
        """Export and compile whatever the cache lacks, so that no later question waits for it."""
        self.ask("What is first?")

    def _result(self, question: str, answers: list[Answer]) -> Result:
        names = self.index.mentions.names
        return Result(question, [names[c] for c in self.index.mentions.linked(question)], answers)

    @abstractmethod
    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]: ...


def _one_or_many(work: Callable[..., list[Any]], question: Any, top: int, hops: int | None) -> Any:
    for name, value in (("top", top), ("hops", 1 if hops is None else hops)):
        if not isinstance(value, int) or value < 1:
            raise DrFactError(f"Expected {name} to be a whole number from 1; found {value!r}.")
    if isinstance(question, str) or not isinstance(question, Iterable):
        return work([check_question(question)], top, hops)[0]
    texts = [check_question(text, f"question {n}") for n, text in enumerate(question, 1)]
    chunks = (texts[first : first + _CHUNK] for first in range(0, len(texts), _CHUNK))
    return [result for chunk in chunks for result in work(chunk, top, hops)]


class Engine(Method):
    """Answers questions over an index. Threads may share one.

    Args:
        index: a folder made by `build_index`.
        model: a folder made by `train`. Without it, the index's preset runs untrained.
        layers: a Python file whose `Follow` or `ReadOut` replaces the preset's. It is run.
    """

    method = "drfact"
    drivers: ClassVar[Mapping[str, type[Driver]]] = DRIVERS

    def __init__(
        self,
        index: str | Path | Index,
        model: str | Path | None = None,
        *,
        layers: str | Path | None = None,
    ) -> None:
        super().__init__(index)
        if model is None:
            config = BASELINES.get(self.method) or PRESETS[self.index.preset]
            self.model = SavedModel.untrained(self.index, config, layers)
        else:
            self.model = SavedModel.open(model, self.index, self.method, layers)
        self._encoder = self.model.encoder()
        self._drivers: dict[int, Driver] = {}

    @overload
    def search(self, question: str, *, top: int = 10, hops: int | None = None) -> list[Hit]: ...  # type: ignore[overload-overlap]
    @overload
    def search(
        self, question: Iterable[str], *, top: int = 10, hops: int | None = None
    ) -> list[list[Hit]]: ...
    def search(self, question: Any, *, top: int = 10, hops: int | None = None) -> Any:
        """Rank facts, each with the chain that reached it. The arguments are those of `ask`."""
        return _one_or_many(self._search, question, top, hops)

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        def read(driver: Driver, trace: Trace, row: int, text: str) -> Result:
            names = self.index.mentions.names
            concepts = [names[concept] for concept in trace.asked.concepts[row] if concept >= 0]
            return Result(
                text, concepts, explain.answers(self.index, driver.tables, trace, row, top)
            )

        return self._run(questions, hops, read)

    def _search(self, questions: list[str], top: int, hops: int | None) -> list[list[Hit]]:
        def read(driver: Driver, trace: Trace, row: int, text: str) -> list[Hit]:
            return explain.hits(self.index, driver.tables, trace, row, top)

        return self._run(questions, hops, read)

    def _run(self, texts: list[str], hops: int | None, read: Callable[..., Any]) -> list[Any]:
        hops = hops or self.model.config.hops
        driver = self._driver(max(hops, self.model.config.hops))
        questions = [prepare(text, self.index, self._encoder) for text in texts]
        encoded = driver.encode(questions)

        def group(first: int) -> list[Any]:
            rows = slice(first, first + _GROUP)
            trace = driver.run(questions[rows], hops, {k: v[rows] for k, v in encoded.items()})
            return [read(driver, trace, row, text) for row, text in enumerate(texts[rows])]

        return [
            item for items in in_parallel(group, range(0, len(texts), _GROUP)) for item in items
        ]

    def _driver(self, hops: int) -> Driver:
        if hops not in self._drivers:
            if self.model.heads and hops > self.model.config.hops:
                raise DrFactError(
                    f"The model was trained for {self.model.config.hops} hop(s), not {hops}. "
                    f"Ask for fewer, or train one with --hops {hops}."
                )
            config = replace(self.model.config, hops=hops)
            model = replace(self.model, config=config)
            backend = ExportedBackend(model, self._encoder, self.index.followers)
            make = self.drivers[config.preset]
            self._drivers[hops] = make(self.index, config, backend, model.added_links)
        return self._drivers[hops]

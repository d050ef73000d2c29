"""Question in, answers and chains out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, TypedDict, Unpack, overload

from drfact.cores import spare_cores, streamed
from drfact.encoding.device import GPU_FROM, wants_gpu
from drfact.errors import DrFactError
from drfact.index.filters import Filter, conditions
from drfact.index.index import Index
from drfact.method import Method, one_or_many
from drfact.model import explain
from drfact.model.backends import Backend, ExportedBackend
from drfact.model.config import BASELINES, PRESETS
from drfact.model.driver import Driver, Walk
from drfact.model.hits import hits
from drfact.model.presets import DRIVERS
from drfact.model.questions import prepare
from drfact.model.saved import SavedModel
from drfact.results import Hit, Result

_CHUNK = 96  # Questions that are encoded together.
_GROUP = 8  # Questions that go through the stages together.
_VIEWS = 16  # Filters whose views of the index are kept.


class Options(TypedDict, total=False):
    """What `ask` and `search` both take.

    Attributes:
        top: the most results to return, by default 10.
        hops: the most facts in a chain. The default is the model's own, and then it may stop early.
        where: use only facts that match in every field, such as {"source": "billing/*"}.
        exclude: use no fact that matches in any field. Both hold on every hop.
    """

    top: int
    hops: int | None
    where: Filter | None
    exclude: Filter | None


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
        self._drivers: dict[tuple[int, bool], Driver] = {}
        self._view = lru_cache(_VIEWS)(Index.within)

    @overload
    def ask(self, question: str, *, chains: int = 1, **options: Unpack[Options]) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def ask(
        self, question: Iterable[str], *, chains: int = 1, **options: Unpack[Options]
    ) -> list[Result]: ...
    def ask(self, question: Any, *, chains: int = 1, **options: Unpack[Options]) -> Any:
        """Rank concepts for one question, or for each of several, each with up to `chains`."""

        def read(driver: Driver, walk: Walk, texts: list[str], top: int) -> Iterator[Result]:
            trace, names = driver.read_out(walk).on_host(), self.index.mentions.names
            for row, text in enumerate(texts):
                concepts = [names[c] for c in walk.asked.concepts[row].tolist() if c >= 0]
                found = explain.answers(self.index, driver.tables, trace, row, top, chains)
                yield Result(text, concepts, found)

        return self._answer(question, read, chains, **options)

    @overload
    def search(  # type: ignore[overload-overlap]
        self, question: str, *, passages: bool = False, **options: Unpack[Options]
    ) -> list[Hit]: ...
    @overload
    def search(
        self, question: Iterable[str], *, passages: bool = False, **options: Unpack[Options]
    ) -> list[list[Hit]]: ...
    def search(self, question: Any, *, passages: bool = False, **options: Unpack[Options]) -> Any:
        """Rank facts, or whole `passages`, each with the chain that reached it."""

        def read(driver: Driver, walk: Walk, texts: list[str], top: int) -> Iterator[list[Hit]]:
            for row in range(len(texts)):
                yield hits(self.index, driver.tables, walk, row, top, passages)

        return self._answer(question, read, 1, **options)

    def warm(self) -> None:
        self.ask("What is first?", hops=self.model.config.hops)  # Else it might stop early.

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        return self.ask(questions, top=top, hops=hops)

    def _answer(
        self,
        question: Any,
        read: Callable[..., Any],
        chains: int,
        /,
        *,
        top: int = 10,
        hops: int | None = None,
        where: Filter | None = None,
        exclude: Filter | None = None,
    ) -> Any:
        filters = conditions(where), conditions(exclude)

        def work(texts: list[str]) -> list[Any]:
            gpu = wants_gpu(len(texts))
            driver = self._driver(max(hops or 0, self.model.config.hops), gpu)
            if any(filters):
                driver = driver.over(self._view(driver.index, *filters))
            return self._run(driver, texts, hops, partial(read, driver, top=top))

        return one_or_many(work, question, top=top, hops=hops, chains=chains)

    def _run(
        self, driver: Driver, texts: list[str], hops: int | None, read: Callable[..., Any]
    ) -> list[Any]:
        """Each core takes a chunk of questions of like length at a time."""
        padded = driver.backend.fixed_shapes
        size, group = (GPU_FROM, GPU_FROM) if padded else (_CHUNK, _GROUP)
        size = size if padded else min(size, -(-len(texts) // spare_cores()))
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))

        def chunk(first: int) -> list[Any]:
            own = [texts[row] for row in order[first : first + size]]
            questions = [prepare(text, self.index, self._encoder) for text in own]
            questions += questions[-1:] * (size - len(own)) * padded
            encoded, results = driver.encode(questions), []
            for start in range(0, len(own), group):
                rows = slice(start, start + group)
                walk = driver.walk(questions[rows], hops, {k: v[rows] for k, v in encoded.items()})
                results += read(walk, own[rows])
            return results

        found = chain.from_iterable(streamed(chunk, range(0, len(texts), size)))
        return [result for _, result in sorted(zip(order, found, strict=True))]

    def _driver(self, hops: int, gpu: bool = False) -> Driver:
        if (hops, gpu) not in self._drivers:
            if self.model.heads and hops > self.model.config.hops:
                raise DrFactError(
                    f"The model was trained for {self.model.config.hops} hop(s), not {hops}. "
                    f"Ask for fewer, or train one with --hops {hops}."
                )
            config = replace(self.model.config, hops=hops)
            model, make = replace(self.model, config=config), self.drivers[config.preset]
            index, backend = self._on_gpu(model) if gpu else self._on_cpu(model)
            self._drivers[hops, gpu] = make(index, config, backend, model.added_links)
        return self._drivers[hops, gpu]

    def _on_cpu(self, model: SavedModel) -> tuple[Index, Backend]:
        return self.index, ExportedBackend(model, self._encoder, self.index.followers)

    def _on_gpu(self, model: SavedModel) -> tuple[Index, Backend]:
        from drfact.index.device import on_device
        from drfact.model.tensorflow_backend import TensorFlowBackend

        backend = TensorFlowBackend(model.network(), self.index.followers, mixed=True)
        return on_device(self.index), backend

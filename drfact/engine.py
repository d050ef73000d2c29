"""Question in, answers and chains out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, TypedDict, Unpack, overload

from drfact.backends.device import GPU_FROM, wants_gpu
from drfact.compute.cores import in_parallel, spare_cores, streamed
from drfact.errors import DrFactError
from drfact.index.filters import Conditions, Filter, conditions
from drfact.index.index import Index
from drfact.method import Method, checked_threshold, one_or_many, thresholded
from drfact.model import explain
from drfact.model.backends import Backend, ExportedBackend
from drfact.model.config import BASELINES, PRESETS
from drfact.model.driver import Driver, Walk
from drfact.model.hits import hits
from drfact.model.presets import DRIVERS
from drfact.model.questions import prepare
from drfact.model.saved import SavedModel, means_untrained
from drfact.reader.found import Found
from drfact.reader.reader import MIN_SCORE, Reader
from drfact.reader.saved import SHIPPED_READER, ReaderWeights
from drfact.results import Answer, Hit, Result

NEAREST = 3  # Passages that stand in for an answer.

_CHUNK = 96  # Questions that are encoded together.
_GROUP = 8  # Questions that go through the stages together.
_VIEWS = 16  # Filters whose views of the index are kept.

_Filters = tuple[Conditions, Conditions]  # Where, and exclude.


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


class AskOptions(Options, total=False):
    """What `ask` takes besides.

    Attributes:
        chains: the most chains to give for an answer, by default 1.
        min_score: give no answer unless the best scores this much. 0 gives the best guess. The
            default is `MIN_SCORE` with the reader, and 0 without.
        reader: whether to read the chains, if not as the engine does by default.
    """

    chains: int
    min_score: float | None
    reader: bool | None


class Engine(Method):
    """Answers questions over an index. Threads may share one.

    Args:
        index: a folder made by `build_index`.
        model: a folder made by `train`, or "untrained". Without it, the `default` preset has the
            weights that come with the package, and `paper` runs untrained.
        layers: a Python file whose `Follow` or `ReadOut` replaces the preset's. It is run.
        reader: whether `ask` reads the chains, or only ranks concepts. By default it reads if the
            model has a reader, the corpus is English, and its concepts were mined.
    """

    method = "drfact"
    drivers: ClassVar[Mapping[str, type[Driver]]] = DRIVERS

    def __init__(
        self,
        index: str | Path | Index,
        model: str | Path | None = None,
        *,
        layers: str | Path | None = None,
        reader: bool | None = None,
    ) -> None:
        super().__init__(index)
        if model is None or means_untrained(model):
            config = BASELINES.get(self.method) or PRESETS[self.index.preset]
            self.model = SavedModel.untrained(self.index, config, layers)
            if model is None and not layers and config.preset == "default":
                self.model = SavedModel.of_package(self.index)
        else:
            self.model = SavedModel.open(model, self.index, self.method, layers)
        self._encoder = self.model.encoder()
        self._drivers: dict[tuple[int, bool], Driver] = {}
        self._view = lru_cache(_VIEWS)(Index.within)
        self._wants_reader = reader

    @cached_property
    def reads(self) -> bool:
        """Whether `ask` uses the reader by default."""
        if self._wants_reader is not None:
            return self._wants_reader
        suits = bool(self.model.shipped) and not self.index.mentions.given
        return bool(self.model.reader) or (suits and self.index.is_english)

    @cached_property
    def reader(self) -> Reader:
        """The model's own, or else the one that comes with the package."""
        if self.model.config.preset != "default":
            raise DrFactError(
                f"The reader needs the default preset, not {self.model.config.preset}. "
                "Leave out --reader."
            )
        return Reader(ReaderWeights.load(self.model.reader or SHIPPED_READER))

    @property
    def min_score(self) -> float:
        return MIN_SCORE if self.reads else 0.0

    @overload
    def ask(self, question: str, **options: Unpack[AskOptions]) -> Result: ...  # type: ignore[overload-overlap]
    @overload
    def ask(self, question: Iterable[str], **options: Unpack[AskOptions]) -> list[Result]: ...
    def ask(
        self,
        question: Any,
        *,
        top: int = 10,
        hops: int | None = None,
        chains: int = 1,
        min_score: float | None = None,
        reader: bool | None = None,
        where: Filter | None = None,
        exclude: Filter | None = None,
    ) -> Any:
        """Answer one question, or each of several. See `AskOptions` for the arguments."""
        reads = self.reads if reader is None else reader
        least = checked_threshold(min_score, MIN_SCORE if reads else 0.0)
        filters = conditions(where), conditions(exclude)

        def result(
            text: str, answers: list[Answer], driver: Driver, walk: Walk, row: int
        ) -> Result:
            answers = thresholded(answers, least)
            nearest = [] if answers else hits(driver.index, driver.tables, walk, row, NEAREST, True)
            return Result(text, driver.index.concepts_in(text), answers, nearest)

        def ranked(driver: Driver, walk: Walk, texts: list[str]) -> Iterator[Result]:
            trace = driver.read_out(walk).on_host()
            for row, text in enumerate(texts):
                best = explain.supports(trace, row, top, chains)
                found = explain.answers(driver.index, driver.tables, trace, row, best)
                yield result(text, found, driver, walk, row)

        def read(texts: list[str]) -> list[Result]:
            driver, own = self._filtered(hops, filters), self.reader
            search = partial(self._find, driver, hops=hops, chains=chains)

            def one(text: str) -> Result:
                answers, found = own.answer(text, search, top)
                return result(text, answers, driver, found.trace, 0)

            return in_parallel(one, texts)

        work = read if reads else partial(self._run, ranked, hops, filters)
        return one_or_many(work, question, top=top, hops=hops, chains=chains)

    @overload
    def search(  # type: ignore[overload-overlap]
        self, question: str, *, passages: bool = False, **options: Unpack[Options]
    ) -> list[Hit]: ...
    @overload
    def search(
        self, question: Iterable[str], *, passages: bool = False, **options: Unpack[Options]
    ) -> list[list[Hit]]: ...
    def search(
        self,
        question: Any,
        *,
        passages: bool = False,
        top: int = 10,
        hops: int | None = None,
        where: Filter | None = None,
        exclude: Filter | None = None,
    ) -> Any:
        """Rank facts, or whole `passages`, each with the chain that reached it."""

        def ranked(driver: Driver, walk: Walk, texts: list[str]) -> Iterator[list[Hit]]:
            for row in range(len(texts)):
                yield hits(driver.index, driver.tables, walk, row, top, passages)

        work = partial(self._run, ranked, hops, (conditions(where), conditions(exclude)))
        return one_or_many(work, question, top=top, hops=hops)

    def find(self, question: str, hidden: tuple[int, ...] = ()) -> Found:
        """What the reader starts from, if the facts in the rows `hidden` may not be found."""
        return self._find(self._filtered(None, ((), ())), question, hidden=hidden)

    def rank_concepts(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        return self.ask(questions, top=top, hops=hops, reader=False)

    def warm(self) -> None:
        # Without `hops` it might stop early.
        self.ask("What is first?", hops=self.model.config.hops, reader=False)
        if self.reads:
            self.reader.warm()
            self.ask("What is first?")

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        return self.ask(questions, top=top, hops=hops, min_score=0)

    def _find(
        self,
        driver: Driver,
        question: str,
        *,
        hops: int | None = None,
        chains: int = 1,
        hidden: tuple[int, ...] = (),
    ) -> Found:
        trace = driver.run([prepare(question, self.index, self._encoder, hidden)], hops)
        return Found(question, driver.index, driver.tables, trace, chains)

    def _filtered(self, hops: int | None, filters: _Filters, gpu: bool = False) -> Driver:
        driver = self._driver(max(hops or 0, self.model.config.hops), gpu)
        return driver.over(self._view(driver.index, *filters)) if any(filters) else driver

    def _run(
        self,
        read: Callable[[Driver, Walk, list[str]], Iterable[Any]],
        hops: int | None,
        filters: _Filters,
        texts: list[str],
    ) -> list[Any]:
        """Each core takes a chunk of questions of like length at a time."""
        driver = self._filtered(hops, filters, wants_gpu(len(texts)))
        padded = driver.backend.fixed_shapes
        size, group = (GPU_FROM, GPU_FROM) if padded else (_CHUNK, _GROUP)
        size = size if padded else min(size, -(-len(texts) // spare_cores()))
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))

        def chunk(first: int) -> list[Any]:
            own = [texts[row] for row in order[first : first + size]]
            questions = [prepare(text, self.index, self._encoder) for text in own]
            questions += questions[-1:] * (size - len(own)) * padded
            encoded, results = driver.encode(questions), list[Any]()
            for start in range(0, len(own), group):
                rows = slice(start, start + group)
                walk = driver.walk(questions[rows], hops, {k: v[rows] for k, v in encoded.items()})
                results += read(driver, walk, own[rows])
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

"""Question in, answers and chains out."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any, TypedDict, Unpack, overload

from drfact.backends.device import wants_gpu
from drfact.compute.cores import in_parallel
from drfact.errors import DrFactError
from drfact.index.filters import Filter, conditions
from drfact.index.hit_units import Unit
from drfact.index.index import Index
from drfact.layers.config import MAX_HOPS, PRESETS
from drfact.layers.questions import Prepared, prepare
from drfact.method import Method, checked_threshold, one_or_many, thresholded
from drfact.model.config import BASELINES
from drfact.model.saved import SavedModel, means_untrained
from drfact.reader.found import Found, reader_request
from drfact.reader.reader import MIN_SCORE, Reader
from drfact.reader.saved import SHIPPED_READER, ReaderWeights
from drfact.results import Answer, Hit, Result
from drfact.runtime import explain
from drfact.runtime.base import Request, Runtime, Trace
from drfact.runtime.on_cpu import CpuRuntime

NEAREST = 3  # Passages that stand in for an answer.

_READ_TOGETHER = 1024  # Questions that a GPU searches for, and then reads for.

_Nearest = Callable[[], list[Hit]]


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
        self._runtimes: dict[tuple[int, bool], Runtime] = {}
        self._opening = Lock()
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
        request = Request(hops, conditions(where), conditions(exclude))

        def result(text: str, index: Index, answers: list[Answer], nearest: _Nearest) -> Result:
            answers = thresholded(answers, least)
            return Result(text, index.concepts_in(text), answers, [] if answers else nearest())

        def ranked(text: str, trace: Trace) -> Result:
            answers = explain.answers(trace, explain.supports(trace, top, chains))
            return result(text, trace.index, answers, partial(explain.hits, trace, NEAREST, True))

        def rank(texts: list[str]) -> list[Result]:
            # With no threshold, only a question that reached no concept needs its passages.
            wanted = replace(request, concepts=True, top=NEAREST, unit="passage")
            if least:
                return self._map(ranked, wanted, texts)
            quick = self._map(partial(_if_any_concept, ranked), replace(wanted, top=0), texts)
            empty = [text for text, own in zip(texts, quick, strict=True) if not own]
            again = iter(
                self._map(ranked, wanted, empty, gpu=wants_gpu(len(texts))) if empty else ()
            )
            return [own or next(again) for own in quick]

        def read(texts: list[str], gpu: bool = False) -> list[Result]:
            search = partial(self._find, request, chains=chains, gpu=gpu)
            answered = self.reader.answer(texts, search, top, gpu=gpu)
            return [
                result(text, found.index, answers, partial(found.passages, NEAREST))
                for text, (answers, found) in zip(texts, answered, strict=True)
            ]

        def read_all(texts: list[str]) -> list[Result]:
            self.reader  # noqa: B018 (so that threads do not each load it)
            if not wants_gpu(len(texts)):
                return in_parallel(lambda text: read([text])[0], texts)
            parts = (texts[at : at + _READ_TOGETHER] for at in range(0, len(texts), _READ_TOGETHER))
            return [own for part in parts for own in read(part, gpu=True)]

        work = read_all if reads else rank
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
        unit: Unit = "passage" if passages else "fact"
        request = Request(hops, conditions(where), conditions(exclude), top=top, unit=unit)
        work = partial(self._map, lambda _, trace: explain.hits(trace, top, passages), request)
        return one_or_many(work, question, top=top, hops=hops)

    def find(self, question: str, hidden: tuple[int, ...] = ()) -> Found:
        """What the reader starts from, if the facts in the rows `hidden` may not be found."""
        return self._find(Request(), [question], hidden=hidden)[0]

    def rank_concepts(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        return self.ask(questions, top=top, hops=hops, reader=False)

    def warm(self) -> None:
        self.ask("What is first?", reader=False)
        self.search("What is first?")
        if self.model.shipped:  # Most trained models have its settings, and so share its graphs.
            self.runtime(gpu=wants_gpu(1)).warm()
        if self.reads and not wants_gpu(1):
            self.reader.warm()
            self.ask("What is first?")

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        return self.ask(questions, top=top, hops=hops, min_score=0)

    def runtime(self, hops: int | None = None, gpu: bool = False) -> Runtime:
        """Give what runs the model for chains of up to `hops` facts, on the CPU or on a GPU."""
        hops = max(hops or 0, self.model.config.hops)
        if self.model.heads and hops > self.model.config.hops:
            raise DrFactError(
                f"The model was trained for {self.model.config.hops} hop(s), not {hops}. "
                f"Ask for fewer, or train one with --hops {hops}."
            )
        hops = hops if hops == self.model.config.hops else max(hops, MAX_HOPS)
        with self._opening:
            if (hops, gpu) not in self._runtimes:
                model = replace(self.model, config=replace(self.model.config, hops=hops))
                make = _gpu_runtime() if gpu else CpuRuntime
                self._runtimes[hops, gpu] = make(model, self._encoder, self.index)
        return self._runtimes[hops, gpu]

    def _find(
        self,
        request: Request,
        texts: list[str],
        *,
        chains: int = 1,
        hidden: tuple[int, ...] = (),
        gpu: bool = False,
    ) -> list[Found]:
        finish = partial(Found, chains=chains)
        return self._map(finish, reader_request(request), texts, hidden, gpu)

    def _map[Item](
        self,
        finish: Callable[[str, Trace], Item],
        request: Request,
        texts: list[str],
        hidden: tuple[int, ...] = (),
        gpu: bool = False,
    ) -> list[Item]:
        """Run the model on questions, with those of like length together."""

        def prepared(text: str) -> Prepared:
            return prepare(text, self.index, self._encoder, hidden)

        runtime = self.runtime(request.hops, gpu or wants_gpu(len(texts)))
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
        found = runtime.map(prepared, finish, [texts[row] for row in order], request)
        return [found[at] for at in sorted(range(len(texts)), key=order.__getitem__)]


def _if_any_concept(
    finish: Callable[[str, Trace], Result], text: str, trace: Trace
) -> Result | None:
    return finish(text, trace) if trace["concepts"][0] >= 0 else None


def _gpu_runtime() -> type[Runtime]:
    from drfact.runtime.on_gpu import GpuRuntime

    return GpuRuntime

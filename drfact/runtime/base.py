"""What both runtimes take and give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from drfact.backends.onnx_runtime import Arrays
from drfact.encoding.encoder import Encoder
from drfact.index.filters import Conditions
from drfact.index.hit_units import Unit
from drfact.index.host import Host
from drfact.index.index import Index
from drfact.layers.questions import Prepared, batch_of
from drfact.model.saved import SavedModel

# The outputs of `Heads.call` that leave the graph, by what they are wanted for.
CHAINS = ("chains", "bridges", "shares")
CONCEPTS = ("concepts", "scores", "ranking", "pair_paths", "pair_slots", "pair_scores")
HITS = ("hit_facts", "hit_scores", "hit_paths", "hit_steps")
FOR_THE_READER = ("log_weights", "covered", "starts", "hops", "vector", "weights")

# Small functions that the reader calls on what a search found, with their outputs.
SIDE_FUNCTIONS = {
    "facts": ("matches", "features", "prior"),
    "links": ("bridges",),
    "hits": HITS,
}

_VIEWS = 16  # Filters whose views of the index are kept.


@dataclass(frozen=True)
class Request:
    """What to work out for each question.

    Attributes:
        hops: the most facts in a chain, or None for as many as are of use.
        where, exclude: the filters.
        concepts: whether to rank concepts.
        top: how many hits to choose, and `unit`, what makes one.
        reader: whether to keep what the reader needs besides.
    """

    hops: int | None = None
    where: Conditions = ()
    exclude: Conditions = ()
    concepts: bool = False
    top: int = 0
    unit: Unit = "fact"
    reader: bool = False

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the arrays that it needs."""
        return (
            CHAINS + CONCEPTS * self.concepts + HITS * bool(self.top) + FOR_THE_READER * self.reader
        )


@dataclass(frozen=True)
class Trace:
    """What the model worked out for one question. `trace[name]` is a row of `Heads.call`'s output.

    Attributes:
        host: has the view of the index that the question's filters allow.
    """

    question: Prepared
    host: Host
    runtime: Runtime
    batch: Arrays
    row: int

    def __getitem__(self, name: str) -> np.ndarray:
        return self.batch[name][self.row]

    @property
    def index(self) -> Index:
        return self.host.index

    def call(self, function: str, unit: Unit = "fact", top: int = 0, **given: np.ndarray) -> Arrays:
        """Run one of `SIDE_FUNCTIONS` for this question. No array has a batch axis."""
        inputs = self._asked | {f"given_{name}": array[None] for name, array in given.items()}
        found = self.runtime.call(function, self.host, inputs, unit, top)
        return {name: array[0] for name, array in found.items()}

    @cached_property
    def _asked(self) -> Arrays:
        return batch_of([self.question], padded=self.runtime.padded)


class Runtime(ABC):
    """Runs a model over an index. Threads may share one.

    Args:
        model: the model, with as many hops as any request will ask for.
        encoder: its tokeniser and exported encoder.
        index: the corpus.
    """

    padded: bool  # Whether the axis of terms always has its full length.

    def __init__(self, model: SavedModel, encoder: Encoder, index: Index) -> None:
        self.model, self.encoder, self.index = model, encoder, index
        self.host = lru_cache(_VIEWS)(self._host)

    def _host(self, where: Conditions, exclude: Conditions) -> Host:
        return self.host_of(self.index.within(where, exclude) if where or exclude else self.index)

    def warm(self) -> None:  # noqa: B027
        """Put in the cache what only a large batch needs."""

    @abstractmethod
    def host_of(self, view: Index) -> Host:
        """Make what serves the model over one view of the index."""

    @abstractmethod
    def map[Item, Result](
        self,
        prepare: Callable[[Item], Prepared],
        finish: Callable[[Item, Trace], Result],
        items: Sequence[Item],
        request: Request,
    ) -> list[Result]:
        """Run the model on each item, in batches, and return the results in the items' order.

        Args:
            prepare: turns an item into a question.
            finish: turns an item and its trace into a result.
            items: such as the questions' texts. Neighbours should be of like length.
            request: what to work out.
        """

    @abstractmethod
    def call(self, function: str, host: Host, inputs: Arrays, unit: Unit, top: int) -> Arrays:
        """Run one of `SIDE_FUNCTIONS` on a batch of one."""

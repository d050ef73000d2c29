"""What runs the stages for a driver, and the back end that answers questions."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from drfact.backends.onnx_runtime import Arrays, ExportedStage
from drfact.encoding.encoder import Encoder
from drfact.index.arrays import Ragged, gather_rows
from drfact.model.saved import SavedModel
from drfact.model.tables import picked
from drfact.storage.files import digest, source_digest

Tensor = Any


class Backend(Protocol):
    """Tensors are the back end's own, and `np.asarray` reads them."""

    fixed_shapes: bool

    @property
    def encode(self) -> Callable[..., dict[str, Tensor]]:
        """As `Encoder.run`."""

    def run(self, stage: str, hop: int = 0, /, **inputs: Tensor) -> dict[str, Tensor]: ...

    def followers(self, facts: np.ndarray) -> Ragged:
        """Rows of S. Row -1 is empty."""

    def pick(self, x: Tensor, places: np.ndarray) -> Tensor:
        """`x[row, places[row]]` for each row."""

    def join(self, xs: Sequence[Tensor]) -> Tensor:
        """Concatenate along the second axis."""


class ExportedBackend:
    """The exported stages on ONNX Runtime. TensorFlow is loaded only if the cache lacks one."""

    fixed_shapes = False

    def __init__(self, model: SavedModel, encoder: Encoder, links: Ragged) -> None:
        self._model, self._links, self.encode = model, links, encoder.run
        code = source_digest(Path(__file__).parent)
        width = encoder.checkpoint.width
        self._key = digest(code, asdict(model.config), model.key, model.layers_key, width)
        self._stages: dict[tuple[str, int], ExportedStage] = {}

    @cached_property
    def _network(self) -> Any:
        return self._model.network()

    def run(self, stage: str, hop: int = 0, /, **inputs: np.ndarray) -> Arrays:
        if (stage, hop) not in self._stages:

            def make(example: Arrays) -> Any:
                from drfact.backends.onnx_export import export

                return export(self._network.stage(stage, hop), self._network.heads.weights, example)

            self._stages[stage, hop] = ExportedStage(f"{self._key} {stage} {hop}", make)
        return self._stages[stage, hop](**inputs)

    def followers(self, facts: np.ndarray) -> Ragged:
        return gather_rows(self._links, facts)

    def pick(self, x: np.ndarray, places: np.ndarray) -> np.ndarray:
        return picked(x, places)

    def join(self, xs: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(xs, axis=1)

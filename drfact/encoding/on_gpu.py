"""Run a transformer on many texts with XLA, as suits a GPU."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from drfact.backends.onnx_runtime import Arrays
from drfact.backends.primitives import compiled_whole
from drfact.encoding.tokens import rounded_up

_TOKENS = 32_768  # In one batch, with padding.


class CompiledTransformer:
    """Cuts padded texts into batches of a few fixed shapes, so that few are compiled.

    Args:
        layer: a Keras layer whose `call` takes `tokens`, `attend` and perhaps more, all
            (batch, some), and returns tensors that begin with the batch axis.
    """

    def __init__(self, layer: Any) -> None:
        self._call = compiled_whole(lambda inputs: layer.call(**inputs), layer.weights)

    def __call__(self, inputs: Arrays) -> Iterator[tuple[np.ndarray, Arrays]]:
        """Yield the rows of each batch, and its outputs. Their other axes may be padded."""
        lengths = inputs["attend"].sum(axis=1).astype(int)
        widths = np.array([rounded_up(length, 32) for length in lengths.tolist()])
        for width in np.unique(widths).tolist():
            alike, size = np.flatnonzero(widths == width), max(1, _TOKENS // width)
            size = min(size, rounded_up(len(lengths), 8))
            for first in range(0, len(alike), size):
                rows = alike[first : first + size]
                batch = {k: _fitted(k, v[np.resize(rows, size)], width) for k, v in inputs.items()}
                yield rows, {k: np.asarray(v)[: len(rows)] for k, v in self._call(batch).items()}


def _fitted(name: str, array: np.ndarray, tokens: int) -> np.ndarray:
    width = rounded_up(array.shape[1], 1) if name in ("picks", "skipped") else tokens
    return np.pad(array[:, :width], ((0, 0), (0, max(0, width - array.shape[1]))))

"""An index's vectors in TensorFlow's memory, which is the GPU's if there is one."""

from copy import copy
from typing import Any

import numpy as np

from drfact.backends.tensorflow import tf
from drfact.index.codes import Vectors
from drfact.index.index import Index

_BLOCK = 128
_CHUNK = 65_536  # Rows that are uploaded at a time.
_SCORES = 2**28  # The most that are held at once.


class DeviceVectors:
    """`Vectors` whose rows stay on the device. They are padded to whole blocks with zeros."""

    def __init__(self, vectors: Vectors, dtype: str) -> None:
        self.shape, width = vectors.shape, vectors.shape[1]
        starts = range(0, len(vectors), _CHUNK)
        parts = [tf.cast(vectors[first : first + _CHUNK], dtype) for first in starts]
        padding = tf.zeros((_BLOCK - len(vectors) % _BLOCK, width), dtype)
        self.table = tf.concat([*parts, padding], axis=0)

    def __getitem__(self, ids: np.ndarray) -> Any:
        return tf.cast(tf.gather(self.table, np.where(ids < 0, self.shape[0], ids)), "float32")


class DeviceSearch:
    """Exact search, as a matrix product. It has the interface of `Search`, and no limit on k."""

    def __init__(self, vectors: DeviceVectors, allowed: np.ndarray | None = None) -> None:
        self._vectors, barred = vectors, np.ones(len(vectors.table), bool)
        barred[: vectors.shape[0]] = False if allowed is None else ~allowed
        self._barred = tf.constant(barred)

    def within(self, allowed: np.ndarray, _: object) -> DeviceSearch:
        return DeviceSearch(self._vectors, allowed)

    def __call__(self, queries: np.ndarray, k: int) -> np.ndarray:
        table = self._vectors.table
        size, most = max(1, _SCORES // len(table)), min(k, len(table))
        found = np.full((len(queries), k), -1, np.int32)
        for first in range(0, len(queries), size):
            rows = slice(first, first + size)
            found[rows, :most] = _top(table, self._barred, tf.constant(queries[rows]), most)
        return found


@tf.function(jit_compile=True, autograph=False)
def _top(table: Any, barred: Any, queries: Any, k: int) -> Any:
    """The best k rows lie in the k blocks with the best maxima, so only those are sorted."""
    scores = tf.matmul(tf.cast(queries, table.dtype), table, transpose_b=True)
    scores = tf.where(barred, tf.constant(-np.inf, scores.dtype), scores)
    blocks = tf.reshape(scores, (queries.shape[0], -1, _BLOCK))
    chosen = tf.math.top_k(tf.reduce_max(blocks, axis=-1), min(k, blocks.shape[1])).indices
    inside = tf.reshape(tf.gather(blocks, chosen, batch_dims=1), (queries.shape[0], -1))
    values, places = tf.math.top_k(inside, k)
    ids = tf.gather(chosen, places // _BLOCK, batch_dims=1) * _BLOCK + places % _BLOCK
    return tf.where(values > -np.inf, ids, -1)


def on_device(index: Index, dtype: str = "float16") -> Index:
    """A view for a driver on the TensorFlow back end."""
    view: Any = copy(index)
    view.vectors = DeviceVectors(index.vectors, dtype)
    view.concept_vectors = DeviceVectors(index.concept_vectors, dtype)
    view.search = DeviceSearch(view.vectors)
    if index.mention_vectors is not None:
        view.mention_vectors = DeviceVectors(index.mention_vectors, dtype)
        view.mention_search = DeviceSearch(view.mention_vectors)
    return view

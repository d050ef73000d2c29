"""The layer that holds E, S and D as tensors."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from drfact.backends.keras import ON_TENSORFLOW, Tensor, Tensors, keras, ops
from drfact.backends.primitives import as_tensor, fixed_shapes, on_host, rows
from drfact.index.arrays import Ragged
from drfact.index.host import SEARCHES, Host
from drfact.index.index import Index
from drfact.index.model_arrays import arrays_from_plain, longest_rows
from drfact.layers.exact_search import best_facts, best_rows, bm25_scores, inner_products
from drfact.layers.ragged import Entries
from drfact.layers.tensors import floats, ints, without


@keras.saving.register_keras_serializable("drfact")
class FactIndex(keras.layers.Layer):
    """A corpus as tensors: E (who mentions what), S (what may follow what) and D (vectors).

    Make one with `from_folder` or `from_arrays`, and pass it to the other layers as `index=`. Its
    tables are weights that never train, so they are saved with a model that holds the layer.
    Calling it searches D. Facts and concepts are numbered by their rows, and -1 is padding.

    Args:
        shapes: the shape and type of each table, by its name in `drfact.index.model_arrays`.
        longest: the length of the longest row of each ragged table.
        arrays: the tables. Without them they hold zeros, until weights are loaded.
        host: does the searches that it `offers` outside the graph, as with FAISS. It is not saved.

    Example:

    >>> index = FactIndex.from_arrays(
    ...     vectors=[[1.0, 0.0], [0.6, 0.8], [0.0, 1.0]],
    ...     links=[[1], [2], []],
    ...     mentions=[[0, 1], [1, 2], [2, 3]],
    ... )
    >>> np.asarray(index(np.array([[0.0, 1.0]]), k=2)).tolist()
    [[2, 1]]
    """

    def __init__(
        self,
        shapes: Mapping[str, tuple[Sequence[int], str]],
        longest: Mapping[str, int],
        arrays: Mapping[str, np.ndarray] | None = None,
        host: Host | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._shapes, self.longest, self.host = dict(shapes), dict(longest), host
        self._stored, self._given = {}, _Untracked()
        for name, (shape, dtype) in shapes.items():
            dtype = _stored_type(dtype)
            start = partial(_initial, arrays[name]) if arrays else "zeros"
            self._stored[name] = self.add_weight(
                tuple(shape), start, dtype, trainable=False, autocast=False, name=name
            )
        self.built = True

    @classmethod
    def from_folder(cls, folder: str | Path | Index, *, exact: bool = True) -> Self:
        """Open an index that `drfact index` or `build_index` made.

        Args:
            folder: the index.
            exact: search by scoring every fact, which compiles and suits a GPU. If false, the
                graph calls FAISS, which is far quicker for a large index on a CPU.
        """
        index = folder if isinstance(folder, Index) else Index(folder)
        host = Host(index, searches=() if exact else SEARCHES, may_pause=False)
        return cls.holding(host.arrays, host)

    @classmethod
    def from_arrays(
        cls, vectors: Any, links: Any, mentions: Any, concept_vectors: Any = None
    ) -> Self:
        """Make an index from plain data. Its facts have no words, so BM25 finds nothing.

        Args:
            vectors: D, (facts, width). Rows are scaled to unit length, and kept to 8 bits.
            links: S, the followers of each fact, best first, as lists or a `tf.RaggedTensor`.
            mentions: E, the concepts of each fact, in the same form.
            concept_vectors: (concepts, width). By default, the mean of each concept's facts.
        """
        return cls.holding(arrays_from_plain(vectors, links, mentions, concept_vectors))

    @classmethod
    def holding(cls, arrays: Mapping[str, np.ndarray], host: Host | None = None) -> Self:
        """Make an index of tables that `drfact.index.model_arrays` has named."""
        shapes = {name: (array.shape, array.dtype.name) for name, array in arrays.items()}
        return cls(shapes, longest_rows(arrays), arrays, host)

    @classmethod
    def over(cls, tables: Tensors, longest: Mapping[str, int], host: Host | None = None) -> Self:
        """Make an index that has no weights, and reads tensors such as a graph's inputs."""
        index = cls({}, longest, host=host)
        index._given.tables = tables
        return index

    def get_config(self) -> dict[str, Any]:
        shapes = {name: [list(shape), dtype] for name, (shape, dtype) in self._shapes.items()}
        return super().get_config() | {"shapes": shapes, "longest": dict(self.longest)}

    def table(self, name: str) -> Tensor:
        """Return a whole table."""
        if self._stored:
            return ops.convert_to_tensor(self._stored[name].value)
        return self._given.tables[name]

    def read(self, name: str, places: Tensor) -> Tensor:
        """Return rows of a table as float32 or int32. No place may be negative."""
        found = rows(self.table(name), places)
        return found if "float" in keras.backend.standardize_dtype(found.dtype) else ints(found)

    def count(self, name: str) -> Tensor:
        """Return the number of rows in a table."""
        return ops.shape(self.table(name))[0]

    @property
    def width(self) -> int:
        """The length of each vector."""
        return int(self.table("fact_vectors").shape[1])

    @property
    def links(self) -> Any:
        """S, with a row of followers for each fact. On TensorFlow it is a `tf.RaggedTensor`."""
        values, row_splits = self.table("links"), self.table("links_splits")
        if not ON_TENSORFLOW:
            return Ragged(values, row_splits)
        from drfact.backends.tensorflow import tf

        return tf.RaggedTensor.from_row_splits(values, row_splits, validate=False)

    def vectors(self, ids: Tensor, table: str = "fact_vectors") -> Tensor:
        """Return rows of D, or of another table of vectors, as float32. Padding gets row 0."""
        ids = ops.maximum(ids, 0)
        scales = ops.expand_dims(rows(self.table(f"{table}_scales"), ids), -1)
        return floats(rows(self.table(table), ids)) * scales

    def extents(self, name: str, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Find the starts and the lengths of some rows of a ragged table. Row -1 is empty."""
        places = ids + 1
        return self.read(f"{name}_starts", places), self.read(f"{name}_lengths", places)

    def entries(self, name: str, ids: Tensor) -> Entries:
        """List the "words" or the "mentions" of the facts `ids` (facts,)."""
        return Entries.of(*self.extents(name, ids), self.longest[name])

    def followers(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Read rows of S.

        Args:
            ids: int32 (facts,).

        Returns:
            `values`, `starts` and `ends`. Fact `ids[i]` has `values[starts[i]:ends[i]]`.
        """
        if self.host and "followers" in self.host.offers:
            results = [((None,), "int32"), (ids.shape, "int64"), (ids.shape, "int64")]
            values, starts, ends = on_host(self.host.followers, ids, results)
            return values, starts, ends
        links = self.links
        splits = links.row_splits
        return links.values, rows(splits, ops.maximum(ids, 0)), rows(splits, ids + 1)

    def call(self, queries: Tensor, k: int = 10) -> Tensor:
        """Find the facts whose vectors have the largest inner product with each query.

        Args:
            queries: (batch, width).
            k: how many facts to find.

        Returns:
            int32 (batch, k), best first. It has -1 in place of the fourth and later copies of a
            text, and where there are too few facts.
        """
        return self.search("facts", queries, k)

    def search(self, kind: str, queries: Tensor, k: int) -> Tensor:
        """Search as `call` does, for "facts" or "mentions" by vectors or for facts by "words".

        The queries of "words" are int32 (batch, terms), and they are scored by BM25.
        """
        if self.host and kind in self.host.offers:
            results = [((queries.shape[0] if fixed_shapes() else None, k), "int32")]
            return on_host(partial(self.host.search, kind, k), queries, results)[0]
        if kind == "mentions":
            return best_rows(self._inner_products(queries, "mention_vectors"), k)
        if kind == "facts":
            scores = self._inner_products(queries, "fact_vectors")
        else:
            postings = self.table("postings"), self.table("posting_weights")
            extents = self.extents(
                "postings", without(queries, queries >= self.count("word_rarity"))
            )
            scores = bm25_scores(*extents, *postings, self.count("fact_vectors"))
        scores = ops.where(self.table("allowed") > 0, scores, -np.inf)
        return best_facts(scores, k, self.table("originals"))

    def _inner_products(self, queries: Tensor, table: str) -> Tensor:
        return inner_products(queries, self.table(table), self.table(f"{table}_scales"))


class _Untracked:
    """Holds tensors that Keras must not take for the layer's state."""

    tables: Tensors


def _stored_type(dtype: str) -> str:
    """TensorFlow would keep int32 in the host's memory, and JAX has no int64 by default."""
    return ({"int32": "uint32"} if ON_TENSORFLOW else {"int64": "int32"}).get(dtype, dtype)


def _initial(array: np.ndarray, *_: object, **__: object) -> Tensor:
    return on_device(array)


def on_device(array: np.ndarray) -> Tensor:
    """Put one of the index's tables on the device, in the type that suits the back end."""
    dtype = np.dtype(_stored_type(array.dtype.name))
    return as_tensor(array.view(dtype) if dtype.itemsize == array.itemsize else array.astype(dtype))

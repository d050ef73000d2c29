"""The search part: D in FAISS. Search returns ids alone; the model scores them from D."""

from copy import copy
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.index.codes import Vectors

try:
    import faiss
except ModuleNotFoundError:  # A GPU searches D without it.
    faiss = None

EXACT_UP_TO = 20_000

_FILE = "facts.faiss"
_EXACT, _METRIC = "SQfp16", 0  # faiss.METRIC_INNER_PRODUCT
_POINTS_PER_LIST = 40
_LEAST_PROBED = 32
_SHALLOW = 256  # A search for more facts than this needs more lists for the same recall.
_BLOCK = 65_536
_MOST_ON_GPU = 2048  # FAISS's limit there on k, and on the lists that are read.


def recipe(facts: int, width: int) -> str:
    """FAISS's name for the index that suits a corpus."""
    if facts <= EXACT_UP_TO or width % 2:
        return _EXACT
    lists = min(2 ** round(np.log2(2 * facts**0.5)), facts // _POINTS_PER_LIST)
    return f"IVF{lists},PQ{width // 2}x4fs"


def is_exact(facts: int, width: int) -> bool:
    """Tell whether a corpus of this size is searched exactly."""
    return recipe(facts, width) == _EXACT


def write_search(folder: Path, vectors: Vectors) -> None:
    """Build the FAISS index that suits the vectors, and store it in `folder`."""
    name = recipe(*vectors.shape)
    log.info("search: building %s", name)
    index = faiss.index_factory(vectors.shape[1], name, _METRIC)
    if not index.is_trained:
        size = min(len(vectors), max(index.nlist * _POINTS_PER_LIST * 2, 10_000))
        sample = np.sort(np.random.default_rng(0).choice(len(vectors), size, replace=False))
        index.train(vectors[sample])
    for first in range(0, len(vectors), _BLOCK):
        index.add(vectors[first : first + _BLOCK])
    _save(folder, index)


def _save(folder: Path, index: Any) -> None:
    """Through Python's file, since FAISS cannot open every path on every system."""
    (folder / _FILE).write_bytes(faiss.serialize_index(index).data)


def _load(folder: Path) -> Any:
    with (folder / _FILE).open("rb") as file:
        return faiss.read_index(faiss.PyCallbackIOReader(file.read))


def update_search(
    folder: Path, old: Path, after: np.ndarray, vectors: Vectors, fresh: np.ndarray
) -> None:
    """Keep an inverted file's centroids and codes. Row i moves to `after[i]`, or goes if that is
    -1, and the rows `fresh` of `vectors` are added."""
    index = _load(old)
    lists = faiss.downcast_InvertedLists(index.invlists)
    sizes = [lists.list_size(number) for number in range(index.nlist)]
    if (after < 0).any():
        index.remove_ids(np.flatnonzero(after < 0))
    for number, before in enumerate(sizes):
        if size := lists.list_size(number):
            ids = faiss.rev_swig_ptr(lists.get_ids(number), size)
            ids[:] = after[ids]
        if size < before and size % lists.n_per_block:
            _clear_tail(lists, number, size)
    if len(fresh):
        index.add_with_ids(vectors[fresh], fresh.astype(np.int64))
    _save(folder, index)


def _clear_tail(lists: Any, number: int, size: int) -> None:
    """FAISS leaves a freed place's bits in its block, and would merge the next code with them."""
    full, used = divmod(size, lists.n_per_block)
    codes = faiss.rev_swig_ptr(lists.get_codes(number), (full + 1) * lists.block_size)
    blank = np.zeros(lists.packer.code_size, np.uint8)
    for place in range(used, lists.n_per_block):
        lists.packer.pack_1(blank, place, codes[None, -lists.block_size :])


def _shrink_centroids(index: Any) -> None:
    """Each question reads all of them, so they are kept at a quarter of their size."""
    whole, small = index.quantizer, faiss.index_factory(index.d, "SQ8", _METRIC)
    small.train(centroids := whole.reconstruct_n())
    small.add(centroids)
    index.quantizer, whole.thisown = small, True  # The index now frees the one, and we the other.


class Search:
    """Finds the rows of D that have the largest inner product with a query."""

    def __init__(self, folder: Path) -> None:
        self._index, self._rows = faiss and _load(folder), np.zeros(0, np.int32)
        self._chosen, self._share = None, 1.0  # FAISS's selector of allowed rows, and their share.
        if hasattr(self._index, "nlist"):
            _shrink_centroids(self._index)

    def within(self, allowed: np.ndarray, vectors: Vectors) -> Search:
        """A search of the `allowed` rows alone. It looks further, the fewer they are."""
        if not faiss:
            return self
        narrowed, rows = copy(self), np.flatnonzero(allowed).astype(np.int32)
        if len(rows) <= EXACT_UP_TO or not hasattr(self._index, "nlist"):
            narrowed._index = faiss.index_factory(vectors.shape[1], _EXACT, _METRIC)
            narrowed._index.add(vectors[rows])
            narrowed._rows = np.append(rows, np.int32(-1))
        else:
            narrowed._chosen = faiss.IDSelectorBitmap(np.packbits(allowed, bitorder="little"))
            narrowed._share = len(rows) / len(allowed)
        return narrowed

    def on_gpu(self, vectors: Vectors) -> Search:
        """Return a search on FAISS's index for GPUs, or this one if FAISS has none."""
        if not (faiss and faiss.get_num_gpus() and hasattr(self._index, "nlist")):
            log.info("D is too large for the exact product, so FAISS searches it on the CPU.")
            return self
        log.info("D is too large for the exact product, so FAISS searches it on the GPU.")
        return _GpuSearch(self, vectors)

    def _parameters(self, k: int) -> Any:
        if not (lists := getattr(self._index, "nlist", 0)):
            return None
        probed = (
            max(_LEAST_PROBED, (lists / 2) ** 0.5 if k <= _SHALLOW else lists // 12) / self._share
        )
        return faiss.SearchParametersIVF(sel=self._chosen, nprobe=min(int(probed), lists))

    def __call__(self, queries: np.ndarray, k: int) -> np.ndarray:
        """int32 (batch, k): the facts with the largest inner product, padded with -1."""
        if not faiss:
            raise DrFactError("Searching on the CPU needs FAISS. Run `pip install faiss-cpu`.")
        faiss.omp_set_num_threads(1)  # For this thread. Callers spread questions over the cores.
        parameters = self._parameters(k)
        # One at a time: FAISS takes other code paths for a batch, with slightly other results.
        found = [self._index.search(query[None], k, params=parameters)[1] for query in queries]
        ids = np.concatenate(found).astype(np.int32)
        return self._rows[ids] if len(self._rows) else ids


class _GpuSearch(Search):
    """The same lists of facts as a CPU's search has. FAISS cannot move those 4-bit codes to a GPU,
    so the facts are encoded again, at 8 bits."""

    def __init__(self, on_cpu: Search, vectors: Vectors) -> None:
        self._on_cpu, (count, width), lists = on_cpu, vectors.shape, on_cpu._index.nlist
        twin = faiss.index_factory(width, f"IVF{lists},SQ8", _METRIC)
        twin.quantizer.add(on_cpu._index.quantizer.reconstruct_n())
        twin.train(vectors[:: max(1, count // _BLOCK)])
        self._resources, self._lock = faiss.StandardGpuResources(), Lock()
        self._index = faiss.index_cpu_to_gpu(self._resources, 0, twin)
        for first in range(0, count, _BLOCK):
            self._index.add(vectors[first : first + _BLOCK])

    def __call__(self, queries: np.ndarray, k: int) -> np.ndarray:
        if k > _MOST_ON_GPU:
            return self._on_cpu(queries, k)
        with self._lock:  # An index on a GPU takes one call at a time.
            self._index.nprobe = min(self._on_cpu._parameters(k).nprobe, _MOST_ON_GPU)
            return self._index.search(queries, k)[1].astype(np.int32)

"""The search part: D in FAISS. Search returns ids alone; the model scores them from D."""

from pathlib import Path

import faiss
import numpy as np

from drfact.progress import log

EXACT_UP_TO = 20_000

_FILE = "facts.faiss"
_POINTS_PER_LIST = 40
_BLOCK = 65_536


def recipe(facts: int, width: int) -> str:
    """FAISS's name for the index that suits a corpus."""
    if facts <= EXACT_UP_TO or width % 2:
        return "SQfp16"
    lists = min(2 ** round(np.log2(2 * facts**0.5)), facts // _POINTS_PER_LIST)
    return f"IVF{lists},PQ{width // 2}x4fs"


def write_search(folder: Path, vectors: np.ndarray) -> None:
    name = recipe(*vectors.shape)
    log.info("search: building %s", name)
    index = faiss.index_factory(vectors.shape[1], name, faiss.METRIC_INNER_PRODUCT)
    if not index.is_trained:
        size = min(len(vectors), max(index.nlist * _POINTS_PER_LIST * 2, 10_000))
        sample = np.sort(np.random.default_rng(0).choice(len(vectors), size, replace=False))
        index.train(vectors[sample].astype(np.float32))
    for first in range(0, len(vectors), _BLOCK):
        index.add(vectors[first : first + _BLOCK].astype(np.float32))
    # Through Python's file, since FAISS cannot open every path on every system.
    with (folder / _FILE).open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))


class Search:
    def __init__(self, folder: Path) -> None:
        with (folder / _FILE).open("rb") as file:
            self._index = faiss.read_index(faiss.PyCallbackIOReader(file.read))
        if hasattr(self._index, "nprobe"):
            self._index.nprobe = max(32, self._index.nlist // 12)

    def __call__(self, queries: np.ndarray, k: int) -> np.ndarray:
        """int32 (batch, k): the facts with the largest inner product, padded with -1."""
        faiss.omp_set_num_threads(1)  # For this thread. Callers spread questions over the cores.
        # One at a time: FAISS takes other code paths for a batch, with slightly other results.
        found = [self._index.search(query[None], k)[1] for query in queries]
        return np.concatenate(found).astype(np.int32)

"""The BM25 part: postings of content words, and search over them."""

from pathlib import Path

import numba
import numpy as np

from drfact.index.arrays import Ragged, load, save
from drfact.index.heap import offer, ranked
from drfact.index.mentions import Mentions, rarity

K1, B = 1.2, 0.75


def write_bm25(folder: Path, mentions: Mentions) -> None:
    """Store Lucene's BM25 weight for each term and fact."""
    from scipy import sparse

    tokens, facts = mentions.tokens, len(mentions.tokens.row_splits) - 1
    kept = mentions.content[tokens.values]
    rows = tokens.row_ids[kept]
    counts = sparse.csr_array(
        (np.ones(len(rows), np.float32), (tokens.values[kept], rows)),
        shape=(len(mentions.content), facts),
    )
    lengths, frequency = np.bincount(rows, minlength=facts), np.diff(counts.indptr)
    idf = np.log(1 + (facts - frequency + 0.5) / (frequency + 0.5))
    damping = K1 * (1 - B + B * lengths[counts.indices] / max(lengths.mean(), 1e-9))
    weights = np.repeat(idf, frequency) * counts.data / (counts.data + damping)
    Ragged(counts.indices.astype(np.int32), counts.indptr.astype(np.int64)).save(folder, "postings")
    save(folder, weights=weights.astype(np.float32))


class BM25:
    def __init__(self, folder: Path, facts: int) -> None:
        self.allowed = np.zeros(0, bool)  # The facts that may be found. Empty means all.
        self.postings, self._weights = Ragged.load(folder, "postings"), load(folder, "weights")
        self._facts = facts
        counts = self.postings.lengths
        self.rarity = np.where(counts > 0, rarity(counts, facts), np.float32(0))

    def search(self, terms: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The best facts and their scores, (batch, k), for int32 `terms` (batch, terms).

        Both `terms` and the ids are padded with -1. Ties go to the earlier fact.
        """
        return _search(terms, *self.postings, self._weights, self.allowed, self._facts, k)


@numba.njit(cache=True, nogil=True)
def _search(
    terms: np.ndarray,
    facts: np.ndarray,
    splits: np.ndarray,
    weights: np.ndarray,
    allowed: np.ndarray,
    n: int,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    ids = np.full((len(terms), k), -1, np.int32)
    scores = np.zeros((len(terms), k), np.float32)
    totals = np.zeros(n, np.float32)
    for row in range(len(terms)):
        asked = terms[row][terms[row] >= 0]
        for term in asked:
            for at in range(splits[term], splits[term + 1]):
                totals[facts[at]] += weights[at]
        size, best, best_scores = 0, ids[row], scores[row]
        for term in asked:
            for at in range(splits[term], splits[term + 1]):
                fact = facts[at]
                enters = totals[fact] > 0 and (size < k or totals[fact] >= best_scores[0])
                if enters and (not len(allowed) or allowed[fact]):
                    size = offer(best, best_scores, size, fact, totals[fact])
                totals[fact] = 0
        ranked(best, best_scores, size)
    return ids, scores

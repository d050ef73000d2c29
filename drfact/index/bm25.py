"""The BM25 part: postings of content words, and search over them."""

from pathlib import Path

import numpy as np

from drfact.compute.compiled import compiled
from drfact.index.arrays import Ragged, load, save
from drfact.index.heap import offer, ranked
from drfact.index.mentions import Mentions, rarity

K1, B = 1.2, 0.75
_BLOCK = 8192  # Facts that are scored together, so that their totals stay in the nearest cache.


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
    """The part, opened. `rarity` has each word's, and 0 for a function word."""

    def __init__(self, folder: Path, facts: int) -> None:
        self.allowed = np.zeros(0, bool)  # The facts that may be found. Empty means all.
        self.postings, self.weights = Ragged.load(folder, "postings"), load(folder, "weights")
        self._facts = facts
        counts = self.postings.lengths
        self.rarity = np.where(counts > 0, rarity(counts, facts), np.float32(0))

    def search(self, terms: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The best facts and their scores, (batch, k), for int32 `terms` (batch, terms).

        Both `terms` and the ids are padded with -1. Ties go to the earlier fact.
        """
        return _search(terms, *self.postings, self.weights, self.allowed, self._facts, k)


@compiled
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
    totals, entering = np.zeros(_BLOCK, np.float32), np.empty(_BLOCK, np.uint32)
    for row in range(len(terms) if k else 0):
        asked = terms[row][terms[row] >= 0]
        cursors, ends = splits[asked], splits[asked + 1]
        size, best, best_scores, bar = 0, ids[row], scores[row], np.float32(0)
        for first in range(0, n, _BLOCK):
            count = 0
            for term in range(len(asked)):
                at, end = np.uint64(cursors[term]), np.uint64(ends[term])
                while at < end and facts[at] < first + _BLOCK:
                    place = np.uint32(facts[at] - first)
                    before = totals[place]
                    totals[place] = after = before + weights[at]
                    if after > bar and before <= bar:
                        entering[count] = place
                        count += 1
                    at += np.uint64(1)
                cursors[term] = at
            for place in entering[:count]:
                if not len(allowed) or allowed[first + place]:
                    size = offer(best, best_scores, size, first + place, totals[place])
            totals[:] = 0
            if size == k:
                bar = best_scores[0]
        ranked(best, best_scores, size)
    return ids, scores

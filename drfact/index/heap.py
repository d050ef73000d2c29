"""Keep the best k of a stream, for compiled loops. Of equal scores the smaller id is better."""

import numpy as np

from drfact.compute.compiled import compiled, inlined


@inlined
def _worse(score: float, item: int, other_score: float, other: int) -> bool:
    return score < other_score or (score == other_score and item > other)


@compiled
def _sink(ids: np.ndarray, scores: np.ndarray, size: int, item: int, score: float) -> None:
    """Put an item in place of the root, which is the worst."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(
            scores[child + 1], ids[child + 1], scores[child], ids[child]
        ):
            child += 1
        if not _worse(scores[child], ids[child], score, item):
            break
        ids[at], scores[at] = ids[child], scores[child]
        at = child
    ids[at], scores[at] = item, score


@compiled
def offer(ids: np.ndarray, scores: np.ndarray, size: int, item: int, score: float) -> int:
    """Add an item to a heap of `size` and room for `len(ids)`. Return the new size."""
    if size == len(ids):
        if size and _worse(scores[0], ids[0], score, item):
            _sink(ids, scores, size, item, score)
        return size
    at = size
    while at > 0 and _worse(score, item, scores[(at - 1) // 2], ids[(at - 1) // 2]):
        ids[at], scores[at] = ids[(at - 1) // 2], scores[(at - 1) // 2]
        at = (at - 1) // 2
    ids[at], scores[at] = item, score
    return size + 1


@compiled
def ranked(ids: np.ndarray, scores: np.ndarray, size: int) -> None:
    """Sort a heap in place, best first."""
    for last in range(size - 1, 0, -1):
        item, score = ids[last], scores[last]
        ids[last], scores[last] = ids[0], scores[0]
        _sink(ids, scores, last, item, score)

"""Dense search and BM25 as tensor operations. Both score every fact, which a GPU does quickly."""

import numpy as np

from drfact.backends.keras import Tensor, ops
from drfact.backends.primitives import add_at, matmul, pick, rows
from drfact.index.repeats import KEPT
from drfact.layers.tensors import (
    best_places,
    count_to,
    first_present,
    flat,
    flattened,
    floats,
    ints,
    repeated,
    without,
)

_BLOCK = 128  # Facts whose best score stands for them all at first.
_POSTINGS_AT_ONCE = 8192  # For each question.
_FIXED_POINT = 2**19  # BM25 adds integers, so that the order of adding cannot change a ranking.


def inner_products(queries: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    """Score every row of a table of vectors, in float16.

    Args:
        queries: (batch, width).
        codes: int8 (rows, width).
        scales: (rows,), what scales each row of codes to unit length.

    Returns:
        float16 (batch, rows).
    """
    queries, codes = (ops.cast(x, "float16") for x in (ops.stop_gradient(queries), codes))
    return matmul(queries, ops.transpose(codes)) * ops.cast(scales, "float16")


def bm25_scores(
    starts: Tensor, lengths: Tensor, facts: Tensor, weights: Tensor, count: int
) -> Tensor:
    """Add up the postings of each question's terms.

    Args:
        starts: (batch, terms), where each term's postings begin.
        lengths: (batch, terms), how many it has.
        facts: (postings,), the fact of each posting.
        weights: (postings,), its BM25 weight.
        count: the number of facts.

    Returns:
        float32 (batch, count), in proportion to BM25. A fact with none of the terms has -inf.
    """
    batch, limits = ops.shape(starts)[0], ops.cumsum(lengths, axis=1)
    shifts, totals = starts - (limits - lengths), limits[:, -1:]

    def add_more(done: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        steps = done + count_to(min(_POSTINGS_AT_ONCE, count))[None]
        terms = ops.sum(ints(steps[:, :, None] >= limits[:, None, :-1]), axis=2)
        real = steps < totals
        places = ops.where(real, steps + pick(shifts, terms), 0)
        values = ints(rows(weights, places) * _FIXED_POINT + 1) * ints(real)
        # Padding adds 0, and to many facts, since a GPU would queue the additions to one.
        targets = flattened(ops.where(real, ints(rows(facts, places)), steps - done), count)
        return done + steps.shape[1], add_at(scores, flat(targets), flat(values))

    start = ops.zeros((), "int32"), ops.zeros((batch * count,), "int32")
    _, scores = ops.while_loop(lambda done, _: done < ops.max(totals), add_more, start)
    scores = ops.reshape(scores, (batch, count))
    return ops.where(scores > 0, floats(scores), -np.inf)


def best_rows(scores: Tensor, k: int) -> Tensor:
    """Find the `k` best columns of `scores` (batch, rows), best first, padded with -1.

    The best k lie in the k blocks with the best maxima, so only those blocks are sorted. Ties go
    to the earlier column, and a score of -inf is never chosen.
    """
    count = scores.shape[1]
    block_count = -(-max(count, k) // _BLOCK)
    padding = (0, 0), (0, block_count * _BLOCK - count)
    blocks = ops.reshape(
        ops.pad(scores, padding, constant_values=-np.inf), (-1, block_count, _BLOCK)
    )
    chosen = ops.sort(best_places(floats(ops.max(blocks, axis=2)), k), axis=1)
    inside = ops.reshape(pick(blocks, chosen), (-1, min(k, block_count) * _BLOCK))
    values, places = ops.top_k(floats(inside), k)
    return without(pick(chosen, places // _BLOCK) * _BLOCK + places % _BLOCK, values == -np.inf)


def best_facts(scores: Tensor, k: int, originals: Tensor) -> Tensor:
    """Do as `best_rows`, but keep copies of one text from crowding out the other facts.

    Only the first `KEPT` copies stay. If further ones filled a third of a row, the search goes on
    until the row is full again, as `drfact.index.repeats` does on the host.

    Args:
        scores: (batch, facts).
        k: how many facts to return.
        originals: (facts,), the first fact with the same text, or -1 for a text that is alone.
    """
    originals = ints(originals)

    def thin(ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the ids without surplus copies, and the text of the last of those, or -2."""
        texts = without(rows(originals, ops.maximum(ids, 0)), ids < 0)
        surplus = repeated(texts, KEPT) & (texts >= 0)
        last = best_places(floats(surplus) * floats(1 + count_to(ids.shape[1])), 1)
        return without(ids, surplus), pick(ops.where(surplus, texts, -2), last)

    def next_page(kept: Tensor, last: Tensor, text: Tensor, going: Tensor) -> tuple[Tensor, ...]:
        bar = pick(scores, ops.maximum(last, 0))
        later = (scores < bar) | (ops.equal(scores, bar) & (count_to(scores.shape[1]) > last))
        page = best_rows(ops.where(going & later & (originals != text), scores, -np.inf), k)
        merged, crowding = thin(ops.concatenate([kept, page], axis=1))
        kept = ops.where(going, first_present(merged, k), kept)
        going = going & (kept[:, -1:] < 0) & (page[:, -1:] >= 0)
        return kept, page[:, -1:], ops.where(crowding >= 0, crowding, text), going

    found = best_rows(scores, k)
    kept, text = thin(found)
    flooded = 3 * ops.sum(ints(kept != found), axis=1, keepdims=True) > k
    state = kept, found[:, -1:], text, flooded & (found[:, -1:] >= 0)
    return ops.while_loop(lambda *state: ops.any(state[-1]), next_page, state)[0]

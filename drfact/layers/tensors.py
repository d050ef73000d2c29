"""Small functions of tensors that work alike on TensorFlow, XLA, JAX and ONNX Runtime."""

from collections.abc import Callable

import numpy as np

from drfact.backends.keras import Tensor, ops
from drfact.backends.primitives import fixed_shapes, pick, rows, shaped_like, size

ABSENT = -1e4  # The log-weight of padding.

_NO_KEY = -(2**31)


def floats(x: Tensor) -> Tensor:
    """Cast to float32."""
    return ops.cast(x, "float32")


def ints(x: Tensor) -> Tensor:
    """Cast to int32."""
    return ops.cast(x, "int32")


def flat(x: Tensor) -> Tensor:
    """Reshape to a vector."""
    return x if len(x.shape) == 1 else ops.reshape(x, (-1,))


def reshaped(x: Tensor, shape: tuple[Tensor, ...]) -> Tensor:
    """Reshape. If only one size is unknown beforehand, the graph need not compute it."""
    known = [own if isinstance(own, int) else -1 for own in shape]
    return ops.reshape(x, known if known.count(-1) == 1 else shape)


def count_to(count: Tensor) -> Tensor:
    """Return the int32 numbers from 0 to `count - 1`."""
    if isinstance(count, int) and not fixed_shapes():
        return ops.convert_to_tensor(np.arange(count, dtype=np.int32))
    return ops.arange(count, dtype="int32")


def unit(x: Tensor) -> Tensor:
    """Scale to length 1 along the last axis."""
    return x * ops.rsqrt(ops.sum(x * x, axis=-1, keepdims=True) + 1e-12)


def mask_of(ids: Tensor) -> Tensor:
    """Return a float32 mask that is 0 where an id is -1."""
    return floats(ids >= 0)


def masked(log_weights: Tensor, mask: Tensor) -> Tensor:
    """Set the log-weights to `ABSENT` where the float32 `mask` is 0."""
    return log_weights * mask + (1.0 - mask) * ABSENT


def normalised(log_weights: Tensor, mask: Tensor) -> Tensor:
    """Shift log-weights so that those which `mask` keeps weigh 1 in all, along the last axis."""
    return masked(ops.log_softmax(masked(log_weights, mask)), mask)


def lookup(table: Tensor, places: Tensor) -> Tensor:
    """Take single numbers out of a table of any shape.

    Args:
        table: the numbers.
        places: int32, of any shape. Each counts through the flattened table.
    """
    if len(places.shape) < 3:
        return rows(flat(table), places)
    return shaped_like(rows(flat(table), flat(places)), places)  # Quicker on ONNX Runtime.


def flattened(places: Tensor, row_length: Tensor) -> Tensor:
    """Turn places (batch, count) within rows of `row_length` into places for `lookup`."""
    if places.shape[0] == 1:
        return places
    return places + ops.expand_dims(count_to(ops.shape(places)[0]) * row_length, 1)


def pooled(reduce: Callable[..., Tensor], values: Tensor, places: Tensor, like: Tensor) -> Tensor:
    """Combine the values that share a place. It is the reverse of `lookup`.

    Args:
        reduce: `ops.segment_sum`, `ops.segment_max` or `ops.segment_min`.
        values: the numbers.
        places: int32, in the shape of `values`. Each counts through the flattened result.
        like: a tensor in the shape of the result.
    """
    return shaped_like(reduce(flat(values), flat(places), num_segments=size(like)), like)


def best_places(scores: Tensor, count: int | None = None) -> Tensor:
    """Find the largest scores of each row, largest first. Ties go to the earlier place.

    Args:
        scores: (batch, items).
        count: the most places to return. By default, all of them.
    """
    items = ops.shape(scores)[1]
    if count is not None:
        known = isinstance(items, int) and isinstance(count, int)
        items = min(count, items) if known else ops.minimum(count, items)
    return ops.top_k(ops.stop_gradient(scores), items)[1]


def first_present(ids: Tensor, count: int) -> Tensor:
    """Close the gaps in each row of `ids` (batch, at least count), and keep its first `count`."""
    return pick(ids, ops.top_k(mask_of(ids), count)[1])


def unsorted(values: Tensor, order: Tensor) -> Tensor:
    """Undo `pick(x, order)`, where each row of `order` (batch, items) has every place once."""
    return pooled(ops.segment_sum, values, flattened(order, ops.shape(order)[1]), order)


def _gaps(keys: Tensor, back: int) -> tuple[Tensor, Tensor]:
    """Sort int32 keys. Return the order, and each sorted key less the one `back` places before."""
    ranked, order = ops.top_k(keys, ops.shape(keys)[1])
    before = ops.pad(ranked, ((0, 0), (back, 0)), constant_values=_NO_KEY)[:, :-back]
    return order, ranked - before


def repeated(keys: Tensor, times: int = 1) -> Tensor:
    """Mark each of the int32 `keys` (batch, items) that its row has had `times` times before."""
    order, gaps = _gaps(keys, times)
    return ops.equal(unsorted(gaps, order), 0)


def numbered(keys: Tensor) -> Tensor:
    """Replace the int32 `keys` (batch, items) by places for `lookup`, equal where a row's are."""
    order, gaps = _gaps(keys, 1)
    numbers = ops.cumsum(ints(ops.cast(gaps, "bool")), axis=1) - 1
    return flattened(unsorted(numbers, order), ops.shape(keys)[1])


def among(ids: Tensor, others: Tensor) -> Tensor:
    """Mark each of `ids` (batch, items) that is in the same row of `others` (batch, few)."""
    if others.shape[1] == 1:
        return ops.equal(ids, others)
    return ops.max(floats(ops.equal(ops.expand_dims(ids, 1), ops.expand_dims(others, 2))), 1) > 0


def without(ids: Tensor, dropped: Tensor) -> Tensor:
    """Replace with -1 the ids that the boolean `dropped` marks."""
    return ops.where(dropped, -1, ids)


def distinct(ids: Tensor, hidden: Tensor) -> Tensor:
    """Replace with -1 each repeat in a row of `ids`, and each id in that row of `hidden`."""
    return without(ids, repeated(ids) | among(ids, hidden))


def cross_entropy(log_weights: Tensor, ids: Tensor, right: Tensor) -> Tensor:
    """Compute the batch's mean of minus the log of the weight that falls on right items.

    One right item is enough, since labels are distant. A row that has none counts as 0.

    Args:
        log_weights: (batch, items). They need not be normalised.
        ids: int32 (batch, items), padded with -1.
        right: int32 (batch, labels), the right ids, padded with -1.
    """
    present = mask_of(ids)
    return masked_cross_entropy(log_weights, present, floats(among(ids, right)) * present)


def masked_cross_entropy(log_weights: Tensor, present: Tensor, is_right: Tensor) -> Tensor:
    """Do as `cross_entropy`, from float32 masks (batch, items) of the real and the right items."""
    on_right = ops.logsumexp(masked(normalised(log_weights, present), is_right), axis=-1)
    return -ops.mean(on_right * ops.max(is_right, axis=-1))

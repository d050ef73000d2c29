"""The few operations that are spelled out for each of Keras's back ends.

`keras.ops` lacks some of them. For the others it adds steps on TensorFlow, for cases that never
arise here, and an exported graph would pay for those on every question.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from drfact.backends.keras import ON_TENSORFLOW, Tensor, keras, ops

if ON_TENSORFLOW:
    import tensorflow as tf
else:
    import jax

_ALIGNMENT = 64  # What TensorFlow asks of memory that it shares.


def fixed_shapes() -> bool:
    """Tell whether every shape must be known beforehand, as on JAX and under XLA.

    There, a lookup outside its table gives some other row, and a segment below 0 is ignored.
    """
    return not ON_TENSORFLOW or tf.__internal__.get_enclosing_xla_context() is not None


def rows(table: Tensor, ids: Tensor) -> Tensor:
    """Return `table[ids]`, for ids that are not negative."""
    if ON_TENSORFLOW:
        return tf.gather(table, ids)
    return jax.numpy.take(ops.convert_to_tensor(table), ids, axis=0, mode="clip")


def pick(x: Tensor, places: Tensor) -> Tensor:
    """Return `x[b, places[b]]` for each row `b` of the batch. `places` is (batch, count)."""
    return tf.gather(x, places, batch_dims=1) if ON_TENSORFLOW else jax.vmap(rows)(x, places)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Multiply two matrices, or stacks of them, of one type."""
    return tf.matmul(left, right) if ON_TENSORFLOW else ops.matmul(left, right)


def quotient(x: Tensor, divisor: Tensor) -> Tensor:
    """Return `x // divisor`. Only under `fixed_shapes` may `x` be negative."""
    return x // divisor if fixed_shapes() or isinstance(x, int) else tf.truncatediv(x, divisor)


def size(x: Tensor) -> Tensor:
    """Count the numbers in `x`. The count is a Python integer if the shape is known."""
    return tf.size(x) if None in tuple(x.shape) else math.prod(x.shape)


def shaped_like(x: Tensor, other: Tensor) -> Tensor:
    """Reshape `x` to the shape of `other`."""
    sizes = tuple(other.shape)
    if sizes.count(None) > 1:
        return tf.reshape(x, tf.shape(other))
    return ops.reshape(x, [-1 if own is None else own for own in sizes])


def compressed(values: Tensor, mask: Tensor) -> Tensor:
    """Keep the values of a vector at which a boolean mask is true.

    Under `fixed_shapes` the result is as long as the vector, and ends in zeros.
    """
    if not fixed_shapes():
        return tf.dynamic_partition(values, tf.cast(mask, tf.int32), 2)[1]
    ranks = ops.where(mask, ops.cumsum(ops.cast(mask, "int32")) - 1, -1)
    return ops.segment_sum(values, ranks, size(mask))


def add_at(totals: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """Return the vector `totals` with `values` added at `places`. XLA does that in place."""
    if ON_TENSORFLOW:
        return tf.tensor_scatter_nd_add(totals, places[:, None], values)
    return totals.at[places].add(values)


def as_tensor(array: np.ndarray) -> Tensor:
    """Put an array on the device. On TensorFlow's CPU the tensor shares the array's memory."""
    if not ON_TENSORFLOW:
        return jax.numpy.asarray(array)
    shareable = array.size > 1 and array.flags.carray and array.ctypes.data % _ALIGNMENT == 0
    if shareable and array.dtype != bool:
        return tf.identity(tf.experimental.dlpack.from_dlpack(array.__dlpack__()))
    return tf.constant(array)


def on_host(
    function: Callable[[np.ndarray], Sequence[np.ndarray]],
    argument: Tensor,
    results: Sequence[tuple[tuple[Any, ...], str]],
) -> Sequence[Tensor]:
    """Call a NumPy function from inside a graph. No gradient flows through it.

    Args:
        function: takes one array, and returns several.
        argument: the tensor to pass to it.
        results: the shape and type of each result. Only TensorFlow takes None for a size.
    """
    argument = ops.stop_gradient(argument)
    if not ON_TENSORFLOW:
        specs = [jax.ShapeDtypeStruct(*result) for result in results]
        return jax.pure_callback(lambda x: list(function(np.asarray(x))), specs, argument)
    found = tf.numpy_function(function, [argument], [dtype for _, dtype in results], stateful=False)
    found = found if isinstance(found, list) else [found]
    return [tf.ensure_shape(x, shape) for x, (shape, _) in zip(found, results, strict=True)]


def compiled_whole(
    function: Callable[..., Any], weights: Sequence[Any] = (), *, xla: bool = True
) -> Callable[..., Any]:
    """Compile a function of tensors. XLA compiles it anew for each set of shapes.

    Args:
        function: takes and returns tensors, or lists and dictionaries of them.
        weights: the Keras variables that it reads. Each call sees their present values.
        xla: false for a function that uses `on_host`, which TensorFlow's XLA cannot.
    """
    if ON_TENSORFLOW:
        return tf.function(function, jit_compile=xla, autograph=False, reduce_retracing=not xla)

    @jax.jit
    def stateless(values: list[Tensor], *arguments: Any) -> Any:
        with keras.StatelessScope(list(zip(weights, values, strict=True))):
            return function(*arguments)

    return lambda *arguments: stateless([weight.value for weight in weights], *arguments)

"""Small layers and functions that the stages of both presets are made of."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from drfact.backends.keras import keras, matmul, ops, rows
from drfact.encoding.transformer import Tensor, dense
from drfact.model import ABSENT

Tensors = dict[str, Tensor]


def masked(log_weights: Tensor, mask: Tensor) -> Tensor:
    return log_weights * mask + (1.0 - mask) * ABSENT


def normalised(log_weights: Tensor, mask: Tensor) -> Tensor:
    """Log-weights whose weights sum to 1 along the last axis."""
    return masked(ops.log_softmax(masked(log_weights, mask)), mask)


def lookup(table: Tensor, places: Tensor) -> Tensor:
    """Single numbers of `table`, by their places when it is flattened."""
    return rows(ops.reshape(table, (-1,)), places)


def pooled(reduce: Any, values: Tensor, places: Tensor, like: Tensor) -> Tensor:
    """Reduce `values` into the shape of `like`, by their places when that is flattened."""
    flat = ops.reshape(values, (-1,)), ops.reshape(places, (-1,))
    return ops.reshape(reduce(*flat, num_segments=ops.size(like)), ops.shape(like))


def floats(x: Tensor) -> Tensor:
    return ops.cast(x, "float32")


class Mlp(keras.layers.Layer):
    """One hidden layer. It starts at zero, so that an untrained model has only its priors."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.inner, self.outer = dense(inputs, hidden, "he_normal"), dense(hidden, outputs)
        self.built = True

    def call(self, x: Tensor, shift: Tensor = 0.0) -> Tensor:
        hidden = ops.relu(matmul(x, self.inner.kernel) + (self.inner.bias + shift))
        return matmul(hidden, self.outer.kernel) + self.outer.bias


class Scorer(keras.layers.Layer):
    """Named features to one score: a linear term that starts at priors, plus a network.

    Call it with features (batch, items, len(names)) and the question's context (batch, hidden).
    """

    def __init__(self, names: Sequence[str], priors: Mapping[str, float], hidden: int) -> None:
        super().__init__()
        start = np.zeros((len(names), 1), np.float32)
        for name, value in priors.items():
            start[names.index(name)] = value
        # Kept at a quarter of their size, which makes them learn four times as fast.
        self.linear = self.add_weight(shape=start.shape, initializer="zeros")
        self.linear.assign(start / 4)
        self.network, self.conditioner = Mlp(len(names), hidden, 1), dense(hidden, hidden)
        self.network.outer.bias.trainable = False  # It would add the same to every score.
        self.built = True

    def call(self, features: Tensor, context: Tensor) -> Tensor:
        change = self.network(features, ops.expand_dims(self.conditioner(context), 1))
        return ops.squeeze(matmul(features, self.linear * 4.0) + change, -1)

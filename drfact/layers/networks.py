"""The small networks that the scorers are made of."""

from collections.abc import Mapping, Sequence

import numpy as np

from drfact.backends.keras import Tensor, keras, ops
from drfact.backends.primitives import matmul
from drfact.encoding.transformer import dense


class Mlp(keras.layers.Layer):
    """A network of one hidden layer.

    Its output starts at zero, so that an untrained model has only its priors.
    """

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.inner, self.outer = dense(inputs, hidden, "he_normal"), dense(hidden, outputs)
        self.built = True

    def call(self, x: Tensor, shift: Tensor = 0.0) -> Tensor:
        """Map (..., inputs) to (..., outputs). `shift` is added to the hidden layer's bias."""
        hidden = ops.relu(matmul(x, self.inner.kernel) + (self.inner.bias + shift))
        return matmul(hidden, self.outer.kernel) + self.outer.bias


class FeatureScorer(keras.layers.Layer):
    """Turns named features into one score: a linear term that starts at priors, plus a network.

    Args:
        names: of the features, in the order of their columns.
        priors: the first linear weight of some of them. The others start at 0.
        hidden: the width of the network, and of the question's context.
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
        """Map features (batch, items, names) and a context (batch, hidden) to (batch, items)."""
        change = self.network(features, ops.expand_dims(self.conditioner(context), 1))
        return ops.squeeze(matmul(features, self.linear * 4.0) + change, -1)

"""Two layers of one's own for the `default` preset. docs/extending.md states the contract.

drfact train --index DIR --data FILE --out MODEL --layers examples/layers.py
drfact ask QUESTION --index DIR --model MODEL --layers examples/layers.py
"""

from typing import Any

import keras
from keras import ops

from drfact.layers import ModelConfig, lookup, masked, normalised, pooled

Tensor = Any


class Follow(keras.layers.Layer):
    """A follower inherits its source's weight, times its likeness to a learned turn of q."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.turn = self.add_weight(shape=(width, width), initializer="identity")
        self.built = True

    def call(
        self, vector: Tensor, source_weights: Tensor, facts: Tensor, mask: Tensor, **_: Tensor
    ) -> dict[str, Tensor]:
        aim = ops.matmul(vector, self.turn)
        likeness = ops.sum(facts * aim[:, None, None, :], axis=-1)
        weights = masked(source_weights[:, :, None] + 5.0 * (likeness - 1.0), mask)
        return {"log_weights": ops.reshape(weights, (ops.shape(mask)[0], -1))}


class ReadOut(keras.layers.Layer):
    """A concept gets the summed weight of its chains, less a learned penalty if it was asked."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.penalty = self.add_weight(shape=(), initializer="ones")
        self.built = True

    def call(
        self,
        log_weights: Tensor,
        paths: Tensor,
        slots: Tensor,
        mask: Tensor,
        features: Tensor,
        concept_mask: Tensor,
        **_: Tensor,
    ) -> dict[str, Tensor]:
        asked = features[:, :, 0]  # The first of drfact.layers.PAIR_FEATURES.
        parts = normalised(lookup(log_weights, paths) - self.penalty * asked, mask)
        totals = pooled(ops.segment_sum, ops.exp(parts), slots, concept_mask)
        return {"scores": masked(ops.log(totals + 1e-30), concept_mask), "pair_scores": parts}

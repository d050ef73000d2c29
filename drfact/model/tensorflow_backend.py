"""The back end that trains: TensorFlow, with each stage after the encoder compiled by XLA."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from drfact.encoding.framework import tf
from drfact.encoding.trainable import TrainableEncoder
from drfact.encoding.transformer import Tensor
from drfact.index.arrays import Ragged
from drfact.model.blocks import Tensors
from drfact.model.network import DrFactModel


class TensorFlowBackend:
    """Under a `tf.GradientTape`, a driver's whole run on this back end is differentiable."""

    def __init__(
        self, network: DrFactModel, links: Ragged, *, compiled: bool = True, mixed: bool = False
    ) -> None:
        self.network, self.fixed_shapes = network, compiled
        self.encode = TrainableEncoder(network.encoder, mixed=mixed)
        self._stages: dict[tuple[str, int], Any] = {}
        # S shares the index's memory. One more row, which is empty, stands for padding.
        values = links.values
        shared = tf.experimental.dlpack.from_dlpack(values.__dlpack__()) if len(values) else values
        splits = np.append(links.row_splits, links.row_splits[-1])
        self.links = tf.RaggedTensor.from_row_splits(shared, splits, validate=False)
        self._empty_row = len(splits) - 2

    def run(self, stage: str, hop: int = 0, /, **inputs: Tensor) -> Tensors:
        if (stage, hop) not in self._stages:
            function = self.network.stage(stage, hop)
            if self.fixed_shapes:
                function = tf.function(function, jit_compile=True, autograph=False)
            self._stages[stage, hop] = function
        tensors = {name: tf.convert_to_tensor(value) for name, value in inputs.items()}
        return dict(self._stages[stage, hop](**tensors))

    def followers(self, facts: np.ndarray) -> Ragged:
        rows = tf.gather(self.links, np.where(facts < 0, self._empty_row, facts))
        return Ragged(rows.values.numpy(), rows.row_splits.numpy())

    def pick(self, x: Tensor, places: np.ndarray) -> Tensor:
        return tf.gather(x, places, batch_dims=1)

    def join(self, xs: Sequence[Tensor]) -> Tensor:
        return tf.concat(list(xs), axis=1)

"""The back end for training and for a GPU: TensorFlow, with the stages compiled by XLA."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from drfact.backends.tensorflow import tf
from drfact.encoding.trainable import TrainableEncoder
from drfact.encoding.transformer import Tensor
from drfact.index.arrays import Ragged
from drfact.index.codes import ALIGNMENT
from drfact.model.blocks import Tensors
from drfact.model.network import DrFactModel


class TensorFlowBackend:
    """Under a `tf.GradientTape`, a driver's whole run on this back end is differentiable.

    Args:
        compiled: run each stage as a graph of fixed shapes, through XLA if `xla`.
    """

    def __init__(
        self,
        network: DrFactModel,
        links: Ragged,
        *,
        compiled: bool = True,
        xla: bool = True,
        mixed: bool = False,
    ) -> None:
        self.network, self.fixed_shapes, self._xla = network, compiled, xla
        self.encode = TrainableEncoder(network.encoder, mixed=mixed)
        self._stages: dict[tuple[str, int], Any] = {}
        # S shares the index's memory. One more row, which is empty, stands for padding.
        splits = np.append(links.row_splits, links.row_splits[-1])
        with tf.device("CPU"):
            self.links = tf.RaggedTensor.from_row_splits(
                as_tensor(links.values), splits, validate=False
            )
        self._empty_row = len(splits) - 2

    def run(self, stage: str, hop: int = 0, /, **inputs: Tensor) -> Tensors:
        if (stage, hop) not in self._stages:
            call = self.network.stage(stage, hop)

            def function(learned: Tensors, fixed: Tensors) -> Tensors:
                # Else a compiled stage works out gradients for the index's rows too.
                return dict(call(**learned, **{k: tf.stop_gradient(v) for k, v in fixed.items()}))

            compile_ = tf.function(jit_compile=self._xla, autograph=False)
            self._stages[stage, hop] = compile_(function) if self.fixed_shapes else function
        fixed = {k: as_tensor(v) for k, v in inputs.items() if isinstance(v, np.ndarray)}
        return self._stages[stage, hop]({k: v for k, v in inputs.items() if k not in fixed}, fixed)

    def followers(self, facts: np.ndarray) -> Ragged:
        with tf.device("CPU"):  # Else all of S would be copied to a GPU for each hop.
            rows = tf.gather(self.links, np.where(facts < 0, self._empty_row, facts))
        return Ragged(rows.values.numpy(), rows.row_splits.numpy())

    def pick(self, x: Tensor, places: np.ndarray) -> Tensor:
        return _picked(x, tf.constant(places))

    def join(self, xs: Sequence[Tensor]) -> Tensor:
        return tf.concat(list(xs), axis=1)


@tf.function(jit_compile=True, autograph=False)
def _picked(x: Tensor, places: Tensor) -> Tensor:
    return tf.gather(x, places, batch_dims=1)


def as_tensor(array: Any) -> Tensor:
    """A tensor over the array's own memory, if that is laid out as TensorFlow needs."""
    if not isinstance(array, np.ndarray):
        return array
    if array.size and array.flags.carray and array.ctypes.data % ALIGNMENT == 0:
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.constant(array)

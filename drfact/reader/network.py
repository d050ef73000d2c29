"""The reader's transformer in Keras: the published checkpoint, an adapter, and the span head."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors

from drfact.encoding.checkpoint import WEIGHTS, Checkpoint
from drfact.encoding.framework import keras, ops
from drfact.encoding.transformer import Block, Tensor, Transformer, dense

RANK = 16

# A block's four products, each by its name and the places of its layers in `Block.parts`.
_PRODUCTS = {"attention": (0, 1, 2), "mix": (3,), "widen": (5,), "narrow": (6,)}


class AdaptedBlock(Block):
    """A block that adds `x @ down @ up` to each of its products, as LoRA does. `up` starts at 0."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.down, self.up = {}, {}
        for name, places in _PRODUCTS.items():
            inputs, outputs = self.parts[places[0]].kernel.shape
            self.down[name] = self.add_weight((inputs, RANK), "lecun_normal")
            self.up[name] = self.add_weight((RANK, outputs * len(places)), "zeros")

    def _project(self, x: Tensor, *layers: Any) -> Tensor:
        name = next(
            name for name, places in _PRODUCTS.items() if self.parts[places[0]] is layers[0]
        )
        change = ops.matmul(ops.matmul(x, self.down[name]), self.up[name])
        return super()._project(x, *layers) + change


class SpanNetwork(keras.layers.Layer):
    """Scores each token as the start of the answer and as its end.

    Args:
        adapter: arrays named as by `adapter_weights`, or none for the published checkpoint.
        learning: keep the adapter apart, so that it can be trained. Otherwise it is added into the
            checkpoint's weights, and costs no time.
    """

    def __init__(
        self, checkpoint: Checkpoint, adapter: Mapping[str, np.ndarray], *, learning: bool = False
    ) -> None:
        super().__init__()
        self.transformer = Transformer(checkpoint, AdaptedBlock if learning else Block)
        self.head = dense(checkpoint.width, 2)
        self.built = True
        with safetensors.safe_open(checkpoint.folder / WEIGHTS, "numpy") as published:
            self.head.kernel.assign(published.get_tensor("qa_outputs.weight").T)
            self.head.bias.assign(published.get_tensor("qa_outputs.bias"))
        arrays = {name: array.astype(np.float32) for name, array in adapter.items()}
        if arrays and learning:
            for name, variable in self.adapter_weights().items():
                variable.assign(arrays[name])
        elif arrays:
            self._merge(arrays)

    def call(self, tokens: Tensor, attend: Tensor) -> dict[str, Tensor]:
        """From a padded batch (batch, tokens) to `logits` (batch, tokens, 2)."""
        logits = self.head(self.transformer.states(tokens, attend))
        return {"logits": ops.reshape(logits, (-1, ops.shape(tokens)[1], 2))}

    def adapter_weights(self) -> dict[str, Any]:
        """All that training changes, by name."""
        return {
            f"{number}.{name}.{side}": getattr(block, side)[name]
            for number, block in enumerate(self.transformer.blocks)
            for name in _PRODUCTS
            for side in ("down", "up")
        }

    def _merge(self, adapter: Mapping[str, np.ndarray]) -> None:
        for number, block in enumerate(self.transformer.blocks):
            for name, places in _PRODUCTS.items():
                change = adapter[f"{number}.{name}.down"] @ adapter[f"{number}.{name}.up"]
                for place, own in zip(places, np.split(change, len(places), axis=1), strict=True):
                    block.parts[place].kernel.assign_add(own)

"""The reader's transformer in Keras: the published checkpoint, an adapter, and the span head."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors

from drfact.backends.keras import Tensor, keras, ops
from drfact.backends.primitives import fixed_shapes, rows
from drfact.encoding.checkpoint import WEIGHTS, Checkpoint
from drfact.encoding.transformer import Block, Transformer, dense

RANK = 16
SKIMMING_BLOCKS, SHORTLIST = 3, 80

_SKIMMING = "skimming_head"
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

    The first `SKIMMING_BLOCKS` read all tokens, and a head of their own scores them. The later
    blocks read only the question and the `SHORTLIST` best tokens, which is a quarter quicker.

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
        self.head, self.skimming_head = dense(checkpoint.width, 2), dense(checkpoint.width, 2)
        self.built = True
        with safetensors.safe_open(checkpoint.folder / WEIGHTS, "numpy") as published:
            self.head.kernel.assign(published.get_tensor("qa_outputs.weight").T)
            self.head.bias.assign(published.get_tensor("qa_outputs.bias"))
        self.skimming_head.kernel.assign(
            adapter.get(_SKIMMING, self.head.kernel.numpy()).astype("f")
        )
        arrays = {name: array.astype(np.float32) for name, array in adapter.items()}
        if arrays and learning:
            for name, variable in self.adapter_weights().items():
                variable.assign(arrays[name])
        elif arrays:
            self._merge(arrays)

    def call(self, tokens: Tensor, attend: Tensor, fixed: Tensor) -> dict[str, Tensor]:
        """Read a padded batch.

        Args:
            tokens, attend: (batch, tokens), as the transformer takes them.
            fixed: (batch, tokens), 1 for the tokens that every block reads.

        Returns:
            `skimmed` (batch, tokens, 2), the first scores; `kept` (batch, kept), the places of
            the tokens that were read to the end, with 0 in `read` where a row has fewer; and
            their `logits` (batch, kept, 2) and last `states` (batch, kept, width).
        """
        (batch, length), blocks = ops.shape(tokens), self.transformer.blocks
        x, bias = self.transformer.embed(tokens, attend)
        for block in blocks[:SKIMMING_BLOCKS]:
            x = block(x, bias)
        skimmed = ops.reshape(self.skimming_head(x), (batch, length, 2))
        chances = ops.softmax(skimmed + (attend - fixed - 1)[:, :, None] * 1e4, axis=1)
        priority = ops.sum(chances, axis=2) + 3 * fixed + (attend - 1)
        counts = ops.minimum(ops.sum(fixed, axis=1) + SHORTLIST, ops.sum(attend, axis=1))
        # XLA must know all shapes beforehand, so there the other tokens are only masked.
        room = ops.cast(ops.max(counts), "int32") if not fixed_shapes() else length
        kept = ops.top_k(priority, room)[1]
        read = ops.clip(
            counts[:, None] - ops.cast(ops.arange(room, dtype="int32"), "float32"), 0, 1
        )
        x = rows(x, ops.reshape(kept + ops.arange(batch, dtype="int32")[:, None] * length, (-1,)))
        bias = ops.reshape((read - 1) * 1e4, (batch, 1, 1, -1))
        for block in blocks[SKIMMING_BLOCKS:]:
            x = block(x, bias)
        logits = ops.reshape(self.head(x), (batch, -1, 2))
        states = ops.reshape(x, (batch, -1, self.transformer.width))
        return {"skimmed": skimmed, "kept": kept, "read": read, "logits": logits, "states": states}

    def adapter_weights(self) -> dict[str, Any]:
        """All that training changes, by name."""
        return {_SKIMMING: self.skimming_head.kernel} | {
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

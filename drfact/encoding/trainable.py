"""The encoder as training runs it."""

from typing import Any

import numpy as np

from drfact.encoding.encoder import Tokens, pad
from drfact.encoding.framework import keras, tf
from drfact.encoding.runtime import processor_has
from drfact.encoding.transformer import Tensor, Transformer

_GROUP = 32
# A token's activations take most of a megabyte. Past twice this many tokens, they are not kept for
# the backward pass, but made again for this many at a time.
_KEPT = 3072


class TrainableEncoder:
    """`Encoder.run`, with gradients. It is one graph for all lengths, since XLA would compile
    for each and gain nothing on a CPU.

    Args:
        mixed: multiply in bfloat16, if the processor has instructions for that.
    """

    def __init__(self, transformer: Transformer, *, mixed: bool = False) -> None:
        fast = mixed and processor_has("avx512bf16", "amx-bf16")
        for block in transformer.blocks:
            block.products = "bfloat16" if fast else "float32"
        kinds = {"tokens": "int32", "attend": "float32", "picks": "int32", "segments": "int32"}
        signature = {name: tf.TensorSpec([None, None], kind) for name, kind in kinds.items()}
        self._weights = weights = transformer.trainable_variables

        # The weights are arguments, since `recompute_grad` does not see a graph's own variables.
        def call(inputs: dict[str, Tensor], values: list[Tensor]) -> tuple[Tensor, Tensor]:
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                found = transformer.call(**inputs)
            return found["vector"], found["states"]

        specs = [signature, [tf.TensorSpec(weight.shape) for weight in weights]]
        self._call = tf.function(call, specs, autograph=False)

    def __call__(
        self, tokens: Tokens, picks: np.ndarray, segments: Tokens | None = None
    ) -> dict[str, Tensor]:
        """Many texts go in groups of like length, which saves padding."""
        lengths = np.array([len(ids) for ids in tokens])
        order, size = np.argsort(lengths, kind="stable"), min(_GROUP, _KEPT // lengths.max() or 1)
        parts, values = [], [tf.convert_to_tensor(weight.value) for weight in self._weights]
        for rows in np.array_split(order, -(-len(order) // size)):
            inputs = pad([tokens[r] for r in rows], segments and [segments[r] for r in rows])
            inputs.setdefault("segments", np.zeros_like(inputs["tokens"]))

            inputs["picks"] = picks[rows].astype(np.int32)

            def run(*values: Tensor, inputs: Any = inputs) -> Tensor:
                return self._call(inputs, list(values))

            parts.append((tf.recompute_grad(run) if lengths.sum() > 2 * _KEPT else run)(*values))
        back = np.argsort(order)
        vector, states = (tf.gather(tf.concat(part, 0), back) for part in zip(*parts, strict=True))
        return {"vector": vector, "states": states}

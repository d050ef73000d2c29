"""The encoder as training runs it."""

import numpy as np

from drfact.encoding.encoder import Tokens, pad
from drfact.encoding.framework import tf
from drfact.encoding.runtime import processor_has
from drfact.encoding.transformer import Tensor, Transformer

_GROUP = 32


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
        kinds = ("int32", "float32", "int32", "int32")
        signature = [tf.TensorSpec([None, None], kind) for kind in kinds]
        self._call = tf.function(transformer.call, signature, autograph=False)

    def __call__(
        self, tokens: Tokens, picks: np.ndarray, segments: Tokens | None = None
    ) -> dict[str, Tensor]:
        """Many texts go in groups of like length, which saves padding."""
        order = np.argsort([len(ids) for ids in tokens], kind="stable")
        parts = []
        for rows in np.array_split(order, -(-len(order) // _GROUP)):
            inputs = pad([tokens[r] for r in rows], segments and [segments[r] for r in rows])
            inputs.setdefault("segments", np.zeros_like(inputs["tokens"]))
            parts.append(self._call(**inputs, picks=picks[rows]))
        back = np.argsort(order)
        return {key: tf.gather(tf.concat([p[key] for p in parts], 0), back) for key in parts[0]}

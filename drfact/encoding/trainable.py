"""The encoder on TensorFlow, for training runs whose steps are not one graph."""

from typing import Any

import numpy as np

from drfact.backends.device import has_gpu
from drfact.backends.keras import Tensor, keras
from drfact.backends.tensorflow import tf
from drfact.encoding.tokens import Tokens, pad, skipped_tokens
from drfact.encoding.transformer import Transformer

# Texts in a group, and tokens. A token's activations take most of a megabyte. Past twice this many
# tokens, they are not kept for the backward pass, but made again for this many at a time.
_ON_CPU, _ON_GPU = (32, 3072), (512, 8192)


class TrainableEncoder:
    """`Encoder.run`, with gradients. It is one graph for all lengths, since XLA would compile
    for each and gain nothing on a CPU.

    Args:
        mixed: multiply in bfloat16, if the device has instructions for that.
    """

    def __init__(self, transformer: Transformer, *, mixed: bool = False) -> None:
        self._group, self._kept = _ON_GPU if has_gpu() else _ON_CPU
        transformer.use_mixed_precision(mixed)
        kinds = {"tokens": "int32", "attend": "float32", "picks": "int32", "segments": "int32"}
        self._skips_prefix = transformer.checkpoint.settings.skips_prefix
        if self._skips_prefix:
            kinds["skipped"] = "int32"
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
        order = np.argsort(lengths, kind="stable")
        size = min(self._group, self._kept // lengths.max() or 1)
        remade = lengths.sum() > 2 * self._kept
        parts, values = [], [tf.convert_to_tensor(weight.value) for weight in self._weights]
        groups = [np.sort(rows) for rows in np.array_split(order, -(-len(order) // size))]
        for rows in groups:
            inputs = pad([tokens[r] for r in rows], segments and [segments[r] for r in rows])
            inputs.setdefault("segments", np.zeros_like(inputs["tokens"]))
            if self._skips_prefix:
                inputs["skipped"] = skipped_tokens([tokens[r] for r in rows])
            inputs["picks"] = picks[rows].astype(np.int32)

            def run(*values: Tensor, inputs: Any = inputs) -> Tensor:
                return self._call(inputs, list(values))

            parts.append((tf.recompute_grad(run) if remade else run)(*values))
        if len(parts) == 1:
            return dict(zip(("vector", "states"), parts[0], strict=True))
        back = np.argsort(np.concatenate(groups))
        vector, states = (tf.gather(tf.concat(part, 0), back) for part in zip(*parts, strict=True))
        return {"vector": vector, "states": states}

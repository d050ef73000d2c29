"""The network of one stage of the reasoner, as functions that can be trained or exported."""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import safetensors.numpy

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.backends.precision import product_type
from drfact.backends.tensorflow import tf
from drfact.got.fusion import Fusion
from drfact.got.pretrained import Pretrained
from drfact.got.t5 import T5, Drop, KeysAndValues
from drfact.layers.tensors import lookup


def _named(prefix: str, pairs: list[KeysAndValues]) -> Tensors:
    """Flatten each block's keys and values into tensors named `{prefix}_{block}_{0 or 1}`."""
    return {
        f"{prefix}_{block}_{side}": pair[side]
        for block, pair in enumerate(pairs)
        for side in (0, 1)
    }


class Network(keras.layers.Layer):
    """A T5, with a `Fusion` layer if it reads a graph or an image.

    The methods that `Decoder` calls take and return named tensors, so that each can be exported.

    Args:
        t5: the pretrained weights to start from.
        heads: the number of graph attention heads, or 0 to read no graph.
        patch_width: the width of the image encoder's features, or 0 to read no image.
    """

    def __init__(self, t5: Pretrained, heads: int, patch_width: int) -> None:
        super().__init__()
        self.t5, self.dropout = T5(t5), 0.0
        self.fusion = Fusion(self.t5.width, heads, patch_width) if heads or patch_width else None
        self.built = True

    def _drop(self, seed: Tensor) -> Drop:
        """Make dropout that depends only on the seed, so a resumed run matches an unbroken one."""
        if seed is None:
            return lambda x: x
        calls, drop = count(), tf.nn.experimental.stateless_dropout
        return lambda x: drop(x, self.dropout, seed + tf.constant([0, next(calls)]))

    def _pairs(self, prefix: str, named: Tensors) -> list[KeysAndValues]:
        """Undo `_named`, giving each decoder block's keys and values."""
        return [(named[f"{prefix}_{n}_0"], named[f"{prefix}_{n}_1"]) for n in range(self.t5.depth)]

    def encode(self, seed: Tensor = None, **inputs: Tensor) -> Tensors:
        """Run `T5.encode` and return its `states`. Dropout is applied only if there is a `seed`."""
        return {"states": self.t5.encode(**inputs, drop=self._drop(seed))}

    def fuse(self, **inputs: Tensor) -> Tensors:
        """Run `Fusion.call` and return its `states`."""
        assert self.fusion
        return {"states": self.fusion.call(**inputs)}

    def score(self, targets: Tensor, seed: Tensor = None, **inputs: Tensor) -> Tensors:
        """Compute the log-probability that the decoder gives to each target token.

        Args:
            targets: the token ids to score, (batch, tokens).
            seed: two integers that seed dropout, or None for no dropout.
            **inputs: `tokens`, `buckets`, `visible` and `attend` as for `T5.decode`, and the
                outputs of `remember`.

        Returns:
            `scores`, with shape (batch, tokens).
        """
        given = {name: inputs[name] for name in ("tokens", "buckets", "visible", "attend")}
        logits, _ = self.t5.decode(
            **given, memory=self._pairs("memory", inputs), drop=self._drop(seed)
        )
        row_starts = ops.arange(ops.shape(logits)[0], dtype="int32") * ops.shape(logits)[1]
        places = targets + ops.reshape(row_starts, ops.shape(targets))
        return {"scores": lookup(ops.log_softmax(logits), places)}

    def remember(self, states: Tensor) -> Tensors:
        """Run `T5.remember`, and return its keys and values as tensors named `memory_*`."""
        return _named("memory", self.t5.remember(states))

    def step(self, tokens: Tensor, buckets: Tensor, attend: Tensor, **cached: Tensor) -> Tensors:
        """Decode one token greedily.

        Args:
            tokens: the latest token of each text, (batch, 1).
            buckets: its relative-position buckets to all tokens so far, (1, 1, length).
            attend: (batch, input tokens), with 0 at the input's padding.
            **cached: the `memory_*` tensors from `remember`, and the `past_*` tensors from the
                previous step.

        Returns:
            The likeliest next `tokens`, (batch, 1), and the `past_*` tensors, one token longer.
        """
        memory, past = self._pairs("memory", cached), self._pairs("past", cached)
        logits, cache = self.t5.decode(tokens, buckets, ops.ones((1, 1, 1)), memory, attend, past)
        return {"tokens": tf.argmax(logits, -1, tf.int32)[:, None], **_named("past", cache)}

    def _learned(self) -> dict[str, Any]:
        """Return the weights that training changes, by the names that they are saved under."""
        fusion = enumerate(self.fusion.weights if self.fusion else [])
        named = {name: weight for name, weight in self.t5.named.items() if weight.trainable}
        return named | {f"fusion.{number}": weight for number, weight in fusion}

    def save_to(self, path: Path) -> None:
        """Write the trainable weights to a safetensors file. The frozen ones are left out."""
        path.write_bytes(safetensors.numpy.save({n: w.numpy() for n, w in self._learned().items()}))

    def load_from(self, path: Path) -> None:
        """Load the weights that `save_to` wrote."""
        stored = safetensors.numpy.load(path.read_bytes())
        for name, weight in self._learned().items():
            weight.assign(stored[name])


def on_tensorflow(network: Network, *, mixed: bool = False) -> Callable[..., Tensors]:
    """Make a function that runs the network's methods as TensorFlow graphs.

    Each graph serves inputs of any size. Gradients flow to the weights and to inputs that are
    tensors, but not to NumPy inputs.

    Args:
        network: the network to run.
        mixed: multiply T5's matrices in bfloat16, if the device has instructions for it.

    Returns:
        A function that is called as `run(method_name, **inputs)`.
    """
    network.t5.products, graphs = product_type(mixed), {}

    def traced(name: str, learned: Tensors, fixed: Tensors) -> Tensors:
        stopped = {key: tf.stop_gradient(value) for key, value in fixed.items()}
        return dict(getattr(network, name)(**learned, **stopped))

    def run(name: str, /, **inputs: Any) -> Tensors:
        learned = {key: value for key, value in inputs.items() if tf.is_tensor(value)}
        parts = learned, {key: value for key, value in inputs.items() if key not in learned}
        if (key := (name, *learned)) not in graphs:
            specs = [
                {k: tf.TensorSpec([None] * v.ndim, v.dtype) for k, v in p.items()} for p in parts
            ]
            graphs[key] = tf.function(partial(traced, name), specs, autograph=False)
        return graphs[key](*parts)

    return run

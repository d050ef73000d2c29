"""T5 in Keras.

Between layers, states are flattened to (batch * tokens, width). The weights keep the names that
they have in the pretrained checkpoint.
"""

from collections.abc import Callable

import numpy as np

from drfact.backends.keras import Tensor, keras, ops
from drfact.backends.primitives import rows
from drfact.errors import DrFactError
from drfact.got.pretrained import Pretrained

BARRED = -1e9  # Added to a score to mask it out before a softmax.

Drop = Callable[[Tensor], Tensor]
KeysAndValues = tuple[Tensor, Tensor]

_POSITION_BIAS = "block.0.layer.0.SelfAttention.relative_attention_bias"


def _kept(x: Tensor) -> Tensor:
    return x


class T5(keras.layers.Layer):
    """A T5 encoder and decoder, initialised from pretrained weights.

    The token embeddings and the output layer are frozen, because training sees few of their rows.

    Raises:
        DrFactError: if the model's feed-forward layers are neither "relu" nor "gated-gelu".
    """

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        config, stored = pretrained.config, pretrained.weights()
        self.width, self.heads, self.head_width = (
            config[name] for name in ("d_model", "num_heads", "d_kv")
        )
        self.encoder_depth = config["num_layers"]
        self.depth = config.get("num_decoder_layers") or self.encoder_depth
        self.epsilon, self.products = config.get("layer_norm_epsilon", 1e-6), "float32"
        self.gated = (kind := config.get("feed_forward_proj", "relu")) == "gated-gelu"
        if kind not in ("relu", "gated-gelu"):
            raise DrFactError(f"{pretrained.folder}: expected relu or gated-gelu; found {kind}.")
        scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        head = stored.get("lm_head.weight", stored["shared.weight"])
        # The decoder's final states are huge in the dimensions where the output layer's weights
        # are tiny. Rescaling both changes no logit, and cuts the error of int8 to a third.
        sizes = np.sqrt(np.mean(np.square(head, dtype=np.float32), axis=0))
        stored["lm_head.weight"] = head / sizes
        self.balance = sizes * (self.width**-0.5 if scaled else 1)
        self.named = {}
        for key, array in sorted(stored.items()):
            name = key.removesuffix(".weight")
            if "embed_tokens" not in name and "EncDecAttention.relative" not in name:
                value = array if name == "shared" or name.endswith(_POSITION_BIAS) else array.T
                frozen = name in ("shared", "lm_head")
                self.named[name] = self.add_weight(value.shape, "zeros", trainable=not frozen)
                self.named[name].assign(value.astype("float32"))
        self.built = True

    def _product(self, x: Tensor, name: str) -> Tensor:
        """Multiply `x` by the named matrix in the precision `self.products`, giving float32."""
        cast = (ops.cast(value, self.products) for value in (x, self.named[name]))
        return ops.cast(ops.matmul(*cast), "float32")

    def _norm(self, x: Tensor, name: str) -> Tensor:
        size = ops.sqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + self.epsilon)
        return x / size * self.named[name]

    def _by_head(self, x: Tensor, name: str, batch: Tensor) -> Tensor:
        """Project `x` by the named matrix, to (batch, heads, tokens, head_width)."""
        heads = ops.reshape(self._product(x, name), (batch, -1, self.heads, self.head_width))
        return ops.transpose(heads, (0, 2, 1, 3))

    def _keys(self, x: Tensor, name: str, batch: Tensor) -> KeysAndValues:
        """Return the keys and values that the named attention layer makes of `x`."""
        return self._by_head(x, f"{name}.k", batch), self._by_head(x, f"{name}.v", batch)

    def _attend(self, x: Tensor, name: str, seen: KeysAndValues, bias: Tensor) -> Tensor:
        keys, values = seen
        queries = self._by_head(x, f"{name}.q", ops.shape(keys)[0])
        weights = ops.softmax(ops.matmul(queries, ops.transpose(keys, (0, 1, 3, 2))) + bias)
        mixed = ops.transpose(ops.matmul(weights, values), (0, 2, 1, 3))
        return self._product(ops.reshape(mixed, (-1, self.heads * self.head_width)), f"{name}.o")

    def _feed(self, x: Tensor, layer: str) -> Tensor:
        """Apply a feed-forward sublayer, including its normalisation."""
        x, name = self._norm(x, f"{layer}.layer_norm"), f"{layer}.DenseReluDense"
        if not self.gated:
            return self._product(ops.relu(self._product(x, f"{name}.wi")), f"{name}.wo")
        gate = self._product(x, f"{name}.wi_0")
        # GELU's usual approximation, with its tanh written as a sigmoid.
        gate = gate * ops.sigmoid(gate * (1.5957691216 + 0.0713548163 * (gate * gate)))
        return self._product(gate * self._product(x, f"{name}.wi_1"), f"{name}.wo")

    def _bias(self, stack: str, buckets: Tensor, visible: Tensor) -> Tensor:
        """Return the attention bias, (batch or 1, heads, queries, keys), with masking included.

        `buckets` has the relative positions, and `visible` is 0 for hidden keys. Both broadcast to
        (batch, queries, keys).
        """
        learned = ops.transpose(
            rows(self.named[f"{stack}.{_POSITION_BIAS}"], buckets), (0, 3, 1, 2)
        )
        return learned + ops.expand_dims(1.0 - visible, 1) * BARRED

    def _embedded(self, tokens: Tensor) -> Tensor:
        return rows(self.named["shared"], ops.reshape(tokens, (-1,)))

    def encode(self, tokens: Tensor, attend: Tensor, buckets: Tensor, drop: Drop = _kept) -> Tensor:
        """Run the encoder.

        Args:
            tokens: token ids, (batch, tokens).
            attend: (batch, tokens), with 0 at padding and 1 elsewhere.
            buckets: relative-position buckets, (batch or 1, tokens, tokens).
            drop: applies dropout. The default applies none.

        Returns:
            The states, (batch, tokens, width).
        """
        x, batch = drop(self._embedded(tokens)), ops.shape(tokens)[0]
        bias = self._bias("encoder", buckets, ops.expand_dims(attend, 1))
        for block in range(self.encoder_depth):
            layer = f"encoder.block.{block}.layer"
            normed, name = self._norm(x, f"{layer}.0.layer_norm"), f"{layer}.0.SelfAttention"
            x = x + drop(self._attend(normed, name, self._keys(normed, name, batch), bias))
            x = x + drop(self._feed(x, f"{layer}.1"))
        return ops.reshape(self._norm(x, "encoder.final_layer_norm"), (batch, -1, self.width))

    def remember(self, states: Tensor) -> list[KeysAndValues]:
        """Project the encoder's states into the keys and values that the decoder attends to.

        Args:
            states: (batch, tokens, width).

        Returns:
            For each decoder block, its keys and its values, each (batch, heads, tokens,
            head_width).
        """
        flat, batch = ops.reshape(states, (-1, self.width)), ops.shape(states)[0]
        names = (f"decoder.block.{block}.layer.1.EncDecAttention" for block in range(self.depth))
        return [self._keys(flat, name, batch) for name in names]

    def decode(
        self,
        tokens: Tensor,
        buckets: Tensor,
        visible: Tensor,
        memory: list[KeysAndValues],
        attend: Tensor,
        past: list[KeysAndValues] | None = None,
        drop: Drop = _kept,
    ) -> tuple[Tensor, list[KeysAndValues]]:
        """Run the decoder over some new tokens.

        Args:
            tokens: token ids, (batch, tokens).
            buckets: relative-position buckets, (batch or 1, tokens, past tokens + tokens).
            visible: 1 where a token may attend to another and 0 elsewhere. It broadcasts to the
                shape of `buckets`.
            memory: the output of `remember`.
            attend: (batch, input tokens), with 0 at the input's padding.
            past: the cache that the previous call returned, if this one continues its text.
            drop: applies dropout. The default applies none.

        Returns:
            The logits, (batch * tokens, vocabulary), and the cache, which is `past` with these
            tokens' keys and values added.
        """
        x, batch, cache = drop(self._embedded(tokens)), ops.shape(tokens)[0], []
        bias = self._bias("decoder", buckets, visible)
        padding = ops.reshape((1.0 - attend) * BARRED, (batch, 1, 1, -1))
        for block in range(self.depth):
            layer = f"decoder.block.{block}.layer"
            normed, name = self._norm(x, f"{layer}.0.layer_norm"), f"{layer}.0.SelfAttention"
            keys, values = self._keys(normed, name, batch)
            if past:
                keys = ops.concatenate([past[block][0], keys], axis=2)
                values = ops.concatenate([past[block][1], values], axis=2)
            cache.append((keys, values))
            x = x + drop(self._attend(normed, name, (keys, values), bias))
            normed = self._norm(x, f"{layer}.1.layer_norm")
            x = x + drop(self._attend(normed, f"{layer}.1.EncDecAttention", memory[block], padding))
            x = x + drop(self._feed(x, f"{layer}.2"))
        x = self._norm(x, "decoder.final_layer_norm") * self.balance
        return self._product(x, "lm_head"), cache

"""BERT and its relatives in Keras, reading and writing Hugging Face weights."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from drfact.backends.keras import Tensor, keras, ops
from drfact.backends.precision import product_type
from drfact.backends.primitives import rows
from drfact.encoding.checkpoint import WEIGHTS, Checkpoint
from drfact.encoding.tokens import distance_buckets
from drfact.errors import DrFactError

_FLOATS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "F64": "<f8"}

# What each family calls a block's layers, in the order of `Block.parts`.
_BERT = (
    "encoder.layer",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
_NAMES = {
    "distilbert": (
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
        "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
    ),
    "mpnet": (
        "encoder.layer",
        "attention.attn.q attention.attn.k attention.attn.v attention.attn.o "
        "attention.LayerNorm intermediate.dense output.dense output.LayerNorm",
    ),
}


class Norm(keras.layers.Layer):
    """Layer normalisation, spelled in the form that ONNX Runtime fuses into one operation."""

    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.gamma = self.add_weight(shape=(width,), initializer="ones")
        self.beta = self.add_weight(shape=(width,), initializer="zeros")

    def call(self, x: Tensor) -> Tensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        return centred / ops.sqrt(variance + self.epsilon) * self.gamma + self.beta


def dense(inputs: int, outputs: int, initializer: str = "zeros") -> Any:
    layer = keras.layers.Dense(outputs, kernel_initializer=initializer)
    layer.build((None, inputs))
    return layer


class Block(keras.layers.Layer):
    """Attention and feed-forward over states of shape (batch * tokens, width)."""

    def __init__(self, width: int, inner: int, heads: int, epsilon: float, activation: str) -> None:
        super().__init__()
        self.heads, self.head_width, self.activation = heads, width // heads, activation
        self.products = "float32"
        self.parts = [
            *(dense(width, width) for _ in range(4)),
            Norm(width, epsilon),
            dense(width, inner),
            dense(inner, width),
            Norm(width, epsilon),
        ]
        self.parts[1].bias.trainable = False  # A key's bias cancels in the softmax.
        self.built = True

    def call(self, x: Tensor, bias: Tensor) -> Tensor:
        *attention, mix, first_norm, widen, narrow, second_norm = self.parts
        shape = (-1, ops.shape(bias)[-1], 3 * self.heads, self.head_width)
        heads = ops.transpose(ops.reshape(self._project(x, *attention), shape), (0, 2, 1, 3))
        queries, keys, values = ops.split(heads, 3, axis=1)
        scores = ops.matmul(queries, ops.transpose(keys, (0, 1, 3, 2))) * self.head_width**-0.5
        attended = ops.transpose(ops.matmul(ops.softmax(scores + bias), values), (0, 2, 1, 3))
        attended = ops.reshape(attended, (-1, self.heads * self.head_width))
        x = first_norm(x + self._project(attended, mix))
        return second_norm(x + self._project(self._activate(self._project(x, widen)), narrow))

    def _project(self, x: Tensor, *layers: Any) -> Tensor:
        """The outputs of dense layers, side by side, from one product."""
        kernel = ops.concatenate([ops.cast(layer.kernel, self.products) for layer in layers], 1)
        product = ops.cast(ops.matmul(ops.cast(x, self.products), kernel), "float32")
        return product + ops.concatenate([layer.bias for layer in layers])

    def _activate(self, x: Tensor) -> Tensor:
        if self.activation == "gelu":
            return gelu(x)
        return ops.relu(x) if self.activation == "relu" else ops.gelu(x, approximate=True)


def gelu(x: Tensor) -> Tensor:
    """In the form that ONNX Runtime fuses."""
    return x * (ops.erf(x / math.sqrt(2)) + 1.0) * 0.5


class Transformer(keras.layers.Layer):
    """The encode stage, with a checkpoint's weights."""

    def __init__(self, checkpoint: Checkpoint, block: type[Block] = Block) -> None:
        super().__init__()
        config = checkpoint.config
        self.checkpoint = checkpoint
        self.pooling, self.first_position = checkpoint.pooling, checkpoint.first_position
        self.max_tokens = checkpoint.max_tokens
        self.width = width = checkpoint.width
        heads = config.get("num_attention_heads") or config["n_heads"]
        inner = config.get("intermediate_size") or config["hidden_dim"]
        epsilon = config.get("layer_norm_eps", 1e-12)

        def table(rows: int, columns: int = width) -> Any:
            # Tables stay frozen: a training set sees few of their rows.
            return self.add_weight(shape=(rows, columns), initializer="zeros", trainable=False)

        self.words = table(config["vocab_size"])
        self.positions = table(config["max_position_embeddings"])
        self.types = self.distances = None
        if checkpoint.family == "mpnet":
            self.distances = table(config["relative_attention_num_buckets"], heads)
        elif checkpoint.family != "distilbert":
            self.types = table(config["type_vocab_size"])
        self.norm = Norm(width, epsilon)
        self.blocks = [
            block(width, inner, heads, epsilon, checkpoint.activation)
            for _ in range(config.get("num_hidden_layers") or config["n_layers"])
        ]
        self.built = True
        self._load()

    def call(
        self,
        tokens: Tensor,
        attend: Tensor,
        picks: Tensor,
        segments: Tensor = None,
        skipped: Tensor = None,
    ) -> dict[str, Tensor]:
        """Encode a padded batch.

        Args:
            tokens: int32 (batch, tokens).
            attend: float32 (batch, tokens), 0 at padding.
            picks: int32 (batch, terms), the tokens whose states are wanted.
            segments: int32 (batch, tokens), 1 in the second text of a pair.
            skipped: int32 (batch, 1), how many first tokens are not pooled.

        Returns:
            `vector` (batch, width), of unit length, and `states` (batch, terms, width).
        """
        batch, length = ops.shape(tokens)
        x, bias = self.embed(tokens, attend, segments)
        for block in self.blocks:
            x = block(x, bias)
        starts = ops.arange(batch, dtype="int32") * length
        if self.pooling == "cls":
            pooled = rows(x, starts if skipped is None else starts + skipped[:, 0])
        else:
            if skipped is not None:
                places = ops.arange(length, dtype="int32")[None, :]
                attend = attend * ops.cast(places >= skipped, "float32")
            pooled = ops.sum(ops.reshape(x, (-1, length, self.width)) * attend[:, :, None], axis=1)
        norm = ops.sqrt(ops.sum(pooled * pooled, axis=-1, keepdims=True) + 1e-12)
        return {"vector": pooled / norm, "states": rows(x, picks + starts[:, None])}

    def use_mixed_precision(self, mixed: bool) -> None:
        """Multiply in bfloat16 if that is wanted, and the device has instructions for it."""
        for block in self.blocks:
            block.products = product_type(mixed)

    def embed(
        self, tokens: Tensor, attend: Tensor, segments: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """What the first block takes: states (batch * tokens, width), and the attention's bias."""
        length = ops.shape(tokens)[1]
        places = ops.arange(length, dtype="int32")
        x = rows(self.words, tokens) + rows(self.positions, places + self.first_position)
        if self.types is not None:
            single = segments is None or self.types.shape[0] == 1
            x = x + (self.types[0] if single else rows(self.types, segments))
        bias = ops.reshape((attend - 1.0) * 1e4, (-1, 1, 1, length))
        if self.distances is not None:
            half = self.distances.shape[0] // 2
            signed = np.arange(-self.max_tokens, self.max_tokens)
            buckets = distance_buckets(np.abs(signed), half, 128) + np.int32(half) * (signed > 0)
            offsets = places[None, :] - places[:, None] + self.max_tokens
            bias = bias + ops.transpose(rows(self.distances, rows(buckets, offsets)), (2, 0, 1))
        return self.norm(ops.reshape(x, (-1, self.width))), bias

    def _named_weights(self) -> Iterator[tuple[str, Any, bool]]:
        """Each variable with its name in the checkpoint, and whether it is stored transposed."""
        tables = {
            "embeddings.word_embeddings": self.words,
            "embeddings.position_embeddings": self.positions,
            "embeddings.token_type_embeddings": self.types,
            "encoder.relative_attention_bias": self.distances,
        }
        yield from ((f"{n}.weight", v, False) for n, v in tables.items() if v is not None)
        stack, names = _NAMES.get(self.checkpoint.family, _BERT)
        layers = {"embeddings.LayerNorm": self.norm}
        for number, block in enumerate(self.blocks):
            for name, part in zip(names.split(), block.parts, strict=True):
                layers[f"{stack}.{number}.{name}"] = part
        for name, layer in layers.items():
            scale, shift = layer.weights
            yield f"{name}.weight", scale, not isinstance(layer, Norm)
            yield f"{name}.bias", shift, False

    def _load(self) -> None:
        path = self.checkpoint.folder / WEIGHTS
        try:
            stored = {_plain(k): v for k, v in safetensors.deserialize(path.read_bytes())}
            for name, variable, transposed in self._named_weights():
                array = _floats(stored.pop(name))
                variable.assign(array.T if transposed else array)
        except (KeyError, ValueError, safetensors.SafetensorError) as error:
            raise DrFactError(
                f"{path} does not hold the weights that config.json describes ({error}). "
                "Download or save the encoder again."
            ) from None

    def save_to(self, folder: Path) -> None:
        """Write a checkpoint that this class and sentence-transformers can load."""
        self.checkpoint.copy_to(folder, weights=False)
        arrays = {
            name: np.ascontiguousarray(variable.numpy().T if transposed else variable.numpy())
            for name, variable, transposed in self._named_weights()
        }
        (folder / WEIGHTS).write_bytes(safetensors.numpy.save(arrays, metadata={"format": "pt"}))


def _floats(tensor: dict[str, Any]) -> np.ndarray:
    """A stored tensor as float32. NumPy lacks bfloat16, which is a float32's upper half."""
    if (kind := tensor["dtype"]) not in _FLOATS:
        raise ValueError(f"expected {', '.join(_FLOATS)}, found {kind}")
    array = np.frombuffer(tensor["data"], _FLOATS[kind]).reshape(tensor["shape"])
    if kind == "BF16":
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32, copy=False)


def _plain(name: str) -> str:
    """A weight's name without its task model's prefix, and without the oldest BERTs' spelling."""
    head, _, rest = name.partition(".")
    name = rest if head in ("bert", "distilbert", "roberta", "mpnet") else name
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")

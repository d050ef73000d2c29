"""The graph encoder, and the gate that mixes graph and image into the text's states."""

from drfact.backends.keras import keras, ops, rows
from drfact.backends.tensorflow import tf
from drfact.encoding.transformer import Tensor, dense, gelu
from drfact.got.t5 import BARRED

_OPENING = 10.0  # The gate's opening is kept this much smaller, so that it learns faster.


def _applied(layer: keras.layers.Dense, x: Tensor) -> Tensor:
    return tf.matmul(x, layer.kernel) + layer.bias


class GraphAttention(keras.layers.Layer):
    """One layer of Velickovic et al. (2018), with its heads concatenated and a GELU."""

    def __init__(self, inputs: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, head_width
        self.kernel = self.add_weight((inputs, heads * head_width), "glorot_uniform")
        self.scoring = self.add_weight((heads, head_width, 2), "glorot_uniform")
        self.built = True

    def call(self, nodes: Tensor, neighbours: Tensor) -> Tensor:
        """`neighbours` is (batch, nodes, nodes), with 1 for each edge and on the diagonal."""
        batch = ops.shape(nodes)[0]
        x = ops.reshape(tf.matmul(nodes, self.kernel), (batch, -1, self.heads, self.head_width))
        x = ops.transpose(x, (0, 2, 1, 3))
        own, other = ops.split(tf.matmul(x, self.scoring), 2, axis=-1)
        scores = ops.leaky_relu(own + ops.transpose(other, (0, 1, 3, 2)), 0.2)
        weights = ops.softmax(scores + ops.expand_dims(1.0 - neighbours, 1) * BARRED)
        mixed = ops.transpose(ops.matmul(weights, x), (0, 2, 1, 3))
        return gelu(ops.reshape(mixed, (batch, -1, self.heads * self.head_width)))


class Fusion(keras.layers.Layer):
    """(1 - λ) text + λ image + λ graph. λ has a factor that starts at 0, so T5 starts as it was.

    Args:
        heads: of the graph attention, or 0 for no graph.
        patch_width: of the image encoder, or 0 for none.
    """

    def __init__(self, width: int, heads: int, patch_width: int) -> None:
        super().__init__()
        self.width = width
        self.opening = self.add_weight((width,), "zeros")
        self.gate = dense(width * (1 + bool(heads) + bool(patch_width)), width, "glorot_uniform")
        if heads:
            head_width = max(1, width // heads)
            self.attention = GraphAttention(width, heads, head_width)
            self.out_attention = GraphAttention(heads * head_width, 1, width)
            self.feed = dense(width, width, "glorot_uniform")
        if patch_width:
            self.project = dense(patch_width, width, "glorot_uniform")
        self.built = True

    def _gathered(self, text: Tensor, items: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """What each token finds among the items, which is 0 if there are none, and if any are."""
        scores = ops.matmul(text, ops.transpose(items, (0, 2, 1))) * self.width**-0.5
        present = ops.expand_dims(present, 1)
        weights = ops.softmax(scores + (1.0 - present) * BARRED) * present
        return ops.matmul(weights, items), ops.max(present, axis=-1, keepdims=True)

    def call(self, text: Tensor, **given: Tensor) -> Tensor:
        """Fuse `text` (batch, tokens, width).

        A graph is `node_states`, the encoded list of nodes; `places`, where each node's <s> is in
        them when they are flattened; `neighbours`; and `node_mask`. An image is `patches` and
        `patch_mask`.
        """
        found = []
        if "node_states" in given:
            nodes = rows(ops.reshape(given["node_states"], (-1, self.width)), given["places"])
            x = self.attention.call(nodes, given["neighbours"])
            x = nodes + _applied(self.feed, self.out_attention.call(x, given["neighbours"]))
            found.append(self._gathered(text, x, given["node_mask"]))
        if "patches" in given:
            patches = _applied(self.project, given["patches"]) * self.width**-0.5
            found.append(self._gathered(text, patches, given["patch_mask"]))
        views, present = zip(*found, strict=True)
        gate = ops.sigmoid(_applied(self.gate, ops.concatenate([text, *views], axis=-1)))
        gate = gate * ops.tanh(_OPENING * self.opening) * ops.minimum(sum(present), 1.0)
        return text + gate * (sum(views) - text)

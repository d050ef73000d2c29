"""Encode the thought graph, and mix it and the image into the text's states through a gate."""

from drfact.backends.keras import Tensor, keras, ops
from drfact.backends.primitives import rows
from drfact.backends.tensorflow import tf
from drfact.encoding.transformer import dense, gelu
from drfact.got.t5 import BARRED

# The weight that opens the gate is multiplied by this, so that it learns faster.
_OPENING_SCALE = 10.0


def _apply_dense(layer: keras.layers.Dense, x: Tensor) -> Tensor:
    """Apply a dense layer's kernel and bias to the last axis of `x`."""
    return tf.matmul(x, layer.kernel) + layer.bias


class GraphAttention(keras.layers.Layer):
    """One graph attention layer (Velickovic et al., 2018), with concatenated heads and a GELU.

    Args:
        inputs: the width of each node's input.
        heads: the number of attention heads.
        head_width: the width of each head's output.
    """

    def __init__(self, inputs: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, head_width
        self.kernel = self.add_weight((inputs, heads * head_width), "glorot_uniform")
        self.scoring = self.add_weight((heads, head_width, 2), "glorot_uniform")
        self.built = True

    def call(self, nodes: Tensor, neighbours: Tensor) -> Tensor:
        """Update each node by attending to its neighbours.

        Args:
            nodes: the nodes' states, (batch, nodes, inputs).
            neighbours: (batch, nodes, nodes), with 1 for each edge and on the diagonal.

        Returns:
            The new states, (batch, nodes, heads * head_width).
        """
        batch = ops.shape(nodes)[0]
        x = ops.reshape(tf.matmul(nodes, self.kernel), (batch, -1, self.heads, self.head_width))
        x = ops.transpose(x, (0, 2, 1, 3))
        own, other = ops.split(tf.matmul(x, self.scoring), 2, axis=-1)
        scores = ops.leaky_relu(own + ops.transpose(other, (0, 1, 3, 2)), 0.2)
        weights = ops.softmax(scores + ops.expand_dims(1.0 - neighbours, 1) * BARRED)
        mixed = ops.transpose(ops.matmul(weights, x), (0, 2, 1, 3))
        return gelu(ops.reshape(mixed, (batch, -1, self.heads * self.head_width)))


class Fusion(keras.layers.Layer):
    """Mixes a thought graph and an image into the states of T5's encoder.

    The result is (1 - λ) text + λ image + λ graph, where λ is a learned gate. It has a factor that
    starts at 0, so before training the model behaves exactly as the pretrained T5 does.

    Args:
        width: the width of T5's states.
        heads: the number of graph attention heads, or 0 to read no graph.
        patch_width: the width of the image encoder's features, or 0 to read no image.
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
        """Let each token of the text attend to the items, which are nodes or patches.

        Returns:
            What each token gathers, (batch, tokens, width), and whether a row has any items,
            (batch, 1, 1). Both are 0 for a row without items.
        """
        scores = ops.matmul(text, ops.transpose(items, (0, 2, 1))) * self.width**-0.5
        present = ops.expand_dims(present, 1)
        weights = ops.softmax(scores + (1.0 - present) * BARRED) * present
        return ops.matmul(weights, items), ops.max(present, axis=-1, keepdims=True)

    def call(self, text: Tensor, **given: Tensor) -> Tensor:
        """Mix the graph, the image or both into the text's states.

        A graph has four inputs. `node_states` (batch, node tokens, width) is the encoded list of
        its nodes. `places` (batch, nodes) locates each node's marker token in those states, once
        their first two axes are flattened. `neighbours` (batch, nodes, nodes) is the adjacency
        matrix, and `node_mask` (batch, nodes) is 0 at padding.

        An image has two: `patches` (batch, patches, patch_width) and `patch_mask` (batch, patches).

        Args:
            text: the encoder's states, (batch, tokens, width).
            **given: those inputs, for the graph and the image if the layer was built to read them.

        Returns:
            States with the shape of `text`.
        """
        found = []
        if "node_states" in given:
            nodes = rows(ops.reshape(given["node_states"], (-1, self.width)), given["places"])
            x = self.attention.call(nodes, given["neighbours"])
            x = nodes + _apply_dense(self.feed, self.out_attention.call(x, given["neighbours"]))
            found.append(self._gathered(text, x, given["node_mask"]))
        if "patches" in given:
            patches = _apply_dense(self.project, given["patches"]) * self.width**-0.5
            found.append(self._gathered(text, patches, given["patch_mask"]))
        views, present = zip(*found, strict=True)
        gate = ops.sigmoid(_apply_dense(self.gate, ops.concatenate([text, *views], axis=-1)))
        gate = gate * ops.tanh(_OPENING_SCALE * self.opening) * ops.minimum(sum(present), 1.0)
        return text + gate * (sum(views) - text)

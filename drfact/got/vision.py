"""DINOv2 in Keras: the frozen encoder that turns an image into features for each patch."""

import numpy as np

from drfact.backends.keras import Tensor, ops
from drfact.backends.tensorflow import tf
from drfact.encoding.transformer import gelu
from drfact.errors import DrFactError
from drfact.got.pretrained import Pretrained


def _bicubic(old: int, new: int) -> np.ndarray:
    """Return the (new, old) matrix by which DINOv2 resizes each axis of its grid of positions."""
    centres, matrix = (np.arange(new) + 0.5) * old / new - 0.5, np.zeros((new, old), np.float32)
    for offset in range(-1, 3):
        taps = np.floor(centres).astype(int) + offset
        d = np.abs(centres - taps)
        weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
        np.add.at(matrix, (np.arange(new), taps.clip(0, old - 1)), weights)
    return matrix


class Dinov2:
    """A frozen DINOv2 for square images of one size, whose weights are constants of its graph.

    Args:
        pretrained: DINOv2 small, base or large.
        side: the number of patches along each side of an image.
    """

    def __init__(self, pretrained: Pretrained, side: int) -> None:
        self._config = config = pretrained.config
        if config.get("use_swiglu_ffn"):
            raise DrFactError(f"{pretrained.folder}: choose DINOv2 small, base or large.")
        self._named = {key: a.astype(np.float32) for key, a in pretrained.weights().items()}
        (positions,), width = self._named["embeddings.position_embeddings"], config["hidden_size"]
        old = round((len(positions) - 1) ** 0.5)
        resample, grid = _bicubic(old, side), positions[1:].reshape(old, old, width)
        grid = np.einsum("yi,xj,ijd->yxd", resample, resample, grid, optimize=True)
        self._positions = grid.reshape(-1, width)
        self._class_token = self._named["embeddings.cls_token"][0] + positions[:1]

    def _dense(self, x: Tensor, name: str) -> Tensor:
        kernel = self._named[f"{name}.weight"]
        return tf.matmul(x, kernel.reshape(len(kernel), -1).T) + self._named[f"{name}.bias"]

    def _norm(self, x: Tensor, name: str) -> Tensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        scaled = centred / ops.sqrt(variance + self._config["layer_norm_eps"])
        return scaled * self._named[f"{name}.weight"] + self._named[f"{name}.bias"]

    def __call__(self, pixels: Tensor) -> dict[str, Tensor]:
        """Encode one image.

        Args:
            pixels: the image cut into patches, (patches, channels * pixels in a patch).

        Returns:
            `patches`, the features of each patch, (patches, width).
        """
        width, heads = self._config["hidden_size"], self._config["num_attention_heads"]
        x = self._dense(pixels, "embeddings.patch_embeddings.projection") + self._positions
        x = ops.concatenate([self._class_token, x])
        for block in range(self._config["num_hidden_layers"]):
            name = f"encoder.layer.{block}"
            normed = self._norm(x, f"{name}.norm1")
            parts = (f"{name}.attention.attention.{part}" for part in ("query", "key", "value"))
            queries, keys, values = (
                ops.transpose(
                    ops.reshape(self._dense(normed, p), (-1, heads, width // heads)), (1, 0, 2)
                )
                for p in parts
            )
            scores = ops.matmul(queries, ops.transpose(keys, (0, 2, 1))) * (width // heads) ** -0.5
            mixed = ops.transpose(ops.matmul(ops.softmax(scores), values), (1, 0, 2))
            mixed = self._dense(ops.reshape(mixed, (-1, width)), f"{name}.attention.output.dense")
            x = x + mixed * self._named[f"{name}.layer_scale1.lambda1"]
            inner = gelu(self._dense(self._norm(x, f"{name}.norm2"), f"{name}.mlp.fc1"))
            x = (
                x
                + self._dense(inner, f"{name}.mlp.fc2")
                * self._named[f"{name}.layer_scale2.lambda1"]
            )
        return {"patches": self._norm(x, "layernorm")[1:]}

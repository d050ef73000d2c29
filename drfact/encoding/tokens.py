"""Turn token ids into the padded arrays that a transformer takes."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Encoding

from drfact.backends.onnx_runtime import Arrays

Tokens = Sequence[Sequence[int]]  # The token ids of each text.


class _PrefixedIds(list[int]):
    """Token ids, of which the first `skipped` are read but not pooled."""

    skipped: int


class PrefixedEncoding:
    """Wraps an `Encoding` whose prefix is to be read by the transformer but not pooled.

    The length of the prefix is kept on `ids` itself, so it reaches the encode stage even when a
    caller passes on only the ids.

    Args:
        encoding: the tokens of a prefix followed by a text.
        skipped: how many of the first tokens to leave out of the pooling. The last token is always
            pooled.
    """

    def __init__(self, encoding: Encoding, skipped: int) -> None:
        self._encoding, self.ids = encoding, _PrefixedIds(encoding.ids)
        self.ids.skipped = min(skipped, len(encoding) - 1)

    def __len__(self) -> int:
        return len(self.ids)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoding, name)


def pad(tokens: Tokens, segments: Tokens | None = None) -> Arrays:
    """Pad a batch of texts with zeros to the length of the longest.

    Args:
        tokens: the token ids of each text.
        segments: for pairs of texts, which of the two each token belongs to.

    Returns:
        Arrays of shape (texts, longest): int32 "tokens", int32 "segments" if they were given, and
        float32 "attend", which is 1 for a real token and 0 for padding.
    """
    lengths = np.array([len(ids) for ids in tokens])
    attend = np.arange(lengths.max()) < lengths[:, None]
    inputs = {"attend": attend.astype(np.float32)}
    for name, rows in (("tokens", tokens), ("segments", segments)):
        if rows:
            inputs[name] = np.zeros(attend.shape, np.int32)
            inputs[name][attend] = list(chain.from_iterable(rows))
    return inputs


def skipped_tokens(tokens: Tokens) -> np.ndarray:
    """Count the tokens at the start of each text that are not pooled, as int32 (texts, 1)."""
    return np.array([[getattr(ids, "skipped", 0)] for ids in tokens], np.int32)


def rounded_up(count: int, least: int) -> int:
    """Round up to a power of two, and to at least `least`, so that XLA meets few sizes."""
    return max(least, 1 << max(count - 1, 0).bit_length())


def encoder_inputs(tokens: Tokens, *, rounded: bool = False) -> Arrays:
    """Do as `pad`, and add `skipped` if the texts have a prefix that is not pooled.

    Args:
        tokens: each text's ids.
        rounded: pad to 32 times a power of two, so that XLA compiles for few lengths.
    """
    inputs = pad(tokens)
    if rounded:
        length = inputs["tokens"].shape[1]
        more = (0, 0), (0, rounded_up(length, 32) - length)
        inputs = {name: np.pad(array, more) for name, array in inputs.items()}
    return inputs | {"skipped": skipped} if (skipped := skipped_tokens(tokens)).any() else inputs


def distance_buckets(distances: np.ndarray, count: int, reach: int) -> np.ndarray:
    """Sort distances between tokens into the relative position buckets of T5 and MPNet.

    Half of the buckets each hold one short distance. The others widen logarithmically.

    Args:
        distances: an array of distances, none negative.
        count: the number of buckets.
        reach: the distance up to which the buckets widen. Any beyond it share the last bucket.

    Example:
        >>> distance_buckets(np.array([0, 3, 4, 5, 20, 500]), count=8, reach=32).tolist()
        [0, 3, 4, 4, 7, 7]
    """
    exact = count // 2
    scaled = np.log(np.maximum(distances, 1) / exact) / np.log(reach / exact) * (count - exact)
    far = np.minimum(exact + (scaled + 1e-6).astype(int), count - 1)
    return np.where(distances < exact, distances, far).astype(np.int32)

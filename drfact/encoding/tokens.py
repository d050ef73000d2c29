"""Token ids, and the padded arrays in which a transformer takes them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Encoding

from drfact.backends.onnx_runtime import Arrays

Tokens = Sequence[Sequence[int]]


class _PrefixedIds(list[int]):
    """Token ids, of which the first `skipped` are read but not pooled."""

    skipped: int


class PrefixedEncoding:
    """An `Encoding` whose ids tell the encode stage where its prefix ends, whoever passes them."""

    def __init__(self, encoding: Encoding, skipped: int) -> None:
        self._encoding, self.ids = encoding, _PrefixedIds(encoding.ids)
        self.ids.skipped = min(skipped, len(encoding) - 1)

    def __len__(self) -> int:
        return len(self.ids)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoding, name)


def pad(tokens: Tokens, segments: Tokens | None = None) -> Arrays:
    """The transformer's inputs, padded to the longest text."""
    lengths = np.array([len(ids) for ids in tokens])
    attend = np.arange(lengths.max()) < lengths[:, None]
    inputs = {"attend": attend.astype(np.float32)}
    for name, rows in (("tokens", tokens), ("segments", segments)):
        if rows:
            inputs[name] = np.zeros(attend.shape, np.int32)
            inputs[name][attend] = list(chain.from_iterable(rows))
    return inputs


def skipped_tokens(tokens: Tokens) -> np.ndarray:
    """int32 (texts, 1), how many of each text's first tokens are not pooled."""
    return np.array([[getattr(ids, "skipped", 0)] for ids in tokens], np.int32)


def distance_buckets(distances: np.ndarray, count: int, reach: int) -> np.ndarray:
    """The relative positions of T5 and MPNet: exact nearby, and logarithmic up to `reach`."""
    exact = count // 2
    scaled = np.log(np.maximum(distances, 1) / exact) / np.log(reach / exact) * (count - exact)
    far = np.minimum(exact + (scaled + 1e-6).astype(int), count - 1)
    return np.where(distances < exact, distances, far).astype(np.int32)

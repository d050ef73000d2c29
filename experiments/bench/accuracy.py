"""What the int8 encoder and approximate search cost, on dev."""

from pathlib import Path
from typing import Any

import faiss
import numpy as np
from answering import HOPS
from measure import Setup

import drfact
from drfact.backends.onnx_export import export
from drfact.backends.onnx_runtime import Arrays
from drfact.encoding.encoder import Encoder
from drfact.encoding.transformer import Transformer


class _Float32Encoder(Encoder):
    def _export(self, example: Arrays) -> Any:
        transformer = Transformer(self.checkpoint)
        return export(transformer, transformer.weights, example)


class Exact(drfact.Engine):
    """The encoder in float32, and a float32 product with all of D."""

    def __init__(self, index: Path, model: Path) -> None:
        super().__init__(index, model)
        self._encoder = _Float32Encoder(self.model.checkpoint, f"{self.model.encoder_key} float32")
        flat = faiss.IndexFlatIP(self.index.vectors.shape[1])
        flat.add(self.index.vectors[:])
        self.index.search = lambda queries, k: flat.search(queries, k)[1].astype(np.int32)


def accuracy(setup: Setup) -> dict:
    def scores(engine: drfact.Engine) -> dict:
        mean = drfact.evaluate(engine, setup.dev, hops=HOPS)["mean"]
        return {name: mean[name]["mean"] for name in ("hit@10", "mrr")}

    kinds = {"tuned": drfact.Engine, "exact": Exact}
    return {
        size: {name: scores(kind(setup.index(size), setup.model)) for name, kind in kinds.items()}
        for size in setup.sizes[-2:]
    }

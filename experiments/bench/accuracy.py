"""What the int8 encoder and approximate search cost, on dev."""

from answering import HOPS
from measure import Setup

import drfact
from drfact.index.device import on_device
from drfact.index.index import Index
from drfact.model.backends import Backend
from drfact.model.saved import SavedModel
from drfact.model.tensorflow_backend import TensorFlowBackend


class Exact(drfact.Engine):
    """The encoder in float32 on TensorFlow, and a float32 product with all of D."""

    def _on_cpu(self, model: SavedModel) -> tuple[Index, Backend]:
        backend = TensorFlowBackend(model.network(), self.index.followers)
        return on_device(self.index, "float32"), backend


def accuracy(setup: Setup) -> dict:
    def scores(engine: drfact.Engine) -> dict:
        mean = drfact.evaluate(engine, setup.dev, hops=HOPS)["mean"]
        return {name: mean[name]["mean"] for name in ("hit@10", "mrr")}

    kinds = {"tuned": drfact.Engine, "exact": Exact}
    return {
        size: {name: scores(kind(setup.index(size), setup.model)) for name, kind in kinds.items()}
        for size in setup.sizes[-2:]
    }

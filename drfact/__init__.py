"""Answer open-ended questions by following chains of facts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drfact.baselines.bm25 import BM25Baseline
    from drfact.engine import Engine
    from drfact.errors import DrFactError
    from drfact.evaluation.report import evaluate, predict
    from drfact.index.build import build_index
    from drfact.results import Answer, Hit, Result, Step
    from drfact.text.corpus import Fact
    from drfact.training.api import pretrain_encoder, train_model

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "BM25Baseline",
    "DrFactError",
    "Engine",
    "Fact",
    "Hit",
    "Result",
    "Step",
    "build_index",
    "evaluate",
    "predict",
    "pretrain_encoder",
    "train_model",
]

_HOMES = {
    "baselines.bm25": ["BM25Baseline"],
    "engine": ["Engine"],
    "errors": ["DrFactError"],
    "evaluation.report": ["evaluate", "predict"],
    "index.build": ["build_index"],
    "results": ["Answer", "Hit", "Result", "Step"],
    "text.corpus": ["Fact"],
    "training.api": ["pretrain_encoder", "train_model"],
}


def __getattr__(name: str) -> Any:
    """Import a name on first use, so that `import drfact` loads no numerical library."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"drfact.{module}"), name)
    raise AttributeError(f"module 'drfact' has no attribute {name!r}")

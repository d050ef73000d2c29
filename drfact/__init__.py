"""Answer open-ended questions by following chains of facts."""

from typing import TYPE_CHECKING

from drfact.common.lazy import lazily

if TYPE_CHECKING:
    from drfact.baselines.controls import FrequencyBaseline, NoFactsBaseline
    from drfact.baselines.drkit import DrKITBaseline
    from drfact.baselines.methods import open_method
    from drfact.baselines.reranker import Reranker
    from drfact.baselines.retrievers import BM25Baseline, DPRBaseline
    from drfact.engine import Engine
    from drfact.errors import DrFactError
    from drfact.evaluation.compare import compare
    from drfact.evaluation.report import evaluate, predict
    from drfact.index.build import Change, build_index
    from drfact.index.update import add_to_index, compact_index, remove_from_index
    from drfact.results import Answer, Chain, Hit, Result, Step
    from drfact.storage.stored import verify
    from drfact.text.passages import Fact, Passage
    from drfact.training.api import pretrain_encoder, train_model

__version__ = "0.2.0"
__all__ = [
    "Answer",
    "BM25Baseline",
    "Chain",
    "Change",
    "DPRBaseline",
    "DrFactError",
    "DrKITBaseline",
    "Engine",
    "Fact",
    "FrequencyBaseline",
    "Hit",
    "NoFactsBaseline",
    "Passage",
    "Reranker",
    "Result",
    "Step",
    "add_to_index",
    "build_index",
    "compact_index",
    "compare",
    "evaluate",
    "open_method",
    "predict",
    "pretrain_encoder",
    "remove_from_index",
    "train_model",
    "verify",
]

_HOMES = {
    "baselines.controls": ["FrequencyBaseline", "NoFactsBaseline"],
    "baselines.drkit": ["DrKITBaseline"],
    "baselines.methods": ["open_method"],
    "baselines.reranker": ["Reranker"],
    "baselines.retrievers": ["BM25Baseline", "DPRBaseline"],
    "engine": ["Engine"],
    "errors": ["DrFactError"],
    "evaluation.compare": ["compare"],
    "evaluation.report": ["evaluate", "predict"],
    "index.build": ["Change", "build_index"],
    "index.update": ["add_to_index", "compact_index", "remove_from_index"],
    "results": ["Answer", "Chain", "Hit", "Result", "Step"],
    "storage.stored": ["verify"],
    "text.passages": ["Fact", "Passage"],
    "training.api": ["pretrain_encoder", "train_model"],
}
__getattr__ = lazily(__name__, _HOMES)

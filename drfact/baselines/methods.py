"""Open any system by its name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from drfact.baselines.controls import FrequencyBaseline, NoFactsBaseline
from drfact.baselines.drkit import DrKITBaseline
from drfact.baselines.reranker import CANDIDATES, Reranker
from drfact.baselines.retrievers import BM25Baseline, DPRBaseline
from drfact.engine import Engine
from drfact.errors import DrFactError, choose
from drfact.index.index import Index
from drfact.method import Method
from drfact.model.config import METHODS
from drfact.model.saved import means_untrained, method_of
from drfact.storage.stored import Stored

_CLASSES: dict[str, Callable[..., Method]] = {
    "drfact": Engine,
    "bm25": BM25Baseline,
    "dpr": DPRBaseline,
    "drkit": DrKITBaseline,
    "frequency": FrequencyBaseline,
    "no-facts": NoFactsBaseline,
}


def open_method(
    index: str | Path | Index,
    method: str | None = None,
    *,
    model: str | Path | None = None,
    layers: str | Path | None = None,
    reader: bool | None = None,
    rerank: str | Path | None = None,
    rerank_top: int = CANDIDATES,
) -> Method:
    """What `--method`, `--model`, `--layers`, `--reader`, `--rerank` and `--rerank-top` choose.

    Without `method` it is that of `model`, or else DrFact. A re-ranker reorders concepts, so it
    goes without the reader.
    """
    if method is None:
        trained = model and not means_untrained(model)
        found = method_of(Stored.read(str(model), "model")) if trained else "drfact"
        method = found if found in METHODS else "drfact"
    make = _CLASSES[choose("method", method, METHODS)]
    if model and method in ("bm25", "dpr"):
        advice = "; it uses the index's encoder, which `drfact pretrain` fits" * (method == "dpr")
        raise DrFactError(f"{method.upper()} has no model{advice}. Leave out --model.")
    if layers and method != "drfact":
        raise DrFactError(f"{method} has no layers to replace. Leave out --layers.")
    if reader and (method != "drfact" or rerank):
        raise DrFactError("The reader is for drfact, with no re-ranker. Leave out --reader.")
    given: dict[str, Any] = {k: v for k, v in (("model", model), ("layers", layers)) if v}
    if method == "drfact":
        given["reader"] = reader
    base = make(index, **given)
    return Reranker(base, rerank, candidates=rerank_top) if rerank else base

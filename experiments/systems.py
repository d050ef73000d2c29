"""The runs of `make experiments`, and what the tables and plots call them."""

import json
from pathlib import Path
from typing import Any

SYSTEMS = {
    "frequency": "answer frequency",
    "bm25": "BM25",
    "dense": "dense search, untrained",
    "dpr": "DPR",
    "drkit": "DrKIT",
    "paper-cloze": "`paper`, cloze only",
    "paper": "`paper`",
    "paper-both": "`paper`, cloze first",
    "no-facts-cloze": "no facts, cloze only",
    "no-facts": "no facts",
    "no-facts-both": "no facts, cloze first",
    "untrained": "`default`, untrained",
    "cloze": "`default`, cloze only",
    "default": "`default`, cloze first",
}
OTHERS = {
    "default-1-hop": "`default`, `--hops 1`",
    "default-3-hops": "`default`, `--hops 3`",
    "default+reranker": "`default` + re-ranker",
    "default+chain-reranker": "`default` + re-ranker that reads chains",
    "default-depth-1": "one hop, MiniLM-L6",
    "strong-depth-1": "one hop, MiniLM-L12",
}
MAIN = ("bm25", "dpr", "drkit", "paper", "default")


def read(runs: Path, name: str) -> Any:
    return json.loads((runs / f"{name}.json").read_bytes())

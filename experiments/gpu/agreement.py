"""Check the device's answers against the CPU's."""

from typing import TYPE_CHECKING

import numpy as np
from inputs import HOPS, TOP

import drfact
from drfact.storage.files import write_json

if TYPE_CHECKING:
    from stage import Stage

# For each question, its "concepts" and its "hits" with their scores, best first.
Answers = list[dict[str, dict[str, float]]]


def answers_of(engine: drfact.Engine, texts: list[str], first: int | None = None) -> Answers:
    """Ask and search for all the texts, and keep what was found for the `first` of them."""
    results = engine.ask(texts, top=TOP, hops=HOPS)[:first]
    searches = engine.search(texts, top=TOP, hops=HOPS)[:first]
    return [
        {
            "concepts": {answer.concept: answer.score for answer in result.answers},
            "hits": {hit.text: hit.score for hit in reversed(hits)},
        }
        for result, hits in zip(results, searches, strict=True)
    ]


def compared(found: Answers, expected: Answers) -> dict:
    """Say how often the first result is the same, and how far the first ten and their scores are.

    Hits are compared by text, since the copies of a text tie.
    """
    figures: dict = {"questions": len(found)}
    for kind in ("concepts", "hits"):
        pairs = [(a[kind], b[kind]) for a, b in zip(found, expected, strict=True)]
        gaps = [abs(a[name] - b[name]) for a, b in pairs for name in a.keys() & b.keys()] or [1.0]
        firsts = [max(a, key=a.get, default="") == max(b, key=b.get, default="") for a, b in pairs]
        shared = sum(len(a.keys() & b.keys()) for a, b in pairs)
        figures[kind] = {
            "same_first": sum(firsts),
            "shared_of_ten": round(TOP * shared / max(1, sum(len(b) for _, b in pairs)), 2),
            "median_score_gap": float(f"{np.median(gaps):.2g}"),
            "largest_score_gap": float(f"{max(gaps):.2g}"),
        }
    return figures


def reference(stage: Stage) -> None:
    """Answer from the full index on the CPU device, with the encoder in float32."""
    stage.load_keras(gpu=False)
    engine = drfact.Engine(stage.index, reader=False)
    engine.runtime(HOPS, gpu=True).network.encoder.use_mixed_precision(False)
    with stage.timed("compiling and answering"):
        answers = answers_of(engine, stage.inputs.questions(stage.options.checked))
    write_json(stage.work / "reference.answers.json", answers)


def recorded(stage: Stage) -> None:
    """Index the small corpus from which ONNX Runtime and FAISS answered, and answer again."""
    from indexing import build_without_faiss

    record, folder = stage.inputs.read("recorded"), stage.work / "small-index"
    build_without_faiss(stage, record["facts"], folder)
    count = stage.options.checked
    with stage.timed("compiling and answering"):
        answers = answers_of(drfact.Engine(folder, reader=False), record["questions"][:count])
    stage.record("agreement", compared(answers, record["answers"][:count]))

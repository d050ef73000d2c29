"""Accuracy, by category too, and ROUGE-L for rationales."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from drfact.errors import DrFactError, require_extra
from drfact.evaluation.metrics import summarise
from drfact.got.problems import Problem
from drfact.got.reasoner import Reasoner

GROUPS = ("NAT", "SOC", "LAN", "TXT", "IMG", "NO", "G1-6", "G7-12")


def evaluate(reasoner: Reasoner, problems: Sequence[Problem]) -> dict[str, Any]:
    """Answer from the predicted rationales, and score.

    Returns:
        `scores`, where `accuracy`, each category and `rouge_l` have a `count`, and a `mean` with
        its 95% interval in percent; `cut`, the inputs that were too long; and `problems`.
    """
    require_extra("Scoring rationales", "got", "rouge_score")
    from rouge_score.rouge_scorer import RougeScorer

    if not problems or any(problem.answer is None for problem in problems):
        raise DrFactError("Expected some problems to score, each with its right answer.")
    rouge, records = RougeScorer(["rougeL"]), []
    columns: dict[str, list[float]] = {name: [] for name in ("accuracy", *GROUPS, "rouge_l")}
    for problem, found in zip(problems, reasoner.ask(problems), strict=True):
        right = found.answer == problem.options[problem.answer or 0]
        for name in ("accuracy", *problem.groups):
            columns.setdefault(name, []).append(right)
        if problem.rationale:
            columns["rouge_l"].append(rouge.score(problem.rationale, found.rationale)["rougeL"][2])
        record = {"id": problem.id, "choice": found.choice, "right": right}
        records.append(record | {"rationale": found.rationale, "cut": found.cut})
    scores = {
        name: {"count": len(values)} | summarise([np.array(values, float)[:, None]], [name])[name]
        for name, values in columns.items()
        if values
    }
    return {"scores": scores, "cut": sum(bool(r["cut"]) for r in records), "problems": records}

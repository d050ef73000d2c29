"""Score a reasoner's answers by accuracy, and its rationales by ROUGE-L."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from drfact.errors import DrFactError, require_extra
from drfact.evaluation.metrics import summarise
from drfact.got.problems import Problem
from drfact.got.reasoner import Reasoner

# ScienceQA's categories: natural, social and language science; text, image or no context; grades.
GROUPS = ("NAT", "SOC", "LAN", "TXT", "IMG", "NO", "G1-6", "G7-12")


def evaluate(reasoner: Reasoner, problems: Sequence[Problem]) -> dict[str, Any]:
    """Score a reasoner on problems with known answers. It answers from its own rationales.

    Returns:
        A dictionary with `scores`, `cut` and `problems`. `scores` has `accuracy`, the accuracy in
        each category, and `rouge_l` over the problems that have a rationale. Each has a `count` of
        problems and, in percent, a `mean` with the `low` and `high` of its 95% interval. `cut` is
        the number of inputs that were too long. `problems` has a record of each problem's result.

    Raises:
        DrFactError: if there are no problems, one lacks its answer, or the got extra is missing.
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

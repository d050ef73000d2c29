"""Rank passages for a file of questions, as a TREC run, and score that against qrels."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import quote

import numpy as np

from drfact.engine import Engine, Options
from drfact.errors import DrFactError
from drfact.evaluation.questions import read_questions
from drfact.files import replacing
from drfact.progress import log, progress
from drfact.text.lines import read_lines

CUTOFFS = (2, 5, 10, 100)
TAG = "drfact"

_CHUNK = 256
_GRADE = r"(-?\d{1,9})(?:\.0+)?"

Run = dict[str, list[str]]
Qrels = dict[str, dict[str, int]]


def trec_id(name: str) -> str:
    """The format splits at white space, so that is percent-encoded."""
    return re.sub(r"\s", lambda space: quote(space[0]), name)


def retrieve(
    engine: Engine, data: str | Path, *, passages: bool = True, **options: Unpack[Options]
) -> Run:
    """For each question's id, the ids of its first 100 passages, or facts, best first."""
    questions, run = read_questions(data, labelled=False), {}
    options.setdefault("top", max(CUTOFFS))
    for first in progress(range(0, len(questions), _CHUNK), "searching", "blocks"):
        block = questions[first : first + _CHUNK]
        found = engine.search([question.text for question in block], passages=passages, **options)
        for question, hits in zip(block, found, strict=True):
            run[question.id] = [hit.id for hit in hits]
    return run


def check_run_path(path: Path) -> None:
    """A run may replace an earlier run, and nothing else, such as the qrels."""
    try:
        if not path.exists() or all(line.endswith(f" {TAG}") for _, line in read_lines(path)):
            return
    except DrFactError:
        pass
    raise DrFactError(f"{path} exists and is not a run of drfact's. Choose another name.")


def write_run(path: str | Path, run: Run) -> None:
    """Scores are minus the ranks: a chain's facts tie, and trec_eval would reorder ties by id."""
    check_run_path(Path(path))
    with replacing(Path(path)) as scratch, scratch.open("w", encoding="utf-8") as file:
        for question, ids in run.items():
            for rank, name in enumerate(ids, 1):
                file.write(f"{trec_id(question)} Q0 {trec_id(name)} {rank} {-rank} {TAG}\n")


def read_qrels(path: str | Path) -> Qrels:
    """TREC's `question 0 passage grade`, or BEIR's three columns under a header."""
    qrels: Qrels = {}
    for at, (number, line) in enumerate(read_lines(Path(path))):
        between = "\t" if "\t" in line else " +" if " " in line.strip() else "[,;]"
        cells = [cell.strip().strip('"') for cell in re.split(between, line.strip())]
        graded = len(cells) in (3, 4) and all(cells) and re.fullmatch(_GRADE, cells[-1])
        if graded:
            qrels.setdefault(trec_id(cells[0]), {})[trec_id(cells[-2])] = int(graded[1])
        elif at or len(cells) not in (3, 4):
            raise DrFactError(
                f"{path}:{number}: expected a question's id, a passage's id and a whole-number "
                "grade, in that order. Mend the line."
            )
    return qrels


def score_run(run: Mapping[str, list[str]], qrels: Qrels) -> dict[str, Any]:
    """Recall@K, nDCG@10 and MRR in percent, over the run's questions that have qrels."""
    judged = {name: qrels[trec_id(name)] for name in run if trec_id(name) in qrels}
    if not judged:
        raise DrFactError("The qrels name none of the questions. Check that their ids agree.")
    if len(judged) < len(qrels):
        log.warning("%d questions of the qrels were not asked.", len(qrels) - len(judged))
    rows = [dict(_scores(run[name], grades)) for name, grades in judged.items()]
    means = {name: 100 * float(np.mean([row[name] for row in rows])) for name in rows[0]}
    return {"questions": len(rows), **means}


def _scores(ids: list[str], grades: dict[str, int]) -> Iterator[tuple[str, float]]:
    gains = np.array([max(grades.get(trec_id(name), 0), 0) for name in ids])
    ideal = np.sort([grade for grade in grades.values() if grade > 0])[::-1]
    for k in CUTOFFS:
        yield f"recall@{k}", np.count_nonzero(gains[:k]) / max(len(ideal), 1)
    found, best = ((g[:10] / np.log2(np.arange(len(g[:10])) + 2)).sum() for g in (gains, ideal))
    yield "ndcg@10", found / (best or 1)
    yield "mrr", 1 / (1 + int(np.argmax(gains > 0))) if gains.any() else 0.0

"""Score a method on question sets, and write its predictions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from drfact.errors import DrFactError
from drfact.evaluation.metrics import DEPTH, score, summarise
from drfact.evaluation.questions import Question, read_questions, set_name
from drfact.files import replacing
from drfact.method import Method
from drfact.progress import progress
from drfact.text.lines import read_records

Record = dict[str, Any]

_CHUNK = 256


def _rankings(method: Method, questions: list[Question], hops: int | None) -> Iterator[list[str]]:
    with progress(None, "answering", "questions", total=len(questions)) as bar:
        for first in range(0, len(questions), _CHUNK):
            texts = [question.text for question in questions[first : first + _CHUNK]]
            for result in method.ask(texts, top=DEPTH, hops=hops):
                yield [answer.concept for answer in result.answers]
            bar.update(len(texts))


def evaluate(
    method: Method, data: str | Path | Sequence[str | Path], *, hops: int | None = None
) -> Record:
    """Score every question, whether or not the corpus mentions its answer.

    Returns:
        `sets`, with each file's name, size, metrics and the percentage of `unreachable`
        questions; `mean`, the metrics with the sets counted equally; and `questions`.
    """
    paths = [data] if isinstance(data, str | Path) else data
    sets = {set_name(path): read_questions(path) for path in paths}
    if len(sets) < len(paths) or not sets:
        raise DrFactError(
            f"Expected question files that differ in folder or name; found {list(map(str, paths))}."
        )
    mentions = method.index.mentions
    summaries, tables, records = [], [], []
    for name, questions in sets.items():
        rows = []
        for question, ranked in zip(questions, _rankings(method, questions, hops), strict=True):
            rank_of = {concept: rank for rank, concept in enumerate(ranked, 1)}
            golds = question.concepts(mentions)
            ranks = [None if g is None else rank_of.get(mentions.names[g]) for g in golds]
            rows.append(
                {
                    "set": name,
                    "qid": question.id,
                    "question": question.text,
                    "answers": question.answers or (question.answer,),
                    "ranks": ranks,
                    "reachable": any(gold is not None for gold in golds),
                    "predictions": ranked,
                }
            )
        records += rows
        tables.append(np.array([score(row["ranks"]) for row in rows]))  # type: ignore[arg-type]
        unreachable = 100 * sum(not row["reachable"] for row in rows) / len(rows)
        summary = {"name": name, "questions": len(rows), "unreachable": unreachable}
        summaries.append(summary | {"metrics": summarise(tables[-1:])})
    return {"sets": summaries, "mean": summarise(tables), "questions": records}


def predict(method: Method, data: str | Path, *, hops: int | None = None) -> list[Record]:
    """The OpenCSR leaderboard's records.

    It wants 100 concepts a question, so a shorter ranking is filled with the most frequent.
    """
    questions = read_questions(data, labelled=False)
    frequent = method.index.mentions.names[:DEPTH]
    return [
        {"qid": question.id, "predictions": list(islice(dict.fromkeys(ranked + frequent), DEPTH))}
        for question, ranked in zip(questions, _rankings(method, questions, hops), strict=True)
    ]


def check_results_path(path: Path) -> None:
    """Results may replace earlier results, and nothing else, such as the questions."""
    if path.is_dir() or (path.is_file() and path.stat().st_size):
        with suppress(DrFactError):
            if all(
                "predictions" in record or "right" in record for _, record in read_records(path)
            ):
                return
        raise DrFactError(f"{path} exists and does not hold drfact's results. Choose another name.")


def write_records(path: Path, records: Iterable[Record]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)

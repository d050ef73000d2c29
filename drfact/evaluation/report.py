"""Score a method on question sets, and write its predictions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from drfact.common.progress import progress
from drfact.errors import DrFactError
from drfact.evaluation.answers import is_right, percentage, threshold_figures
from drfact.evaluation.metrics import ALL_METRICS, DEPTH, score_record, summarise
from drfact.evaluation.questions import Question, read_questions, set_name
from drfact.index.mentions import Mentions
from drfact.method import Method, checked_threshold
from drfact.results import Answer
from drfact.storage.files import replacing
from drfact.text.lines import read_records

Record = dict[str, Any]

_CHUNK = 256


def _best_guesses(
    method: Method, questions: list[Question], hops: int | None
) -> Iterator[list[Answer]]:
    with progress(None, "answering", "questions", total=len(questions)) as bar:
        for first in range(0, len(questions), _CHUNK):
            texts = [question.text for question in questions[first : first + _CHUNK]]
            for result in method.ask(texts, top=DEPTH, hops=hops, min_score=0):
                yield result.answers
            bar.update(len(texts))


def evaluate(
    method: Method,
    data: str | Path | Sequence[str | Path],
    *,
    hops: int | None = None,
    min_score: float | None = None,
) -> Record:
    """Score every question, whether or not the corpus mentions its answer.

    Returns:
        `sets`, `mean` (the metrics, with the sets counted equally) and `questions`. A set has its
        file's name, its size, the `metrics` of its questions that have an answer, the percentage
        of those that are `unreachable`, and the figures of `threshold_figures`. Only those
        depend on `min_score`.
    """
    least = checked_threshold(min_score, method.min_score) * method.has_threshold
    paths = [data] if isinstance(data, str | Path) else data
    sets = {set_name(path): read_questions(path) for path in paths}
    if len(sets) < len(paths) or not sets:
        raise DrFactError(
            f"Expected question files that differ in folder or name; found {list(map(str, paths))}."
        )
    summaries, tables, records = [], [], []
    for name, questions in sets.items():
        guesses = zip(questions, _best_guesses(method, questions, hops), strict=True)
        rows = [{"set": name} | _record(method.index.mentions, *pair, least) for pair in guesses]
        records += rows
        scored = [row for row in rows if row["answers"]]
        tables.append(np.array(list(map(score_record, scored))))
        summary = {"name": name, "questions": len(rows), "unanswerable": len(rows) - len(scored)}
        summary |= {"unreachable": percentage([not row["reachable"] for row in scored])}
        metrics = summarise(tables[-1:], ALL_METRICS)
        summaries.append(summary | threshold_figures(rows) | {"metrics": metrics})
    return {"sets": summaries, "mean": summarise(tables, ALL_METRICS), "questions": records}


def _record(mentions: Mentions, question: Question, answers: list[Answer], least: float) -> Record:
    texts, rank_of = [answer.concept for answer in answers], dict[str, int]()
    for rank, name in enumerate(_as_concepts(mentions, texts), 1):
        rank_of.setdefault(name, rank)
    golds = question.concepts(mentions)
    return {
        "qid": question.id,
        "question": question.text,
        "answers": question.spellings,
        "ranks": [None if gold is None else rank_of.get(mentions.names[gold]) for gold in golds],
        "reachable": any(gold is not None for gold in golds),
        "predictions": texts,
        "score": answers[0].score if answers else 0.0,
        "given": bool(answers) and answers[0].score >= least,
        "right": bool(answers) and is_right(question.text, texts[0], question.spellings),
    }


def _as_concepts(mentions: Mentions, texts: list[str]) -> list[str]:
    """The reader's "Otters" is the concept "otter". Text that is no concept stays as it is."""
    found = map(mentions.find, texts)
    return [t if at is None else mentions.names[at] for t, at in zip(texts, found, strict=True)]


def predict(method: Method, data: str | Path, *, hops: int | None = None) -> list[Record]:
    """The OpenCSR leaderboard's records.

    It wants 100 concepts a question, so a shorter ranking is filled with the most frequent.
    """
    questions, mentions = read_questions(data, labelled=False), method.index.mentions
    records = []
    for question, answers in zip(questions, _best_guesses(method, questions, hops), strict=True):
        ranked = _as_concepts(mentions, [answer.concept for answer in answers])
        filled = dict.fromkeys([*ranked, *mentions.names[:DEPTH]])
        records.append({"qid": question.id, "predictions": list(islice(filled, DEPTH))})
    return records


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

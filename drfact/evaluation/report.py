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
    """Yield up to `DEPTH` answers for each question, however low they score."""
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
    """Score a method on labelled questions, whether or not the corpus mentions their answers.

    Args:
        method: an `Engine` or a baseline.
        data: one or more question files. Each is a set, named by `set_name`.
        hops: the most facts in a chain. The default is the method's own.
        min_score: what the best answer must score to count as given. The default is the method's
            own. It affects only the figures of `threshold_figures`, and not the metrics.

    Returns:
        A dictionary with `sets`, `mean` and `questions`. Each set has its `name`, its numbers of
        `questions` and of `unanswerable` ones, and the figures of `threshold_figures`. It also has
        the `metrics` of its answerable questions, and the percentage of those that are
        `unreachable` because no fact mentions an answer. `mean` averages the metrics, counting the
        sets equally. `questions` has a record of each question's result.

    Raises:
        DrFactError: if there are no files, a file is malformed, or two have the same set name.
    """
    threshold = checked_threshold(min_score, method.min_score) * method.has_threshold
    paths = [data] if isinstance(data, str | Path) else data
    sets = {set_name(path): read_questions(path) for path in paths}
    if len(sets) < len(paths) or not sets:
        raise DrFactError(
            f"Expected question files that differ in folder or name; found {list(map(str, paths))}."
        )
    summaries, tables, records = [], [], []
    for name, questions in sets.items():
        guesses = zip(questions, _best_guesses(method, questions, hops), strict=True)
        rows = [
            {"set": name} | _record(method.index.mentions, *pair, threshold) for pair in guesses
        ]
        records += rows
        scored = [row for row in rows if row["answers"]]
        tables.append(np.array(list(map(score_record, scored))))
        summary = {"name": name, "questions": len(rows), "unanswerable": len(rows) - len(scored)}
        summary |= {"unreachable": percentage([not row["reachable"] for row in scored])}
        metrics = summarise(tables[-1:], ALL_METRICS)
        summaries.append(summary | threshold_figures(rows) | {"metrics": metrics})
    return {"sets": summaries, "mean": summarise(tables, ALL_METRICS), "questions": records}


def _record(mentions: Mentions, question: Question, answers: list[Answer], least: float) -> Record:
    """Describe one question's result. An answer counts as given if it scores `least` or more."""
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
    """Replace each text with the name of the concept that it spells, if there is one.

    For example, the reader's answer "Otters" becomes "otter".
    """
    found = map(mentions.find, texts)
    return [t if at is None else mentions.names[at] for t, at in zip(texts, found, strict=True)]


def predict(method: Method, data: str | Path, *, hops: int | None = None) -> list[Record]:
    """Answer a file of questions in the format of the OpenCSR leaderboard.

    Args:
        method: an `Engine` or a baseline.
        data: a question file, which need not have answers.
        hops: the most facts in a chain. The default is the method's own.

    Returns:
        A record for each question, with its `qid` and its `predictions`, best first. The
        leaderboard wants 100 concepts, so a shorter ranking is filled with the most frequent ones.
    """
    questions, mentions = read_questions(data, labelled=False), method.index.mentions
    records = []
    for question, answers in zip(questions, _best_guesses(method, questions, hops), strict=True):
        ranked = _as_concepts(mentions, [answer.concept for answer in answers])
        filled = dict.fromkeys([*ranked, *mentions.names[:DEPTH]])
        records.append({"qid": question.id, "predictions": list(islice(filled, DEPTH))})
    return records


def check_results_path(path: Path) -> None:
    """Check that writing results to `path` would replace nothing but earlier results.

    Raises:
        DrFactError: if the path holds anything else, such as the questions.
    """
    if path.is_dir() or (path.is_file() and path.stat().st_size):
        with suppress(DrFactError):
            if all(
                "predictions" in record or "right" in record for _, record in read_records(path)
            ):
                return
        raise DrFactError(f"{path} exists and does not hold drfact's results. Choose another name.")


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Write records to a JSONL file atomically."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)

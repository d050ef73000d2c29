"""Rank passages for a file of questions, write them as a TREC run, and score the run.

A run lists the passages retrieved for each question, best first. Qrels are the relevance judgements
that it is scored against: for each question, a grade for each judged passage.
"""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Unpack
from urllib.parse import quote

import numpy as np

from drfact.common.progress import log, progress
from drfact.engine import Engine, Options
from drfact.errors import DrFactError
from drfact.evaluation.questions import read_questions
from drfact.storage.files import replacing
from drfact.text.delimited import read_table
from drfact.text.lines import read_lines

CUTOFFS = (2, 5, 10, 100)
TAG = "drfact"

_CHUNK = 256
_HEAD = 10  # The header is looked for in this many lines at the start of the qrels.
_GRADE = re.compile(r"([-+]?\d{1,9})(?:[.,]0+)?(?:[eE][-+]?0+)?")
_ITERATION = re.compile(r"Q?\d+(\.\d+)?|ITER", re.IGNORECASE)  # TREC's second column.
_DELIMITERS = "\t,;| "
_BEIR = ("queryid", "corpusid", "score")
# The names that a header may give each column, in lower case and without punctuation. The second
# group of names is tried only if none of the first is found.
_COLUMNS = {
    "the question's id": ("queryid qid questionid topicid", "query question topic"),
    "the passage's id": (
        "corpusid docid docno documentid passageid pid factid",
        "doc document passage fact",
    ),
    "the grade": ("score relevance rel grade label judgement judgment", "relevant rating"),
}
_ADD_HEADER = "name the columns query-id, corpus-id and score in a header"

Run = dict[str, list[str]]
Qrels = dict[str, dict[str, int]]


def trec_id(name: str) -> str:
    """Percent-encode the white space in an id, because TREC's files use that to separate columns.

    Example:
        >>> trec_id("my notes.md:3")
        'my%20notes.md:3'
    """
    return re.sub(r"\s", lambda space: quote(space[0]), name)


def retrieve(
    engine: Engine,
    data: str | Path,
    *,
    passages: bool = True,
    qrels: Qrels | None = None,
    **options: Unpack[Options],
) -> Run:
    """Rank passages or facts for each question in a file.

    As in BEIR, a question that has the fields `_id` and `text` never gets a hit with its own id.

    Args:
        engine: the engine to search with.
        data: a question file, which need not have answers.
        passages: rank whole passages. If false, rank facts.
        qrels: if given, only the questions that they judge are asked, as in BEIR.
        **options: passed to `Engine.search`. Here `top` is 100 by default.

    Returns:
        For each question's id, the ids of its hits, best first.
    """
    questions, run = read_questions(data, labelled=False), {}
    if qrels is not None:
        _require_judged((question.id for question in questions), qrels)
        questions = [question for question in questions if trec_id(question.id) in qrels]
    beir, top, self_hits = _beir_ids(Path(data)), options.get("top", max(CUTOFFS)), 0
    options["top"] = top + 1 if beir and isinstance(top, int) and top > 0 else top
    for first in progress(range(0, len(questions), _CHUNK), "searching", "blocks"):
        block = questions[first : first + _CHUNK]
        found = engine.search([question.text for question in block], passages=passages, **options)
        for question, hits in zip(block, found, strict=True):
            kept = [hit for hit in hits if hit.id != question.id or hit.id not in beir][:top]
            self_hits += any((hit.id, hit.text) == (question.id, question.text) for hit in kept)
            run[question.id] = [hit.id for hit in kept]
    if self_hits:
        log.warning(
            "%d questions found themselves in the corpus. To drop such hits as BEIR does, give "
            'the questions as a JSONL file with "_id" and "text".',
            self_hits,
        )
    if lost := sum(qrels.get(n, {}).get(n, 0) > 0 for n in map(trec_id, beir)) if qrels else 0:
        log.warning("%d relevant passages have their question's id. BEIR drops those too.", lost)
    return run


def _beir_ids(path: Path) -> set[str]:
    """Return the ids of the questions that have BEIR's fields, `_id` and `text`."""
    ids = (record.get("_id") for record in _records(path) if "text" in record)
    return {str(name).strip() for name in ids if name is not None} - {""}


def _records(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the raw records of a file that `read_questions` has accepted.

    Only files with one record on each line or in each row are read.
    """
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.is_file():  # A pipe cannot be read twice.
        return
    if kind == ".parquet":
        from pyarrow import parquet

        with path.open("rb") as file:
            yield from parquet.ParquetFile(file).read().to_pylist()
        return
    with suppress(DrFactError, ValueError):
        if kind in (".csv", ".tsv"):
            for _, row in read_table(path, ("_id",), tabs=kind == ".tsv"):
                yield {name.lower(): cell for name, cell in row.items()}
        else:
            values = (json.loads(line) for _, line in read_lines(path))
            yield from (value for value in values if isinstance(value, dict))


def check_run_path(path: Path) -> None:
    """Check that writing a run to `path` would replace nothing but an earlier run of drfact's.

    Raises:
        DrFactError: if the path holds anything else, such as the qrels.
    """
    try:
        if not path.exists() or all(line.endswith(f" {TAG}") for _, line in read_lines(path)):
            return
    except DrFactError:
        pass
    raise DrFactError(f"{path} exists and is not a run of drfact's. Choose another name.")


def write_run(path: str | Path, run: Run) -> None:
    """Write a run in TREC's format, `question Q0 passage rank score drfact`.

    Each score is minus the rank. The real scores would not do, because the facts of a chain tie and
    trec_eval reorders ties by id.

    Raises:
        DrFactError: if `path` holds anything but an earlier run.
    """
    check_run_path(Path(path))
    with replacing(Path(path)) as scratch, scratch.open("w", encoding="utf-8") as file:
        for question, ids in run.items():
            for rank, name in enumerate(ids, 1):
                file.write(f"{trec_id(question)} Q0 {trec_id(name)} {rank} {-rank} {TAG}\n")


class _Header(NamedTuple):
    """The layout of a qrels file, as its header gives it."""

    delimiter: str
    width: int
    places: list[int]  # The columns of the question's id, the passage's id and the grade.


def read_qrels(path: str | Path) -> Qrels:
    """Read a file of relevance judgements.

    If a header names the columns, as in BEIR, they may come in any order. Otherwise each line is
    `question passage grade` or TREC's `question 0 passage grade`. If a passage is graded twice for
    a question, the last grade counts. docs/evaluation.md lists the names of the columns.

    Returns:
        For each question's id, the grade of each passage's id. Ids are encoded by `trec_id`.

    Raises:
        DrFactError: if a line is malformed, or there are no judgements.
    """
    qrels: Qrels = {}
    regraded = []
    for number, (question, passage, grade) in _judgements(Path(path)):
        if not (question and passage and (match := _GRADE.fullmatch(grade))):
            raise DrFactError(
                f"{path}:{number}: expected a question's id, a passage's id and a whole-number "
                f"grade, found {question[:40]!r}, {passage[:40]!r} and {grade[:40]!r}. "
                f"Mend the line, or {_ADD_HEADER}."
            )
        grades, name = qrels.setdefault(trec_id(question), {}), trec_id(passage)
        if grades.get(name, int(match[1])) != int(match[1]):
            regraded.append(number)
        grades[name] = int(match[1])
    if not qrels:
        raise DrFactError(f"{path}: expected at least one judgement. Give a file of qrels.")
    if regraded:
        log.warning("%s:%d: a passage has two grades. The last one counts.", path, regraded[0])
    return qrels


def _judgements(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each judgement's line number, with its question, passage and grade."""
    lines = (row for row in read_lines(path) if row[1].strip(f'{_DELIMITERS}"'))
    head = list(islice(lines, _HEAD))
    for at, (number, line) in enumerate(head):
        if header := _header(line, f"{path}:{number}"):
            rest = (row for row in chain(head[at + 1 :], lines) if row[1] != line)
            return _by_name(path, rest, header)
    return _by_place(path, chain(head, lines))


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _places(cells: list[str]) -> list[list[int]]:
    """Return, for each of `_COLUMNS`, the positions of the cells that name it."""
    names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    choices = [_BEIR] if set(_BEIR) <= set(names) else zip(*_COLUMNS.values(), strict=True)
    places: list[list[int]] = [[] for _ in _COLUMNS]
    for groups in choices:
        for found, group in zip(places, groups, strict=True):
            found[:] = found or [at for at, name in enumerate(names) if name in group.split()]
    return places


def _header(line: str, where: str) -> _Header | None:
    """Parse a line as a header, or return None if it does not name all three columns."""
    for delimiter in _DELIMITERS:
        cells = _cells(line.lstrip("# "), delimiter)
        if not all(places := _places(cells)):
            continue
        for column, found in zip(_COLUMNS, places, strict=True):
            if found[1:]:
                raise DrFactError(
                    f"{where}: expected one column for {column}, found "
                    f"{' and '.join(repr(cells[at]) for at in found)}. Rename all but one."
                )
        return _Header(delimiter, len(cells), [found[0] for found in places])
    return None


def _by_name(
    path: Path, lines: Iterator[tuple[int, str]], header: _Header
) -> Iterator[tuple[int, list[str]]]:
    """Yield the judgements from the columns that the header names."""
    for number, line in lines:
        if _is_comment(line):
            continue
        cells = _cells(line, header.delimiter)
        if header.delimiter in ",;" and '"' in line:  # A quoted cell may hold line breaks.
            following = (f"{text}\n" for _, text in chain([(number, line)], lines))
            rows = csv.reader(
                following, delimiter=header.delimiter, skipinitialspace=True, strict=True
            )
            try:
                cells = [cell.strip() for cell in next(rows)]
            except csv.Error as error:
                raise DrFactError(
                    f"{path}:{number}: expected a quoted cell to end at its closing quote "
                    f'({error}). Close it, and write a quote inside a cell as "".'
                ) from None
        # With spaces as delimiters, an empty cell vanishes and shifts the rest, so require all.
        min_cells = header.width if header.delimiter == " " else max(header.places) + 1
        if len(cells) < min_cells or any(cells[header.width :]):
            raise DrFactError(
                f"{path}:{number}: expected {header.width} columns, as in the header, found "
                f"{len(cells)}. Mend the line."
            )
        yield number, [cells[at] for at in header.places]


def _by_place(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
    """Yield the judgements from lines of three columns, or of TREC's four.

    A first line without digits is skipped as a header with unknown names, unless a known name in it
    shows that the columns are in another order.
    """
    width = 0
    for number, line in lines:
        if _is_comment(line):
            continue
        splits = (_cells(line.strip(_DELIMITERS), delimiter) for delimiter in "\t ;,|")
        fitting = [cells for cells in splits if len(cells) in (3, 4)]
        # In "q1, d1, 1" the delimiter is the comma, although splitting at spaces also fits.
        cells = min(fitting, key=lambda cells: cells[0].endswith(tuple(",;|")), default=[])
        if cells and not width and not re.search(r"\d", line):
            usual = ([0], [len(cells) - 2], [len(cells) - 1])
            if all(found in ([], at) for found, at in zip(_places(cells), usual, strict=True)):
                width = len(cells)
                continue
            cells = []
        width = width or len(cells)
        if not cells or len(cells) != width or (width == 4 and not _ITERATION.fullmatch(cells[1])):
            raise DrFactError(
                f"{path}:{number}: expected a question's id, a passage's id and a grade, in that "
                f"order, or TREC's `question 0 passage grade`, alike on every line. "
                f"Mend the line, or {_ADD_HEADER}."
            )
        yield number, [cells[0], *cells[-2:]]


def _is_comment(line: str) -> bool:
    return line.startswith("# ")


def _require_judged(questions: Iterable[str], qrels: Qrels) -> None:
    if not any(trec_id(name) in qrels for name in questions):
        raise DrFactError("The qrels name none of the questions. Check that their ids agree.")


def score_run(run: Mapping[str, list[str]], qrels: Qrels) -> dict[str, Any]:
    """Score a run against relevance judgements.

    The scores are averaged over the questions of the qrels. A question that the run lacks scores 0,
    as in ir_measures.

    Returns:
        The number of `questions` and, in percent, `recall@K` for each of `CUTOFFS`, `ndcg@10` and
        `mrr`.

    Raises:
        DrFactError: if the qrels judge none of the run's questions.
    """
    _require_judged(run, qrels)
    ranked = {trec_id(name): ids for name, ids in run.items()}
    if missing := len(qrels.keys() - ranked.keys()):
        log.warning("%d questions of the qrels were not asked, and score 0.", missing)
    judged = {name for grades in qrels.values() for name in grades}
    if judged.isdisjoint(map(trec_id, chain.from_iterable(run.values()))):
        log.warning("No hit is in the qrels. Check that their ids are spelt as in the index.")
    rows = [dict(_scores(ranked.get(name, []), grades)) for name, grades in qrels.items()]
    means = {name: 100 * float(np.mean([row[name] for row in rows])) for name in rows[0]}
    return {"questions": len(rows), **means}


def _scores(ids: list[str], grades: dict[str, int]) -> Iterator[tuple[str, float]]:
    """Yield each metric's name and value for one question's ranked ids."""
    gains = np.array([max(grades.get(trec_id(name), 0), 0) for name in ids])
    ideal = np.sort([grade for grade in grades.values() if grade > 0])[::-1]
    for k in CUTOFFS:
        yield f"recall@{k}", np.count_nonzero(gains[:k]) / max(len(ideal), 1)
    dcg, ideal_dcg = ((g[:10] / np.log2(np.arange(len(g[:10])) + 2)).sum() for g in (gains, ideal))
    yield "ndcg@10", dcg / (ideal_dcg or 1)
    yield "mrr", 1 / (1 + int(np.argmax(gains > 0))) if gains.any() else 0.0

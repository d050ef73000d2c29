"""Compare two evaluations, question by question."""

from pathlib import Path
from typing import Any

import numpy as np

from drfact.errors import DrFactError
from drfact.evaluation.metrics import ALL_METRICS, score_record, summarise
from drfact.text.lines import read_records


def compare(first: str | Path, second: str | Path) -> dict[str, Any]:
    """Subtract one evaluation's metrics from another's, with paired 95% intervals.

    Questions that have no answer are left out.

    Args:
        first: a file written by `drfact evaluate --out`.
        second: such a file for the same questions, whose scores are subtracted.

    Returns:
        A dictionary with `sets` and `mean`. Each set has its `name`, its number of `questions` and
        the differences in its `metrics`. `mean` averages those, counting the sets equally.

    Raises:
        DrFactError: if a file does not hold results, or has a question that the other lacks.
    """
    ours, theirs = _read(Path(first)), _read(Path(second))
    if odd := sorted(ours.keys() ^ theirs.keys()):
        raise DrFactError(
            f"Only one of {first} and {second} has the question {odd[0][1]!r} of {odd[0][0]}. "
            "Evaluate both on the same files."
        )
    sets: dict[str, list[np.ndarray]] = {}
    for key, scores in ours.items():
        sets.setdefault(key[0], []).append(np.subtract(scores, theirs[key]))
    return {
        "sets": [
            {
                "name": name,
                "questions": len(rows),
                "metrics": summarise([np.array(rows)], ALL_METRICS),
            }
            for name, rows in sets.items()
        ],
        "mean": summarise([np.array(rows) for rows in sets.values()], ALL_METRICS),
    }


def _read(path: Path) -> dict[tuple[str, str], list[float]]:
    """Return the `ALL_METRICS` of each answerable question, by its set and its id."""
    advice = "Write the file with `drfact evaluate --out`."
    scores = {}
    for number, record in read_records(path):
        try:
            if record["answers"]:
                scores[str(record["set"]), str(record["qid"])] = score_record(record)
        except KeyError, TypeError, AttributeError, ZeroDivisionError:
            raise DrFactError(
                f'{path}:{number}: expected "set", "qid", "answers", "predictions" and "ranks". '
                + advice
            ) from None
    if not scores:
        raise DrFactError(f"Found no result in {path}. {advice}")
    return scores

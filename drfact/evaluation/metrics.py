"""Compute Hit@K, Rec@K, MRR, exact match and F1, with bootstrap intervals for their means."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from drfact.text.overlap import exact_match, f1

CUTOFFS = (1, 5, 10, 50, 100)
DEPTH = max(CUTOFFS)
METRICS = (*(f"hit@{k}" for k in CUTOFFS), *(f"rec@{k}" for k in CUTOFFS), "mrr")
ALL_METRICS = (*METRICS, "em", "f1")

_RESAMPLES = 2000


def score(ranks: Sequence[int | None]) -> list[float]:
    """Return one question's ranking metrics, from 0 to 1, in the order of `METRICS`.

    Args:
        ranks: the rank of each right concept, counted from 1, or None if it was not found. There
            must be at least one. A rank beyond `DEPTH` counts as not found.

    Example:
        >>> scores = dict(zip(METRICS, score([2, None])))
        >>> scores["hit@1"], scores["hit@5"], scores["rec@5"], scores["mrr"]
        (0.0, 1.0, 0.5, 0.5)
    """
    found = [rank for rank in ranks if rank is not None and rank <= DEPTH]
    within = [sum(rank <= k for rank in found) for k in CUTOFFS]
    reciprocal = 1 / min(found) if found else 0.0
    return [*(float(n > 0) for n in within), *(n / len(ranks) for n in within), reciprocal]


def score_record(record: Mapping[str, Any]) -> list[float]:
    """Return the `ALL_METRICS` of an answerable question, from the record that `evaluate` made."""
    best, accepted = next(iter(record["predictions"]), ""), record["answers"]
    text_scores = [float(exact_match(best, accepted)), f1(best, accepted)] if best else [0.0, 0.0]
    return [*score(record["ranks"]), *text_scores]


def summarise(
    sets: Sequence[np.ndarray], names: Sequence[str] = METRICS
) -> dict[str, dict[str, float]]:
    """Average each metric over question sets, with a 95% bootstrap interval.

    The sets count equally whatever their size, and each is resampled separately. Empty sets are
    ignored.

    Args:
        sets: for each set, an array of scores with shape (questions, metrics).
        names: the metric in each column.

    Returns:
        For each name, the `mean` and the interval's `low` and `high`, in percent. It is empty if
        there are no questions.
    """
    if not (sets := [rows for rows in sets if len(rows)]):
        return {}
    generator = np.random.default_rng(0)
    draws = [
        [
            rows[generator.integers(len(rows), size=len(rows))].mean(axis=0)
            for _ in range(_RESAMPLES)
        ]
        for rows in sets
    ]
    low, high = 100 * np.quantile(np.mean(draws, axis=0), [0.025, 0.975], axis=0)
    mean = 100 * np.mean([rows.mean(axis=0) for rows in sets], axis=0)
    return {
        name: {"mean": float(mean[column]), "low": float(low[column]), "high": float(high[column])}
        for column, name in enumerate(names)
    }

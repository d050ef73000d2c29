"""Hit@K, Rec@K, MRR, exact match and F1, and bootstrap intervals for their means."""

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
    """One question's `METRICS`, from the rank of each right concept: 1 is first, None not found."""
    found = [rank for rank in ranks if rank is not None and rank <= DEPTH]
    within = [sum(rank <= k for rank in found) for k in CUTOFFS]
    reciprocal = 1 / min(found) if found else 0.0
    return [*(float(n > 0) for n in within), *(n / len(ranks) for n in within), reciprocal]


def score_record(record: Mapping[str, Any]) -> list[float]:
    """`ALL_METRICS` of a question that has an answer, as `evaluate` records it."""
    best, accepted = next(iter(record["predictions"]), ""), record["answers"]
    as_text = [float(exact_match(best, accepted)), f1(best, accepted)] if best else [0.0, 0.0]
    return [*score(record["ranks"]), *as_text]


def summarise(
    sets: Sequence[np.ndarray], names: Sequence[str] = METRICS
) -> dict[str, dict[str, float]]:
    """Each metric's mean over sets of (questions, names), and its 95% interval, in percent.

    Sets count equally, and each is resampled by itself.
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
        name: {"mean": float(mean[at]), "low": float(low[at]), "high": float(high[at])}
        for at, name in enumerate(names)
    }

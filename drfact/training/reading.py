"""Train a reader: which facts to read, then where the answer stands, then how sure it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from drfact.reader.confidence import CONFIDENCE_FEATURES
from drfact.reader.reader import Reader
from drfact.reader.saved import ReaderWeights
from drfact.training.adapter import Exercise, fitted_adapter
from drfact.training.config import TrainConfig
from drfact.training.exercises import exercises_of
from drfact.training.lessons import Lesson, near_misses
from drfact.training.reader_scorers import (
    fit_confidence,
    fit_judge,
    fit_selector,
    labelled_facts,
    labelled_options,
    labelled_verdicts,
)

# Questions with no answer that are made up, for each that has one.
NEAR_MISSES_TO_LEARN, NEAR_MISSES_TO_CALIBRATE = 0.07, 0.3


@contextmanager
def trained_reader(
    start: ReaderWeights,
    lessons: Sequence[Lesson],
    held_out: Sequence[Lesson],
    config: TrainConfig,
    out: Path,
) -> Iterator[tuple[ReaderWeights, dict[str, float]]]:
    """Yield what `calibrated` gives. A checkpoint in `out` is kept until the block ends."""
    reader, exercises = laid_out(start, lessons, config.seed)
    with fitted_adapter(reader.checkpoint, start.adapter, exercises, config, out) as adapter:
        yield calibrated(replace(reader.weights, adapter=adapter), lessons, held_out, config.seed)


def laid_out(
    start: ReaderWeights, lessons: Sequence[Lesson], seed: int
) -> tuple[Reader, list[Exercise]]:
    """A reader with its selector fitted, and the texts that its adapter is to learn from."""
    reader = Reader(replace(start, selector=fit_selector(start.selector, labelled_facts(lessons))))
    misses = near_misses(lessons, NEAR_MISSES_TO_LEARN, seed)
    return reader, exercises_of(reader, [*lessons, *misses])


def calibrated(
    weights: ReaderWeights, lessons: Sequence[Lesson], held_out: Sequence[Lesson], seed: int
) -> tuple[ReaderWeights, dict[str, float]]:
    """Fit what follows the adapter: the judge on `lessons`, and the confidence on `held_out`,
    since the reader is too sure of the questions that it has learned.

    Returns:
        The weights, and the percentage of the `held_out` answers that they get `right`.
    """
    reader = Reader(weights)
    reader.warm()
    weights = replace(weights, judge=fit_judge(weights.judge, labelled_verdicts(reader, lessons)))
    reader.weights = weights
    answered = [lesson for lesson in held_out if lesson.answers]
    others = [lesson for lesson in held_out if not lesson.answers]
    others += near_misses(held_out, NEAR_MISSES_TO_CALIBRATE, seed)
    labelled = labelled_options(reader, answered)
    confidence = fit_confidence(weights.confidence, labelled + labelled_options(reader, others))
    right = sum(mask[np.argmax(confidence(rows, CONFIDENCE_FEATURES))] for rows, mask in labelled)
    figures = {"right": 100 * float(right) / len(answered)} if answered else {}
    return replace(weights, confidence=confidence), figures

"""Train a whole reader: which facts to read, then where the answer is, then how sure it is."""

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

# How many questions with no answer are made up for each that has one, to train the adapter and to
# fit the confidence.
NEAR_MISSES_TO_LEARN, NEAR_MISSES_TO_CALIBRATE = 0.07, 0.3


@contextmanager
def trained_reader(
    start: ReaderWeights,
    lessons: Sequence[Lesson],
    held_out: Sequence[Lesson],
    config: TrainConfig,
    out: Path,
) -> Iterator[tuple[ReaderWeights, dict[str, float]]]:
    """Train all four parts of a reader, and yield them to a `with` block that is to save them.

    Args:
        start: the weights to go on from.
        lessons: the questions that train the selector, the adapter and the judge.
        held_out: the questions on which the confidence is fitted.
        config: the settings of the run.
        out: the folder that keeps a checkpoint until the block ends.

    Yields:
        The weights and the figures, as `calibrated` returns them.
    """
    reader, exercises = laid_out(start, lessons, config.seed)
    with fitted_adapter(reader.checkpoint, start.adapter, exercises, config, out) as adapter:
        yield calibrated(replace(reader.weights, adapter=adapter), lessons, held_out, config.seed)


def laid_out(
    start: ReaderWeights, lessons: Sequence[Lesson], seed: int
) -> tuple[Reader, list[Exercise]]:
    """Train the selector, and use it to lay out the texts that the adapter is to learn from.

    Args:
        start: the weights to go on from.
        lessons: the questions to learn.
        seed: seeds the choice of the questions that are also made into near misses.

    Returns:
        A reader with the trained selector, and the exercises for its adapter.
    """
    reader = Reader(replace(start, selector=fit_selector(start.selector, labelled_facts(lessons))))
    misses = near_misses(lessons, NEAR_MISSES_TO_LEARN, seed)
    return reader, exercises_of(reader, [*lessons, *misses])


def calibrated(
    weights: ReaderWeights, lessons: Sequence[Lesson], held_out: Sequence[Lesson], seed: int
) -> tuple[ReaderWeights, dict[str, float]]:
    """Train the two scorers that depend on the adapter: the judge and the confidence.

    Args:
        weights: a reader whose selector and adapter are already trained.
        lessons: the questions that train the judge.
        held_out: the questions on which the confidence is fitted. They must be new to the adapter,
            since the reader is too sure of the questions that it has learned.
        seed: seeds the choice of the questions that are also made into near misses.

    Returns:
        The new weights, and figures in which "right" is the percentage of the answerable `held_out`
        questions that they get right. There are no figures if there is no such question.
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

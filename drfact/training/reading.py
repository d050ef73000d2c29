"""Train a reader: which facts to read, then where the answer stands, then how sure it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from drfact.reader.confidence import CONFIDENCE_FEATURES
from drfact.reader.reader import Reader
from drfact.reader.saved import ReaderWeights
from drfact.training.adapter import fitted_adapter
from drfact.training.config import TrainConfig
from drfact.training.lessons import Lesson, near_misses
from drfact.training.reader_scorers import (
    fit_confidence,
    fit_selector,
    labelled_facts,
    labelled_options,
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
    strength: float = 1.0,
) -> Iterator[tuple[ReaderWeights, dict[str, float]]]:
    """Yield the weights, and the percentage of the `held_out` answers that they get right.

    The confidence is fitted on `held_out`, since the reader is too sure of what it has learned.
    A checkpoint in `out` is kept until the block ends.

    Args:
        strength: scales the adapter. Less than 1 keeps more of the published reader's skill.
    """
    weights = replace(start, selector=fit_selector(start.selector, labelled_facts(lessons)))
    lessons = [*lessons, *near_misses(lessons, NEAR_MISSES_TO_LEARN, config.seed)]
    with fitted_adapter(Reader(weights), lessons, config, out) as adapter:
        adapter |= {k: v * np.float16(strength) for k, v in adapter.items() if k.endswith(".up")}
        reader = Reader(weights := replace(weights, adapter=adapter))
        reader.warm()
        answered = [lesson for lesson in held_out if lesson.answers]
        others = [lesson for lesson in held_out if not lesson.answers]
        others += near_misses(held_out, NEAR_MISSES_TO_CALIBRATE, config.seed)
        labelled = labelled_options(reader, answered)
        confidence = fit_confidence(start.confidence, labelled + labelled_options(reader, others))
        right = sum(
            mask[np.argmax(confidence(rows, CONFIDENCE_FEATURES))] for rows, mask in labelled
        )
        figures = {"right": 100 * float(right) / len(answered)} if answered else {}
        yield replace(weights, confidence=confidence), figures

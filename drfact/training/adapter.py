"""Fit the reader's adapter: where, in the text that it is given, the answer starts and ends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tokenizers import Encoding

from drfact.cores import streamed
from drfact.encoding.encoder import pad
from drfact.encoding.framework import keras, tf
from drfact.encoding.trainable import product_type
from drfact.encoding.transformer import Tensor
from drfact.errors import DrFactError
from drfact.progress import log, progress
from drfact.reader.context import Context
from drfact.reader.network import SpanNetwork
from drfact.reader.reader import Reader
from drfact.reader.spans import allowed_tokens, fixed_tokens, token_pieces
from drfact.training.config import TrainConfig
from drfact.training.data import batches
from drfact.training.lessons import Lesson
from drfact.training.loop import Task, fit

_NO_ANSWER = (0, 0)
_MOST_PLACES = 8
_SKIMMING_WEIGHT = 0.25
_BATCH = {
    "tokens": tf.TensorSpec([None, None], "int32"),
    "attend": tf.TensorSpec([None, None], "float32"),
    "fixed": tf.TensorSpec([None, None], "float32"),
    "allowed": tf.TensorSpec([None, None], "bool"),
    "right": tf.TensorSpec([None, _MOST_PLACES, 2], "int32"),
}


@dataclass(frozen=True)
class Exercise:
    """A question and its context as tokens.

    Attributes:
        fixed: a mask of the tokens that every block reads.
        allowed: a mask of the tokens at which an answer may start or end.
        right: the first and last token of each place that spells the answer, or `_NO_ANSWER`.
    """

    tokens: list[int]
    fixed: np.ndarray
    allowed: np.ndarray
    right: list[tuple[int, int]]


def exercise_of(reader: Reader, lesson: Lesson) -> Exercise | None:
    """The text that `reader` would read. If that lacks the answer, the right one is none."""
    found = lesson.search()
    if not (laid_out := reader.context(found)):
        return None
    context, encoding = laid_out
    pieces = token_pieces(context, encoding)
    allowed = allowed_tokens(context, pieces, found.wording.only_verdict)
    right = list(dict.fromkeys(_right_tokens(lesson, context, encoding, allowed)))
    return Exercise(
        encoding.ids, fixed_tokens(context, pieces), allowed, right[:_MOST_PLACES] or [_NO_ANSWER]
    )


def _right_tokens(
    lesson: Lesson, context: Context, encoding: Encoding, allowed: np.ndarray
) -> Iterator[tuple[int, int]]:
    starts, ends = np.array(encoding.offsets).T
    supported = all(rows & context.chains.keys() for rows in lesson.gold)
    for piece in context.pieces:
        text = context.text[piece.start : piece.end]
        if piece.kind == "verdict":
            places = [(0, len(text))] * (text == lesson.verdict and supported)
        else:
            places = lesson.places_in(text, piece.fact)
        for start, end in places:
            inside = allowed & (ends > piece.start + start) & (starts < piece.start + end)
            if len(tokens := np.flatnonzero(inside)):
                yield int(tokens[0]), int(tokens[-1])


@contextmanager
def fitted_adapter(
    reader: Reader, lessons: Sequence[Lesson], config: TrainConfig, out: Path
) -> Iterator[dict[str, np.ndarray]]:
    """Go on from the adapter of `reader`. The checkpoint in `out` is kept until the block ends."""
    made = streamed(lambda lesson: exercise_of(reader, lesson), lessons)
    exercises = list(filter(None, progress(made, "laying out", "questions", total=len(lessons))))
    answered = sum(exercise.right != [_NO_ANSWER] for exercise in exercises)
    log.info("Of %d texts to read, %d hold their question's answer.", len(exercises), answered)
    if not answered:
        raise DrFactError(
            "No question's answer stands in the facts that were found for it. Give each answer "
            "as the documents spell it."
        )

    keras.utils.set_random_seed(config.seed)
    network = SpanNetwork(reader.checkpoint, reader.weights.adapter, learning=True)
    for block in network.transformer.blocks:
        block.products = product_type(config.mixed_precision)
    generator, lengths = np.random.default_rng(config.seed), [len(e.tokens) for e in exercises]
    task = Task(
        groups=[(list(network.adapter_weights().values()), config.learning_rate)],
        epochs=[
            [
                _batch([exercises[row] for row in rows])
                for rows in batches(lengths, config.batch_size, generator)
            ]
            for _ in range(config.epochs)
        ],
        losses=partial(_losses, network),
        validate=dict,
        signature=_BATCH,
    )
    run = config.identity(reader.weights.adapter_key, [(e.tokens, e.right) for e in exercises])
    with fit(task, config.checkpoint_seconds, out, run):
        yield {name: w.numpy().astype(np.float16) for name, w in network.adapter_weights().items()}


def _batch(exercises: Sequence[Exercise]) -> dict[str, np.ndarray]:
    batch = pad([exercise.tokens for exercise in exercises])
    fixed, allowed = np.zeros_like(batch["attend"]), np.zeros(batch["tokens"].shape, bool)
    right = np.full((len(exercises), _MOST_PLACES, 2), -1, np.int32)
    for row, exercise in enumerate(exercises):
        fixed[row, : len(exercise.fixed)] = exercise.fixed
        allowed[row, : len(exercise.allowed)] = exercise.allowed
        right[row, : len(exercise.right)] = exercise.right
    return batch | {"fixed": fixed, "allowed": allowed, "right": right}


def _losses(network: SpanNetwork, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    found = network.call(batch["tokens"], batch["attend"], batch["fixed"])
    allowed, right, kept = batch["allowed"], batch["right"], found["kept"]
    matches = right[:, :, :, None] == kept[:, None, None, :]
    right_kept = tf.where(tf.reduce_any(matches, 3), tf.argmax(matches, 3, tf.int32), -1)
    return {
        "skimming": _SKIMMING_WEIGHT * span_loss(found["skimmed"], allowed, right),
        "span": span_loss(found["logits"], tf.gather(allowed, kept, batch_dims=1), right_kept),
    }


def span_loss(logits: Tensor, allowed: Tensor, right: Tensor) -> Tensor:
    """The mean negative logarithm of the chance of any right place.

    A place with a -1 in `right` is none, and a text that has no place adds nothing.
    """
    log_chances = tf.nn.log_softmax(tf.where(allowed[:, :, None], logits, -1e4), axis=1)
    of_places = sum(
        tf.gather(log_chances[:, :, side], tf.maximum(right[:, :, side], 0), batch_dims=1)
        for side in (0, 1)
    )
    real = tf.reduce_all(right >= 0, axis=2)
    of_texts = tf.reduce_logsumexp(tf.where(real, of_places, -1e4), axis=1)
    return -tf.reduce_mean(tf.where(tf.reduce_any(real, axis=1), of_texts, 0.0))

"""Train the reader's adapter to mark where the answer starts and ends in a given text.

This needs no index, and runs on TensorFlow or on JAX.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drfact.backends.keras import ON_TENSORFLOW, Tensor, keras, ops
from drfact.encoding.checkpoint import Checkpoint
from drfact.reader.network import SpanNetwork
from drfact.training.batching import batches
from drfact.training.config import TrainConfig
from drfact.training.loop import Task, fit

NO_ANSWER = [[[0, 0]]]  # The `Exercise.right` of a text with no answer, for which token 0 stands.

_MOST_PLACES = 8  # How many places of an answer in one text are taught.
_SKIMMING_WEIGHT, _EVIDENCE_WEIGHT = 0.25, 0.5
# Batches are padded to a multiple of this length, since JAX compiles anew for each length.
_LENGTH_STEP = 1 if ON_TENSORFLOW else 256


class Exercise(NamedTuple):
    """One training example for the adapter: a tokenised question and context, with its answer.

    Attributes:
        tokens: the token ids of the question and the context together.
        fixed: how many of the first tokens every block of the transformer reads.
        allowed: the positions at which an answer may start or end.
        right: for each accepted spelling of the answer, the [first, last] positions of each place
            where it stands. It is `NO_ANSWER` if the context has none.
        evidence: the positions of the tokens in the facts that settle a yes or a no.
    """

    tokens: list[int]
    fixed: int
    allowed: list[int]
    right: list[list[list[int]]]
    evidence: list[int]


@contextmanager
def fitted_adapter(
    checkpoint: Checkpoint,
    start: Mapping[str, np.ndarray],
    exercises: Sequence[Exercise],
    config: TrainConfig,
    out: Path,
) -> Iterator[dict[str, np.ndarray]]:
    """Train the adapter, and yield its weights to a `with` block that is to save them.

    Args:
        checkpoint: the published transformer, whose own weights do not change.
        start: the adapter to go on from, or an empty mapping for a new one.
        exercises: the examples to learn.
        config: the settings of the run.
        out: the folder that keeps the run's state until the block ends, so that an interrupted run
            can be resumed.

    Yields:
        The adapter's float16 arrays, by name.
    """
    keras.utils.set_random_seed(config.seed)
    network = SpanNetwork(checkpoint, start, learning=True)
    network.transformer.use_mixed_precision(config.mixed_precision)
    generator, lengths = np.random.default_rng(config.seed), [len(e.tokens) for e in exercises]
    task = Task(
        groups=[(list(network.adapter_weights().values()), config.learning_rate)],
        epochs=[
            [
                _batch([exercises[row] for row in rows], generator)
                for rows in batches(lengths, config.batch_size, generator)
            ]
            for _ in range(config.epochs)
        ],
        losses=partial(_losses, network),
        validate=dict,
        network=network,
    )
    run = config.identity(
        [float(start[name].sum(dtype=float)) for name in sorted(start)], exercises
    )
    with fit(task, config.checkpoint_seconds, out, run):
        yield {name: w.numpy().astype(np.float16) for name, w in network.adapter_weights().items()}


def _batch(exercises: Sequence[Exercise], generator: np.random.Generator) -> dict[str, np.ndarray]:
    """Pad exercises into the arrays of one batch.

    Each exercise is taught one of its spellings at random. With all at once, the shortest would
    win.
    """
    longest = max(len(exercise.tokens) for exercise in exercises)
    shape = len(exercises), -(-longest // _LENGTH_STEP) * _LENGTH_STEP
    batch = {name: np.zeros(shape, bool) for name in ("attend", "fixed", "allowed", "evidence")}
    tokens, right = np.zeros(shape, np.int32), np.full((shape[0], _MOST_PLACES, 2), -1, np.int32)
    for row, exercise in enumerate(exercises):
        tokens[row, : len(exercise.tokens)] = exercise.tokens
        batch["attend"][row, : len(exercise.tokens)] = batch["fixed"][row, : exercise.fixed] = True
        batch["allowed"][row, exercise.allowed] = batch["evidence"][row, exercise.evidence] = True
        places = exercise.right[generator.integers(len(exercise.right))][:_MOST_PLACES]
        right[row, : len(places)] = places
    return batch | {"tokens": tokens, "right": right}


def _losses(network: SpanNetwork, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Compute a batch's weighted losses, for both the skimming head and the final head."""
    attend, fixed, allowed, evidence = (
        ops.cast(batch[name], "float32") for name in ("attend", "fixed", "allowed", "evidence")
    )
    outputs, right, in_facts = (
        network.call(batch["tokens"], attend, fixed),
        batch["right"],
        attend - fixed,
    )
    skimmed, logits = outputs["skimmed"], outputs["logits"]

    def kept(mask: Tensor) -> Tensor:
        """Narrow a mask over all tokens to the tokens that the last blocks read."""
        return ops.take_along_axis(mask, outputs["kept"], axis=1) * outputs["read"]

    matches = ops.equal(right[:, :, :, None], outputs["kept"][:, None, None, :])
    matches = ops.cast(matches, "float32") * outputs["read"][:, None, None, :]
    right_kept = ops.where(ops.max(matches, axis=3) > 0, ops.argmax(matches, axis=3), -1)
    return {
        "skimming": _SKIMMING_WEIGHT * span_loss(skimmed, allowed, right),
        "span": span_loss(logits, kept(allowed), right_kept),
        "evidence": _EVIDENCE_WEIGHT
        * (
            _SKIMMING_WEIGHT * evidence_loss(skimmed, in_facts, evidence)
            + evidence_loss(logits, kept(in_facts), kept(evidence))
        ),
    }


def span_loss(logits: Tensor, allowed: Tensor, right: Tensor) -> Tensor:
    """Compute the mean negative log-probability of choosing any right span.

    Args:
        logits: (batch, tokens, 2), each token's score as a start and as an end.
        allowed: (batch, tokens), 1 where an answer may start or end, and 0 elsewhere.
        right: (batch, places, 2), the first and last token of each right span. A span with a -1 is
            ignored, and a text that has no span adds nothing to the loss.
    """
    log_chances = _log_chances(logits, allowed)
    of_places = ops.sum(ops.take_along_axis(log_chances, ops.maximum(right, 0), axis=1), axis=2)
    real = ops.all(right >= 0, axis=2)
    of_texts = ops.logsumexp(ops.where(real, of_places, -1e4), axis=1)
    return -ops.mean(ops.where(ops.any(real, axis=1), of_texts, 0.0))


def evidence_loss(logits: Tensor, in_facts: Tensor, evidence: Tensor) -> Tensor:
    """Compute the cross-entropy between the tokens' scores and an even spread over the evidence.

    This teaches the transformer to keep in its shortlist the whole fact that settles a yes or a no,
    so that the answer can cite it.

    Args:
        logits: (batch, tokens, 2), each token's score as a start and as an end.
        in_facts: (batch, tokens), 1 for the tokens of the facts. Only those compete.
        evidence: (batch, tokens), 1 for the tokens of the settling facts. A text with none adds
            nothing to the loss.
    """
    shares = evidence / ops.maximum(ops.sum(evidence, axis=1, keepdims=True), 1.0)
    return -ops.mean(ops.sum(shares * ops.mean(_log_chances(logits, in_facts), axis=2), axis=1))


def _log_chances(logits: Tensor, allowed: Tensor) -> Tensor:
    return ops.log_softmax(ops.where(allowed[:, :, None] > 0, logits, -1e4), axis=1)

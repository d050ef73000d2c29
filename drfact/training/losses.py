"""The losses of the answering model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drfact.backends.keras import ops
from drfact.backends.tensorflow import tf
from drfact.encoding.transformer import Tensor
from drfact.model.blocks import masked, normalised
from drfact.model.candidates import distinct
from drfact.model.driver import Driver, Trace, mask_of
from drfact.model.questions import Prepared
from drfact.model.tensorflow_backend import as_tensor
from drfact.training.config import TrainConfig
from drfact.training.evidence import Evidence

_PLANTED = 4


@dataclass(frozen=True)
class Item:
    """An example as the losses read it."""

    question: Prepared
    concepts: tuple[int, ...]
    evidence: Evidence


def losses(driver: Driver, batch: Sequence[Item], config: TrainConfig) -> dict[str, Tensor]:
    """CE(A, A*), the mean over hops of CE(F, F*), and the search loss, each with its weight."""
    trace = driver.run([item.question for item in batch], driver.config.hops)
    found = {"answer": _loss(trace.scores, trace.pairs.concepts, [i.concepts for i in batch])}
    if config.evidence_weight:
        steps = zip(*(item.evidence.steps for item in batch), strict=True)
        by_hop = [
            _loss(beam.candidate_weights, beam.candidates, wanted)
            for beam, wanted in zip(trace.beams, steps, strict=True)
        ]
        found["evidence"] = config.evidence_weight * sum(by_hop) / len(by_hop)
    if config.search_weight:
        found["search"] = config.search_weight * _search_loss(driver, trace, batch)
    return found


def _search_loss(driver: Driver, trace: Trace, batch: Sequence[Item]) -> Tensor:
    """Draw the question towards its first evidence, even if the search missed all of that.

    The other losses see only what was found, so they cannot teach the search to find more.
    """
    index, first, hidden = driver.index, trace.beams[0], trace.asked.hidden
    query, table, found = trace.question["vector"], index.vectors, first.ids
    wanted = [item.evidence.steps[0] for item in batch]
    if index.mention_vectors is not None and first.mentions is not None:
        query, table, found = first.aim, index.mention_vectors, first.mentions
        wanted = [_answer_mentions(driver, item) for item in batch]
        hidden = hidden[:, :0].copy()
    planted = np.full((len(wanted), _PLANTED), -1, np.int32)
    for row, ids in enumerate(wanted):
        planted[row, : len(ids)] = ids[:_PLANTED]
    ids = distinct(np.concatenate([planted, found], axis=1), hidden)
    likeness = tf.linalg.matvec(as_tensor(table[ids]), query)
    return _loss(likeness / driver.config.temperature, ids, wanted)


def _answer_mentions(driver: Driver, item: Item) -> np.ndarray:
    """What DrKIT should find: the entries of E at which the first evidence names the answer."""
    concepts, splits = driver.index.mentions.concepts
    entries = [entry for f in item.evidence.steps[0] for entry in range(splits[f], splits[f + 1])]
    return np.array([entry for entry in entries if concepts[entry] in item.concepts], np.int32)


def _loss(
    log_weights: Tensor, ids: np.ndarray, wanted: Sequence[Sequence[int] | np.ndarray]
) -> Tensor:
    rows = [(row[:, None] == np.asarray(w)).any(axis=1) for row, w in zip(ids, wanted, strict=True)]
    return cross_entropy(log_weights, mask_of(ids), np.array(rows, np.float32))


@tf.function(jit_compile=True, autograph=False)
def cross_entropy(log_weights: Tensor, present: Tensor, right: Tensor) -> Tensor:
    """The batch's mean of minus the log of the weight on right items. All are (batch, items).

    Labels are distant, and one right item is enough. A row with none has nothing to teach.
    """
    on_right = ops.logsumexp(masked(normalised(log_weights, present), right), axis=-1)
    return -ops.mean(on_right * ops.max(right, axis=-1))

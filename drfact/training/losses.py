"""The losses of the answering model, as one function of a batch's tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.backends.onnx_runtime import Arrays
from drfact.backends.primitives import matmul, pick
from drfact.index.index import Index
from drfact.layers.fact_index import FactIndex
from drfact.layers.questions import Prepared, token_batch
from drfact.layers.tensors import cross_entropy, distinct
from drfact.model.network import DrFactModel
from drfact.training.config import TrainConfig
from drfact.training.evidence import HITS, Evidence

_PLANTED = 4  # Facts of the first evidence that the search loss adds to those that were found.


@dataclass(frozen=True)
class Item:
    """An example as the losses read it.

    Attributes:
        concepts: the right answers.
        first: what the first search should find: facts, or for DrKIT entries of E.
    """

    question: Prepared
    concepts: tuple[int, ...]
    evidence: Evidence
    first: Sequence[int] | np.ndarray


def answer_mentions(index: Index, facts: np.ndarray, answers: Sequence[int]) -> list[int]:
    """List the entries of E at which some facts mention an answer."""
    concepts, splits = index.mentions.concepts
    return [e for f in facts for e in range(splits[f], splits[f + 1]) if concepts[e] in answers]


def training_batch(items: Sequence[Item], *, padded: bool = False) -> Arrays:
    """Stack items into the arrays of `token_batch`, and their labels, padded with -1."""

    def stacked(rows: Sequence[Any]) -> np.ndarray:
        table = np.full((len(rows), max(HITS if padded else 1, *map(len, rows))), -1, np.int32)
        for number, row in enumerate(rows):
            table[number, : len(row)] = row
        return table

    steps = zip(*(item.evidence.steps for item in items), strict=True)
    return token_batch([item.question for item in items], padded=padded) | {
        "right_concepts": stacked([item.concepts for item in items]),
        "right_first": stacked([item.first for item in items]),
        **{f"right_facts_{hop}": stacked(rows) for hop, rows in enumerate(steps)},
    }


class Answering(keras.layers.Layer):
    """A model and the index that it learns on. Both are this layer's weights."""

    def __init__(self, network: DrFactModel, index: FactIndex, config: TrainConfig) -> None:
        super().__init__()
        self.network, self.index, self.settings, self.built = network, index, config, True

    def call(self, batch: Tensors) -> Tensors:
        """Compute the losses of a `training_batch`, each times its weight.

        Returns:
            `answer`, CE(A, A*); `evidence`, the mean over hops of CE(F, F*); and `search`.
        """
        config, found = self.settings, self.network.call(batch, training=True, index=self.index)
        losses = {
            "answer": cross_entropy(found["scores"], found["concepts"], batch["right_concepts"])
        }
        if config.evidence_weight:
            by_hop = [
                cross_entropy(b["candidate_weights"], b["candidates"], batch[f"right_facts_{hop}"])
                for hop, b in enumerate(found["beams"])
            ]
            losses["evidence"] = config.evidence_weight * sum(by_hop) / len(by_hop)
        if config.search_weight:
            losses["search"] = config.search_weight * self._search_loss(batch, found)
        return losses

    def ranked(self, batch: Tensors) -> Tensor:
        """Rank concepts for a `token_batch`: int32 (batch, concepts), padded with -1."""
        found = self.network.call(batch, training=True, index=self.index)
        return pick(found["concepts"], found["ranking"])

    def _search_loss(self, batch: Tensors, found: dict[str, Any]) -> Tensor:
        """Draw the question towards its first evidence, even if the search missed all of that.

        The other losses see only what was found, so they cannot teach the search to find more.
        """
        first, right, hidden = found["beams"][0], batch["right_first"], batch["hidden"]
        query, ids, table = found["question"]["vector"], first["candidates"], "fact_vectors"
        if "mentions" in first:
            query, ids, table = first["aim"], first["mentions"], "mention_vectors"
            hidden = ops.minimum(hidden, -1)
        ids = distinct(ops.concatenate([right[:, :_PLANTED], ids], axis=1), hidden)
        likeness = matmul(self.index.vectors(ids, table), ops.expand_dims(query, 2))[:, :, 0]
        return cross_entropy(likeness / self.network.heads.query.settings.temperature, ids, right)

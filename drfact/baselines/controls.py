"""Two controls that read no fact, and so show how much of a score the corpus earns."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drfact.baselines.retrievers import refuse_hops
from drfact.index.index import Index
from drfact.layers.questions import Prepared, batch_of, prepare
from drfact.method import Method
from drfact.model.config import BASELINES
from drfact.model.saved import SavedModel, open_model
from drfact.results import Answer, Result
from drfact.runtime.on_cpu import ExportedHeads

COUNTS = "counts.json"

_GROUP = 32


class FrequencyBaseline(Method):
    """The same answers to every question.

    Args:
        model: from `train_model(method="frequency")`, which counts the right answers of the
            training questions. Without it, and among equals, the corpus's mentions count.
    """

    def __init__(self, index: str | Path | Index, model: str | Path | None = None) -> None:
        super().__init__(index)
        mentions = self.index.mentions
        counts = mentions.postings.lengths
        if model is not None:
            stored = json.loads(
                (open_model(model, "frequency").path("counts") / COUNTS).read_bytes()
            )
            counts = np.array([stored.get(name, 0) for name in mentions.names])
        self._shares = counts / max(counts.sum(), 1)

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        refuse_hops(hops)
        answers = _answers(self.index, self._shares, top)
        return [self._result(question, list(answers)) for question in questions]


class ConceptScorer:
    """The no-facts model: the question's vector against every concept's.

    Args:
        index: has the concepts.
        encode: as `Encoder.run`.
        heads: as `NoFactsHeads.call`, exported or in Keras.
    """

    def __init__(self, index: Index, encode: Callable[..., Any], heads: Callable[..., Any]) -> None:
        self._encode, self._heads = encode, heads
        self._concepts = {"concepts": index.concept_vectors[:], "rarity": index.mentions.rarity}

    def __call__(self, questions: Sequence[Prepared]) -> Any:
        """Return log-probabilities, (batch, concepts)."""
        batch = batch_of(questions, padded=True)
        encoded = self._encode([question.tokens for question in questions], batch["picks"])
        asked = np.zeros((len(questions), len(self._concepts["rarity"])), np.float32)
        for row, question in enumerate(questions):
            asked[row, question.concepts[question.concepts >= 0]] = 1
        own = {"term_features": batch["term_features"], "asked": asked}
        return self._heads(encoded | own | self._concepts)["scores"]


class NoFactsBaseline(Method):
    """A model that knows the concepts' names and frequencies, and sees no fact."""

    def __init__(self, index: str | Path | Index, model: str | Path | None = None) -> None:
        super().__init__(index)
        if model is None:
            saved = SavedModel.untrained(self.index, BASELINES["no-facts"])
        else:
            saved = SavedModel.open(model, self.index, "no-facts")
        self._encoder = saved.encoder()
        heads = partial(ExportedHeads(saved).run, outputs=("scores",))
        self._score = ConceptScorer(self.index, self._encoder.run, heads)

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        refuse_hops(hops)
        if not self.index.mentions.names:
            return [self._result(question, []) for question in questions]
        results = []
        for first in range(0, len(questions), _GROUP):
            texts = questions[first : first + _GROUP]
            scores = self._score([prepare(text, self.index, self._encoder) for text in texts])
            for text, row in zip(texts, np.exp(scores), strict=True):
                results.append(self._result(text, _answers(self.index, row, top)))
        return results


def leading(scores: np.ndarray, top: int) -> np.ndarray:
    """The concepts with the highest scores. Ties go to the more frequent."""
    floor = np.partition(scores, -top)[-top] if top < len(scores) else -np.inf
    above = np.flatnonzero(scores >= floor)
    return above[np.argsort(-scores[above], kind="stable")][:top]


def _answers(index: Index, scores: np.ndarray, top: int) -> list[Answer]:
    return [
        Answer(index.mentions.names[c], float(scores[c]), (), 0.0) for c in leading(scores, top)
    ]

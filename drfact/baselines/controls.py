"""Two controls that read no fact, and so show how much of a score the corpus earns."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drfact.baselines.retrievers import refuse_hops
from drfact.index.index import Index
from drfact.method import Method
from drfact.model.backends import Backend, ExportedBackend, Tensor
from drfact.model.config import BASELINES
from drfact.model.questions import Prepared, prepare
from drfact.model.saved import SavedModel, open_model
from drfact.results import Answer, Result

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
    """The no-facts model on a back end: the question's vector against every concept's."""

    def __init__(self, index: Index, backend: Backend) -> None:
        self._backend, self._rarity = backend, index.mentions.rarity
        self._concepts = index.concept_vectors[:]

    def __call__(self, questions: Sequence[Prepared]) -> Tensor:
        """Log-probabilities, (batch, concepts)."""
        picks, features = (
            np.stack([getattr(q, f) for q in questions]) for f in ("picks", "features")
        )
        encoded = self._backend.encode([question.tokens for question in questions], picks)
        query = self._backend.run("query", **encoded, features=features)
        asked = np.zeros((len(questions), len(self._rarity)), np.float32)
        for row, question in enumerate(questions):
            asked[row, question.concepts[question.concepts >= 0]] = 1
        return self._backend.run(
            "read_out",
            vector=encoded["vector"],
            context=query["context"],
            answer=query["answer"],
            concepts=self._concepts,
            rarity=self._rarity,
            asked=asked,
        )["scores"]


class NoFactsBaseline(Method):
    """A model that knows the concepts' names and frequencies, and sees no fact."""

    def __init__(self, index: str | Path | Index, model: str | Path | None = None) -> None:
        super().__init__(index)
        if model is None:
            saved = SavedModel.untrained(self.index, BASELINES["no-facts"])
        else:
            saved = SavedModel.open(model, self.index, "no-facts")
        self._encoder = saved.encoder()
        backend = ExportedBackend(saved, self._encoder, self.index.followers)
        self._score = ConceptScorer(self.index, backend)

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

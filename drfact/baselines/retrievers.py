"""BM25 and DPR as the paper runs them: retrieve facts, and give a concept its best one's score."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from drfact.compute.cores import in_parallel
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError
from drfact.method import Method
from drfact.results import Answer, Result
from drfact.runtime.explain import step_of

FACTS = 1000

Retrieved = tuple[np.ndarray, np.ndarray]


def refuse_hops(hops: int | None) -> None:
    """Refuse to follow links, for a method that cannot."""
    if hops not in (None, 1):
        raise DrFactError("This method follows no links. Leave out --hops.")


class Retriever(Method):
    """Of concepts with one score, those outside the question come first, then frequent ones."""

    @abstractmethod
    def retrieve(self, questions: list[str]) -> Iterable[Retrieved]:
        """For each question, the rows of its first facts and their scores, best first."""

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        refuse_hops(hops)
        found = zip(questions, self.retrieve(questions), strict=True)
        return [self._answer(question, *facts, top) for question, facts in found]

    def _answer(self, question: str, facts: np.ndarray, scores: np.ndarray, top: int) -> Result:
        mentions = self.index.mentions
        asked = mentions.linked(question)
        found: dict[int, tuple[float, int]] = {}
        for fact, score in zip(facts.tolist(), scores.tolist(), strict=True):
            if len(found) >= top and score < next(reversed(found.values()))[0]:
                break
            for concept in mentions.concepts.row(fact).tolist():
                found.setdefault(concept, (score, fact))
        ranked = sorted(found, key=lambda c: (-found[c][0], c in asked, c))[:top]
        answers = [
            Answer(mentions.names[c], found[c][0], (step_of(self.index, found[c][1]),), 1.0)
            for c in ranked
        ]
        return Result(question, [mentions.names[c] for c in asked], answers)


class BM25Baseline(Retriever):
    """Finds facts by the question's content words."""

    def retrieve(self, questions: list[str]) -> Iterable[Retrieved]:
        for question in questions:
            terms = self.index.mentions.content_terms(question)
            (facts,), (scores,) = self.index.bm25.search(terms[None], FACTS)
            yield facts[facts >= 0], scores[facts >= 0]


class DPRBaseline(Retriever):
    """Dense search with the index's encoder. It is DPR when that comes from `pretrain_encoder`."""

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.index.checkpoint, self.index.encoder_fingerprint)

    def retrieve(self, questions: list[str]) -> Iterable[Retrieved]:
        def search(vector: np.ndarray) -> Retrieved:
            (facts,) = self.index.search(vector[None], FACTS)
            facts = facts[facts >= 0]
            scores = np.einsum("nd,d->n", self.index.vectors[facts], vector)
            order = np.lexsort((facts, -scores))
            return facts[order], scores[order]

        encoder = self._encoder
        return in_parallel(search, encoder.vectors(encoder.tokenise(questions, "query")))

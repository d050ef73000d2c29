"""The paper's BM25 baseline: retrieve facts, and give each concept its best fact's score."""

from drfact.engine import Method
from drfact.errors import DrFactError
from drfact.model.explain import step_of
from drfact.results import Answer, Result

FACTS = 1000


class BM25Baseline(Method):
    """Of concepts with one score, those outside the question come first, then frequent ones."""

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        if hops not in (None, 1):
            raise DrFactError("BM25 retrieves single facts. Leave out --hops.")
        return [self._answer(question, top) for question in questions]

    def _answer(self, question: str, top: int) -> Result:
        mentions = self.index.mentions
        linked = mentions.linker.link(mentions.lexicon.split(question))
        asked = sorted({mention.concept for mention in linked})
        (facts,), (scores,) = self.index.bm25.search(mentions.content_terms(question)[None], FACTS)
        found: dict[int, tuple[float, int]] = {}
        for fact, score in zip(facts[facts >= 0].tolist(), scores.tolist(), strict=False):
            if len(found) >= top and score < next(reversed(found.values()))[0]:
                break
            for concept in mentions.concepts.row(fact).tolist():
                found.setdefault(concept, (score, fact))
        ranked = sorted(found, key=lambda c: (-found[c][0], c in asked, c))[:top]
        answers = [
            Answer(mentions.names[c], found[c][0], (step_of(self.index, found[c][1]),), 1.0)
            for c in ranked
        ]
        return Result(question, [mentions.names[concept] for concept in asked], answers)

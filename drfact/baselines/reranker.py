"""The paper's multiple-choice re-ranker: a cross-encoder over any method's first answers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError
from drfact.method import Method
from drfact.model.saved import SavedModel
from drfact.results import Answer, Result
from drfact.runtime.on_cpu import ExportedHeads

CANDIDATES = 500

_PAIRS = 4000  # Pairs that are tokenised and encoded together.

# A question, an answer to it, and that answer's rank from 1.
Option = tuple[str, Answer, int]


class PairScorer:
    """The re-ranker's model. It reads `[CLS] question [SEP] concept`, or `concept: chain`.

    Args:
        model: says whether chains are read.
        encoder: tokenises the pairs.
        encode: as `Encoder.run`.
        heads: as `RerankerHeads.call`, exported or in Keras.
    """

    def __init__(
        self,
        model: SavedModel,
        encoder: Encoder,
        encode: Callable[..., Any],
        heads: Callable[..., Any],
    ) -> None:
        self._read_chains, self._encoder = model.config.read_chains, encoder
        self._encode, self._heads = encode, heads

    def __call__(self, options: Sequence[Option]) -> dict[str, Any]:
        """`logits`, and `scores`, which mix in the ranks. Both are (options,)."""
        pairs = self._encoder.tokenise_pairs([(q, self._text(answer)) for q, answer, _ in options])
        # The first token, and the answer's first, which some tokenisers give no token at all.
        picks = [(0, [*pair.sequence_ids, 1].index(1) % len(pair)) for pair in pairs]
        encoded = self._encode(
            [pair.ids for pair in pairs], np.array(picks, np.int32), [p.type_ids for p in pairs]
        )
        ranks = np.array([rank for _, _, rank in options], np.float32)
        return self._heads(encoded | {"ranks": ranks})

    def _text(self, answer: Answer) -> str:
        chain = " ".join(step.text for step in answer.chain) if self._read_chains else ""
        return f"{answer.concept}: {chain}" if chain else answer.concept


class Reranker(Method):
    """Reorders the first `candidates` answers of `base`. Later ones follow, with a score of 0.

    Args:
        model: a folder made by `train_model(method="reranker")`.
    """

    has_threshold = False

    def __init__(self, base: Method, model: str | Path, *, candidates: int = CANDIDATES) -> None:
        super().__init__(base.index)
        if not isinstance(candidates, int) or candidates < 1:
            raise DrFactError(f"Expected to re-rank 1 or more answers; found {candidates!r}.")
        self._base, self._candidates = base, candidates
        saved = SavedModel.open(model, self.index, "reranker")
        encoder = saved.encoder()
        heads = partial(ExportedHeads(saved).run, outputs=("logits", "scores"))
        self._score = PairScorer(saved, encoder, encoder.run, heads)

    def _ask(self, questions: list[str], top: int, hops: int | None) -> list[Result]:
        count, results = self._candidates, []
        step = max(1, _PAIRS // count)
        for first in range(0, len(questions), step):
            found = self._base.rank_concepts(questions[first : first + step], max(top, count), hops)
            options = [
                (result.question, answer, rank)
                for result in found
                for rank, answer in enumerate(result.answers[:count], 1)
            ]
            scores = self._score(options)["scores"] if options else np.zeros(0)
            for result in found:
                own, scores = np.split(scores, [min(len(result.answers), count)])
                results.append(replace(result, answers=_reordered(result.answers, own)[:top]))
        return results


def _reordered(answers: list[Answer], scores: np.ndarray) -> list[Answer]:
    chances = np.zeros(len(answers))
    chances[: len(scores)] = np.exp(scores - np.logaddexp.reduce(scores))
    order = np.argsort(-chances, kind="stable")
    return [replace(answers[at], score=float(chances[at])) for at in order]

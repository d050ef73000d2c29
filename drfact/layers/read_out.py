"""The layer that turns chains of facts into ranked concepts."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.backends.primitives import pick, rows
from drfact.layers import default_scorers, paper_scorers
from drfact.layers.beams import joined
from drfact.layers.config import MAX_HOPS
from drfact.layers.describe import Asked
from drfact.layers.fact_index import FactIndex
from drfact.layers.pairs import describe_concepts, describe_pairs, list_pairs
from drfact.layers.step import Step
from drfact.layers.tensors import best_places, flattened, ints, mask_of, masked, without

# The share of a chain's bonus that counts here: a fact may be worth finding, and yet not answer.
BONUS_KEPT = 0.5


@keras.saving.register_keras_serializable("drfact")
class ReadOut(Step):
    """Scores the concepts that the last facts of the chains mention: A of the paper.

    Call it as `layer(question, beams, index=index)`, with the output of `Query` and a list of the
    beam of each hop. It returns a dictionary:

    - `concepts`, int32 (batch, concepts), padded with -1, and `scores`, their log-probabilities.
    - `ranking`, the places in `concepts`, best first. Ties go to the smaller id.
    - For each (fact, concept) pair, as (batch, pairs): `pair_paths`, its chain's place when the
      beams are laid end to end, or -1 at padding; `pair_slots`, its place in `concepts`; and
      `pair_scores`, the logarithm of its part in that concept's probability.

    Args:
        width: the length of the index's vectors.
        scorer: a layer to use in place of the preset's. docs/extending.md lists its inputs.
        **settings: `preset`, `pairs`, `concepts`, and other fields of `ModelConfig`. The `paper`
            preset reads the first beam only if there is no other.

    Example:

    >>> index = FactIndex.from_arrays([[1.0, 0.0], [0.0, 1.0]], [[1], []], [[0, 1], [1, 2]])
    >>> question = Query(width=2)({"vector": np.array([[1.0, 0.0]])})
    >>> first = FirstFacts(width=2)(question, index=index)
    >>> answers = ReadOut(width=2)(question, [first], index=index)
    >>> np.asarray(answers["concepts"])[0, np.asarray(answers["ranking"])[0, :3]].tolist()
    [0, 1, 2]
    """

    scorers: ClassVar[dict[str, type[Any]]] = {
        "default": default_scorers.AnswerScorer,
        "paper": paper_scorers.AnswerScorer,
        "drkit": paper_scorers.AnswerScorer,
    }

    def call(self, question: Tensors, beams: Sequence[Tensors], *, index: FactIndex) -> Tensors:
        settings, chains = self.settings, joined(beams)
        sizes = [beam["chains"].shape[1] for beam in beams]
        hop_of = ops.convert_to_tensor(np.repeat(np.arange(len(beams), dtype=np.int32), sizes))
        log_weights = chains["log_weights"] - (1 - BONUS_KEPT) * chains.get("bonus", 0.0)
        starts, lengths = self._offered(question, chains, hop_of, len(beams), index)
        most = settings.pairs, settings.concepts
        pairs = list_pairs(starts, lengths, best_places(log_weights), most, index)
        concepts, concept_mask = pairs["concepts"], mask_of(pairs["concepts"])
        inputs = {
            "hop_weights": question["hop_weights"],
            "log_weights": log_weights,
            "paths": flattened(pairs["paths"], sum(sizes)),
            "hops": flattened(rows(hop_of, pairs["paths"]), MAX_HOPS),
            "slots": flattened(pairs["slots"], ops.shape(concepts)[1]),
            "mask": mask_of(pairs["entries"]),
            "concept_mask": concept_mask,
        }
        if settings.preset == "default":
            names = ("vector", "context", "weights", "keys", "answer", "offsets")
            inputs |= {name: question[name] for name in names}
            inputs |= describe_pairs(Asked.of(question, index), chains, sizes[0], pairs, index)
            inputs |= describe_concepts(chains, pairs, index)
            inputs["concepts"] = index.vectors(concepts, "concept_vectors")
        scored = self.scorer.call(**inputs)
        by_id = best_places(-concepts)
        ranking = pick(by_id, best_places(pick(masked(scored["scores"], concept_mask), by_id)))
        return {
            "concepts": concepts,
            "scores": scored["scores"],
            "ranking": ranking,
            "pair_paths": without(pairs["paths"], pairs["entries"] < 0),
            "pair_slots": pairs["slots"],
            "pair_scores": scored["pair_scores"],
        }

    def _offered(
        self, question: Tensors, chains: Tensors, hop_of: Tensor, hops: int, index: FactIndex
    ) -> tuple[Tensor, Tensor]:
        """Find the start and the number of E's entries that each chain offers as answers."""
        if "mentions" in chains:  # The chains end in single mentions, as DrKIT's do.
            return ops.maximum(chains["mentions"], 0), ints(chains["mentions"] >= 0)
        facts = chains["chains"][:, :, 0]
        if self.settings.preset == "paper" and hops > 1:
            goes_on = ops.expand_dims(question["hops"] != 1, 1) if "hops" in question else True
            facts = without(facts, ops.logical_and(ops.equal(hop_of, 0), goes_on))
        return index.extents("mentions", facts)

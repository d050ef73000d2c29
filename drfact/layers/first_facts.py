"""The layer that starts the chains."""

from typing import Any, ClassVar

from drfact.backends.keras import Tensors, keras, ops
from drfact.layers import default_scorers, paper_scorers
from drfact.layers.beams import first_beam
from drfact.layers.describe import Asked, Facts, describe_facts, mention_any, without_copies
from drfact.layers.fact_index import FactIndex
from drfact.layers.step import Step
from drfact.layers.tensors import count_to, distinct, mask_of, without


@keras.saving.register_keras_serializable("drfact")
class FirstFacts(Step):
    """Searches for the facts that chains start from, and weighs them: F0 of the paper.

    Call it as `layer(question, index=index)`, with the output of `Query`. It returns a beam (see
    `drfact.layers.beams`) of `dense_facts + lexical_facts` chains, whose weights sum to 1.

    Args:
        width: the length of the index's vectors.
        scorer: a layer to use in place of the preset's.
        **settings: `preset`, `dense_facts`, `lexical_facts`, and other fields of `ModelConfig`.
            The `paper` preset keeps only facts that mention a concept of the question.

    Example:

    >>> index = FactIndex.from_arrays([[1.0, 0.0], [0.0, 1.0]], [[1], []], [[0, 1], [1, 2]])
    >>> question = Query(width=2)({"vector": np.array([[0.0, 1.0]])})
    >>> beam = FirstFacts(width=2, dense_facts=2, lexical_facts=0)(question, index=index)
    >>> np.asarray(beam["chains"]).tolist()
    [[[1], [0]]]
    """

    scorers: ClassVar[dict[str, type[Any]]] = {
        "default": default_scorers.FirstFactScorer,
        "paper": paper_scorers.FirstFactScorer,
    }

    def call(self, question: Tensors, *, index: FactIndex) -> Tensors:
        settings, vector, asked = self.settings, question["vector"], Asked.of(question, index)
        ids = index.search("facts", vector, settings.dense_facts)
        if settings.preset == "paper":
            ids = without(distinct(ids, question["hidden"]), ~mention_any(asked, ids, index))
            scored = self.scorer.call(vector=vector, facts=index.vectors(ids), mask=mask_of(ids))
            return first_beam(ids, scored["log_weights"])

        if settings.lexical_facts:
            by_words = index.search("words", question["terms"], settings.lexical_facts)
            ids = ops.concatenate([ids, by_words], axis=1)
        ids = distinct(ids, question["hidden"])
        described = describe_facts(asked, Facts.of(ids, index), index)
        ids = without_copies(asked, ids, described["matches"], 0, index)
        log_weights = self.scorer.call(
            **{name: question[name] for name in ("vector", "context", "weights", "keys")},
            facts=index.vectors(ids),
            matches=described["matches"],
            features=described["features"],
            prior=described["prior"] * float(settings.names),
            mask=mask_of(ids),
        )["log_weights"]
        return first_beam(ids, log_weights) | {
            "covered": described["matches"],
            "starts": ops.zeros_like(ids) + count_to(ids.shape[1]),
            "bonus": ops.zeros_like(log_weights),
        }

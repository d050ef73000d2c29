"""The layer that reads the question."""

from typing import Any, ClassVar

from drfact.backends.keras import Tensors, keras, ops
from drfact.errors import DrFactError
from drfact.layers import default_scorers, paper_scorers
from drfact.layers.features import TERM_FEATURES
from drfact.layers.step import Step


@keras.saving.register_keras_serializable("drfact")
class Query(Step):
    """Works out what the later layers need to know of each question.

    It takes the dictionary that `encode_questions` makes. Only `vector` (batch, width) is needed;
    without the rest, a question has no words and mentions no concept. It returns the dictionary
    with its scorer's outputs added, such as `hop_weights` (batch, 6), as logarithms.

    Args:
        width: the length of the index's vectors.
        scorer: a layer to use in place of the preset's.
        **settings: `preset`, and other fields of `ModelConfig`.

    Example:

    >>> question = Query(width=2)({"vector": np.array([[1.0, 0.0]])})
    >>> tuple(question["hop_weights"].shape)
    (1, 6)
    """

    scorers: ClassVar[dict[str, type[Any]]] = {
        "default": default_scorers.QuestionScorer,
        "paper": paper_scorers.QuestionScorer,
        "drkit": paper_scorers.QuestionScorer,
    }

    def call(self, questions: Tensors) -> Tensors:
        vector = questions["vector"]
        if len(vector.shape) != 2 or vector.shape[1] != self.width:
            raise DrFactError(
                f"Expected vector to have the shape (batch, {self.width}); found {vector.shape}."
            )
        nothing = ops.zeros_like(vector[:, :1], "int32") - 1
        question = dict.fromkeys(("terms", "concepts", "hidden"), nothing) | dict(questions)
        question.setdefault("phrases", question["concepts"])
        if "states" not in question:
            question["states"] = ops.expand_dims(vector, 1)
            question["term_features"] = ops.zeros((ops.shape(vector)[0], 1, len(TERM_FEATURES)))
        return question | self.scorer.call(vector, question["states"], question["term_features"])

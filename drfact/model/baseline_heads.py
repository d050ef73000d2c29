"""The heads of two baselines that follow no facts."""

from typing import Any

from drfact.backends.keras import Tensors, keras, ops
from drfact.encoding.transformer import dense
from drfact.layers.config import ModelConfig
from drfact.layers.default_scorers import QuestionScorer
from drfact.layers.networks import Mlp


class NoFactsHeads(keras.layers.Layer):
    """Scores every concept from the question alone."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.query, self.habits = QuestionScorer(config, width), dense(config.hidden, 3)
        self.temperature, self.built = config.temperature, True

    def roles(self) -> dict[str, Any]:
        """Name the layers that hold the weights, as a stored model does."""
        return {"query": self.query, "read_out/habits": self.habits}

    def call(self, inputs: Tensors) -> Tensors:
        """Compute `scores` (batch, concepts), as log-probabilities.

        Args:
            inputs: has the question's `vector`, `states` and `term_features`; the vectors of all
                `concepts` and their `rarity`; and `asked` (batch, concepts), 1 for its own.
        """
        question = self.query.call(inputs["vector"], inputs["states"], inputs["term_features"])
        query = inputs["vector"] / self.temperature + 4.0 * question["answer"]
        likeness = ops.transpose(ops.matmul(inputs["concepts"], ops.transpose(query)))
        habits, rarity = self.habits(question["context"]), 8.0 * inputs["rarity"][None] - 4.0
        prior = rarity * (habits[:, :1] - 1.0) + rarity * rarity * habits[:, 1:2] / 4
        prior += inputs["asked"] * (habits[:, 2:] - 3.0)
        return {"scores": ops.log_softmax(likeness + prior)}


class RerankerHeads(keras.layers.Layer):
    """Scores (question, answer) pairs. `mix` weighs its logit and the answer's old rank."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.linear, self.network = dense(3 * width, 1), Mlp(3 * width, config.hidden, 1)
        self.mix = self.add_weight(shape=(2,), initializer="ones", trainable=False)
        self.scale = width**0.5
        self.built = True

    def roles(self) -> dict[str, Any]:
        """Name the layers that hold the weights, as a stored model does."""
        return {"read_out": self}

    def call(self, inputs: Tensors) -> Tensors:
        """Compute `logits`, and `scores`, which mix in the ranks. Both are (pairs,).

        Args:
            inputs: has each pair's `vector`; `states` (pairs, 2, width), of its first token and
                of the answer's; and `ranks`, from 1.
        """
        vector, states, ranks = inputs["vector"], inputs["states"], inputs["ranks"]
        states = self.scale * states * ops.rsqrt(ops.sum(states * states, -1, keepdims=True))
        x = ops.concatenate([vector * self.scale, states[:, 0], states[:, 1]], axis=-1)
        logits = ops.squeeze(self.linear(x) + self.network(x), -1)
        return {"logits": logits, "scores": self.mix[0] * logits - self.mix[1] * ops.log(ranks)}

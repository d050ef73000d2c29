"""The read-outs of two baselines that follow no facts."""

from drfact.backends.keras import keras, ops
from drfact.encoding.transformer import Tensor, dense
from drfact.model.blocks import Mlp, Tensors
from drfact.model.config import ModelConfig


class NoFacts(keras.layers.Layer):
    """Score every concept from the question alone."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.habits, self.temperature = dense(config.hidden, 3), config.temperature
        self.built = True

    def call(
        self,
        vector: Tensor,
        context: Tensor,
        answer: Tensor,
        concepts: Tensor,
        rarity: Tensor,
        asked: Tensor,
    ) -> Tensors:
        """From `concepts` (concepts, width), their `rarity` (concepts,) and whether each is
        `asked` (batch, concepts), to log-probabilities `scores` (batch, concepts)."""
        query = vector / self.temperature + 4.0 * answer
        likeness = ops.transpose(ops.matmul(concepts, ops.transpose(query)))
        habits, rarity = self.habits(context), 8.0 * ops.expand_dims(rarity, 0) - 4.0
        prior = rarity * (habits[:, :1] - 1.0) + rarity * rarity * habits[:, 1:2] / 4
        return {"scores": ops.log_softmax(likeness + prior + asked * (habits[:, 2:] - 3.0))}


class Judge(keras.layers.Layer):
    """The re-ranker's head. `mix` weighs its logit and minus the log of the answer's old rank."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.linear, self.network = dense(3 * width, 1), Mlp(3 * width, config.hidden, 1)
        self.mix = self.add_weight(shape=(2,), initializer="ones", trainable=False)
        self.scale = width**0.5
        self.built = True

    def call(self, vector: Tensor, states: Tensor, ranks: Tensor) -> Tensors:
        """`states` (pairs, 2, width) are those of the first token and of the answer's."""
        states = self.scale * states * ops.rsqrt(ops.sum(states * states, -1, keepdims=True))
        x = ops.concatenate([vector * self.scale, states[:, 0], states[:, 1]], axis=-1)
        logits = ops.squeeze(self.linear(x) + self.network(x), -1)
        return {"logits": logits, "scores": self.mix[0] * logits - self.mix[1] * ops.log(ranks)}

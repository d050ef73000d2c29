"""The learned parts of the paper preset: the equations of Lin et al. (2021), section 4.

Each F is scaled to sum to 1. Gradients reach the question's vector and the scorers' weights.
"""

from functools import reduce
from operator import add

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.backends.primitives import quotient
from drfact.encoding.transformer import dense
from drfact.layers.config import MAX_HOPS, ModelConfig
from drfact.layers.networks import Mlp
from drfact.layers.tensors import floats, lookup, masked, normalised, pooled

_TINY = 1e-30


def _inner_products(facts: Tensor, query: Tensor) -> Tensor:
    return ops.squeeze(ops.matmul(facts, ops.expand_dims(query, -1)), -1)


class QuestionScorer(keras.layers.Layer):
    """Computes the weights of the hops, alpha, as logarithms: (batch, MAX_HOPS)."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.hops = dense(width, MAX_HOPS)
        self.built = True

    def call(self, vector: Tensor, *_: Tensor) -> Tensors:
        return {"hop_weights": ops.log_softmax(self.hops(vector))}


class FirstFactScorer(keras.layers.Layer):
    """Computes F0 from the rows of D (batch, facts, width)."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.temperature = config.temperature
        self.built = True

    def call(self, vector: Tensor, facts: Tensor, mask: Tensor) -> Tensors:
        return {"log_weights": normalised(_inner_products(facts, vector) / self.temperature, mask)}


class FollowerScorer(keras.layers.Layer):
    """Computes one hop in two parts, `aim` and `call`, with the search for h between them."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.question = Mlp(width, 2 * config.hidden, width)
        self.translate = Mlp(2 * width, 2 * config.hidden, width)
        self.temperature, self.scale = config.temperature, width**0.5
        self.built = True

    def aim(self, vector: Tensor, sources: Tensor, source_weights: Tensor) -> Tensors:
        """h = g([F . D ; q_t]), (batch, width). Both networks start as the identity on q."""
        question = vector + self.question(vector * self.scale) / self.scale
        mean = ops.matmul(ops.expand_dims(ops.exp(source_weights), 1), sources)
        both = ops.concatenate([ops.squeeze(mean, 1), question], axis=-1)
        return {"h": question + self.translate(both * self.scale) / self.scale}

    def call(
        self,
        h: Tensor,
        source_weights: Tensor,
        links: Tensor,
        facts: Tensor,
        reached: Tensor,
        stays: Tensor,
        staying: Tensor,
    ) -> Tensors:
        """(F . S) * MIPS(h, D) + Filter(F).

        Args:
            links: S between the sources and `facts`, (batch, sources, facts).
            reached: the mask of facts that the search found and a source links to.
            stays: each fact's place in the flattened `source_weights`, under the mask `staying`.

        Returns:
            `log_weights` (batch, facts), and `followed`, each fact's share that came by a link.
        """
        flow = ops.matmul(ops.expand_dims(ops.exp(source_weights), 1), links)
        dense_scores = _inner_products(facts, h) / self.temperature
        fresh = ops.exp(normalised(ops.log(ops.squeeze(flow, 1) + _TINY) + dense_scores, reached))
        total = fresh + ops.exp(lookup(source_weights, stays)) * staying + _TINY
        log_weights = normalised(ops.log(total), ops.maximum(reached, staying))
        return {"log_weights": log_weights, "followed": ops.stop_gradient(fresh / total)}


class AnswerScorer(keras.layers.Layer):
    """Computes A, the sum over hops of alpha times each concept's heaviest fact."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.built = True

    def call(
        self,
        hop_weights: Tensor,
        log_weights: Tensor,
        paths: Tensor,
        hops: Tensor,
        slots: Tensor,
        mask: Tensor,
        concept_mask: Tensor,
    ) -> Tensors:
        """Inputs and outputs are as for the default read-out."""
        scores = masked(lookup(log_weights, paths) + lookup(hop_weights, hops), mask)
        by_hop = ops.stack([concept_mask] * MAX_HOPS, axis=-1)
        places = (slots - quotient(hops, MAX_HOPS)) * MAX_HOPS + hops
        weights = ops.exp(scores)
        best = ops.maximum(pooled(ops.segment_max, weights, places, by_hop), 0.0)
        total = reduce(
            add, ops.unstack(best, MAX_HOPS, axis=2)
        )  # In one order, so that ties stay ties.
        scale = ops.log(ops.sum(total, axis=-1, keepdims=True) + _TINY)
        return {
            "scores": masked(ops.log(total + _TINY) - scale, concept_mask),
            "pair_scores": masked(scores - scale, floats(weights >= lookup(best, places))),
        }

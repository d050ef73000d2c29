"""The learned parts of the default preset.

A chain is scored by how much of the question its facts cover together, and each concept of a
fact gets its own score. The priors make that work before any training. Gradients reach the
question's vector and states and the scorers' weights, never the index.
"""

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.backends.primitives import rows
from drfact.encoding.transformer import dense
from drfact.layers.config import MAX_HOPS, ModelConfig
from drfact.layers.features import (
    FACT_FEATURES,
    LINK_FEATURES,
    OFFSETS,
    PAIR_FEATURES,
    TERM_FEATURES,
)
from drfact.layers.networks import FeatureScorer, Mlp
from drfact.layers.tensors import lookup, masked, normalised, pooled, unit

_START_PRIORS = {"dense": 2.5, "cover": 2.0}
_FOLLOW_PRIORS = {
    **{"cost": -8.0, "source": 3.0, "dense": 0.5, "joint_gain": 6.0},
    **{"bridge_rarity": 6.0, "bridge_asked": -3.0, "bridge_subject": 0.5},
    **{"bridge_nested": -1.0, "source_nested": -1.0},
}
_READ_PRIORS = {
    **{"asked": -2.5, "words_asked": -2.5, "bridge": -2.0, "seen_before": -2.0, "nested": -1.0},
    **{"crowd": -1.0, "function_word": -0.5, "question_likeness": 0.5},
}


class QuestionScorer(keras.layers.Layer):
    """Weighs the terms of the question, and summarises it for the other scorers."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.summary = dense(width, config.hidden, "he_normal")
        self.terms = Mlp(width + len(TERM_FEATURES), config.hidden, 2 + len(OFFSETS))
        self.answer = dense(2 * width, width)
        self.keys = Mlp(width, config.hidden, width) if config.soft_match else None
        self.hops = dense(config.hidden, MAX_HOPS)
        self.scale = width**0.5
        self.built = True

    def call(self, vector: Tensor, states: Tensor, features: Tensor) -> Tensors:
        """From vector (batch, width), and states and features (batch, terms, ...).

        Returns:
            `context` (batch, hidden); `weights` (batch, terms), each term's share of the
            question; `keys` (batch, terms, width), each term's meaning; `offsets` (batch,
            terms + 1, OFFSETS), what a term adds by standing near an answer; `answer` (batch,
            width), the kind of concept wanted; and `hop_weights` (batch, MAX_HOPS), as logarithms.
        """
        rarity, asks, position = (
            features[:, :, TERM_FEATURES.index(name)] for name in ("rarity", "asks", "position")
        )
        states = unit(states)
        terms = self.terms(ops.concatenate([states * self.scale, features * 4.0], axis=-1))
        weights = ops.sqrt(rarity) * ops.sigmoid(terms[:, :, 0])
        focus = ops.softmax(masked(terms[:, :, 1] + 2.0 * asks, ops.sign(position)))
        focused = ops.squeeze(ops.matmul(ops.expand_dims(focus, 1), states), 1)
        context = ops.tanh(self.summary(vector * self.scale))
        return {
            "context": context,
            "keys": states + (self.keys(states * self.scale) / self.scale if self.keys else 0.0),
            "weights": weights / (ops.sum(weights, axis=-1, keepdims=True) + 1e-6),
            "offsets": ops.pad(terms[:, :, 2:], ((0, 0), (0, 1), (0, 0))),
            "answer": self.answer(ops.concatenate([vector, focused], axis=-1)),
            "hop_weights": ops.log_softmax(self.hops(context)),
        }


def _compare_with_terms(
    vectors: Tensor, keys: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Compare facts or concepts (batch, items, width) with the meaning of each term.

    Returns:
        Each item's cosine with each term; whether that is high, from 0 to 1; and the item's
        breadth (batch, items, 1), which is high if few of the terms are foreign to it.
    """
    cosine = ops.matmul(vectors, ops.transpose(keys, (0, 2, 1)))
    breadth = 10.0 * ops.matmul(ops.minimum(cosine, 0.2), ops.expand_dims(weights, -1)) - 1.0
    return cosine, ops.sigmoid(12.0 * (cosine - 0.3)), breadth


class FirstFactScorer(keras.layers.Layer):
    """Weighs the first facts, by their likeness to the question and by its words in them."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.soft = ("implied", "confirmed", "breadth") if config.soft_match else ()
        names = ("dense", "cover", *FACT_FEATURES, *self.soft)
        self.scorer = FeatureScorer(names, _START_PRIORS, config.hidden)
        self.built = True

    def call(
        self,
        vector: Tensor,
        context: Tensor,
        weights: Tensor,
        keys: Tensor,
        facts: Tensor,
        matches: Tensor,
        features: Tensor,
        prior: Tensor,
        mask: Tensor,
    ) -> Tensors:
        """From the rows of D (batch, facts, width) to `log_weights` (batch, facts).

        `prior` is what titles add to them.
        """
        likeness = ops.matmul(facts, ops.expand_dims(vector, -1))
        shares = ops.expand_dims(weights, -1)
        columns = [5.0 * (likeness - 0.5), 3.0 * ops.matmul(matches, shares), features]
        if self.soft:
            _, near, breadth = _compare_with_terms(facts, keys, weights)
            columns += [4.0 * ops.matmul(near * m, shares) for m in (1.0 - matches, matches)]
            columns.append(breadth)
        features = ops.concatenate(columns, axis=-1)
        return {"log_weights": normalised(self.scorer(features, context) + prior, mask)}


class FollowerScorer(keras.layers.Layer):
    """Weighs each source's followers. Each source has its own h, the paper's search vector."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.question = Mlp(width, config.hidden, width)
        self.translate = Mlp(2 * width, config.hidden, width)
        names = ("cost", "source", "missing", "dense", "redundant", "gain", "overlap", "joint_gain")
        self.columns = (*names, *LINK_FEATURES, *FACT_FEATURES)
        self.scorer = FeatureScorer(self.columns, _FOLLOW_PRIORS, config.hidden)
        self.scale = width**0.5
        self.built = True

    def call(
        self,
        vector: Tensor,
        context: Tensor,
        weights: Tensor,
        sources: Tensor,
        source_weights: Tensor,
        covered: Tensor,
        facts: Tensor,
        matches: Tensor,
        features: Tensor,
        prior: Tensor,
        mask: Tensor,
    ) -> Tensors:
        """Extend chains by one fact.

        Args:
            sources: (batch, sources, width), with log-weights `source_weights`.
            covered: (batch, sources, terms), the terms that each source's chain holds.
            facts: (batch, sources, followers, width), with `matches`, `features`, `mask`, and
                the `prior` that titles add to the log-weights.

        Returns:
            `log_weights` (batch, sources * followers). They are on the sources' scale, so a chain
            that adds nothing to its source weighs less than it.
        """
        weights = ops.expand_dims(weights, 1)
        question = vector + self.question(vector * self.scale) / self.scale
        question = ops.expand_dims(question, 1) + 0.0 * sources
        both = ops.concatenate([sources, question], axis=-1)
        h = question + self.translate(both * self.scale) / self.scale
        likeness = ops.matmul(facts, ops.stack([h, sources], axis=-1))
        lacking = weights * (1.0 - covered)
        cover = ops.matmul(matches, ops.stack([lacking, weights - lacking], axis=-1))
        ones = ops.expand_dims(mask, -1)
        own = ops.stack([ops.maximum(source_weights, -12.0) / 4, 3.0 * ops.sum(lacking, -1)], -1)
        # A gain counts in full only if the source covers as much. Else any fact could lead to the
        # one that answers alone, and outweigh it.
        held = ops.sum(weights - lacking, axis=-1)
        joint = ops.minimum(cover[:, :, :, :1], held[:, :, None, None])
        columns = [ones, ones * ops.expand_dims(own, 2), 5.0 * (likeness - 0.4)]
        columns += [3.0 * cover, 3.0 * joint]
        flat = (ops.shape(mask)[0], -1)
        features = ops.concatenate([*columns, features], axis=-1)
        step = self.scorer(ops.reshape(features, (*flat, len(self.columns))), context)
        inherited = ops.reshape((ops.expand_dims(source_weights, -1) + prior) * mask, flat)
        return {"log_weights": masked(inherited + step, ops.reshape(mask, flat))}


class AnswerScorer(keras.layers.Layer):
    """Scores each (fact, concept) pair, pools a concept's pairs, and weighs their support."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        likeness = ("question_likeness", "answer_likeness")
        names = ("chain", "neighbours", *likeness, *PAIR_FEATURES)
        self.scorer = FeatureScorer(names, _READ_PRIORS, config.hidden)
        pools = ("pooled", "pooled_softly", "pooled_sharply", "rarity", "pairs")
        self.soft = ("nearest_term", "near_terms", "breadth") if config.soft_match else ()
        reviewed = (*pools, *likeness, "cover", "support", "lift", *self.soft)
        self.reviewer = FeatureScorer(reviewed, {}, config.hidden)
        self.built = True

    def call(
        self,
        vector: Tensor,
        context: Tensor,
        weights: Tensor,
        keys: Tensor,
        answer: Tensor,
        offsets: Tensor,
        hop_weights: Tensor,
        log_weights: Tensor,
        paths: Tensor,
        hops: Tensor,
        slots: Tensor,
        mask: Tensor,
        features: Tensor,
        neighbours: Tensor,
        concepts: Tensor,
        concept_features: Tensor,
        support: Tensor,
        concept_mask: Tensor,
    ) -> Tensors:
        """From the joined beams' `log_weights` to answers.

        `paths`, `hops` and `slots`, all (batch, pairs), give each pair's place in the flattened
        `log_weights`, `hop_weights` and `concept_mask`. `concepts` is (batch, concepts, width).
        See `describe_concepts` for `concept_features` and `support`.

        Returns:
            `scores` (batch, concepts), log-probabilities, and `pair_scores` (batch, pairs), the
            logarithm of each pair's part in its concept's score.
        """
        likeness = 4.0 * ops.matmul(concepts, ops.stack([vector, answer], axis=-1))
        paired = rows(ops.reshape(likeness, (-1, 2)), slots)
        chain = lookup(log_weights, paths) * mask
        near = ops.sum(lookup(offsets, neighbours), axis=-1)
        columns = [ops.stack([ops.maximum(chain, -16.0) / 4 + 1, near], axis=-1), paired, features]
        parts = chain + lookup(hop_weights, hops) + near + paired[:, :, 1]
        parts = normalised(parts + self.scorer(ops.concatenate(columns, axis=-1), context), mask)

        def pool(sharpness: float, floor: float) -> Tensor:
            total = pooled(ops.segment_sum, ops.exp(parts * sharpness), slots, concept_mask)
            return ops.log(total + floor) / sharpness

        total = pool(1.0, 1e-30)
        pools = [ops.maximum(total, -14.0) / 3 + 2.5, pool(0.5, 1e-6) / 4 + 1.5]
        pools.append(pool(2.0, 1e-14) / 3 + 2.5)
        # How much of the question the concept's chains cover between them.
        cover = ops.matmul(support, ops.expand_dims(3.0 * weights, -1))
        cover = ops.reshape(cover, (ops.shape(cover)[0], -1, 3))
        columns = [ops.stack(pools, axis=-1), concept_features, likeness, cover]
        if self.soft:
            cosine, near, breadth = _compare_with_terms(concepts, keys, weights)
            nearest = ops.max(cosine * ops.sign(ops.expand_dims(weights, 1)), -1, keepdims=True)
            near = 4.0 * ops.matmul(near, ops.expand_dims(weights, -1))
            columns += [3.0 * nearest - 1.0, near, breadth]
        scores = total + self.reviewer(ops.concatenate(columns, axis=-1), context)
        scores = normalised(scores, concept_mask)
        return {"scores": scores, "pair_scores": parts + lookup(scores - total, slots)}

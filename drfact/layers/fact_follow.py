"""The layer that takes one hop."""

from functools import partial
from typing import Any, ClassVar

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.backends.primitives import fixed_shapes, pick, quotient, rows, shaped_like
from drfact.layers import default_scorers, paper_scorers
from drfact.layers.beams import extended
from drfact.layers.describe import Asked, Facts, describe_facts, describe_links, without_copies
from drfact.layers.fact_index import FactIndex
from drfact.layers.searching_hop import searching_hop, staying_facts
from drfact.layers.step import Step
from drfact.layers.tensors import (
    ABSENT,
    among,
    best_places,
    count_to,
    first_present,
    flat,
    ints,
    mask_of,
    reshaped,
    without,
)

# What is left of a bridge's bonus for each link before it. Else chains of names would never end.
BONUS_FADE = 0.25


@keras.saving.register_keras_serializable("drfact")
class FactFollow(Step):
    """Takes one hop: extends the best chains of a beam by a fact that S lets follow them.

    Call it as `layer(question, beam, index=index)`, with the output of `Query` and a beam from
    `FirstFacts` or from another hop. It returns the next beam (see `drfact.layers.beams`).
    Gradients reach the question, the last beam's log-weights and the scorer, never the index.

    In the `default` preset, the first `followers` of each of the best `sources` are scored, and
    the best `beam` are kept. In `paper`, the hop searches D, and keeps the `beam` nearest facts
    that S links to. In both, a source that weighs more than `self_follow` may stay as it is.

    Args:
        width: the length of the index's vectors.
        scorer: a layer to use in place of the preset's. docs/extending.md lists its inputs.
        **settings: `preset`, the four settings above, and other fields of `ModelConfig`.

    Example:

    >>> index = FactIndex.from_arrays([[1.0, 0.0], [0.0, 1.0]], [[1], []], [[0, 1], [1, 2]])
    >>> question = Query(width=2)({"vector": np.array([[1.0, 0.0]])})
    >>> first = FirstFacts(width=2, dense_facts=1, lexical_facts=0)(question, index=index)
    >>> second = FactFollow(width=2, beam=1, self_follow=1.0)(question, first, index=index)
    >>> np.asarray(second["chains"]).tolist()  # Fact 1, reached from fact 0,
    [[[1, 0]]]
    >>> np.asarray(second["bridges"]).tolist()  # by way of concept 1.
    [[[1, -1]]]
    """

    scorers: ClassVar[dict[str, type[Any]]] = {
        "default": default_scorers.FollowerScorer,
        "paper": paper_scorers.FollowerScorer,
    }

    def call(
        self, question: Tensors, beam: Tensors, *, index: FactIndex, training: bool = False
    ) -> Tensors:
        settings = self.settings
        if settings.preset == "paper":
            return searching_hop(self.scorer, settings, question, beam, index)

        places = best_places(beam["log_weights"], settings.sources)
        names = ("chains", "log_weights", "covered")
        sources = {name: pick(beam[name], places) for name in names}
        ids = self._list_followers(sources["chains"], question["hidden"], index)
        weigh = partial(self._weigh, question, Asked.of(question, index), sources, ids, index)
        if fixed_shapes() or training:
            links = weigh()
        else:  # A question that has stopped need not pay for the hop.
            links = ops.cond(ops.max(ids) >= 0, weigh, lambda: _no_links(ids, sources["covered"]))

        # Self-following: the heavy sources compete with the followers, as their own parents.
        staying = staying_facts(sources["chains"][:, :, 0], sources["log_weights"], settings)
        staying_weights = sources["log_weights"] + (1.0 - mask_of(staying)) * ABSENT
        candidates = ops.concatenate([links["ids"], staying], axis=1)
        weights = ops.concatenate([links["log_weights"], staying_weights], axis=1)
        kept, count = best_places(weights, settings.beam), ids.shape[1] * ids.shape[2]
        ends, stays, link = pick(candidates, kept), kept >= count, ops.minimum(kept, count - 1)
        parents = pick(places, ops.where(stays, kept - count, quotient(kept, ids.shape[2])))
        added = 1.0 - mask_of(kept - count)
        matches = pick(links["matches"], link) * ops.expand_dims(added, 2)
        bridges = pick(links["bridges"], link)
        return {
            "chains": extended(pick(beam["chains"], parents), ends, stays, ends),
            "bridges": extended(pick(beam["bridges"], parents), bridges, stays, ends),
            "log_weights": pick(weights, kept),
            "parents": parents,
            "candidates": candidates,
            "candidate_weights": weights,
            "covered": ops.maximum(pick(beam["covered"], parents), matches),
            "starts": pick(beam["starts"], parents),
            "bonus": pick(beam["bonus"], parents) + pick(links["prior"], link) * added,
        }

    def _list_followers(self, chains: Tensor, hidden: Tensor, index: FactIndex) -> Tensor:
        """Read each source's first followers that are neither in its chain nor hidden.

        Returns:
            int32 (batch, sources, followers).
        """
        (batch, sources, length), room = ops.shape(chains), self.settings.followers
        values, starts, ends = index.followers(flat(chains[:, :, 0]))
        steps = count_to(room + length + ops.shape(hidden)[1])  # Enough, whatever is barred.
        places = ops.expand_dims(starts, 1) + ops.cast(steps, starts.dtype)
        exists = places < ops.expand_dims(ends, 1)
        ids = ints(rows(values, places * ops.cast(exists, places.dtype)))
        is_hidden = among(ops.reshape(ids, (batch, -1)), hidden)
        barred = among(ids, ops.reshape(chains, (-1, length))) | shaped_like(is_hidden, ids)
        return reshaped(first_present(without(ids, barred | ~exists), room), (batch, sources, room))

    def _weigh(
        self, question: Tensors, asked: Asked, sources: Tensors, ids: Tensor, index: FactIndex
    ) -> Tensors:
        """Score the followers `ids`. Each result has one axis for all of a question's followers."""
        (batch, source_count, room), facts = ops.shape(ids), sources["chains"][:, :, 0]
        by_question, by_source = (batch, source_count * room), (batch * source_count, room)
        nested = batch, source_count, room
        own = describe_facts(asked, listed := Facts.of(reshaped(ids, by_question), index), index)
        links = describe_links(asked, facts, listed, index)
        matches = reshaped(own["matches"], (*by_source, asked.width))
        ids, bridges = (reshaped(x, by_source) for x in (ids, links["bridges"]))
        ids = reshaped(without_copies(asked, ids, matches, bridges, index), nested)
        features = ops.concatenate([links["features"], own["features"]], axis=2)
        fade = BONUS_FADE ** (sources["chains"].shape[2] - 1)
        prior = links["prior"] * (self.settings.names * fade)
        log_weights = self.scorer.call(
            **{name: question[name] for name in ("vector", "context", "weights")},
            sources=index.vectors(facts),
            source_weights=sources["log_weights"],
            covered=sources["covered"],
            facts=index.vectors(ids),
            matches=reshaped(matches, (*nested, asked.width)),
            features=reshaped(features, (*nested, features.shape[2])),
            prior=reshaped(prior, nested),
            mask=mask_of(ids),
        )["log_weights"]
        return {
            "ids": reshaped(ids, by_question),
            "bridges": links["bridges"],
            "prior": prior,
            "log_weights": reshaped(log_weights, by_question),
            "matches": own["matches"],
        }


def _no_links(ids: Tensor, covered: Tensor) -> Tensors:
    """Give what `_weigh` would for followers that are all padding."""
    ids = ops.reshape(ids, (-1, ids.shape[1] * ids.shape[2]))
    zeros = mask_of(ids)
    matches = ops.expand_dims(zeros, 2) * covered[:, :1]
    return {
        "ids": ids,
        "bridges": ids,
        "prior": zeros,
        "log_weights": zeros + ABSENT,
        "matches": matches,
    }

"""Rank the facts or passages that the chains reached.

A question with several parts needs a hit for each. So chains are taken from the heaviest down, and
each one taken lowers those that start on the same words, and those that branch from the same start.
"""

import numpy as np

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.primitives import matmul, pick, quotient, rows, shaped_like, size
from drfact.layers.fact_index import FactIndex
from drfact.layers.tensors import (
    best_places,
    count_to,
    flat,
    floats,
    ints,
    lookup,
    mask_of,
    numbered,
    pooled,
    reshaped,
    unsorted,
    without,
)

# Each is taken off a chain's log-weight:
REPEATED_WORDS = 4.0  # for starting on words that a better hit has, if those are all the question's
BRANCH = 0.7  # for each hit that was already reached from the same start
DEPTH = 4.0  # for each fact after its second, since each link may be a wrong turn

_NEVER = -1e9
_NEGLIGIBLE = 1e-6  # Of the question's weight. Rounding leaves as much.


def choose_hits(question: Tensors, chains: Tensors, top: Tensor, index: FactIndex) -> Tensors:
    """Choose each question's best hits.

    The index's table `hit_keys` says which facts make one hit, such as those of a passage or the
    copies of a text. Its table `hit_groups` says which facts count as one start.

    Args:
        question: has `weights`, if the chains have `covered`.
        chains: the joined beams. If they lack `covered`, hits are ranked by weight alone.
        top: how many hits to choose. Under XLA it must be a Python integer.
        index: the corpus.

    Returns:
        As (batch, at most top), best first: `hit_facts`, padded with -1; `hit_scores`;
        `hit_paths`, the place of the chain that reached each; and `hit_steps`, how many facts
        of that chain come after it.
    """
    facts, log_weights = chains["chains"], ops.stop_gradient(chains["log_weights"])
    (batch, count, hops), present = ops.shape(facts), mask_of(facts)
    depth = ops.maximum(ops.sum(present, axis=2) - 2.0, 0.0)
    weights = ops.log_softmax(log_weights) - DEPTH * depth + (1.0 - present[:, :, 0]) * _NEVER
    keys = ops.minimum(index.read("hit_keys", ops.maximum(facts, 0)), facts)
    keys = shaped_like(numbered(ops.reshape(keys, (batch, count * hops))), keys)
    if "covered" in chains:
        weights = _discounted(weights, keys, question, chains, top, index)

    # A hit belongs to the best chain that has it, and a chain gives its hits from its first fact.
    order = best_places(weights)
    backwards = ops.convert_to_tensor(list(range(hops))[::-1], "int32")
    turns = (
        ops.expand_dims(unsorted(ops.zeros_like(order) + count_to(count) * hops, order), 2)
        + backwards
    )
    is_new = ops.equal(flat(turns), lookup(pooled(ops.segment_min, turns, keys, keys), flat(keys)))
    priority = ops.reshape(
        floats(is_new) * flat(present / floats(turns + 1)), (batch, count * hops)
    )
    places = best_places(priority, top)
    paths = quotient(places, hops)
    return {
        "hit_facts": without(
            pick(shaped_like(facts, priority), places), pick(priority, places) <= 0
        ),
        "hit_scores": ops.exp(pick(weights, paths)),
        "hit_paths": paths,
        "hit_steps": places - paths * hops,
    }


def _discounted(
    weights: Tensor, keys: Tensor, question: Tensors, chains: Tensors, top: Tensor, index: FactIndex
) -> Tensor:
    """Give each chain the weight that it has when its turn comes.

    Most chains change no other's weight. So each round of the loop finds the heaviest chain that
    may, takes all heavier ones at once, and then applies that chain's effect.
    """
    facts, starts = chains["chains"], chains["starts"]
    (batch, count, hops), present = ops.shape(facts), mask_of(facts)
    every_group = index.read("hit_groups", ops.maximum(facts, 0))
    start_group = pick(every_group[:, :, 0], starts)
    groups, words = flat(numbered(start_group)), pick(chains["covered"], starts)
    by_term = ops.transpose(words, (0, 2, 1))

    # A branch is a fact outside its chain's start, with a key that the chain did not have before.
    alike = floats(ops.equal(ops.expand_dims(keys, 3), ops.expand_dims(keys, 2)))
    again = ops.max(alike * np.triu(np.ones((hops, hops), np.float32), 1), axis=3)
    branches = floats(every_group != ops.expand_dims(start_group, 2)) * (present - again * present)
    may_branch, alive, wanted = ops.max(branches, axis=2), present[:, :, 0], floats(top)
    # Padding belongs to no chain, and so is never taken.
    owners = (quotient(count_to(size(keys)), hops) + 1) * flat(ints(present))
    flat_keys, group_of_chain = flat(keys), shaped_like(groups, weights)

    def take_next(_: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Take one round.

        `waiting` marks the chains not yet taken, and `closed` those of whose start no chain was.
        `unclaimed` (batch, 1, terms) has the weights of the terms on which no taken chain starts,
        and `gain` is each chain's sum of those.
        """
        weights, waiting, closed, unclaimed, gain = state
        matters = ops.maximum(floats(gain * closed > _NEGLIGIBLE), may_branch) * waiting
        level, chain = ops.top_k(weights + (matters * -_NEVER + _NEVER), 1)
        waiting *= floats(weights <= level)

        taken = flat(alive - waiting)
        seen = ops.segment_max(rows(ops.pad(taken, ((1, 0),)), owners), flat_keys, size(keys))
        seen = ops.relu(seen)
        closed = floats(rows(ops.segment_sum(taken, groups, size(groups)), group_of_chain) < 1)
        new = ops.sum(pick(branches, chain) * (1.0 - rows(seen, pick(keys, chain))), axis=2)
        claimed = pick(words, chain) * unclaimed * ops.expand_dims(pick(closed, chain), 2)
        lost = ops.squeeze(matmul(claimed, by_term), 1)
        same = floats(ops.equal(group_of_chain, pick(group_of_chain, chain)))
        waiting -= waiting * floats(ops.equal(count_to(count), chain))
        closed -= closed * same
        weights -= waiting * (BRANCH * new * same + REPEATED_WORDS * lost * closed)

        short = ops.sum(reshaped(seen, (batch, count * hops)), axis=1, keepdims=True) < wanted
        goes_on = ops.max(floats(short & (level > _NEVER / 2))) > 0
        return goes_on, weights, waiting, closed, unclaimed - claimed, gain - lost

    unclaimed = ops.expand_dims(ops.stop_gradient(question["weights"]), 1)
    gain = ops.squeeze(matmul(unclaimed, by_term), 1)
    state = ops.max(alive) > 0, weights, alive, alive, unclaimed, gain
    return ops.while_loop(lambda goes_on, *_: goes_on, take_next, state)[1]

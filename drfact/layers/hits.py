"""Rank the facts or passages that the chains reached.

A question with several parts needs a hit for each. So chains are taken from the heaviest down, and
each one taken lowers those that start on the same words, and those that branch from the same start.
"""

from functools import reduce
from operator import or_

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.primitives import matmul, pick, quotient, rows, shaped_like, size
from drfact.layers.fact_index import FactIndex
from drfact.layers.tensors import (
    best_places,
    count_to,
    flat,
    floats,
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
    keys = without(index.read("hit_keys", ops.maximum(facts, 0)), facts < 0)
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
    groups, words = numbered(start_group), pick(chains["covered"], starts)
    # The facts of a chain that lie outside its start's group, each key once.
    branches = floats(every_group != ops.expand_dims(start_group, 2)) * present
    for later in range(hops - 1):
        again = reduce(
            or_, (ops.equal(keys[:, :, later], keys[:, :, n]) for n in range(later + 1, hops))
        )
        branches *= 1.0 - ops.expand_dims(floats(again), 2) * floats(count_to(hops) == later)
    may_branch, places = ops.max(branches, axis=2), count_to(count)
    flat_keys, flat_groups, flat_present = flat(keys), flat(groups), flat(present)
    chain_of_key, key_count = quotient(count_to(size(keys)), hops), size(keys)
    wanted, alive = floats(top), present[:, :, 0]
    by_term = ops.transpose(words, (0, 2, 1))

    def pending(waiting: Tensor, unclaimed: Tensor, closed: Tensor) -> Tensor:
        gain = ops.squeeze(matmul(unclaimed, by_term), 1) * closed
        return ops.maximum(floats(gain > 0), may_branch) * waiting

    def take_next(weights: Tensor, waiting: Tensor, unclaimed: Tensor, active: Tensor) -> Tensors:
        level, chain = ops.top_k(weights + (1.0 - active) * _NEVER, 1)
        waiting *= floats(weights <= level)
        taken = flat(alive - waiting)
        seen = ops.segment_sum(rows(taken, chain_of_key) * flat_present, flat_keys, key_count)
        seen = ops.minimum(seen, 1.0)
        opened = rows(ops.segment_sum(taken, flat_groups, size(groups)), flat_groups)
        closed = shaped_like(floats(opened <= 0), weights)
        new = ops.sum(pick(branches, chain) * (1.0 - rows(seen, pick(keys, chain))), axis=2)
        claimed = pick(words, chain) * unclaimed * ops.expand_dims(pick(closed, chain), 2)
        same = floats(ops.equal(groups, pick(groups, chain)))
        waiting, closed = waiting * floats(places != chain), closed * (1.0 - same)
        repeats = ops.squeeze(matmul(claimed, by_term), 1) * closed
        weights -= waiting * (BRANCH * new * same + REPEATED_WORDS * repeats)
        short = ops.sum(reshaped(seen, (batch, count * hops)), axis=1, keepdims=True) < wanted
        unclaimed -= claimed
        waiting *= floats(short)
        return weights, waiting, unclaimed, pending(waiting, unclaimed, closed)

    unclaimed = ops.expand_dims(ops.stop_gradient(question["weights"]), 1)
    state = weights, alive, unclaimed, pending(alive, unclaimed, alive)
    return ops.while_loop(lambda *state: ops.max(state[-1]) > 0, take_next, state)[0]

"""Beams: the chains of facts that a hop keeps, as dictionaries of tensors.

Every beam has these, with the batch axis first:

- `chains`, int32 (batch, chains, length): each chain from its last fact back to its first.
- `log_weights` (batch, chains).
- `bridges`, int32 like `chains`: the concept that led to each fact, or -1.
- `candidates` and `candidate_weights` (batch, candidates): all the facts that the hop weighed.

A hop's beam also has `parents` (batch, chains), each chain's place in the beam before. In the
`default` preset there are three more:

- `covered` (batch, chains, terms): 1 for each term of the question that the chain holds.
- `starts` (batch, chains): the place of each chain's first fact in the first beam.
- `bonus` (batch, chains): the part of its log-weight that titles and names earned as bridges.
"""

from collections.abc import Sequence

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.layers.tensors import without

_JOINED = ("chains", "bridges", "log_weights", "covered", "starts", "bonus", "mentions")


def first_beam(ids: Tensor, log_weights: Tensor) -> Tensors:
    """Make a beam of single facts from `ids` and `log_weights`, both (batch, facts)."""
    chains = ops.expand_dims(ids, 2)
    return {
        "chains": chains,
        "bridges": ops.minimum(chains, -1),
        "log_weights": log_weights,
        "candidates": ids,
        "candidate_weights": log_weights,
    }


def extended(before: Tensor, newest: Tensor, stays: Tensor, ends: Tensor) -> Tensor:
    """Put one more step at the head of chains, or of their bridges.

    Args:
        before: int32 (batch, chains, length).
        newest: int32 (batch, chains), the steps to add.
        stays: boolean (batch, chains), true for a chain that is to remain as it was.
        ends: int32 (batch, chains), the chain's new last fact. With -1 the chain is gone.
    """
    longer = ops.concatenate([ops.expand_dims(newest, 2), before], axis=2)
    chosen = ops.where(ops.expand_dims(stays, 2), _padded(before, longer.shape[2]), longer)
    return without(chosen, ops.expand_dims(ends < 0, 2))


def stopped(beam: Tensors, stops: Tensor) -> Tensors:
    """Empty a beam for the questions that the boolean `stops` (batch,) marks."""
    emptied = {"chains": without(beam["chains"], stops[:, None, None])}
    if "mentions" in beam:
        emptied["mentions"] = without(beam["mentions"], stops[:, None])
    return beam | emptied


def joined(beams: Sequence[Tensors]) -> Tensors:
    """Lay the beams of all hops end to end. A chain's place there is called its path."""
    length = beams[-1]["chains"].shape[2]

    def of(beam: Tensors, name: str) -> Tensor:
        return _padded(beam[name], length) if name in ("chains", "bridges") else beam[name]

    names = [name for name in _JOINED if name in beams[0]]
    return {name: ops.concatenate([of(beam, name) for beam in beams], axis=1) for name in names}


def _padded(chains: Tensor, length: int) -> Tensor:
    missing = length - chains.shape[2]
    return (
        ops.pad(chains, ((0, 0), (0, 0), (0, missing)), constant_values=-1) if missing else chains
    )

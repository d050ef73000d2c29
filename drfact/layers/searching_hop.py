"""The hop of the `paper` preset, which searches all of D and keeps the hits that S links to."""

from typing import Any

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.primitives import pick, quotient, rows, shaped_like, size
from drfact.layers.beams import extended
from drfact.layers.config import ModelConfig
from drfact.layers.describe import Asked, Facts, describe_links
from drfact.layers.fact_index import FactIndex
from drfact.layers.ragged import Entries, KeyTable
from drfact.layers.tensors import (
    best_places,
    distinct,
    flat,
    flattened,
    floats,
    ints,
    lookup,
    mask_of,
    repeated,
    without,
)

_FAR = 2**31 - 1


def staying_facts(ids: Tensor, log_weights: Tensor, settings: ModelConfig) -> Tensor:
    """Apply self-following: replace with -1 the facts that weigh no more than `self_follow`."""
    return without(ids, ops.exp(ops.minimum(log_weights, 0.0)) <= settings.self_follow)


def searching_hop(
    scorer: Any, settings: ModelConfig, question: Tensors, beam: Tensors, index: FactIndex
) -> Tensors:
    """Compute Ft = (F(t-1) . S) * MIPS(h, D) + Filter(F(t-1)), and return it as a beam."""
    sources, source_weights = beam["chains"][:, :, 0], beam["log_weights"]
    h = scorer.aim(
        vector=question["vector"], sources=index.vectors(sources), source_weights=source_weights
    )["h"]
    hits = index.search("facts", h * ops.max(mask_of(sources), 1, keepdims=True), settings.beam)

    # The facts that stay come first, so that one which is also a hit has a single place.
    places = best_places(source_weights, settings.sources)
    staying = pick(staying_facts(sources, source_weights, settings), places)
    ids = distinct(ops.concatenate([staying, hits], axis=1), question["hidden"])
    is_hit = repeated(ops.concatenate([hits, ids], axis=1))[:, settings.beam :]
    targets = KeyTable.of_rows(without(ids, ~is_hit), index.count("fact_vectors"))
    values, starts, ends = index.followers(flat(sources))
    followers = Entries.of(starts, ends - starts, index.longest["links"])
    found = targets.find(ints(rows(values, followers.place)), followers.group(sources.shape[1]))
    followers, found = followers.where(found < targets.count, found)
    links, parents = link_matrix(followers, followers.row, found, source_weights, ids)

    after = (0, 0), (0, settings.beam)
    places, staying = ops.pad(places, after), ops.pad(staying, after, constant_values=-1)
    scored = scorer.call(
        h=h,
        source_weights=source_weights,
        links=links,
        facts=index.vectors(ids),
        reached=mask_of(parents),
        stays=flattened(places, sources.shape[1]),
        staying=mask_of(staying),
    )
    ids = without(ids, (parents < 0) & (staying < 0))
    parents = ops.where((staying >= 0) & (scored["followed"] < 0.5), places, parents)
    return next_beam(question, beam, ops.maximum(parents, 0), ids, scored["log_weights"], index)


def link_matrix(
    entries: Entries, source: Tensor, target: Tensor, source_weights: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Lay out some links as a matrix, and find the heaviest source of each target.

    Args:
        entries: one for each link.
        source: int32 (links,), each link's place in the flattened `source_weights`.
        target: int32 (links,), its place in the flattened `targets`.
        source_weights: (batch, sources).
        targets: (batch, targets).

    Returns:
        The matrix (batch, sources, targets), and the int32 places (batch, targets) of those
        sources, with -1 for a target that has none.
    """
    (batch, sources), count = ops.shape(source_weights), targets.shape[1]
    question, target = quotient(source, sources), entries.target(target)
    cells = entries.target((source - question) * count + target)
    links = ops.segment_sum(ops.ones_like(floats(cells)), cells, batch * sources * count)
    weight = lookup(ops.stop_gradient(source_weights), source)
    is_best = ops.equal(weight, rows(ops.segment_max(weight, target, size(targets)), target))
    best = ops.segment_min(
        ops.where(is_best, source - question * sources, _FAR), target, size(targets)
    )
    parents = shaped_like(without(best, ops.equal(best, _FAR)), targets)
    return ops.reshape(links, (batch, sources, count)), parents


def next_beam(
    question: Tensors,
    beam: Tensors,
    parents: Tensor,
    ids: Tensor,
    log_weights: Tensor,
    index: FactIndex,
) -> Tensors:
    """Extend the chains at the places `parents` by the facts `ids`, unless they end there."""
    chains = pick(beam["chains"], parents)
    sources = chains[:, :, 0]
    bridges = describe_links(Asked.of(question, index), sources, Facts.of(ids, index), index)[
        "bridges"
    ]
    stays = ops.equal(ids, sources)
    return {
        "chains": extended(chains, ids, stays, ids),
        "bridges": extended(pick(beam["bridges"], parents), bridges, stays, ids),
        "log_weights": log_weights,
        "parents": parents,
        "candidates": ids,
        "candidate_weights": log_weights,
    }

"""The links part: S, which says what may follow each fact."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import numpy as np

from drfact.encoding.runtime import in_parallel
from drfact.index.arrays import Ragged, splits_of
from drfact.index.heap import offer, ranked
from drfact.index.mentions import NESTED, SUBJECT, Mentions
from drfact.progress import progress

_BLOCK = 8192


@dataclass(frozen=True)
class LinkRules:
    """With I the concepts that facts i and j share, hubs aside, i links to j when i is not j,
    1 <= |I| < |concepts of i|, and |concepts of j| - |I| >= `new_concepts`.

    Attributes:
        hubs: how many of the most frequent concepts are hubs.
        hub_facts: a concept in no more facts than this is never a hub.
        followers: how many links a fact keeps.
        by_rarity: keep those with the rarest bridge, not those with the most new concepts.
    """

    hubs: int
    hub_facts: int
    new_concepts: int
    followers: int
    by_rarity: bool

    def hub_count(self, mentions: Mentions) -> int:
        """The hubs are the concepts numbered below this."""
        return int(np.count_nonzero(mentions.postings.lengths[: self.hubs] > self.hub_facts))


LINK_RULES = {
    "paper": LinkRules(hubs=100, hub_facts=0, new_concepts=2, followers=1000, by_rarity=False),
    "default": LinkRules(hubs=100, hub_facts=256, new_concepts=1, followers=64, by_rarity=True),
}


@numba.njit(cache=True, nogil=True, inline="always")
def may_follow(shared: Any, own: Any, theirs: Any, new_concepts: int) -> Any:
    """The rules, on numbers or on arrays of them."""
    return (shared >= 1) & (shared < own) & (theirs - shared >= new_concepts)


@numba.njit(cache=True, nogil=True, inline="always")
def bridge_strength(rarity: float, subject: bool, nested: bool) -> float:
    """A rare concept is a good bridge, the more so to a fact that is about it."""
    return rarity + 0.15 * subject - 0.1 * nested


def write_links(folder: Path, mentions: Mentions, rules: LinkRules) -> None:
    build_links(mentions, rules).save(folder, "followers")


def build_links(mentions: Mentions, rules: LinkRules) -> Ragged:
    """Each fact's followers, best first. Only facts that share a concept are ever compared."""
    concepts, spans = mentions.concepts, mentions.spans
    facts = len(concepts.row_splits) - 1
    order = np.argsort(concepts.values, kind="stable")
    strength = _strengths(mentions.rarity[concepts.values[order]], spans[order])
    sizes, hubs = concepts.lengths.astype(np.int16), rules.hub_count(mentions)
    settings = (hubs, rules.new_concepts, rules.followers, rules.by_rarity)
    with progress(None, "links", "facts", total=facts) as bar:

        def block(first: int) -> tuple[np.ndarray, np.ndarray]:
            end = min(first + _BLOCK, facts)
            rows = _rows(first, end, concepts, mentions.postings, strength, sizes, *settings)
            bar.update(end - first)
            return rows

        values, counts = zip(*in_parallel(block, range(0, facts, _BLOCK)), strict=True)
    return Ragged(np.concatenate(values), splits_of(np.concatenate(counts)))


@numba.njit(cache=True, nogil=True)
def _strengths(rarity: np.ndarray, spans: np.ndarray) -> np.ndarray:
    strength = np.empty(len(rarity), np.float32)
    for at in range(len(rarity)):
        strength[at] = bridge_strength(rarity[at], spans[at, SUBJECT], spans[at, NESTED])
    return strength


@numba.njit(cache=True, nogil=True)
def _rows(
    first: int,
    end: int,
    concepts: Ragged,
    postings: Ragged,
    strength: np.ndarray,
    sizes: np.ndarray,
    hubs: int,
    new_concepts: int,
    cap: int,
    by_rarity: bool,
) -> tuple[np.ndarray, np.ndarray]:
    shared = np.zeros(len(sizes), np.int16)
    total = np.zeros(len(sizes), np.float32)
    seen = np.empty(len(sizes), np.int32)
    values, scores = np.empty((end - first) * cap, np.int32), np.empty(cap, np.float32)
    counts, filled = np.zeros(end - first, np.int64), 0
    for fact in range(first, end):
        met = 0
        for concept in concepts.values[concepts.row_splits[fact] : concepts.row_splits[fact + 1]]:
            if concept < hubs:
                continue
            for at in range(postings.row_splits[concept], postings.row_splits[concept + 1]):
                other = postings.values[at]
                if shared[other] == 0:
                    seen[met] = other
                    met += 1
                shared[other] += 1
                total[other] += strength[at]
        size, best = 0, values[filled : filled + cap]
        for other in seen[:met]:
            if other != fact and may_follow(shared[other], sizes[fact], sizes[other], new_concepts):
                score = float(total[other] if by_rarity else sizes[other] - shared[other])
                if size < cap or score >= scores[0]:
                    size = offer(best, scores, size, other, score)
            shared[other], total[other] = 0, 0
        ranked(best, scores, size)
        counts[fact - first] = size
        filled += size
    return values[:filled].copy(), counts

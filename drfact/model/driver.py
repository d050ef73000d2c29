"""Run the stages over an index: first facts, hop after hop, then the read-out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from drfact.index.arrays import Ragged, gather_rows, splits_of
from drfact.index.followers import only
from drfact.index.heap import largest
from drfact.index.index import Index
from drfact.model.backends import Backend, Tensor
from drfact.model.config import MAX_HOPS, ModelConfig
from drfact.model.pairs import Pairs, list_pairs
from drfact.model.questions import Asked, Prepared
from drfact.model.tables import Tables

Question = dict[str, Tensor]


@dataclass(frozen=True)
class Beam:
    """The chains that one hop keeps.

    Attributes:
        chains: int32 (batch, facts, hops), each chain from its last fact back to its first.
        log_weights: (batch, facts), a tensor of the back end.
        candidates: int32 (batch, candidates), all facts that the hop weighed, and
            `candidate_weights`, their log-weights. The evidence loss reads these.
        covered: uint8 (batch, facts, terms), the terms in each chain, if the preset needs them.
        bridges: int32 (batch, facts), the concept that led to the last fact, likewise.
        favour: float32 (batch, facts), the part of a log-weight that named bridges gave, likewise.
        mentions: int32 (batch, facts), the entry of E at which a chain of DrKIT's ends.
        aim: (batch, width), what DrKIT searched those mentions with.
    """

    chains: np.ndarray
    log_weights: Tensor
    candidates: np.ndarray
    candidate_weights: Tensor
    covered: Any = None
    bridges: Any = None
    favour: Any = None
    mentions: Any = None
    aim: Tensor = None

    @property
    def ids(self) -> np.ndarray:
        return np.ascontiguousarray(self.chains[:, :, 0])


@dataclass(frozen=True)
class Walk:
    """The hops of a batch. `chains` is the beams' joined."""

    question: Question
    asked: Asked
    beams: list[Beam]
    chains: np.ndarray

    @cached_property
    def shares(self) -> np.ndarray:
        """(batch, chains): each chain's part of the weight of its beam."""
        weights = [np.asarray(beam.log_weights) for beam in self.beams]
        parts = [np.exp(w - w.max(axis=1, keepdims=True)) for w in weights]
        return np.concatenate([p / p.sum(axis=1, keepdims=True) for p in parts], axis=1)


@dataclass(frozen=True)
class Trace(Walk):
    """A walk, and the concepts that were read out of it. See the read-out for the scores."""

    pairs: Pairs
    scores: Tensor
    pair_scores: Tensor

    def on_host(self) -> Self:
        """With the scores as arrays, so that reading each row does not copy them from a device."""
        return replace(
            self, scores=np.asarray(self.scores), pair_scores=np.asarray(self.pair_scores)
        )


class Driver(ABC):
    """A preset says how each step finds its candidates and which stages weigh them.

    Args:
        added_links: links to follow beside those of S, as in `SavedModel`.
    """

    first_hop_answers = True

    def __init__(
        self, index: Index, config: ModelConfig, backend: Backend, added_links: np.ndarray
    ) -> None:
        self.index, self.config, self.backend = index, config, backend
        self.tables = Tables.of(index)
        self._added = _links_in(index, added_links) if len(added_links) else None

    @abstractmethod
    def query(self, encoded: Question, asked: Asked) -> Question: ...

    @abstractmethod
    def start(self, question: Question, asked: Asked) -> Beam: ...

    @abstractmethod
    def follow(self, question: Question, asked: Asked, beam: Beam, hop: int) -> Beam: ...

    def read_out_inputs(self, walk: Walk, pairs: Pairs) -> dict[str, Tensor]:
        """What the preset's read-out needs beyond the pairs' places."""
        return {}

    def unfinished(self, question: Question, beams: list[Beam]) -> Beam | None:
        """The last beam, emptied for questions that need no further hop, or None if none does."""
        return beams[-1]

    def answer_weights(self, beam: Beam) -> Tensor:
        """The log-weights that the read-out starts from."""
        return beam.log_weights

    def entries(self, beam: Beam) -> np.ndarray:
        """(batch, facts, 2): the range of E's entries that each chain offers as answers."""
        ids = beam.ids[:, :, None]
        return np.where(ids < 0, 0, self.tables.concept_splits[ids + np.arange(2)])

    def encode(self, questions: Sequence[Prepared]) -> Question:
        picks = np.stack([question.picks for question in questions])
        return self.backend.encode([question.tokens for question in questions], picks)

    def run(
        self, questions: Sequence[Prepared], hops: int | None, encoded: Question | None = None
    ) -> Trace:
        return self.read_out(self.walk(questions, hops, encoded))

    def walk(
        self, questions: Sequence[Prepared], hops: int | None, encoded: Question | None = None
    ) -> Walk:
        """Find chains of up to `hops` facts, or with None of as many as are of use."""
        asked = Asked.of(questions, trimmed=not self.backend.fixed_shapes)
        question = encoded or self.encode(questions)
        question = question | self.query(question, asked)
        beams = [self.start(question, asked)]
        for hop in range(1, hops or self.config.hops):
            last = beams[-1] if hops else self.unfinished(question, beams)
            if last is None:
                break
            beams.append(self.follow(question, asked, last, hop))
        return Walk(question, asked, beams, np.concatenate([b.chains for b in beams], axis=1))

    def read_out(self, walk: Walk) -> Trace:
        question, asked, beams, chains = walk.question, walk.asked, walk.beams, walk.chains
        config, sizes = self.config, [beam.chains.shape[1] for beam in beams]
        log_weights = self.backend.join([self.answer_weights(beam) for beam in beams])
        ranges = np.concatenate([self.entries(beam) for beam in beams], axis=1)
        if len(beams) > 1 and not self.first_hop_answers:
            ranges[:, : sizes[0]] = 0
        order = best(log_weights, sum(sizes))
        pairs = list_pairs(self.tables, ranges, order, config.pairs, config.concepts)
        if not self.backend.fixed_shapes:
            pairs = _trimmed(pairs)
        hop_of = np.repeat(np.arange(len(beams), dtype=np.int32), sizes)
        result = self.backend.run(
            "read_out",
            hop_weights=question["hop_weights"],
            log_weights=log_weights,
            paths=flattened(pairs.paths, sum(sizes)),
            hops=flattened(hop_of[pairs.paths], MAX_HOPS),
            slots=flattened(pairs.slots, pairs.concepts.shape[1]),
            mask=mask_of(pairs.entries),
            concept_mask=mask_of(pairs.concepts),
            **self.read_out_inputs(walk, pairs),
        )
        return Trace(question, asked, beams, chains, pairs, **result)

    def new_chains(self, ids: np.ndarray) -> np.ndarray:
        chains = np.full((*ids.shape, self.config.hops), -1, np.int32)
        chains[:, :, 0] = ids
        return chains

    def followers(self, ids: np.ndarray) -> Ragged:
        """One row for each of `ids`, flattened: the model's added links, then those of S."""
        rows = self.index.visible_followers.of(ids.ravel(), self.backend.followers(ids.ravel()))
        if self._added is not None:
            added = gather_rows(self._added, ids.ravel())
            values = np.insert(rows.values, rows.row_splits[added.row_ids], added.values)
            rows = Ragged(values, rows.row_splits + added.row_splits)
            if self.index.allowed is not None:
                rows = only(rows, self.index.allowed[rows.values])
        return rows

    def over(self, view: Index) -> Self:
        """This driver, held to a view from `Index.within`."""
        driver = copy(self)
        driver.index = view
        return driver

    def stays(self, ids: np.ndarray, log_weights: Tensor) -> np.ndarray:
        """Self-following: `ids`, with -1 for facts whose weight is not above the threshold."""
        weights = np.exp(np.minimum(np.asarray(log_weights), 0))
        return np.where(weights > self.config.self_follow, ids, np.int32(-1))


def best(log_weights: Tensor, count: int) -> np.ndarray:
    """The places of each row's largest values, largest first. Ties go to the earlier place."""
    return largest(np.asarray(log_weights), count)


def extended(chains: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each chain with a fact added. It is unchanged if that is its last fact, and gone if -1."""
    longer = np.concatenate([ids[:, :, None], chains[:, :, :-1]], axis=-1)
    longer = np.where((ids == chains[:, :, 0])[:, :, None], chains, longer)
    return np.where(ids[:, :, None] < 0, np.int32(-1), longer)


def mask_of(ids: np.ndarray) -> np.ndarray:
    return (ids >= 0).astype(np.float32)


def flattened(places: np.ndarray, row_length: int) -> np.ndarray:
    return places + np.arange(len(places), dtype=np.int32)[:, None] * np.int32(row_length)


def _trimmed(pairs: Pairs) -> Pairs:
    used, distinct = (
        max(1, int((ids >= 0).sum(axis=1).max())) for ids in (pairs.entries, pairs.concepts)
    )
    sizes = (used, used, used, distinct)
    return Pairs(*(np.ascontiguousarray(a[:, :n]) for a, n in zip(pairs, sizes, strict=True)))


def _links_in(index: Index, hashes: np.ndarray) -> Ragged:
    """The added links whose facts this index has. In a new index, S may hold some of them too."""
    known = index.facts.hashes
    order = np.argsort(known, kind="stable").astype(np.int32)
    rows = order[np.searchsorted(known[order], hashes, side="right") - 1]
    sources, targets = rows[(known[rows] == hashes).all(axis=1)].T
    counts = np.bincount(sources, minlength=len(known))
    return Ragged(targets[np.argsort(sources, kind="stable")], splits_of(counts))

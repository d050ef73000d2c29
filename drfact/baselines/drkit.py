"""DrKIT (Dhingra et al., 2020): hop from concepts to the mentions beside them, and pool back.

    Z0 = the question's concepts, weighed by rarity
    Mt = (Z(t-1) . A) * MIPS_k(g([Z(t-1) . concept vectors ; MLP_t(q)]), mention vectors)
    Zt = for each concept, the largest Mt among its mentions

A joins a concept to the other mentions of each fact that has it. The answer is the sum of the Zt
under weights from q. Each Mt is scaled to sum to 1.
"""

from typing import Any, ClassVar

import numpy as np

from drfact.compute.compiled import compiled
from drfact.engine import Engine
from drfact.errors import DrFactError
from drfact.index.arrays import rows_of
from drfact.index.index import Index
from drfact.model import ABSENT
from drfact.model.backends import Tensor
from drfact.model.candidates import distinct
from drfact.model.driver import Beam, Driver, Question, best, extended, mask_of
from drfact.model.questions import Asked
from drfact.model.tables import Tables, mark, picked

_NONE = np.int32(-1)


def require_mention_vectors(index: Index) -> None:
    if index.mention_vectors is None:
        raise DrFactError(
            f"DrKIT needs a vector for each mention, and {index.stored.folder} has none. "
            "Rerun its `drfact index` with --mention-vectors."
        )


class DrKITDriver(Driver):
    """A beam holds mentions, each as a chain that ends in the mention's fact."""

    def query(self, encoded: Question, asked: Asked) -> Question:
        return self.backend.run("query", vector=encoded["vector"])

    def entries(self, beam: Beam) -> np.ndarray:
        mentions = beam.mentions[:, :, None]
        return np.where(mentions < 0, 0, mentions + np.arange(2))

    def start(self, question: Question, asked: Asked) -> Beam:
        sources = asked.concepts
        weights = rows_of(self.tables.rarity, sources) * mask_of(sources)
        shares = np.log((weights + 1e-30) / (weights.sum(axis=1, keepdims=True) + 1e-9))
        chains = self.new_chains(np.full_like(sources, -1))
        return self._step(question, asked, 0, sources, shares, chains)

    def follow(self, question: Question, asked: Asked, beam: Beam, hop: int) -> Beam:
        order = best(beam.log_weights, beam.mentions.shape[1])
        mentions = picked(beam.mentions, order)
        concepts = rows_of(self.tables.concepts, mentions)
        leading = distinct(np.where(mentions < 0, _NONE, concepts), asked.hidden[:, :0].copy())
        kept = best(mask_of(leading), self.config.sources)
        places, sources = picked(order, kept), picked(leading, kept)
        weights = self.backend.pick(beam.log_weights, places) + (1 - mask_of(sources)) * ABSENT
        return self._step(question, asked, hop, sources, weights, picked(beam.chains, places))

    def _step(
        self,
        question: Question,
        asked: Asked,
        hop: int,
        sources: np.ndarray,
        weights: Tensor,
        chains: np.ndarray,
    ) -> Beam:
        index: Any = self.index
        embedded = index.concept_vectors[sources]
        h = self.backend.run(
            "aim", hop, vector=question["vector"], sources=embedded, source_weights=weights
        )["h"]
        hits = index.mention_search(np.asarray(h), self.config.beam)
        facts = (np.searchsorted(self.tables.concept_splits, hits, "right") - 1).astype(np.int32)
        facts[(facts[:, :, None] == asked.hidden[:, None]).any(axis=-1)] = -1
        if index.allowed is not None:
            facts[~index.allowed[facts]] = -1
        links, parents = _beside(self.tables, sources, np.asarray(weights), facts, hits)
        result = self.backend.run(
            "follow",
            hop,
            h=h,
            source_weights=weights,
            links=links,
            facts=index.mention_vectors[hits],
            reached=mask_of(parents),
            stays=np.zeros_like(hits),
            staying=np.zeros(hits.shape, np.float32),
        )["log_weights"]
        facts, hits = (np.where(parents < 0, _NONE, ids) for ids in (facts, hits))
        chains = extended(picked(chains, parents), facts)
        return Beam(chains, result, facts, result, mentions=hits, aim=h)


@compiled
def _beside(
    tables: Tables, sources: np.ndarray, weights: np.ndarray, facts: np.ndarray, hits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A cut down to uint8 (batch, sources, hits), and the heaviest source of each hit or -1."""
    links = np.zeros((*sources.shape, hits.shape[1]), np.uint8)
    parents = np.full(hits.shape, -1, np.int32)
    place_of = np.zeros(len(tables.rarity), np.int16)
    for row in range(len(hits)):
        mark(place_of, sources[row], True)
        for hit, fact in enumerate(facts[row]):
            if fact < 0:
                continue
            for entry in range(tables.concept_splits[fact], tables.concept_splits[fact + 1]):
                source, parent = place_of[tables.concepts[entry]] - 1, parents[row, hit]
                if source >= 0 and entry != hits[row, hit]:
                    links[row, source, hit] = 1
                    if parent < 0 or weights[row, source] > weights[row, parent]:
                        parents[row, hit] = source
        mark(place_of, sources[row], False)
    return links, parents


class DrKITBaseline(Engine):
    """It takes the arguments of `Engine`, and an index that has mention vectors."""

    method = "drkit"
    drivers: ClassVar = {"drkit": DrKITDriver}

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        require_mention_vectors(self.index)

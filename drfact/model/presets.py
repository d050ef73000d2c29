"""How each preset finds the facts that its stages weigh."""

from dataclasses import replace

import numpy as np

from drfact.index.index import Index
from drfact.index.repeats import without_copies
from drfact.model import ABSENT
from drfact.model.backends import Tensor
from drfact.model.beams import advanced
from drfact.model.candidates import (
    describe_facts,
    describe_links,
    distinct,
    links_between,
    list_followers,
    mention_any,
)
from drfact.model.driver import (
    Beam,
    Driver,
    Question,
    Walk,
    best,
    extended,
    flattened,
    mask_of,
)
from drfact.model.names import FADE, FAVOUR_KEPT
from drfact.model.pairs import Pairs, describe_concepts, describe_pairs
from drfact.model.questions import Asked
from drfact.model.tables import picked

# Unless hops are forced, a question stops before a hop that the model gives less than this share of
# the first hop's weight. An untrained model weighs all hops alike.
STOP_BELOW = 0.03

_NONE = np.int32(-1)


def _only(question: Question, *names: str) -> Question:
    return {name: question[name] for name in names}


def _nearest(index: Index, queries: Tensor, k: int) -> np.ndarray:
    """Dense search, in which copies of one text do not crowd out the other facts."""
    vectors = np.asarray(queries)
    return index.repeats.search(lambda rows, most: index.search(vectors[rows], most), k)


class DefaultDriver(Driver):
    """Starts from dense and BM25 search, then takes its top k among the best facts' followers."""

    def query(self, encoded: Question, asked: Asked) -> Question:
        states = encoded["states"][:, : asked.terms.shape[1]]
        return self.backend.run("query", **encoded | {"states": states}, features=asked.features)

    def start(self, question: Question, asked: Asked) -> Beam:
        index, config = self.index, self.config
        dense = _nearest(index, question["vector"], config.dense_facts)
        lexical = index.repeats.search(
            lambda rows, k: index.bm25.search(asked.terms[rows], k)[0], config.lexical_facts
        )
        ids = distinct(np.concatenate([dense, lexical], axis=1), asked.hidden)
        matches, features, prior = describe_facts(self.tables, asked, ids)
        ids = without_copies(index.repeats.originals, ids, matches, np.zeros_like(ids))
        weights = self.backend.run(
            "start",
            **_only(question, "vector", "context", "weights", "keys"),
            facts=index.vectors[ids],
            matches=matches,
            features=features,
            prior=prior * np.float32(config.names),
            mask=mask_of(ids),
        )["log_weights"]
        untravelled = np.full_like(ids, -1), np.zeros(ids.shape, np.float32)
        return Beam(self.new_chains(ids), weights, ids, weights, matches, *untravelled)

    def follow(self, question: Question, asked: Asked, beam: Beam, hop: int) -> Beam:
        backend, config, vectors = self.backend, self.config, self.index.vectors
        places = best(beam.log_weights, config.sources)
        chains, covered = picked(beam.chains, places), picked(beam.covered, places)
        sources, source_weights = chains[:, :, 0].copy(), backend.pick(beam.log_weights, places)
        ids = list_followers(self.followers(sources), chains, asked.hidden, config.followers)
        flat = ids.reshape(len(ids), -1)
        matches, fact_features, _ = describe_facts(self.tables, asked, flat)
        matches = matches.reshape(*ids.shape, -1)
        bridges, link_features, prior = describe_links(self.tables, asked.concepts, sources, ids)
        by_source = (a.reshape(-1, *a.shape[2:]) for a in (ids, matches, bridges))
        ids = without_copies(self.index.repeats.originals, *by_source).reshape(ids.shape)
        prior *= config.names * FADE ** (hop - 1)
        weights = backend.run(
            "follow",
            hop,
            **_only(question, "vector", "context", "weights"),
            sources=vectors[sources],
            source_weights=source_weights,
            covered=covered,
            facts=vectors[ids],
            matches=matches,
            features=np.concatenate([link_features, fact_features.reshape(*ids.shape, -1)], -1),
            prior=prior,
            mask=mask_of(ids),
        )["log_weights"]

        # Self-following: the heavy sources compete with the followers, as their own parents.
        staying = self.stays(sources, source_weights)
        candidates = np.concatenate([ids.reshape(flat.shape), staying], axis=1)
        weights = backend.join([weights, source_weights + (1 - mask_of(staying)) * ABSENT])
        kept = best(weights, config.beam)
        old = beam.chains, beam.covered, beam.bridges, beam.favour
        chains, *more = advanced(old, places, (ids, matches, bridges, prior), staying, kept)
        return Beam(chains, backend.pick(weights, kept), candidates, weights, *more)

    def answer_weights(self, beam: Beam) -> Tensor:
        return beam.log_weights - np.float32(1 - FAVOUR_KEPT) * beam.favour

    def unfinished(self, question: Question, beams: list[Beam]) -> Beam | None:
        last, worth = beams[-1], np.asarray(question["hop_weights"])
        going = np.exp(worth[:, len(beams)] - worth[:, 0]) >= STOP_BELOW
        chains = np.where(going[:, None, None], last.chains, _NONE)
        return replace(last, chains=chains) if going.any() else None

    def read_out_inputs(self, walk: Walk, pairs: Pairs) -> dict[str, Tensor]:
        question, asked, beams, chains = walk.question, walk.asked, walk.beams, walk.chains
        bridges = np.concatenate([beam.bridges for beam in beams], axis=1)
        features, neighbours = describe_pairs(self.tables, asked, pairs, chains, bridges)
        covered = np.concatenate([beam.covered for beam in beams], axis=1)
        concept_features, support = describe_concepts(self.tables, pairs, covered)
        return _only(question, "vector", "context", "weights", "keys", "answer", "offsets") | {
            "concept_features": concept_features,
            "support": support,
            "features": features,
            "neighbours": neighbours,
            "concepts": self.index.concept_vectors[pairs.concepts],
        }


class PaperDriver(Driver):
    """Searches all of D at every hop, and keeps the hits that S links to."""

    first_hop_answers = False

    def query(self, encoded: Question, asked: Asked) -> Question:
        return self.backend.run("query", vector=encoded["vector"])

    def start(self, question: Question, asked: Asked) -> Beam:
        ids = _nearest(self.index, question["vector"], self.config.dense_facts)
        ids = np.where(mention_any(self.tables, asked, ids), distinct(ids, asked.hidden), _NONE)
        facts = self.index.vectors[ids]
        result = self.backend.run(
            "start", vector=question["vector"], facts=facts, mask=mask_of(ids)
        )
        return Beam(self.new_chains(ids), result["log_weights"], ids, result["log_weights"])

    def follow(self, question: Question, asked: Asked, beam: Beam, hop: int) -> Beam:
        index, config, sources = self.index, self.config, beam.ids
        h = self.backend.run(
            "aim",
            hop,
            vector=question["vector"],
            sources=index.vectors[sources],
            source_weights=beam.log_weights,
        )["h"]
        hits = _nearest(index, h, config.beam)

        # Retained facts come first, so that one that is also a hit has a single place.
        places = best(beam.log_weights, config.sources)
        staying = picked(self.stays(sources, beam.log_weights), places)
        ids = distinct(np.concatenate([staying, hits], axis=1), asked.hidden)
        is_hit = np.array([np.isin(row, found) for row, found in zip(ids, hits, strict=True)])
        links, parents = links_between(
            self.followers(sources),
            np.asarray(beam.log_weights),
            np.where(is_hit, ids, _NONE),
            len(index.facts),
        )
        after = ((0, 0), (0, hits.shape[1]))
        places, staying = np.pad(places, after), np.pad(staying, after, constant_values=-1)
        result = self.backend.run(
            "follow",
            hop,
            h=h,
            source_weights=beam.log_weights,
            links=links,
            facts=index.vectors[ids],
            reached=mask_of(parents),
            stays=flattened(places, sources.shape[1]),
            staying=mask_of(staying),
        )
        ids = np.where((parents >= 0) | (staying >= 0), ids, _NONE)
        parents = np.where((staying >= 0) & (np.asarray(result["followed"]) < 0.5), places, parents)
        weights = result["log_weights"]
        return Beam(extended(picked(beam.chains, parents), ids), weights, ids, weights)


DRIVERS: dict[str, type[Driver]] = {
    "default": DefaultDriver,
    "paper": PaperDriver,
}

"""The hop of DrKIT (Dhingra et al., 2020): from concepts to the mentions beside them.

    Z0 = the question's concepts, weighed by rarity
    Mt = (Z(t-1) . A) * MIPS_k(g([Z(t-1) . concept vectors ; MLP_t(q)]), mention vectors)
    Zt = for each concept, the largest Mt among its mentions

A joins a concept to the other mentions of each fact that has it. The answer is the sum of the Zt
under weights from q. Each Mt is scaled to sum to 1.
"""

from typing import Any, ClassVar

from drfact.backends.keras import Tensor, Tensors, keras, ops
from drfact.backends.primitives import pick, rows
from drfact.layers import paper_scorers
from drfact.layers.beams import first_beam
from drfact.layers.fact_index import FactIndex
from drfact.layers.ragged import KeyTable
from drfact.layers.searching_hop import link_matrix, next_beam
from drfact.layers.step import Step
from drfact.layers.tensors import (
    ABSENT,
    among,
    best_places,
    flat,
    mask_of,
    repeated,
    without,
)


@keras.saving.register_keras_serializable("drfact")
class MentionFollow(Step):
    """Takes one hop of DrKIT. Without a beam, it starts from the question's concepts.

    Its beam holds mentions, each as a chain that ends in the mention's fact. `mentions` has their
    entries of E, and `aim` the vector that they were searched with. The scorer is the paper
    preset's, with concepts as the sources and mentions as the facts.
    """

    scorers: ClassVar[dict[str, type[Any]]] = {"drkit": paper_scorers.FollowerScorer}

    def call(self, question: Tensors, beam: Tensors | None = None, *, index: FactIndex) -> Tensors:
        if beam is None:
            sources = question["concepts"]
            rarity = index.read("concept_rarity", ops.maximum(sources, 0)) * mask_of(sources)
            weights = ops.log((rarity + 1e-30) / (ops.sum(rarity, axis=1, keepdims=True) + 1e-9))
        else:
            sources, places = self._heaviest_concepts(beam, index)
            weights = pick(beam["log_weights"], places) + (1.0 - mask_of(sources)) * ABSENT
        embedded = index.vectors(sources, "concept_vectors")
        h = self.scorer.aim(vector=question["vector"], sources=embedded, source_weights=weights)[
            "h"
        ]
        aim = h * ops.max(mask_of(sources), axis=1, keepdims=True)
        hits = index.search("mentions", aim, self.settings.beam)
        facts = index.read("mention_facts", ops.maximum(hits, 0))
        barred = among(facts, question["hidden"]) | ops.equal(index.read("allowed", facts), 0)
        facts = without(facts, barred | (hits < 0))
        links, parents = _beside(sources, weights, facts, hits, index)
        log_weights = self.scorer.call(
            h=h,
            source_weights=weights,
            links=links,
            facts=index.vectors(hits, "mention_vectors"),
            reached=mask_of(parents),
            stays=ops.zeros_like(hits),
            staying=ops.zeros_like(mask_of(hits)),
        )["log_weights"]
        facts, own = without(facts, parents < 0), {"mentions": without(hits, parents < 0), "aim": h}
        if beam is None:
            return first_beam(facts, log_weights) | own
        parents = pick(places, ops.maximum(parents, 0))
        return next_beam(question, beam, parents, facts, log_weights, index) | own

    def _heaviest_concepts(self, beam: Tensors, index: FactIndex) -> tuple[Tensor, Tensor]:
        """Compute Zt: the best concepts, and the place of each one's heaviest mention."""
        order = best_places(beam["log_weights"])
        mentions = pick(beam["mentions"], order)
        concepts = without(index.read("mentions", ops.maximum(mentions, 0)), mentions < 0)
        concepts = without(concepts, repeated(concepts))
        kept = best_places(mask_of(concepts), self.settings.sources)
        return pick(concepts, kept), pick(order, kept)


def _beside(
    sources: Tensor, weights: Tensor, facts: Tensor, hits: Tensor, index: FactIndex
) -> tuple[Tensor, Tensor]:
    """Cut A down to the sources and the hits, as `link_matrix` returns it."""
    table = KeyTable.of_rows(sources, index.count("concept_rarity"))
    entries = index.entries("mentions", flat(facts))
    found = table.find(index.read("mentions", entries.place), entries.group(hits.shape[1]))
    is_other = entries.place != rows(flat(hits), entries.row)
    entries, found = entries.where((found < table.count) & is_other, found)
    return link_matrix(entries, found, entries.row, weights, hits)

"""Fact-Follow as Keras layers, for TensorFlow or JAX. docs/layers.md shows how to use them.

A model calls `Query`, then `FirstFacts`, then a `FactFollow` for each hop, and then `ReadOut`. The
last three read a `FactIndex`.

Axes are named alike throughout: batch, terms (the distinct words of a question), facts, chains,
sources, followers, pairs (of a fact and a concept), concepts, and width (of the vectors). Ids are
int32, and padded with -1. Masks are float32, and 0 at padding, where log-weights are -10,000.
"""

from typing import TYPE_CHECKING

from drfact.common.lazy import lazily

if TYPE_CHECKING:
    from drfact.layers.config import ModelConfig
    from drfact.layers.features import FACT_FEATURES, LINK_FEATURES, PAIR_FEATURES
    from drfact.layers.public import (
        FactFollow,
        FactIndex,
        FirstFacts,
        Query,
        ReadOut,
        cross_entropy,
        floats,
        joined,
        lookup,
        masked,
        normalised,
        pooled,
    )
    from drfact.layers.questions import encode_questions

__all__ = [
    "FACT_FEATURES",
    "LINK_FEATURES",
    "PAIR_FEATURES",
    "FactFollow",
    "FactIndex",
    "FirstFacts",
    "ModelConfig",
    "Query",
    "ReadOut",
    "cross_entropy",
    "encode_questions",
    "floats",
    "joined",
    "lookup",
    "masked",
    "normalised",
    "pooled",
]

# Answering imports the modules that need no Keras, so the rest loads on first use.
_HOMES = {
    "config": ["ModelConfig"],
    "features": ["FACT_FEATURES", "LINK_FEATURES", "PAIR_FEATURES"],
    "questions": ["encode_questions"],
    "public": __all__,
}
__getattr__ = lazily(__name__, _HOMES)

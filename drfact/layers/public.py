"""Everything that `drfact.layers` offers. Importing it registers the layers with Keras."""

from drfact.layers.beams import joined
from drfact.layers.fact_follow import FactFollow
from drfact.layers.fact_index import FactIndex
from drfact.layers.first_facts import FirstFacts
from drfact.layers.query import Query
from drfact.layers.read_out import ReadOut
from drfact.layers.tensors import cross_entropy, floats, lookup, masked, normalised, pooled

__all__ = [
    "FactFollow",
    "FactIndex",
    "FirstFacts",
    "Query",
    "ReadOut",
    "cross_entropy",
    "floats",
    "joined",
    "lookup",
    "masked",
    "normalised",
    "pooled",
]

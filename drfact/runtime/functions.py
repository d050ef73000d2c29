"""The model as functions from named tensors to named tensors, which both runtimes compile."""

from typing import Any

from drfact.backends.keras import Tensor, Tensors
from drfact.layers.describe import Asked, Facts, describe_facts, describe_links
from drfact.layers.fact_index import FactIndex
from drfact.layers.hits import choose_hits
from drfact.runtime.base import SIDE_FUNCTIONS


def selected(found: dict[str, Any], names: tuple[str, ...]) -> Tensors:
    """Take those of `names` that a preset has from the output of `Heads.call`."""
    tensors = found["question"] | found
    return {name: tensors[name] for name in names if name in tensors}


def side_function(name: str, inputs: Tensors, top: Tensor, index: FactIndex) -> Tensors:
    """Compute one of `SIDE_FUNCTIONS`.

    Args:
        name: "facts" describes `facts`; "links" finds the bridge from each of `sources` to each
            of `facts`; and "hits" chooses hits from chains that were found before.
        inputs: the question's arrays, and the function's own, whose names begin with `given_`.
        top: how many hits to choose.
        index: the corpus.
    """
    given = {k.removeprefix("given_"): v for k, v in inputs.items() if k.startswith("given_")}
    if name == "facts":
        found = describe_facts(Asked.of(inputs, index), Facts.of(given["facts"], index), index)
    elif name == "links":
        found = describe_links(
            Asked.of(inputs, index), given["sources"], Facts.of(given["facts"], index), index
        )
    else:
        found = choose_hits(given, given, top, index)
    return {output: found[output] for output in SIDE_FUNCTIONS[name]}

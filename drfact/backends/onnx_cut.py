"""Fit an exported graph to one use: attach weights, keep some outputs, and cut it at its pauses.

This needs no TensorFlow. A pause is a place at which the host may answer in the graph's stead. It
names the tensor that is asked about, and the tensors that the answer replaces.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

PAUSES = "pauses"  # A key of a graph's metadata.
WEIGHT = "weight_"  # Begins the name of each input that is a weight.


def weight_shapes(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    """Return the shape of each weight that a graph takes."""
    weights = (t for t in model.graph.initializer if t.name.startswith(WEIGHT))
    return {tensor.name.removeprefix(WEIGHT): tuple(tensor.dims) for tensor in weights}


def cut(
    model: onnx.ModelProto,
    weights: Mapping[str, np.ndarray],
    outputs: Sequence[str],
    kinds: Collection[str],
) -> list[onnx.ModelProto]:
    """Make the graphs that compute `outputs` when they are run in turn.

    Args:
        model: a graph whose weights are inputs, with default values.
        weights: other values for some of those. All become constants.
        outputs: the names of the tensors that are wanted.
        kinds: the kinds of pause at which the host answers.

    Returns:
        Graphs that pass tensors on by name. The metadata of each lists the pauses that must be
        answered before it runs.
    """
    graph, metadata = model.graph, {p.key: p.value for p in model.metadata_props}
    constants = {tensor.name: tensor for tensor in graph.initializer} | {
        WEIGHT + name: numpy_helper.from_array(array, WEIGHT + name)
        for name, array in weights.items()
    }
    types = {info.name: info for info in (*graph.input, *graph.value_info, *graph.output)}
    pauses = [pause for pause in json.loads(metadata[PAUSES]) if pause["kind"] in kinds]
    answered = {name: pause for pause in pauses for name in pause["answers"]}
    makers = {name: at for at, node in enumerate(graph.node) for name in node.output}
    reads = [set(_names_read(node)) for node in graph.node]

    def sources(names: Sequence[str], through_pauses: bool) -> set[str]:
        found, waiting = set(names), list(names)
        while waiting:
            if (name := waiting.pop()) in answered:
                earlier = {answered[name]["ask"]} if through_pauses else set()
            else:
                earlier = reads[makers[name]] if name in makers else set()
            waiting += earlier - found
            found |= earlier
        return found

    needed, done = sources(outputs, True), set[int]()
    steps: list[tuple[list[Any], list[int]]] = []  # The pauses before each graph, and its nodes.
    before: list[Any] = []
    for pause in [*(p for p in pauses if needed.intersection(p["answers"])), None]:
        names = sources([pause["ask"]] if pause else outputs, False) - answered.keys()
        if nodes := sorted({makers[name] for name in names if name in makers} - done):
            steps.append((before, nodes))
            before, done = [], done.union(nodes)
        before.append(pause)

    parts, wanted = list[onnx.ModelProto](), set(outputs)
    for before, nodes in reversed(steps):
        made = {name for at in nodes for name in graph.node[at].output}
        read = set().union(*(reads[at] for at in nodes)) - made
        own = helper.make_graph(
            [graph.node[at] for at in nodes],
            "part",
            [types[name] for name in sorted(read - constants.keys())],
            [types[name] for name in sorted(made & wanted)],
            [constants[name] for name in sorted(read & constants.keys())],
        )
        part = helper.make_model(own, opset_imports=model.opset_import, ir_version=model.ir_version)
        helper.set_model_props(part, {PAUSES: json.dumps(before)})
        parts.insert(0, part)
        wanted |= read | {pause["ask"] for pause in before}
    return parts


def _names_read(node: Any) -> Iterator[str]:
    """List a node's inputs, with those that its branches or its loop take from outside."""
    yield from filter(None, node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {item.name for item in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        yield from (name for inner in body.node for name in _names_read(inner) if name not in own)

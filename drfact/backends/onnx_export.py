"""Turn a Keras stage into an ONNX graph."""

import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from drfact.backends.keras import keras
from drfact.backends.onnx_runtime import ort
from drfact.backends.tensorflow import tf

_OPSET = 18


def export(
    stage: Callable[..., Mapping[str, Any]], weights: Sequence[Any], example: Mapping[str, Any]
) -> onnx.ModelProto:
    """Export for inputs with the names, ranks and types of `example`, and any sizes.

    The weights enter the trace as inputs and are attached afterwards. That skips the freezing
    and rewriting of the graph, which takes thirty times as long as all the rest.
    """
    from tf2onnx import tfonnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    inputs = {k: tf.TensorSpec([None] * v.ndim, v.dtype, f"in_{k}") for k, v in example.items()}
    values = [tf.TensorSpec(w.shape, w.dtype, f"weight_{i}") for i, w in enumerate(weights)]
    outputs: dict[str, str] = {}

    def stateless(inputs: dict[str, Any], values: list[Any]) -> list[Any]:
        with keras.StatelessScope(list(zip(weights, values, strict=True))):
            results = {key: tf.identity(value) for key, value in stage(**inputs).items()}
        outputs.update({value.name: f"out_{key}" for key, value in results.items()})
        return list(results.values())

    traced = tf.function(stateless, autograph=False).get_concrete_function(inputs, values)
    names = {tensor.name: tensor.name.removesuffix(":0") for tensor in traced.inputs}
    model: onnx.ModelProto = tfonnx.process_tf_graph(
        traced.graph,
        opset=_OPSET,
        input_names=list(names),
        output_names=list(outputs),
        tensors_to_rename=names | outputs,
        custom_op_handlers={
            "Square": (_square, []),
            "UnsortedSegmentSum": (_segments, ["UnsortedSegmentSum", "add", 0.0]),
            "UnsortedSegmentMax": (_segments, ["UnsortedSegmentMax", "max", np.finfo("f").min]),
        },
    ).make_model("stage")
    used = {name for node in model.graph.node for name in node.input}
    for spec, weight in zip(values, weights, strict=True):
        if spec.name in used:
            model.graph.initializer.append(numpy_helper.from_array(weight.numpy(), spec.name))
    _replace(model.graph.input, [i for i in model.graph.input if i.name.startswith("in_")])
    return model


def _replace(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)


def _square(graph: Any, node: Any, name: str, args: list[Any]) -> None:
    """As a power, the only form that ONNX Runtime fuses into a layer normalisation."""
    node.type = "Pow"
    two = graph.make_const(f"{name}_two", np.array(2, np.float32)).output[0]
    graph.replace_inputs(node, [node.input[0], two])


def _segments(graph: Any, node: Any, name: str, args: list[Any]) -> None:
    """Export a one-dimensional segment reduction as a scatter, not as a dense matrix."""
    reduction, empty = args[-2:]
    data, ids, count = node.input
    one = graph.make_const(f"{name}_one", np.array([1], np.int64)).output[0]
    count = graph.make_node("Cast", [count], {"to": onnx.TensorProto.INT64}).output[0]
    shape = graph.make_node("Reshape", [count, one]).output[0]
    fill = numpy_helper.from_array(np.array([empty], np.float32))
    blank = graph.make_node("ConstantOfShape", [shape], {"value": fill}).output[0]
    node.type = "ScatterElements"
    graph.replace_inputs(node, [blank, ids, data])
    node.set_attr("reduction", reduction)


def quantise(model: onnx.ModelProto, largest: int = 127) -> onnx.ModelProto:
    """Make each product with a weight matrix an int8 one, and the table of words float16.

    Weights get a scale for each column and activations one for each token. ONNX Runtime's own
    quantiser scales a whole batch at once, so a text's vector would depend on its neighbours.
    Weights run from -`largest` to `largest`.
    """
    model = _folded(model)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    constants = {"last_axis": np.array([-1]), "step": np.float32(1 / 127), "zero": np.uint8(128)}
    nodes: list[Any] = []
    scaled: set[str] = set()
    for node in model.graph.node:
        if node.op_type == "Gather" and _is_word_table(stored.get(node.input[0])):
            table, (out,) = node.input[0], node.output
            constants[table] = numpy_helper.to_array(stored.pop(table)).astype(np.float16)
            nodes += [
                helper.make_node("Gather", node.input, [f"{out}/half"]),
                helper.make_node("Cast", [f"{out}/half"], [out], to=onnx.TensorProto.FLOAT),
            ]
            continue
        if node.op_type != "MatMul" or node.input[1] not in stored:
            nodes.append(node)
            continue
        x, w = node.input
        if x not in scaled:
            scaled.add(x)
            nodes += [
                helper.make_node("Shape", [x], [f"{x}/rows"], end=1),
                helper.make_node("Expand", ["zero", f"{x}/rows"], [f"{x}/zeros"]),
                helper.make_node("Abs", [x], [f"{x}/abs"]),
                helper.make_node("ReduceMax", [f"{x}/abs", "last_axis"], [f"{x}/peak"]),
                helper.make_node("Squeeze", [f"{x}/peak", "last_axis"], [f"{x}/peaks"]),
                helper.make_node("Mul", [f"{x}/peaks", "step"], [f"{x}/steps"]),
                helper.make_node(
                    "QuantizeLinear", [x, f"{x}/steps", f"{x}/zeros"], [f"{x}/int"], axis=0
                ),
            ]
        matrix = numpy_helper.to_array(stored.pop(w))
        scale = np.maximum(np.abs(matrix).max(axis=0), np.float32(1e-12)) / largest
        constants |= {f"{w}/int": np.round(matrix / scale).astype(np.int8), f"{w}/scale": scale}
        operands = [f"{x}/int", f"{w}/int", "step", f"{w}/scale", "zero"]
        nodes += [
            helper.make_node("MatMulIntegerToFloat", operands, [f"{w}/y"], domain="com.microsoft"),
            helper.make_node("Mul", [f"{w}/y", f"{x}/peak"], node.output),
        ]
    added = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    _replace(model.graph.node, nodes)
    _replace(model.graph.initializer, [*stored.values(), *added])
    return model


def _is_word_table(tensor: Any) -> bool:
    return tensor is not None and len(tensor.dims) == 2 and tensor.dims[0] > 10_000


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Let ONNX Runtime fold constants, so that weights feed their products directly."""
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = path = str(Path(folder) / "folded.onnx")
        ort.InferenceSession(
            model.SerializeToString(), options, disabled_optimizers=["MatMulAddFusion"]
        )
        return onnx.load(path)

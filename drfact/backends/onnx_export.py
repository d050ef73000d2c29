"""Turn a Keras stage into an ONNX graph."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from drfact.backends.keras import Tensors, keras
from drfact.backends.onnx_control import ControlFlow
from drfact.backends.onnx_cut import WEIGHT
from drfact.backends.onnx_operations import HANDLERS
from drfact.backends.onnx_runtime import optimised
from drfact.backends.tensorflow import tf

_OPSET = 18


def export_open(
    function: Callable[[Tensors], Mapping[str, Any]],
    weights: Mapping[str, Any],
    specs: Mapping[str, tuple[Sequence[int | None], Any]],
) -> onnx.ModelProto:
    """Export a function with its weights as inputs, whose defaults are their present values.

    Tracing the weights as inputs also skips the freezing and rewriting of the graph, which takes
    thirty times as long as all the rest.

    Args:
        function: from named tensors to named tensors. In the graph, the names of those begin
            with `in_` and `out_`.
        weights: the Keras variables that it reads, by name.
        specs: the shape and type of each input. None stands for any size.
    """
    from tf2onnx import tfonnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    inputs = {name: tf.TensorSpec(*spec) for name, spec in specs.items()}
    values = [tf.TensorSpec(weight.shape, weight.dtype) for weight in weights.values()]
    input_names: dict[str, str] = {}
    output_names: dict[str, str] = {}

    def stateless(inputs: Tensors, values: list[Any]) -> list[Any]:
        input_names.update({tensor.name: f"in_{name}" for name, tensor in inputs.items()})
        input_names.update({v.name: WEIGHT + name for name, v in zip(weights, values, strict=True)})
        with keras.StatelessScope(list(zip(weights.values(), values, strict=True))):
            results = {key: tf.identity(value) for key, value in function(inputs).items()}
        output_names.update({value.name: f"out_{key}" for key, value in results.items()})
        return list(results.values())

    control_flow = ControlFlow()
    traced = tf.function(stateless, autograph=False).get_concrete_function(inputs, values)
    model: onnx.ModelProto = tfonnx.process_tf_graph(
        traced.graph,
        opset=_OPSET,
        input_names=list(input_names),
        output_names=list(output_names),
        tensors_to_rename=input_names | output_names,
        custom_op_handlers=HANDLERS | control_flow.handlers,
    ).make_model("stage")
    _replace(model.graph.node, control_flow.completed(model.graph.node))
    for name, weight in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(np.array(weight.numpy()), WEIGHT + name)
        )
    return model


def export(
    stage: Callable[..., Mapping[str, Any]], weights: Sequence[Any], example: Mapping[str, Any]
) -> onnx.ModelProto:
    """Export a function with its weights as constants.

    Args:
        stage: takes tensors as keyword arguments, and returns named tensors.
        weights: the Keras variables that it reads.
        example: arrays with the names, ranks and types of its inputs. Any sizes will do later.
    """
    specs = {name: ([None] * array.ndim, array.dtype) for name, array in example.items()}
    named = {str(number): weight for number, weight in enumerate(weights)}
    model = export_open(lambda inputs: stage(**inputs), named, specs)
    graph, used = model.graph, {name for node in model.graph.node for name in node.input}
    _replace(graph.initializer, [tensor for tensor in graph.initializer if tensor.name in used])
    _replace(graph.input, [given for given in graph.input if given.name.startswith("in_")])
    return model


def _replace(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)


def quantise(model: onnx.ModelProto, largest: int = 127) -> onnx.ModelProto:
    """Make each product with a weight matrix an int8 one, and the table of words float16.

    Weights get a scale for each column and activations one for each token. ONNX Runtime's own
    quantiser scales a whole batch at once, so a text's vector would depend on its neighbours.
    Weights run from -`largest` to `largest`.
    """
    model = optimised(model, fusing=False)  # So that weights feed their products directly.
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

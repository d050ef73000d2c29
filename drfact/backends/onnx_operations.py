"""How TensorFlow's operations become ONNX's, where tf2onnx's own way is wrong or slow.

tf2onnx compares integers as float32, which silently fails above 2**24, and it turns a segment
reduction into a dense matrix. Each function here changes one node of tf2onnx's graph in place.
"""

from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper


def _constant(graph: Any, node: Any, label: str, value: np.ndarray) -> str:
    return graph.make_const(f"{node.name}/{label}", value).output[0]


def _new(graph: Any, kind: str, inputs: list[str], **attributes: Any) -> str:
    return graph.make_node(kind, inputs, attributes, infer_shape_dtype=False).output[0]


def _become(graph: Any, node: Any, kind: str, inputs: list[str], **attributes: Any) -> None:
    node.type = kind
    node.attr.clear()
    graph.replace_inputs(node, inputs)
    for name, value in attributes.items():
        node.set_attr(name, value)


def _sizes(graph: Any, node: Any, scalar: str) -> str:
    """Turn a number into a shape of one axis."""
    wide = _new(graph, "Cast", [scalar], to=TensorProto.INT64)
    return _new(graph, "Reshape", [wide, _constant(graph, node, "one", np.array([1]))])


def _same(kind: str, graph: Any, node: Any) -> None:
    _become(graph, node, kind, list(node.input))


def _square(graph: Any, node: Any) -> None:
    """As a power, the only form that ONNX Runtime fuses into a layer normalisation."""
    two = _constant(graph, node, "two", np.array(2, np.float32))
    _become(graph, node, "Pow", [node.input[0], two])


def _segments(reduction: str, graph: Any, node: Any) -> None:
    """As a scatter, for a vector or for the rows of a matrix."""
    data, ids, count = node.input
    dtype = helper.tensor_dtype_to_np_dtype(graph.get_dtype(data))
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    empty = {"add": 0, "max": limits.min, "min": limits.max}[reduction]
    shape, kind = _sizes(graph, node, count), "ScatterElements"
    if graph.get_rank(data) > graph.get_rank(ids):
        shape = _new(graph, "Concat", [shape, _new(graph, "Shape", [data], start=1)], axis=0)
        ids, kind = _as_tuples(graph, node, ids), "ScatterND"
    blank = _new(graph, "Expand", [_constant(graph, node, "empty", np.array(empty, dtype)), shape])
    _become(graph, node, kind, [blank, ids, data], reduction=reduction)


def _as_tuples(graph: Any, node: Any, ids: str) -> str:
    wide = _new(graph, "Cast", [ids], to=TensorProto.INT64)
    return _new(graph, "Unsqueeze", [wide, _constant(graph, node, "last", np.array([-1]))])


def _gather(graph: Any, node: Any) -> None:
    """With GatherElements where it serves, which takes single numbers five times as quickly."""
    table, ids, _ = node.input
    axis, batch_axes = node.inputs[2].get_tensor_value(), node.get_attr_value("batch_dims", 0)
    if graph.get_rank(table) == graph.get_rank(ids) == batch_axes + 1:
        _become(graph, node, "GatherElements", [table, ids], axis=batch_axes)
    elif batch_axes == 1 and graph.get_shape(ids)[0] == 1:
        only = _new(graph, "Squeeze", [ids, _constant(graph, node, "first", np.array([0]))])
        _become(graph, node, "Gather", [table, only], axis=axis)
    elif batch_axes:
        _become(graph, node, "GatherND", [table, _as_tuples(graph, node, ids)], batch_dims=axis)
    else:
        _become(graph, node, "Gather", [table, ids], axis=axis)


def _top_k(graph: Any, node: Any) -> None:
    _become(graph, node, "TopK", [node.input[0], _sizes(graph, node, node.input[1])])
    graph.set_dtype(places := node.output[1], TensorProto.INT64)
    cast = graph.insert_new_node_on_output("Cast", places, to=TensorProto.INT32)
    cast.skip_conversion = True
    graph.set_dtype(cast.output[0], TensorProto.INT32)
    graph.copy_shape(places, cast.output[0])


def _slice(graph: Any, node: Any) -> None:
    """As one Gather, if it only takes one place along one axis, as `x[:, 0]` does."""
    from tf2onnx.onnx_opset.tensor import StridedSlice

    kinds = ("shrink_axis", "begin", "end", "new_axis", "ellipsis")
    taken, *masks = (node.get_attr_value(f"{kind}_mask", 0) for kind in kinds)
    if taken.bit_count() == 1 and all(given.is_const() for given in node.inputs[1:]):
        begin, _, strides = (given.get_tensor_value() for given in node.inputs[1:])
        axis, others = taken.bit_length() - 1, 2 ** len(begin) - 1 - taken
        if masks == [others, others, 0, 0] and set(strides) == {1}:
            place = _constant(graph, node, "place", np.array(begin[axis]))
            return _become(graph, node, "Gather", [node.input[0], place], axis=axis)
    return StridedSlice.version_13(graph, node)


def _partition(graph: Any, node: Any) -> None:
    """As one Compress for each part. ONNX Runtime drops those that nothing reads."""
    values, parts = node.input
    source, outputs = node.inputs[1], list(node.output)
    from_mask = source.type == "Cast" and graph.get_dtype(source.input[0]) == TensorProto.BOOL
    shapes, dtypes = node.output_shapes, node.output_dtypes
    graph.remove_node(node.name)
    for number, (output, shape, dtype) in enumerate(zip(outputs, shapes, dtypes, strict=True)):
        label = _constant(graph, node, str(number), np.array(number, np.int32))
        mask = (
            source.input[0] if from_mask and number == 1 else _new(graph, "Equal", [parts, label])
        )
        graph.make_node(
            "Compress",
            [values, mask],
            {"axis": 0},
            outputs=[output],
            shapes=[shape],
            dtypes=[dtype],
        )


def _not_equal(graph: Any, node: Any) -> None:
    _become(graph, node, "Not", [_new(graph, "Equal", list(node.input))])


_RENAMED = {
    **{name: name for name in ("Equal", "Less", "Greater", "Range")},
    **{"LessEqual": "LessOrEqual", "GreaterEqual": "GreaterOrEqual", "SelectV2": "Where"},
    **{"Maximum": "Max", "Minimum": "Min", "TruncateDiv": "Div"},
}
_HANDLERS = {name: partial(_same, kind) for name, kind in _RENAMED.items()} | {
    "Square": _square,
    "NotEqual": _not_equal,
    "GatherV2": _gather,
    "StridedSlice": _slice,
    "DynamicPartition": _partition,
    "TopKV2": _top_k,
    "UnsortedSegmentSum": partial(_segments, "add"),
    "UnsortedSegmentMax": partial(_segments, "max"),
    "UnsortedSegmentMin": partial(_segments, "min"),
}

# In the form that tf2onnx's `custom_op_handlers` takes.
HANDLERS: dict[str, Any] = {
    name: (lambda graph, node, *_, change=change: change(graph, node), [])
    for name, change in _HANDLERS.items()
}

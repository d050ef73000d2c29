"""Export TensorFlow's branches and loops as ONNX's `If` and `Loop`.

tf2onnx converts the functions inside them well, but it joins those to the main graph in a time
that grows with the square of its size. So that last step is done here.
"""

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import TensorProto, helper


class ControlFlow:
    """Passes branches and loops through tf2onnx untouched, and completes them afterwards.

    Attributes:
        handlers: for tf2onnx's `custom_op_handlers`.
    """

    def __init__(self) -> None:
        self._functions: dict[str, list[onnx.GraphProto]] = {}  # By the name of their node.
        kinds = ("If", "StatelessIf", "While", "StatelessWhile")
        self.handlers: dict[str, Any] = dict.fromkeys(kinds, (self._set_aside, []))

    def _set_aside(self, graph: Any, node: Any, *_: object) -> None:
        from tf2onnx.tf_loader import find_function

        branches = node.type.endswith("If")
        roles = ("then_branch", "else_branch") if branches else ("cond", "body")
        functions = [find_function(node.get_attr_str(role)) for role in roles]
        self._functions[node.name] = [_graph_of(function) for function in functions]
        node.type = "If" if branches else "Loop"
        node.attr.clear()

    def completed(self, nodes: Sequence[Any]) -> list[Any]:
        """Return a graph's nodes, with each branch and loop made whole."""
        whole: list[Any] = []
        for node in nodes:
            complete: Any = {"If": self._branch, "Loop": self._loop}.get(node.op_type)
            whole += complete(node, *self._functions[node.name]) if complete else [node]
        return whole

    def _branch(self, node: Any, *functions: onnx.GraphProto) -> list[Any]:
        branches = {}
        for role, function in zip(("then_branch", "else_branch"), functions, strict=True):
            nodes, results = self._inlined(function, f"{node.name}/{role}/", node.input[1:])
            outputs = [
                _like(info, name) for info, name in zip(function.output, results, strict=True)
            ]
            branches[role] = helper.make_graph(nodes, role, [], outputs)
        return [helper.make_node("If", node.input[:1], node.output, node.name, **branches)]

    def _loop(self, node: Any, condition: onnx.GraphProto, body: onnx.GraphProto) -> list[Any]:
        """TensorFlow passes what a loop only reads round it too. ONNX reads that from outside."""
        copies = {n.output[0]: n.input[0] for n in body.node if n.op_type == "Identity"}

        def origin(name: str) -> str:
            return origin(copies[name]) if name in copies else name

        pairs = enumerate(zip(body.input, body.output, strict=True))
        changing = [at for at, (before, after) in pairs if origin(after.name) != before.name]
        state = [
            f"{node.name}/{at}" if at in changing else name for at, name in enumerate(node.input)
        ]
        first, (begins,) = self._inlined(condition, f"{node.name}/first/", node.input)
        steps, results = self._inlined(body, f"{node.name}/body/", state)
        again, (goes_on,) = self._inlined(condition, f"{node.name}/again/", results)
        scalar = helper.make_tensor_value_info
        inputs = [scalar(f"{node.name}/round", TensorProto.INT64, [])]
        inputs += [scalar(f"{node.name}/going", TensorProto.BOOL, [])]
        inputs += [_like(body.input[at], state[at]) for at in changing]
        outputs = [scalar(goes_on, TensorProto.BOOL, [])]
        outputs += [_like(body.output[at], results[at]) for at in changing]
        loop = helper.make_node(
            "Loop",
            ["", begins, *(node.input[at] for at in changing)],
            [node.output[at] for at in changing],
            node.name,
            body=helper.make_graph(steps + again, "body", inputs, outputs),
        )
        kept = (at for at in range(len(node.input)) if at not in changing)
        return [*first, loop, *(_copy(node.input[at], node.output[at]) for at in kept)]

    def _inlined(
        self, function: onnx.GraphProto, prefix: str, arguments: Sequence[str]
    ) -> tuple[list[Any], list[str]]:
        """Return a function's nodes as called on `arguments`, and the names of its results."""
        own = onnx.GraphProto(input=function.input, output=function.output)
        for tensor in function.initializer:
            own.node.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
        own.node.extend(self.completed(function.node))
        own = onnx.compose.add_prefix_graph(own, prefix)
        binding = [_copy(name, info.name) for name, info in zip(arguments, own.input, strict=True)]
        return [*binding, *own.node], [info.name for info in own.output]


def _graph_of(function: Any) -> onnx.GraphProto:
    """Turn one of tf2onnx's functions into a graph that has all its inputs, in order."""
    graph = function.make_graph("function")
    del graph.input[:]
    graph.input.extend(function.make_onnx_graph_io(function.input_names))
    return graph


def _like(info: Any, name: str) -> Any:
    """Describe a tensor of the same type and shape, under another name."""
    kind = info.type.tensor_type
    sizes = [axis.dim_value or None for axis in kind.shape.dim] if kind.HasField("shape") else None
    return helper.make_tensor_value_info(name, kind.elem_type, sizes)


def _copy(source: str, target: str) -> Any:
    return helper.make_node("Identity", [source], [target])

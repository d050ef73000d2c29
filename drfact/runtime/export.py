"""Export a model's heads as one ONNX graph, whose inputs are questions, tables and weights."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from drfact.backends.keras import Tensor, Tensors, ops
from drfact.backends.onnx_cut import PAUSES
from drfact.backends.onnx_export import export_open
from drfact.backends.tensorflow import tf
from drfact.layers.fact_index import FactIndex
from drfact.layers.features import TERM_FEATURES
from drfact.layers.questions import CONCEPTS
from drfact.layers.tensors import ints
from drfact.model.heads import Heads
from drfact.model.network import make_heads
from drfact.model.saved import SavedModel
from drfact.model.weights import variables_of
from drfact.runtime.base import SIDE_FUNCTIONS, Request
from drfact.runtime.functions import selected, side_function

_EVERYTHING = Request(concepts=True, top=1, reader=True).outputs


class _PausingIndex(FactIndex):
    """Marks where the host may answer. Left to itself, a search in the graph finds nothing."""

    def begin(self) -> None:
        self.pauses: list[str] = []  # Each as JSON, which Keras does not look into.

    def search(self, kind: str, queries: Tensor, k: int) -> Tensor:
        # Made from the queries, or tf2onnx would fold all that follows into constants.
        nothing = tf.fill(
            (ops.shape(queries)[0], k), tf.minimum(ints(tf.reduce_max(queries * 0)), -1)
        )
        return self._pause(kind, k, queries, [nothing])[0]

    def followers(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, starts, ends = self._pause("followers", 0, ids, list(super().followers(ids)))
        return values, starts, ends

    def _pause(self, kind: str, k: int, ask: Tensor, answers: list[Tensor]) -> list[Tensor]:
        answers = [tf.identity(answer) for answer in answers]
        tf.compat.v1.add_to_collection(PAUSES, ask)
        pause = {"kind": kind, "k": k, "answers": [answer.name for answer in answers]}
        self.pauses.append(json.dumps(pause))
        return answers


def export_heads(
    model: SavedModel, example: Mapping[str, np.ndarray], batch: int | None = 1
) -> onnx.ModelProto:
    """Export the heads untrained. The graph serves every model of these settings, on any index.

    Args:
        model: only its settings, its width and its own layers count.
        example: the index's arrays, or a baseline's inputs. Only their types and ranks count.
        batch: 1, or None for any number of questions. The graph for one needs fewer operations,
            and only it has the reader's side functions.
    """
    width, hops = model.checkpoint.width, model.config.hops
    heads, pauses = make_heads(model.config, width, model.layers), list[Any]()
    variables = variables_of(heads.roles())
    if not isinstance(heads, Heads):
        specs = {name: ((None,) * array.ndim, array.dtype) for name, array in example.items()}
        return _with_pauses(export_open(heads.call, variables, specs), pauses)

    tables = {name: ((None, *a.shape[1:])[: a.ndim], a.dtype) for name, a in example.items()}
    tables |= dict.fromkeys(("hit_keys", "hit_groups"), ((None,), np.dtype("int32")))
    questions = {
        "vector": ((batch, width), "float32"),
        "states": ((batch, None, width), "float32"),
        "term_features": ((batch, None, len(TERM_FEATURES)), "float32"),
        **dict.fromkeys(("terms", "hidden"), ((batch, None), "int32")),
        **dict.fromkeys(("concepts", "phrases"), ((batch, CONCEPTS), "int32")),
        "hops": ((batch,), "int32"),
    }
    given = {
        **dict.fromkeys(("facts", "sources", "starts"), ((1, None), "int32")),
        **dict.fromkeys(("log_weights", "weights"), ((1, None), "float32")),
        "chains": ((1, None, hops), "int32"),
        "covered": ((1, None, None), "float32"),
    }

    def function(inputs: Tensors) -> Tensors:
        inputs = dict(inputs)
        index = _PausingIndex.over(
            {name: inputs[f"index_{name}"] for name in tables},
            dict.fromkeys(("links", "mentions", "words"), 0),
        )
        index.begin()
        found = heads.call(
            {name: inputs[name] for name in questions}, index=index, top=inputs["top"]
        )
        outputs = selected(found, _EVERYTHING)
        for name in given.keys() & outputs.keys():  # They have the shapes that the heads gave.
            inputs[f"given_{name}"] = tf.ensure_shape(inputs[f"given_{name}"], outputs[name].shape)
        for name in SIDE_FUNCTIONS if model.config.preset == "default" and batch else ():
            side = side_function(name, inputs, inputs["top"], index)
            outputs |= {f"{name}_{output}": tensor for output, tensor in side.items()}
        asks = tf.compat.v1.get_collection(PAUSES)
        for number, (ask, pause) in enumerate(zip(asks, index.pauses, strict=True)):
            own = next((f"in_{name}" for name in questions if inputs[name] is ask), None)
            outputs[f"ask_{number}"] = ask
            pauses.append(json.loads(pause) | {"ask": own or f"out_ask_{number}"})
        return outputs

    inputs: dict[str, Any] = {
        **questions,
        "top": ((), "int32"),
        **{f"index_{name}": spec for name, spec in tables.items()},
        **{f"given_{name}": spec for name, spec in given.items()},
    }
    return _with_pauses(export_open(function, variables, inputs), pauses)


def _with_pauses(graph: onnx.ModelProto, pauses: list[Any]) -> onnx.ModelProto:
    """Record the pauses, and the type of each tensor, since a cut may fall at any."""
    onnx.helper.set_model_props(graph, {PAUSES: json.dumps(pauses)})
    return onnx.shape_inference.infer_shapes(graph)

"""Answer on ONNX Runtime. TensorFlow is loaded only if the cache lacks the model's graph."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from drfact.backends.onnx_runtime import Arrays, CachedGraph, open_session, optimised
from drfact.compute.cores import parallel_map, spare_cores
from drfact.encoding.encoder import Encoder
from drfact.index.hit_units import Unit
from drfact.index.host import Host
from drfact.index.index import Index
from drfact.layers.questions import Prepared, batch_of
from drfact.model.saved import SavedModel
from drfact.runtime.base import SIDE_FUNCTIONS, Request, Runtime, Trace
from drfact.storage.files import digest, source_digest

_CHUNK = 96  # Questions that are encoded together.
_GROUP = 8  # Questions that go through the graph together, if there are many.
_MANY = 32
_CODE = ("index", "layers", "model", "runtime")  # The packages that the graph is made with.
_MOST_HITS = 2**31 - 1


class _Part(NamedTuple):
    """One of the graphs that `cut` makes, opened.

    Attributes:
        pauses: those that the host must answer before it runs.
    """

    session: Any
    pauses: list[dict[str, Any]]
    inputs: list[str]
    outputs: list[str]


class ExportedHeads:
    """A model's heads on ONNX Runtime.

    One exported graph serves all models of the same settings. From it, and without TensorFlow,
    each use gets smaller graphs that have this model's weights and only the outputs it wants.

    Args:
        model: has the settings and the weights.
        batch: as for `export_heads`.
    """

    def __init__(self, model: SavedModel, batch: int | None = 1) -> None:
        code = [source_digest(Path(__file__).parents[1] / name) for name in _CODE]
        self._model, self._uses, self._lock = model, dict[Any, list[_Part]](), Lock()
        self._batch = batch
        self._key = digest(
            code, batch, asdict(model.config), model.checkpoint.width, model.layers_key
        )
        model.weights  # noqa: B018 (read now, since training may later replace the folder)

    def run(self, inputs: Arrays, outputs: tuple[str, ...], host: Host | None = None) -> Arrays:
        """Compute those of `outputs` that the graph has.

        Args:
            inputs: all but the index's arrays.
            outputs: names, as `export_heads` gives them.
            host: has those arrays, and answers at the graph's pauses. A baseline has none.
        """
        arrays, pausing = (host.arrays, host.offers) if host else (inputs, frozenset[str]())
        if (outputs, pausing) not in self._uses:
            with self._lock:
                if (outputs, pausing) not in self._uses:
                    self._uses[outputs, pausing] = list(self._open(outputs, pausing, arrays))
        known = {f"in_{name}": array for name, array in inputs.items()}
        for part in self._uses[outputs, pausing]:
            for pause in part.pauses:
                assert host
                known |= zip(pause["answers"], _answer(host, pause, known), strict=True)
            feed = {
                n: known[n] if n in known else arrays[n.removeprefix("in_index_")]
                for n in part.inputs
            }
            known |= zip(part.outputs, part.session.run(part.outputs, feed), strict=True)
        return {name: known[f"out_{name}"] for name in outputs if f"out_{name}" in known}

    def exported(self, example: Arrays) -> str:
        """Return the path of the whole graph. It is exported if the cache lacks it."""
        return CachedGraph(self._key, partial(self._export, example)).path()

    def _open(
        self, outputs: tuple[str, ...], pausing: Collection[str], example: Arrays
    ) -> Iterator[_Part]:
        def make() -> Any:
            """Put the later graphs inside the first, since they fit only those of the same cut."""
            import onnx

            from drfact.backends.onnx_cut import cut, weight_shapes

            whole = onnx.load(self.exported(example))
            weights = self._model.weights_for(weight_shapes(whole))
            names = [output.name for output in whole.graph.output if output.name[4:] in outputs]
            first, *later = map(optimised, cut(whole, weights, names, pausing))
            packed = [b64encode(graph.SerializeToString()).decode() for graph in later]
            first.metadata_props.add(key="later", value=json.dumps(packed))
            return first

        key = digest(self._key, self._model.key, outputs, sorted(pausing))
        first = open_session(CachedGraph(key, make).source(), optimise=False)
        later = json.loads(first.get_modelmeta().custom_metadata_map["later"])
        for session in (first, *(open_session(b64decode(own), optimise=False) for own in later)):
            pauses = json.loads(session.get_modelmeta().custom_metadata_map["pauses"])
            inputs = [node.name for node in session.get_inputs()]
            yield _Part(session, pauses, inputs, [n.name for n in session.get_outputs()])

    def _export(self, example: Mapping[str, np.ndarray]) -> Any:
        from drfact.runtime.export import export_heads

        return export_heads(self._model, example, self._batch)


def _answer(host: Host, pause: dict[str, Any], known: Arrays) -> list[np.ndarray]:
    if pause["kind"] == "followers":
        return host.followers(known[pause["ask"]])
    return host.search(pause["kind"], pause["k"], known[pause["ask"]])


class CpuRuntime(Runtime):
    """The int8 encoder, FAISS and BM25, and then the exported heads. Each core takes a chunk."""

    padded = False

    def __init__(self, model: SavedModel, encoder: Encoder, index: Index) -> None:
        super().__init__(model, encoder, index)
        self.heads, self.batch_heads = ExportedHeads(model), ExportedHeads(model, None)

    def warm(self) -> None:
        with suppress(OSError):  # A read-only cache.
            self.batch_heads.exported(self.index.model_arrays)

    def host_of(self, view: Index) -> Host:
        return Host(view, self.model.added_links)

    def map[Item, Result](
        self,
        prepare: Callable[[Item], Prepared],
        finish: Callable[[Item, Trace], Result],
        items: Sequence[Item],
        request: Request,
    ) -> list[Result]:
        host = self.host(request.where, request.exclude)
        size = min(_CHUNK, -(-len(items) // spare_cores()))
        heads, group = (self.batch_heads, _GROUP) if len(items) >= _MANY else (self.heads, 1)

        def chunk(first: int) -> list[Result]:
            own = items[first : first + size]
            questions, results = list(map(prepare, own)), []
            picks = np.array([question.picks for question in questions])
            encoded = self.encoder.run([question.tokens for question in questions], picks)
            for start in range(0, len(own), group):
                rows = slice(start, start + group)
                given = {name: array[rows] for name, array in encoded.items()}
                found = self._run(heads, questions[rows], given, request)
                for row, item in enumerate(own[rows]):
                    results.append(
                        finish(item, Trace(questions[start + row], host, self, found, row))
                    )
            return results

        return list(chain.from_iterable(parallel_map(chunk, range(0, len(items), size))))

    def run(self, question: Prepared, encoded: Arrays, request: Request) -> Arrays:
        """Run the heads on a question whose `vector` and `states` are known."""
        return self._run(self.heads, [question], encoded, request)

    def _run(
        self, heads: ExportedHeads, questions: list[Prepared], encoded: Arrays, request: Request
    ) -> Arrays:
        host, inputs = self.host(request.where, request.exclude), batch_of(questions)
        inputs["vector"] = encoded["vector"]
        inputs["states"] = encoded["states"][:, : inputs["terms"].shape[1]]
        inputs["hops"] = np.full(len(questions), request.hops or 0, np.int32)
        inputs |= _hit_inputs(host, request.unit, request.top)
        return heads.run(inputs, request.outputs, host)

    def call(self, function: str, host: Host, inputs: Arrays, unit: Unit, top: int) -> Arrays:
        names = SIDE_FUNCTIONS[function]
        outputs = tuple([f"{function}_{name}" for name in names])
        found = self.heads.run(inputs | _hit_inputs(host, unit, top), outputs, host)
        return dict(zip(names, found.values(), strict=True))


def _hit_inputs(host: Host, unit: Unit, top: int) -> Arrays:
    if not top:
        return {}
    tables = {f"index_{name}": table for name, table in host.index.hit_arrays(unit).items()}
    return tables | {"top": np.array(min(top, _MOST_HITS), np.int32)}

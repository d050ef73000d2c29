"""Answer on ONNX Runtime. TensorFlow is loaded only if the cache lacks the model's graph."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from drfact.backends.onnx_runtime import Arrays, CachedGraph, optimised
from drfact.compute.cores import spare_cores, streamed
from drfact.encoding.encoder import Encoder
from drfact.index.hit_units import Unit
from drfact.index.host import Host
from drfact.index.index import Index
from drfact.layers.questions import Prepared, batch_of
from drfact.model.saved import SavedModel
from drfact.runtime.base import SIDE_FUNCTIONS, Request, Runtime, Trace
from drfact.storage.files import digest, source_digest

_CHUNK = 96  # Questions that are encoded together.
_MOST_HITS = 2**31 - 1


class ExportedHeads:
    """A model's heads on ONNX Runtime.

    One exported graph serves all models of the same settings. From it, and without TensorFlow,
    each use gets smaller graphs that have this model's weights and only the outputs it wants.
    """

    def __init__(self, model: SavedModel) -> None:
        code = [
            source_digest(Path(__file__).parents[1] / p) for p in ("layers", "model", "runtime")
        ]
        self._model, self._uses = model, dict[Any, list[Any]]()
        self._key = digest(code, asdict(model.config), model.checkpoint.width, model.layers_key)

    def run(self, inputs: Arrays, outputs: tuple[str, ...], host: Host | None = None) -> Arrays:
        """Compute those of `outputs` that the graph has.

        Args:
            inputs: all but the index's arrays.
            outputs: names, as `export_heads` gives them.
            host: has those arrays, and answers at the graph's pauses.
        """
        use = outputs, host.offers if host else frozenset[str]()
        if use not in self._uses:
            self._uses[use] = self._open(*use, host.arrays if host else inputs)
        known = {f"in_{name}": array for name, array in inputs.items()}
        for session, pauses, names, tables, results in self._uses[use]:
            for pause in pauses if host else ():
                known |= zip(pause["answers"], _answer(host, pause, known), strict=True)
            feed = {name: known[name] for name in names if name in known}
            feed |= {name: host.arrays[table] for name, table in tables if name not in feed}
            known |= zip(results, session.run(None, feed), strict=True)
        return {name: known[f"out_{name}"] for name in outputs if f"out_{name}" in known}

    def _open(self, outputs: tuple[str, ...], kinds: Collection[str], example: Arrays) -> list[Any]:
        @cache
        def parts() -> list[Any]:
            import onnx

            from drfact.backends.onnx_cut import cut, weight_shapes

            whole = onnx.load(CachedGraph(self._key, partial(self._export, example)).path())
            weights = self._model.weights_for(weight_shapes(whole))
            wanted = [out.name for out in whole.graph.output if out.name[4:] in outputs]
            return cut(whole, weights, wanted, kinds)

        opened = []
        for number in count():
            key = digest(self._key, self._model.key, outputs, sorted(kinds), number)
            graph = CachedGraph(key, lambda number=number: optimised(parts()[number]))
            session = graph.session(optimise=False)
            metadata = {
                k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()
            }
            names = [node.name for node in session.get_inputs()]
            tables = [(name, name[9:]) for name in names if name.startswith("in_index_")]
            results = [node.name for node in session.get_outputs()]
            opened.append((session, metadata["pauses"], names, tables, results))
            if metadata["last"]:
                return opened

    def _export(self, example: Mapping[str, np.ndarray]) -> Any:
        from drfact.runtime.export import export_heads

        return export_heads(self._model, example)


def _answer(host: Host, pause: dict[str, Any], known: Arrays) -> list[np.ndarray]:
    if pause["kind"] == "followers":
        return host.followers(known[pause["ask"]])
    return host.search(pause["kind"], pause["k"], known[pause["ask"]])


class CpuRuntime(Runtime):
    """The int8 encoder, FAISS and BM25, and then the exported heads. Each core takes a chunk."""

    padded = False

    def __init__(self, model: SavedModel, encoder: Encoder, index: Index) -> None:
        super().__init__(model, encoder, index)
        self.heads = ExportedHeads(model)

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

        def chunk(first: int) -> list[Result]:
            own = items[first : first + size]
            questions, results = list(map(prepare, own)), []
            encoded = self.encoder.run([q.tokens for q in questions], batch_of(questions)["picks"])
            for row, (item, question) in enumerate(zip(own, questions, strict=True)):
                found = self.run(
                    question, {k: v[row : row + 1] for k, v in encoded.items()}, request
                )
                results.append(finish(item, Trace(question, host, self, found, 0)))
            return results

        return list(chain.from_iterable(streamed(chunk, range(0, len(items), size))))

    def run(self, question: Prepared, encoded: Arrays, request: Request) -> Arrays:
        """Run the heads on a question whose `vector` and `states` are known."""
        host, inputs = self.host(request.where, request.exclude), batch_of([question])
        inputs["vector"] = encoded["vector"]
        inputs["states"] = encoded["states"][:, : inputs["terms"].shape[1]]
        inputs["hops"] = np.array([request.hops or 0], np.int32)
        inputs |= _hit_inputs(host, request.unit, request.top)
        return self.heads.run(inputs, request.outputs, host)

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

"""Answer with one computation compiled by XLA, on TensorFlow or JAX.

Tokens go in, and ranked ids come out. The encoder, both searches, the hops, the read-out and the
choice of hits all stay on the device in between. It runs on a CPU too, but slowly.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from threading import Lock
from typing import Any

import numpy as np

from drfact.backends.keras import Tensors
from drfact.backends.onnx_runtime import Arrays
from drfact.backends.primitives import compiled_whole
from drfact.encoding.encoder import Encoder
from drfact.encoding.tokens import rounded_up
from drfact.index.hit_units import Unit
from drfact.index.host import Host
from drfact.index.index import Index
from drfact.index.model_arrays import longest_rows
from drfact.layers.fact_index import FactIndex, on_device
from drfact.layers.questions import Prepared, token_batch
from drfact.model.saved import SavedModel
from drfact.runtime.base import Request, Runtime, Trace
from drfact.runtime.budget import batch_size, device_host
from drfact.runtime.functions import selected, side_function

IN_FLIGHT = 2  # Batches that the device has been given while the host reads an earlier one.

_VIEWS = 2  # Filters whose tables stay on the device.
_LEAST_FACTS = 128  # A side function's facts are padded to this, times a power of two.


class GpuRuntime(Runtime):
    """Runs the whole model on the device that Keras uses.

    Args:
        mixed: let the encoder multiply in bfloat16, if the device has instructions for that.
    """

    padded = True

    def __init__(
        self, model: SavedModel, encoder: Encoder, index: Index, *, mixed: bool = True
    ) -> None:
        super().__init__(model, encoder, index)
        self.network = model.network()
        self.network.encoder.use_mixed_precision(mixed)
        self._shared = {name: on_device(array) for name, array in index.model_arrays.items()}
        self._lock, self._compiled = Lock(), cache(self._compile)
        self._view = lru_cache(_VIEWS)(self._upload)
        self._hit_tables = lru_cache(3 * _VIEWS)(self._upload_hit_tables)

    def host_of(self, view: Index) -> Host:
        return device_host(view, self.model.added_links)

    def map[Item, Result](
        self,
        prepare: Callable[[Item], Prepared],
        finish: Callable[[Item, Trace], Result],
        items: Sequence[Item],
        request: Request,
    ) -> list[Result]:
        host, results = self.host(request.where, request.exclude), list[Result]()
        size = batch_size(self.model.config, self._shared, self._view(host)[1], len(items))
        flying: deque[tuple[Sequence[Item], list[Prepared], Tensors]] = deque()

        def land() -> None:
            own, questions, tensors = flying.popleft()
            found = {name: np.asarray(tensor) for name, tensor in tensors.items()}
            for row, item in enumerate(own):
                results.append(finish(item, Trace(questions[row], host, self, found, row)))

        with self._lock:  # Else each thread would have batches of its own in flight.
            for first in range(0, len(items), size):
                questions = list(map(prepare, own := items[first : first + size]))
                batch = token_batch(questions + questions[-1:] * (size - len(own)), padded=True)
                flying.append((own, questions, self.run(batch, request)))
                if len(flying) == IN_FLIGHT:
                    land()
            while flying:
                land()
        return results

    def run(self, batch: Arrays, request: Request) -> Tensors:
        """Start the computation for a batch from `token_batch`. Its outputs stay on the device."""
        batch = batch | {"hops": np.full(len(batch["tokens"]), request.hops or 0, np.int32)}
        host = self.host(request.where, request.exclude)
        function, tables = self.function(request.outputs, host, request.unit, request.top)
        return function(batch, tables)

    def call(self, function: str, host: Host, inputs: Arrays, unit: Unit, top: int) -> Arrays:
        count = inputs["given_facts"].shape[1] if function != "hits" else top
        room = rounded_up(count, _LEAST_FACTS)
        for name in {"given_facts", "given_sources"} & inputs.keys():
            inputs = inputs | {name: np.pad(inputs[name], ((0, 0), (0, room - count)), "edge")}
        compiled, tables = self.function(function, host, unit, top)
        return {k: np.asarray(v)[:, :count] for k, v in compiled(inputs, tables).items()}

    def function(
        self, wanted: str | tuple[str, ...], host: Host, unit: Unit, top: int
    ) -> tuple[Any, Tensors]:
        """Give the compiled function for some outputs or a side function, and the tables for it."""
        tables, longest = self._view(host)
        tables = tables | self._hit_tables(host, unit) if top else tables
        room = top and rounded_up(top, 16)  # So that few sizes are compiled.
        pausing = host if host.offers else None
        return self._compiled(wanted, room, tuple(longest.items()), pausing), tables

    def _compile(self, wanted: Any, top: int, longest: Any, host: Host | None) -> Any:
        def function(inputs: Tensors, tables: Tensors) -> Tensors:
            index = FactIndex.over(tables, dict(longest), host)
            if isinstance(wanted, str):
                return side_function(wanted, inputs, top, index)
            return selected(self.network.call(inputs, index=index, top=top or None), wanted)

        weights = [] if isinstance(wanted, str) else self.network.weights
        return compiled_whole(function, weights, xla=host is None)

    def _upload(self, host: Host) -> tuple[Tensors, dict[str, int]]:
        """Put on the device the tables in which a view differs from the index."""
        own = {k: v for k, v in host.arrays.items() if v is not self.index.model_arrays[k]}
        if "links" in own:  # Padded, so that most filters share what was compiled.
            own["links"] = np.resize(own["links"], rounded_up(len(own["links"]), 2**16))
        longest = longest_rows(host.arrays)
        longest["links"] = max(longest["links"], self.index.rules.followers)
        return self._shared | {name: on_device(array) for name, array in own.items()}, longest

    def _upload_hit_tables(self, host: Host, unit: Unit) -> Tensors:
        return {name: on_device(table) for name, table in host.index.hit_arrays(unit).items()}

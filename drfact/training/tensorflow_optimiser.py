"""Training steps on TensorFlow, and their log for TensorBoard."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from drfact.backends.keras import Tensor
from drfact.backends.tensorflow import tf
from drfact.storage.files import as_utf8
from drfact.training.optimiser import Groups, Losses, Optimiser, Recorder, mean_of_parts

COMPILE_FROM = 100  # A run of fewer steps has ended before XLA would have compiled it.

_SCALAR = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})


class TensorFlowOptimiser(Optimiser):
    """See `Task` for the arguments. Without `xla`, one graph serves batches of all sizes."""

    def __init__(
        self, groups: Groups, steps: int, losses: Losses, network: Any = None, *, xla: bool = False
    ) -> None:
        super().__init__(groups, steps)
        self._losses, self._traced, self._xla = losses, network is not None, xla
        self._update = tf.function(self._apply, jit_compile=steps >= COMPILE_FROM, autograph=False)
        self._whole = tf.function(self._step, jit_compile=True, autograph=False)
        self._graph: Any = (
            tf.function(self._gradients, jit_compile=True, autograph=False) if xla else None
        )

    def step(self, parts: list[Any]) -> tuple[dict[str, Tensor], Tensor]:
        if self._xla and len(parts) == 1:
            return self._whole(parts[0])
        if self._traced and self._graph is None:
            specs = {name: tf.TensorSpec([None] * a.ndim, a.dtype) for name, a in parts[0].items()}
            self._graph = tf.function(self._gradients, [specs], autograph=False)
        losses, gradients = mean_of_parts(self._graph or self._gradients, parts)
        return losses, self._update(gradients)

    def _step(self, batch: Any) -> tuple[dict[str, Tensor], Tensor]:
        losses, gradients = self._gradients(batch)
        return losses, self._apply(gradients)

    def _gradients(self, batch: Any) -> tuple[dict[str, Tensor], list[Tensor]]:
        weights = [variable.value for variable in self.weights]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            found = self._losses(batch)
            total = tf.add_n(list(found.values()))
        gradients = tape.gradient(total, weights, unconnected_gradients="zero")
        # A table's gradient is sparse, with a size that would be compiled anew for each batch.
        return found, list(map(tf.convert_to_tensor, gradients))

    def recorder(self, folder: Path) -> Recorder:
        """A run that cannot write its log goes on without."""
        writer = tf.summary.create_noop_writer()
        with suppress(tf.errors.OpError):
            writer = tf.summary.create_file_writer(as_utf8(folder))

        def record(step: int, group: str, values: dict[str, Any]) -> None:
            with suppress(tf.errors.OpError), writer.as_default():  # Leaving it flushes.
                for name, value in values.items():
                    tf.summary.write(f"{group}/{name}", float(value), step, _SCALAR)

        return record

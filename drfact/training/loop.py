"""One loop for every model: schedules, validation, logs, and checkpoints that resume exactly."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drfact.encoding.framework import keras, tf
from drfact.encoding.transformer import Tensor
from drfact.errors import DrFactError
from drfact.files import as_utf8, digest, replacing
from drfact.progress import log, progress

COMPILE_FROM = 100  # A run of fewer steps has ended before XLA would have compiled it.

_WARM_UP = 0.05
_LOG_EVERY = 10


@dataclass(frozen=True)
class Task:
    """What to fit.

    Attributes:
        groups: variables with their peak learning rate.
        epochs: each a list of batches. A run is a function of these and the first weights.
        losses: a batch's losses by name. Their sum is minimised.
        validate: figures by name. The epoch with the highest `mrr` is kept, or else the last.
        signature: of a batch, if `losses` needs only its tensors. A step is then one graph.
    """

    groups: Sequence[tuple[Sequence[Any], float]]
    epochs: Sequence[Sequence[Any]]
    losses: Callable[[Any], dict[str, Tensor]]
    validate: Callable[[], dict[str, float]]
    signature: Any = None


class Optimiser:
    """AdamW for each group, under one warm-up and decay and one clipping of the gradient."""

    def __init__(self, groups: Sequence[tuple[Sequence[Any], float]], steps: int) -> None:
        self._groups = []
        for variables, rate in groups:
            if rate and variables:
                warm_up = math.ceil(_WARM_UP * steps)
                schedule = keras.optimizers.schedules.CosineDecay(
                    rate / warm_up, max(steps - warm_up, 1), 0.02, "rate", rate, warm_up
                )
                optimiser = keras.optimizers.AdamW(schedule, weight_decay=0.01)
                optimiser.build(variables)
                self._groups.append((optimiser, list(variables)))
        if not self._groups:
            raise DrFactError("Every learning rate is 0, so nothing would be learned. Raise one.")
        self.weights = [variable for _, variables in self._groups for variable in variables]
        self.state = self.weights + [
            v for optimiser, _ in self._groups for v in optimiser.variables
        ]
        self.apply = tf.function(self._apply, jit_compile=steps >= COMPILE_FROM, autograph=False)

    def gradients(
        self, losses: Callable[[Any], dict[str, Tensor]], batch: Any
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """A batch's losses, and the gradients of their sum, which are for `apply`."""
        weights = [variable.value for variable in self.weights]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            found = losses(batch)
            total = tf.add_n(list(found.values()))
        gradients = tape.gradient(total, weights, unconnected_gradients="zero")
        # A table's gradient is sparse, with a size that would be compiled anew for each batch.
        return found, list(map(tf.convert_to_tensor, gradients))

    def _apply(self, gradients: list[Tensor]) -> Tensor:
        """Take a step, and return the gradients' norm."""
        clipped, norm = tf.clip_by_global_norm(gradients, 1.0)
        for optimiser, variables in self._groups:
            optimiser.apply(clipped[: len(variables)], variables)
            clipped = clipped[len(variables) :]
        return norm


@contextmanager
def fit(
    task: Task, checkpoint_seconds: float, out: Path, identity: dict[str, Any]
) -> Iterator[dict[str, float]]:
    """Fit, going on from a checkpoint of the same `identity` in `out` if there is one.

    Yields the validation figures, with the best weights in place. The checkpoint is kept until
    the block, which saves the result, has ended.
    """
    checkpoint = out / "checkpoints" / f"{digest(identity)}.npz"
    yield _fit(task, checkpoint_seconds, checkpoint, out / "logs" / digest(identity))
    checkpoint.unlink(missing_ok=True)


def _fit(task: Task, seconds: float, checkpoint: Path, logs: Path) -> dict[str, float]:
    plan = [(n, batch) for n, epoch in enumerate(task.epochs, 1) for batch in epoch]
    optimiser = Optimiser(task.groups, len(plan))
    done, figures, best = _resume(checkpoint, optimiser)
    measure = partial(optimiser.gradients, task.losses)
    if task.signature:
        measure = tf.function(measure, [task.signature], autograph=False)
    record, saved = _Log(logs), time.monotonic()
    steps = progress(range(done, len(plan)), "training", "steps", initial=done, total=len(plan))
    for step in steps:
        epoch, batch = plan[step]
        losses, gradients = measure(batch)
        if not np.isfinite(optimiser.apply(gradients)):
            raise DrFactError(f"Training diverged at step {step + 1}. Lower the learning rates.")
        if step % _LOG_EVERY == 0:
            record(step, "loss", losses)
        if step + 1 == len(plan) or plan[step + 1][0] != epoch:
            latest = task.validate()
            record(step, "validation", latest)
            shown = "".join(f", {name} {value:.2f}" for name, value in latest.items())
            log.info("Epoch %d of %d%s", epoch, len(task.epochs), shown)
            if latest.get("mrr", 0) >= figures.get("mrr", 0):
                figures, best = latest | {"epoch": epoch}, [w.numpy() for w in optimiser.weights]
        if time.monotonic() - saved >= seconds:
            arrays = [variable.numpy() for variable in optimiser.state] + best
            with replacing(checkpoint) as scratch, scratch.open("wb") as file:
                np.savez(file, *arrays, progress=json.dumps([step + 1, figures]))
            saved = time.monotonic()
    for variable, value in zip(optimiser.weights, best, strict=True):
        variable.assign(value)
    return figures


def _resume(path: Path, optimiser: Optimiser) -> tuple[int, dict[str, float], list[np.ndarray]]:
    if not path.exists():
        return 0, {}, []
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            done, figures = json.loads(str(stored["progress"]))
            arrays = [stored[f"arr_{number}"] for number in range(len(stored.files) - 1)]
    except Exception as error:  # The archive has checksums, and each of its parsers its own errors.
        log.warning("%s is damaged (%s), so training starts over.", path, error)
        return 0, {}, []
    for variable, value in zip(optimiser.state, arrays, strict=False):
        variable.assign(value)
    log.info("Resuming after step %d.", done)
    return done, figures, arrays[len(optimiser.state) :]


class _Log:
    """For TensorBoard. A run that cannot write it goes on without."""

    def __init__(self, folder: Path) -> None:
        self._writer = tf.summary.create_noop_writer()
        with suppress(tf.errors.OpError):
            self._writer = tf.summary.create_file_writer(as_utf8(folder))

    def __call__(self, step: int, group: str, values: dict[str, Any]) -> None:
        with suppress(tf.errors.OpError), self._writer.as_default():  # Leaving it flushes.
            for name, value in values.items():
                tf.summary.write(f"{group}/{name}", float(value), step, _SCALAR)


_SCALAR = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})

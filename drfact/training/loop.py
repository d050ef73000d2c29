"""One loop for every model: schedules, validation, logs, and checkpoints that resume exactly."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drfact.backends.keras import ON_TENSORFLOW, Tensor
from drfact.common.progress import log, progress
from drfact.errors import DrFactError
from drfact.storage.files import digest, replacing
from drfact.training.optimiser import Optimiser

_LOG_EVERY = 10


@dataclass(frozen=True)
class Task:
    """What to fit.

    Attributes:
        groups: variables with their peak learning rate.
        epochs: each a list of batches. A run is a function of these and the first weights.
        losses: a batch's losses by name. Their sum is minimised.
        validate: figures by name. The epoch with the highest `mrr` is kept, or else the last.
        network: the layer that `losses` calls, if it needs only that and a batch's arrays by name.
            A step is then one graph, and can also run on JAX.
        parts: turns a batch of `epochs` into such arrays: one set, or several that are too large
            to go through at once. Without it, the batch goes to `losses` as it is.
        xla: on TensorFlow, compile the step whole. JAX always does.
    """

    groups: Sequence[tuple[Sequence[Any], float]]
    epochs: Sequence[Sequence[Any]]
    losses: Callable[[Any], dict[str, Tensor]]
    validate: Callable[[], dict[str, float]]
    network: Any = None
    parts: Callable[[Any], list[Any]] | None = None
    xla: bool = False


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


def _optimiser(task: Task, steps: int) -> Optimiser:
    if ON_TENSORFLOW:
        from drfact.training.tensorflow_optimiser import TensorFlowOptimiser

        return TensorFlowOptimiser(task.groups, steps, task.losses, task.network, xla=task.xla)
    from drfact.training.jax_optimiser import JaxOptimiser

    return JaxOptimiser(task.groups, steps, task.losses, task.network)


def _fit(task: Task, seconds: float, checkpoint: Path, logs: Path) -> dict[str, float]:
    plan = [(n, batch) for n, epoch in enumerate(task.epochs, 1) for batch in epoch]
    optimiser = _optimiser(task, len(plan))
    done, figures, best = _resume(checkpoint, optimiser)
    record, saved = optimiser.recorder(logs), time.monotonic()
    steps = progress(range(done, len(plan)), "training", "steps", initial=done, total=len(plan))
    for step in steps:
        epoch, batch = plan[step]
        losses, norm = optimiser.step(task.parts(batch) if task.parts else [batch])
        if not np.isfinite(norm):
            raise DrFactError(f"Training diverged at step {step + 1}. Lower the learning rates.")
        if step % _LOG_EVERY == 0:
            record(step, "loss", losses)
        if step + 1 == len(plan) or plan[step + 1][0] != epoch:
            optimiser.settle()
            latest = task.validate()
            record(step, "validation", latest)
            shown = "".join(f", {name} {value:.2f}" for name, value in latest.items())
            log.info("Epoch %d of %d%s", epoch, len(task.epochs), shown)
            if latest.get("mrr", 0) >= figures.get("mrr", 0):
                figures, best = latest | {"epoch": epoch}, [w.numpy() for w in optimiser.weights]
        if time.monotonic() - saved >= seconds:
            optimiser.settle()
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

"""The seconds of a training epoch, taken inside an ordinary call of `train_model`."""

import json
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
from inputs import HOPS
from stage import Stage


class _Clock:
    """Times a run of two epochs. A step lasts from the making of its batch to that of the next.

    The first epoch warms up, and the second is measured. Only that one is validated.
    """

    def __init__(self, stage: Stage, turn: ExitStack) -> None:
        self._stage, self._turn, self._began = stage, turn, time.perf_counter()
        self._shapes: set[tuple] = set()
        self._steps: list[tuple[float, bool]] = []  # Seconds, and whether the shapes were new.
        self._step: tuple[float, str | None] | None = None
        self._epochs = 0

    def watching(self, task: Any) -> Any:
        """Return the training loop's `Task`, with this clock in it."""
        self._stage.record("evidence and set-up", time.perf_counter() - self._began, "seconds")
        self._task = task
        self._stage.record("steps", len(task.epochs[0]))
        self._stage.record("batch", len(task.epochs[0][0][0]))
        return replace(task, parts=self._parts, validate=self._validate)

    def compiled(self, optimiser: Any) -> Any:
        """Compile a JAX optimiser's step for all shapes at once, which the loop does in turn."""
        batches = (self._task.parts(batch) for epoch in self._task.epochs for batch in epoch)
        examples = {_shapes_of(parts): parts for parts in batches}

        def compile_one(parts: list[Any]) -> None:
            with self._stage.timed(f"compiling for {parts[0]['tokens'].shape[1]} tokens"):
                float(optimiser.step(parts)[1])

        with self._stage.timed("compiling"):
            list(self._stage.side_by_side(compile_one, examples.values()))
        optimiser._values = []  # Forget those steps. They have not reached the variables.
        self._shapes.update(examples)
        return optimiser

    def _parts(self, batch: Any) -> list[Any]:
        self._end_step()
        began, parts = time.perf_counter(), self._task.parts(batch)
        shapes, label = _shapes_of(parts), f"{parts[0]['tokens'].shape[1]} tokens"
        self._step = began, None if shapes in self._shapes else label
        self._shapes.add(shapes)
        return parts

    def _end_step(self) -> None:
        if self._step:
            (began, new), self._step = self._step, None
            self._steps.append((took := time.perf_counter() - began, bool(new)))
            if new:
                self._stage.record(f"compiling for {new}", took, "seconds")

    def _validate(self) -> dict[str, float]:
        self._end_step()
        stage, steps, self._steps = self._stage, self._steps, []
        self._epochs += 1
        plain = [took for took, new in steps if not new] or [took for took, _ in steps]
        figures = {
            "seconds": sum(took for took, _ in steps),
            "steps_that_compiled": sum(new for _, new in steps),
            "seconds_without_compiling": len(steps) * float(np.mean(plain)),
            "median_step_ms": 1000 * float(np.median(plain)),
            "slowest_step_ms": 1000 * max(plain),
        }
        stage.record(f"epoch_{self._epochs}", figures)
        if self._epochs == 1:
            self._turn.enter_context(stage.alone())
            return {}
        self._turn.close()
        stage.wait_for_others()
        with stage.timed("compiling and validating"):
            stage.record("validation", validated := self._task.validate())
        return validated


def _shapes_of(parts: list[Any]) -> tuple:
    return tuple(array.shape for part in parts for array in part.values())


def training(stage: Stage) -> None:
    """Train from the shipped heads with the default settings."""
    stage.load_keras()
    from drfact.backends.keras import ON_TENSORFLOW
    from drfact.training import api, loop, run

    options, inputs, data = stage.options, stage.inputs, stage.inputs.files("train")
    if options.train_questions:
        lines = [line for path in data for line in path.read_bytes().splitlines()]
        rows = np.random.default_rng(0).permutation(len(lines))[: options.train_questions]
        records = (json.loads(lines[row]) | {"_id": str(row)} for row in rows)
        (data := stage.work / "train.jsonl").write_text("\n".join(map(json.dumps, records)))
    settings = {"epochs": 2, "hops": HOPS, "checkpoint_seconds": 1e6}
    settings |= {"batch_size": options.train_batch} if options.train_batch else {}
    with ExitStack() as patches, ExitStack() as turn:
        clock, fit = _Clock(stage, turn), run.fit
        patches.enter_context(
            patch.object(run, "fit", lambda task, *more: fit(clock.watching(task), *more))
        )
        if not ON_TENSORFLOW:
            make = loop._optimiser
            patches.enter_context(
                patch.object(loop, "_optimiser", lambda *given: clock.compiled(make(*given)))
            )
        patches.enter_context(patch.object(api, "open_method"))  # It would export for the CPU.
        out = stage.work / "model"
        api.train_model(stage.index, data, out, exclude=inputs.files("dev"), **settings)

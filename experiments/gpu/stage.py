"""Run one stage of the benchmark, in the process that `run.py` started for it."""

import fcntl
import json
import sys
import time
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from threading import Lock

from inputs import Inputs

from drfact.backends import device
from drfact.storage.files import write_json

_PATIENCE = 0.75  # After this share of the run's time, a measurement no longer waits for quiet.


class Stage:
    """Holds a stage's options, and saves each of its figures as soon as it is known.

    Stages prepare and compile side by side, but measure only while the others rest: see `alone`.

    Args:
        work: the folder that all stages share.
        name: the stage's name.
    """

    def __init__(self, work: Path, name: str) -> None:
        self.work, self.name, self.inputs = work, name, Inputs(work / "data")
        self.options = Namespace(**json.loads((work / "options.json").read_bytes()))
        self.index = work / "index"
        self._figures, self._saving = {}, Lock()
        self._busy, self._turn = ((work / f"{lock}.lock").open("a") for lock in ("busy", "turn"))
        fcntl.flock(self._busy, fcntl.LOCK_SH)

    def record(self, name: str, value: object, group: str | None = None) -> None:
        """Save and log a figure, under `group` if there is one."""
        value = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.5g}"))
        with self._saving:
            (self._figures.setdefault(group, {}) if group else self._figures)[name] = value
            write_json(self.work / f"{self.name}.figures.json", self._figures)
        label = " ".join(filter(None, (self.name, group, name)))
        print(f"[{time.time() - self.options.began:5.0f} s] {label}: {value}", flush=True)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Record how long a block takes."""
        began = time.perf_counter()
        yield
        self.record(name, time.perf_counter() - began, "seconds")

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Time a block. If it fails, record why and go on."""
        try:
            with self.timed(name):
                yield
        except Exception as error:
            traceback.print_exc()
            self.record(name, f"{type(error).__name__}: {error}"[:500], "failed")

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Wait until no other stage is working, and keep them waiting during the block."""
        limit = self.options.began + _PATIENCE * self.options.seconds
        with self.timed("waiting"):
            fcntl.flock(self._busy, fcntl.LOCK_UN)
            fcntl.flock(self._turn, fcntl.LOCK_EX)
            while not (quiet := _locked(self._busy)) and time.time() < limit:
                time.sleep(0.2)
        self.record("measured_alone", quiet)
        try:
            yield
        finally:
            fcntl.flock(self._busy, fcntl.LOCK_UN)
            fcntl.flock(self._turn, fcntl.LOCK_UN)

    def wait_for_others(self) -> None:
        """After `alone`, let the other stages finish their measurements before working again."""
        time.sleep(1)
        fcntl.flock(self._turn, fcntl.LOCK_EX)
        fcntl.flock(self._busy, fcntl.LOCK_SH)
        fcntl.flock(self._turn, fcntl.LOCK_UN)

    def side_by_side[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item], threads: int = 8
    ) -> Iterator[Result]:
        """Yield `work(item)` for each item. XLA compiles and runs without the interpreter lock."""
        with ThreadPoolExecutor(1 if self.options.serial else threads) as pool:
            yield from pool.map(work, items)

    def rate(self, count: int, work: Callable[[], object]) -> float:
        """Give the items a second, if `work` does `count` of them. Short work is repeated."""
        began, rounds = time.perf_counter(), 0
        while not rounds or time.perf_counter() - began < self.options.least_seconds:
            work()
            rounds += 1
        return rounds * count / (time.perf_counter() - began)

    def load_keras(self, *, gpu: bool = True) -> None:
        """Load Keras, and record what it runs on. Only a rehearsal may lack a wanted `gpu`."""
        with self.timed("loading Keras"):
            from drfact.backends.keras import keras
            from drfact.backends.precision import first_gpu

            found = first_gpu()
        name = found.name if found else "CPU"
        self.record("device", f"{name}, Keras {keras.__version__} on {keras.backend.backend()}")
        if gpu and not (found or self.options.rehearse):
            raise RuntimeError("Keras finds no GPU. To try it on the CPU, pass --rehearse.")


def _locked(file: object) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def main() -> None:
    work, name, module = sys.argv[1:]
    # Take the GPU's path for any number of texts, on any device, and do without FAISS.
    device.GPU_FROM, device.has_gpu, sys.modules["faiss"] = 1, lambda: True, None
    stage = Stage(Path(work), name)
    with stage.attempt("all"):
        getattr(import_module(module), name)(stage)


if __name__ == "__main__":
    main()

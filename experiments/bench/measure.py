"""Clocks and memory gauges. The gauges need Linux."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DRFACT = (sys.executable, "-m", "drfact")


@dataclass(frozen=True)
class Setup:
    """What every part of the benchmark is given. `work` keeps the corpora and indices."""

    corpus: list[Path]
    vocab: Path
    dev: list[Path]
    train: list[Path]
    model: Path
    work: Path
    sizes: list[int]
    questions: list[str]

    def facts(self, size: int) -> Path:
        return self.work / f"{size}.jsonl"

    def index(self, size: int) -> Path:
        return self.work / str(size)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def in_turns(
    systems: Mapping[str, Callable[..., object]], items: Sequence[object], turn: int = 1
) -> dict[str, np.ndarray]:
    """Each system's seconds for each item. They take turns, so a drifting host slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in systems}
    for first in range(0, len(items), turn):
        for name, system in systems.items():
            time.sleep(0.03)  # Until the last system's idle threads have stopped spinning.
            times[name] += [seconds(system, item) for item in items[first : first + turn]]
    return {name: np.array(values) for name, values in times.items()}


def run(*command: object) -> str:
    words = list(map(str, command))
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def peak_mb(process: int | None = None) -> float:
    """The most that a process has had resident, mapped files included."""
    status = Path(f"/proc/{process or os.getpid()}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

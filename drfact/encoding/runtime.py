"""Run exported stages on ONNX Runtime.

Exported graphs live in the cache, never in an index or model: those hold only weights, so they
outlive changes to the stages' code. A graph that is missing is exported on first use.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from drfact.files import cache_folder, digest, replacing, source_digest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

ort.disable_telemetry_events()
ort.set_default_logger_severity(3)

__all__ = ["ExportedStage", "in_parallel", "ort", "processor_has"]

Arrays = dict[str, np.ndarray]
Item = TypeVar("Item")
Result = TypeVar("Result")

_UNUSED_SECONDS = 30 * 24 * 3600
_EXPORTING = threading.Lock()


class ExportedStage:
    """A stage on one thread. Use several cores by calling it from several threads.

    Args:
        key: names the stage's weights, and its code if that is outside this package.
        make: exports the stage, given an example of its inputs.
    """

    def __init__(self, key: str, make: Callable[[Arrays], Any]) -> None:
        name = digest(key, source_digest(Path(__file__).parent), ort.__version__)
        self._path, self._make = cache_folder("stages") / f"{name}.onnx", make
        self._session: Any = None

    def __call__(self, **inputs: np.ndarray) -> Arrays:
        if self._session is None:
            with _EXPORTING:
                if self._session is None:
                    self._open(inputs)
        feed = {name: inputs[name[3:]] for name in self._inputs}
        return dict(zip(self._outputs, self._session.run(None, feed), strict=True))

    def _open(self, example: Arrays) -> None:
        if not self._path.exists():
            with replacing(self._path) as scratch:
                scratch.write_bytes(self._make(example).SerializeToString())
            for old in self._path.parent.iterdir():
                with suppress(OSError):
                    if old.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                        old.unlink()
        with suppress(OSError):  # A read-only cache serves as well.
            os.utime(self._path)
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        # An x86 processor without VNNI saturates sums of int8 products, unless told to go slower.
        if processor_has("avx2") and not processor_has("avx512vnni", "avxvnni"):
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = ort.InferenceSession(
            self._path.read_bytes(), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [node.name for node in session.get_inputs()]
        self._outputs = [node.name.removeprefix("out_") for node in session.get_outputs()]
        self._session = session


@cache
def processor_has(*features: str) -> bool:
    """Whether it has any of these instruction sets, as LLVM names them."""
    from llvmlite import binding

    return any(map(binding.get_host_cpu_features().get, features))


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` over one thread a core, for work that releases the interpreter's lock."""
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        return list(pool.map(work, items))

"""Run exported stages on ONNX Runtime.

Exported graphs live in the cache, never in an index or model: those hold only weights, so they
outlive changes to the stages' code. A graph that is missing is exported on first use.
"""

import json
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from drfact.compute.cores import spare_cores
from drfact.storage.files import as_utf8, cache_folder, digest, replacing, source_digest, write_json
from drfact.storage.integrity import damaged, record_of

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort

ort.disable_telemetry_events()
ort.set_default_logger_severity(3)

__all__ = ["ExportedStage", "ort", "processor_has"]

Arrays = dict[str, np.ndarray]

NARROW_WEIGHT = 64  # Two products of such a weight and a byte fit 16 bits, so they never saturate.

_SHARED_CODE = ("backends", "encoding")  # The packages that every exported graph is made with.
_UNUSED_SECONDS = 30 * 24 * 3600
_EXPORTING = threading.Lock()


class ExportedStage:
    """A stage on ONNX Runtime. Threads may share one.

    Args:
        key: names the stage's weights, and its code if that is outside `_SHARED_CODE`.
        make: exports the stage, given an example of its inputs.
        threads: the most that a lone call may use. Only a large stage gains from several.
        narrow: whether its int8 weights lie within `NARROW_WEIGHT`.
    """

    def __init__(
        self, key: str, make: Callable[[Arrays], Any], threads: int = 1, *, narrow: bool = False
    ) -> None:
        code = [source_digest(Path(__file__).parents[1] / name) for name in _SHARED_CODE]
        name = digest(key, code, ort.__version__)
        self._path, self._make = cache_folder("stages") / f"{name}.onnx", make
        self._record, self._threads = self._path.with_suffix(".json"), threads
        self._narrow = narrow
        self._sessions: dict[int, Any] = {}

    def __call__(self, **inputs: np.ndarray) -> Arrays:
        threads = 1 if self._threads == 1 else min(self._threads, spare_cores())
        if threads not in self._sessions:
            with _EXPORTING:
                if threads not in self._sessions:
                    self._sessions[threads] = self._open(inputs, threads)
        found = self._sessions[threads].run(None, {name: inputs[name[3:]] for name in self._inputs})
        return dict(zip(self._outputs, found, strict=True))

    def _is_cached(self) -> bool:
        try:
            record = json.loads(self._record.read_bytes())
            return not damaged({self._path: record}, self._path)
        except OSError, ValueError, LookupError, TypeError:
            return False

    def _export(self, example: Arrays) -> None:
        """One process at a time, since each would load TensorFlow to do the same."""
        import filelock

        self._path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self._path.parent.with_suffix(".lock")):
            if self._is_cached():
                return
            with replacing(self._path) as scratch:
                scratch.write_bytes(self._make(example).SerializeToString())
            write_json(self._record, record_of(self._path))
            for old in self._path.parent.iterdir():
                with suppress(OSError):
                    used = old.with_suffix(".json") if old.with_suffix(".json").exists() else old
                    if used.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                        old.unlink()

    def _open(self, example: Arrays, threads: int) -> Any:
        if not self._is_cached():
            self._export(example)
        with suppress(OSError):  # A read-only cache serves as well.
            os.utime(self._record)
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # It plans for each shape, and shapes seldom repeat.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # An x86 processor without VNNI saturates sums of int8 products, unless told to go slower.
        saturates = processor_has("avx2") and not processor_has("avx512vnni", "avxvnni")
        if saturates and not self._narrow:
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = ort.InferenceSession(
            as_utf8(self._path), options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [node.name for node in session.get_inputs()]
        self._outputs = [node.name.removeprefix("out_") for node in session.get_outputs()]
        return session


@cache
def processor_has(*features: str) -> bool:
    """Whether it has any of these instruction sets, as LLVM names them."""
    from llvmlite import binding

    return any(map(binding.get_host_cpu_features().get, features))

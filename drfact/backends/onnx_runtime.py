"""Run exported graphs on ONNX Runtime.

Exported graphs live in the cache, never in an index or model: those hold only weights, so they
outlive changes to the layers' code. A graph that is missing is exported on first use.
"""

import errno
import json
import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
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

__all__ = ["CachedGraph", "ExportedStage", "open_session", "optimised", "ort", "processor_has"]

Arrays = dict[str, np.ndarray]

NARROW_WEIGHT = 64  # Two products of such a weight and a byte fit 16 bits, so they never saturate.

_SHARED_CODE = ("backends", "encoding")  # The packages that every exported graph is made with.
_UNUSED_SECONDS = 30 * 24 * 3600
_EXPORTING = threading.RLock()


class CachedGraph:
    """An ONNX file in the cache. It is made if it is missing or damaged.

    Args:
        key: names the graph's weights, and its code if that is outside `_SHARED_CODE`.
        make: returns the graph.
    """

    def __init__(self, key: str, make: Callable[[], Any]) -> None:
        code = [source_digest(Path(__file__).parents[1] / name) for name in _SHARED_CODE]
        self._path = cache_folder("stages") / f"{digest(key, code, ort.__version__)}.onnx"
        self._record, self._make = self._path.with_suffix(".json"), make

    def path(self) -> str:
        """Return the file's path, once it is there."""
        if not self._is_cached():
            with _EXPORTING:
                self._export()
        with suppress(OSError):  # A read-only cache serves as well.
            os.utime(self._record)
        return as_utf8(self._path)

    def source(self) -> str | bytes:
        """Return the file's path, or the graph's content if a read-only cache lacks it."""
        try:
            return self.path()
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.EACCES):
                raise
            return self._make().SerializeToString()

    def _is_cached(self) -> bool:
        try:
            record = json.loads(self._record.read_bytes())
            return not damaged({self._path: record}, self._path)
        except OSError, ValueError, LookupError, TypeError:
            return False

    def _export(self) -> None:
        """One process at a time for each graph, since each would load TensorFlow to do the same."""
        import filelock

        self._path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self._path.with_suffix(".lock")):
            if self._is_cached():
                return
            content = self._make().SerializeToString()
            with replacing(self._path) as scratch:
                scratch.write_bytes(content)
            write_json(self._record, record_of(self._path))
            for old in self._path.parent.iterdir():
                with suppress(OSError):
                    used = old.with_suffix(".json") if old.with_suffix(".json").exists() else old
                    if used.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                        old.unlink()


class ExportedStage:
    """A function on ONNX Runtime, from named arrays to named arrays. Threads may share one.

    Args:
        key: as for `CachedGraph`.
        make: exports the function, given an example of its inputs.
        threads: the most that a lone call may use. Only a large graph gains from several.
        narrow: whether its int8 weights lie within `NARROW_WEIGHT`.
    """

    def __init__(
        self, key: str, make: Callable[[Arrays], Any], threads: int = 1, *, narrow: bool = False
    ) -> None:
        self._key, self._make, self._threads, self._narrow = key, make, threads, narrow
        self._sessions: dict[int, Any] = {}

    def __call__(self, **inputs: np.ndarray) -> Arrays:
        threads = 1 if self._threads == 1 else min(self._threads, spare_cores())
        if threads not in self._sessions:
            with _EXPORTING:
                if threads not in self._sessions:
                    self._sessions[threads] = self._open(inputs, threads)
        found = self._sessions[threads].run(None, {name: inputs[name[3:]] for name in self._inputs})
        return dict(zip(self._outputs, found, strict=True))

    def _open(self, example: Arrays, threads: int) -> Any:
        graph = CachedGraph(self._key, partial(self._make, example))
        session = open_session(graph.source(), threads, narrow=self._narrow)
        self._inputs = [node.name for node in session.get_inputs()]
        self._outputs = [node.name.removeprefix("out_") for node in session.get_outputs()]
        return session


def open_session(
    graph: str | bytes, threads: int = 1, *, narrow: bool = False, optimise: bool = True
) -> Any:
    """Open a graph on the CPU.

    Args:
        graph: its path, or its content.
        threads: how many one call may use.
        narrow: whether its int8 weights lie within `NARROW_WEIGHT`.
        optimise: false for a graph that `optimised` made, which then opens sooner.
    """
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # It plans for each shape, and shapes seldom repeat.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # An x86 processor without VNNI saturates sums of int8 products, unless told to go slower.
    saturates = processor_has("avx2") and not processor_has("avx512vnni", "avxvnni")
    if saturates and not narrow:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return ort.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def optimised(model: Any, *, fusing: bool = True) -> Any:
    """Let ONNX Runtime fold a graph's constants and, if `fusing`, merge operations too."""
    import onnx

    levels = ort.GraphOptimizationLevel
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.graph_optimization_level = (
            levels.ORT_ENABLE_EXTENDED if fusing else levels.ORT_ENABLE_BASIC
        )
        options.optimized_model_filepath = path = str(Path(folder) / "optimised.onnx")
        disabled = ["MatMulAddFusion"]  # It hides products, and reuses names inside branches.
        ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=disabled)
        return onnx.load(path)


@cache
def processor_has(*features: str) -> bool:
    """Whether it has any of these instruction sets, as LLVM names them."""
    from llvmlite import binding

    return any(map(binding.get_host_cpu_features().get, features))

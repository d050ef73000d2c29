"""Keras, imported quietly. Import it from here, and never to answer a question.

Layers run on TensorFlow or on JAX. What needs TensorFlow itself takes it from `tensorflow.py`.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Else it takes all of its memory.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Else it is off on many x86 processors.
os.environ.setdefault("KERAS_BACKEND", "tensorflow")


@contextmanager
def _native_logs_muted() -> Iterator[None]:
    """Drop what C++ writes to standard error before TensorFlow has read its log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


with _native_logs_muted():
    import keras
    from keras import ops

    ON_TENSORFLOW: bool = keras.backend.backend() == "tensorflow"
    if ON_TENSORFLOW:
        import tensorflow

        tensorflow.config.list_physical_devices()

# `rows(table, ids)` is `table[ids]`, for ids that are not negative. On TensorFlow, `ops.take` and
# `ops.matmul` add steps for cases that never arise here, which an exported graph would pay for.
rows = tensorflow.gather if ON_TENSORFLOW else partial(ops.take, axis=0)
matmul = tensorflow.matmul if ON_TENSORFLOW else ops.matmul

__all__ = ["ON_TENSORFLOW", "keras", "matmul", "ops", "rows"]

"""Keras, imported quietly. Import it from here, and never to answer a question.

Layers run on TensorFlow or on JAX. What needs TensorFlow itself takes it from `tensorflow.py`.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from drfact.backends.device import backend_name

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Else it takes all of its memory.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Else it is off on many x86 processors.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The same, for JAX.
os.environ["KERAS_BACKEND"] = backend_name()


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

Tensor = Any
Tensors = dict[str, Tensor]

__all__ = ["ON_TENSORFLOW", "Tensor", "Tensors", "keras", "ops"]

"""TensorFlow and Keras, imported quietly. Import them from here, and never to answer a question."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drfact.errors import DrFactError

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
    import tensorflow as tf
    from keras import ops

    tf.config.list_physical_devices()

if keras.backend.backend() != "tensorflow":
    raise DrFactError(
        f"Keras is set to {keras.backend.backend()}, and drfact trains and exports on TensorFlow. "
        "Set KERAS_BACKEND=tensorflow before Keras is imported."
    )
tf.get_logger().setLevel(logging.ERROR)

__all__ = ["keras", "ops", "tf"]

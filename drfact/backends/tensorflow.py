"""TensorFlow, for the code that Keras's other back ends cannot run."""

import logging

from drfact.backends.keras import ON_TENSORFLOW, keras
from drfact.errors import DrFactError

if not ON_TENSORFLOW:
    raise DrFactError(
        f"Keras is set to {keras.backend.backend()}, and drfact trains and exports on TensorFlow. "
        "Set KERAS_BACKEND=tensorflow before Keras is imported."
    )

import tensorflow as tf

tf.get_logger().setLevel(logging.ERROR)

__all__ = ["tf"]

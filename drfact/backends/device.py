"""Whether work goes to a GPU."""

import shutil
from functools import cache

# Fewer texts than this are done on the processor before TensorFlow has even loaded.
GPU_FROM = 256


@cache
def has_gpu() -> bool:
    """TensorFlow is loaded to find out only where NVIDIA's driver is installed."""
    if not shutil.which("nvidia-smi"):
        return False
    from drfact.backends.tensorflow import tf

    return bool(tf.config.list_physical_devices("GPU"))


def wants_gpu(texts: int) -> bool:
    return texts >= GPU_FROM and has_gpu()

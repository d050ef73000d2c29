"""Decide whether work goes to a GPU, and say why not if there is one."""

import os
import shutil
from functools import cache
from importlib.util import find_spec

from drfact.common.progress import log

# Fewer texts than this are done on the processor before Keras has even loaded.
GPU_FROM = 256


@cache
def backend_name() -> str:
    """Name the back end that Keras will use, without loading it."""
    return os.environ.get("KERAS_BACKEND") or ("tensorflow" if find_spec("tensorflow") else "jax")


@cache
def has_gpu() -> bool:
    """Tell whether Keras's back end can use a GPU, and log the answer once.

    Keras is loaded to find out only where NVIDIA's driver is installed.
    """
    if not shutil.which("nvidia-smi"):
        log.debug("Using the CPU: NVIDIA's driver is not installed.")
        return False
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        log.info("Using the CPU, since CUDA_VISIBLE_DEVICES is %r.", visible)
        return False
    from drfact.backends.keras import ON_TENSORFLOW
    from drfact.backends.precision import first_gpu

    library, extra = ("TensorFlow", "drfact[gpu]") if ON_TENSORFLOW else ("JAX", "jax[cuda13]")
    if gpu := first_gpu():
        log.info("Using the GPU %s, through %s.", gpu.name, library)
    else:
        log.warning(
            "Using the CPU: NVIDIA's driver is installed, but %s finds no GPU. It may lack its "
            'CUDA libraries, which `pip install "%s"` brings.',
            *(library, extra),
        )
    return gpu is not None


def wants_gpu(texts: int) -> bool:
    """Tell whether some texts should go to a GPU.

    On TensorFlow there must be enough to repay starting it. JAX takes any number there, since the
    graphs for the CPU cannot be exported without TensorFlow.
    """
    return (texts >= GPU_FROM or backend_name() == "jax") and has_gpu()

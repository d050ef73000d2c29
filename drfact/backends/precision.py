"""What the device can do, and so the type in which a transformer's products are worked out."""

from typing import NamedTuple

from drfact.backends.keras import ON_TENSORFLOW
from drfact.backends.onnx_runtime import processor_has


class Gpu(NamedTuple):
    """A GPU's name, and NVIDIA's compute capability."""

    name: str
    capability: float


def product_type(mixed: bool) -> str:
    """Choose bfloat16 if that is wanted and the device has instructions for it, or else float32."""
    gpu = first_gpu()
    able = gpu.capability >= 8 if gpu else processor_has("avx512bf16", "amx-bf16")
    return "bfloat16" if mixed and able else "float32"


def first_gpu() -> Gpu | None:
    """Describe the GPU that Keras uses, if it uses one."""
    if ON_TENSORFLOW:
        from drfact.backends.tensorflow import tf

        for device in tf.config.get_visible_devices("GPU"):
            details = tf.config.experimental.get_device_details(device)
            return Gpu(details.get("device_name", "0"), details.get("compute_capability", (1,))[0])
        return None
    import jax

    device = jax.devices()[0]
    if device.platform != "gpu":
        return None
    return Gpu(device.device_kind, float(device.compute_capability))

"""The type in which a transformer's products are worked out."""

from drfact.backends.keras import ON_TENSORFLOW
from drfact.backends.onnx_runtime import processor_has


def product_type(mixed: bool) -> str:
    """bfloat16 if that is wanted, and the device has instructions for it."""
    capability = _gpu_capability()
    able = capability >= 8 if capability else processor_has("avx512bf16", "amx-bf16")
    return "bfloat16" if mixed and able else "float32"


def _gpu_capability() -> float | None:
    """NVIDIA's compute capability of the GPU that Keras uses, or None on a CPU."""
    if ON_TENSORFLOW:
        from drfact.backends.tensorflow import tf

        details = map(
            tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU")
        )
        return next((float(own.get("compute_capability", (1,))[0]) for own in details), None)
    import jax

    return float(getattr(jax.devices()[0], "compute_capability", 0)) or None

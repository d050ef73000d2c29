"""The GPU benchmark: questions a second at three hops, and seconds for an epoch."""

import sys
import tempfile

from measure import Setup, seconds

import drfact
from drfact.backends.device import GPU_FROM, has_gpu
from drfact.backends.tensorflow import tf
from drfact.layers.questions import prepare

HOPS = 3


def gpu(setup: Setup) -> dict:
    if not has_gpu():
        sys.exit("TensorFlow sees no GPU. It needs NVIDIA's driver, and the gpu extra.")
    index, count = setup.index(setup.sizes[-1]), 32 * GPU_FROM
    engine, texts = drfact.Engine(index, setup.model), (setup.questions * count)[:count]
    engine.ask(texts, hops=HOPS)
    driver, encoder = engine._driver(HOPS, gpu=True), engine.model.encoder()
    questions = [prepare(text, engine.index, encoder) for text in texts]

    def from_tokens() -> None:
        for first in range(0, count, GPU_FROM):
            driver.run(questions[first : first + GPU_FROM], HOPS).scores.numpy()

    def trained(epochs: int) -> None:
        with tempfile.TemporaryDirectory() as out:
            drfact.train_model(index, setup.train, out, epochs=epochs)

    return {
        "device": str(
            tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
        ),
        "from_tokens_a_second": count / seconds(from_tokens),
        "from_text_a_second": count / seconds(lambda: engine.ask(texts, hops=HOPS)),
        # A second epoch, which is free of evidence-finding and compiling.
        "epoch_s": seconds(trained, 2) - seconds(trained, 1),
    }

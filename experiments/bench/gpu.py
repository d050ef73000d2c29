"""The GPU benchmark: questions a second at three hops, and seconds for an epoch."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measure import seconds

import drfact
from drfact.encoding.device import GPU_FROM, has_gpu
from drfact.encoding.framework import tf
from drfact.evaluation.questions import read_questions
from drfact.model.questions import prepare

HOPS = 3


def measure(index: Path, model: Path, train: list[Path], count: int) -> dict:
    engine = drfact.Engine(index, model)
    texts = [q.text for path in train for q in read_questions(path, labelled=False)]
    texts = (texts * count)[:count]
    engine.ask(texts, hops=HOPS)
    driver, encoder = engine._driver(HOPS, gpu=True), engine.model.encoder()
    questions = [prepare(text, engine.index, encoder) for text in texts]

    def from_tokens() -> None:
        for first in range(0, count, GPU_FROM):
            driver.run(questions[first : first + GPU_FROM], HOPS).scores.numpy()

    def trained(epochs: int) -> None:
        with tempfile.TemporaryDirectory() as out:
            drfact.train_model(index, train, out, epochs=epochs)

    return {
        "devices": [device.name for device in tf.config.list_physical_devices()],
        "from_tokens_a_second": count / seconds(from_tokens),
        "from_text_a_second": count / seconds(lambda: engine.ask(texts, hops=HOPS)),
        # A second epoch, which is free of evidence-finding and compiling.
        "epoch_s": seconds(trained, 2) - seconds(trained, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", required=True, type=Path)
    parser.add_argument("--model", required=True, type=Path)
    parser.add_argument("--train", required=True, nargs="+", type=Path)
    options = parser.parse_args()
    if not has_gpu():
        sys.exit('TensorFlow sees no GPU. It needs NVIDIA\'s driver and `pip install ".[gpu]"`.')
    print(json.dumps(measure(**vars(options), count=32 * GPU_FROM)))


if __name__ == "__main__":
    main()

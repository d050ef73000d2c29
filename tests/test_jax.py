"""The adapter's training gives on JAX what it gives on TensorFlow."""

import json

import numpy as np
import safetensors.numpy

from drfact.encoding.checkpoint import WEIGHTS, Checkpoint
from tests.helpers import WIDTH, long_run, make_encoder, python

# Goes on from an adapter with fixed numbers, since each back end draws other random ones.
FIT = """
import sys
from pathlib import Path
import numpy as np, safetensors.numpy
from drfact.encoding.checkpoint import Checkpoint
from drfact.reader import network
from drfact.training.adapter import NO_ANSWER, Exercise, fitted_adapter
from drfact.training.config import TrainConfig

network.SKIMMING_BLOCKS, network.SHORTLIST = 0, 5
checkpoint, out = Checkpoint(Path(sys.argv[1])), Path(sys.argv[2])
generator = np.random.default_rng(0)
shapes = network.SpanNetwork(checkpoint, {}, learning=True).adapter_weights()
start = {name: generator.normal(0, 0.1, w.shape).astype("f") for name, w in shapes.items()}
cases = (12, [[[4, 5]]], []), (6, NO_ANSWER, []), (9, [[[2, 2]]], [5, 6])
exercises = [
    Exercise(generator.integers(5, 50, length).tolist(), 3, [0, *range(2, length)], right, evidence)
    for length, right, evidence in cases
]
config = TrainConfig(epochs=4, batch_size=3, learning_rate=0.01, mixed_precision=False)
with fitted_adapter(checkpoint, start, exercises, config, out) as adapter:
    np.save(out / "change.npy", np.concatenate([(adapter[k] - start[k]).ravel() for k in start]))
assert (out.name == "tensorflow") == ("drfact.backends.tensorflow" in sys.modules)
"""


@long_run
def test_an_adapter_learns_the_same_on_both_back_ends(tmp_path):
    folder, generator = make_encoder(tmp_path / "checkpoint"), np.random.default_rng(0)
    weights = safetensors.numpy.load_file(folder / WEIGHTS) | {
        "embeddings.position_embeddings.weight": generator.normal(size=(256, WIDTH)),
        "qa_outputs.weight": generator.normal(size=(2, WIDTH)),
        "qa_outputs.bias": np.zeros(2),
    }
    safetensors.numpy.save_file({k: v.astype("f") for k, v in weights.items()}, folder / WEIGHTS)
    config = Checkpoint(folder).config | {"max_position_embeddings": 256}
    (folder / "config.json").write_text(json.dumps(config))
    changes = []
    for backend in ("tensorflow", "jax"):
        (out := tmp_path / backend).mkdir()
        done = python("-c", FIT, folder, out, KERAS_BACKEND=backend, JAX_PLATFORMS="cpu")
        assert done.returncode == 0, done.stderr
        changes.append(np.load(out / "change.npy"))
    size = np.linalg.norm(changes[0])
    assert size > 0.1 and np.linalg.norm(changes[0] - changes[1]) < 0.02 * size

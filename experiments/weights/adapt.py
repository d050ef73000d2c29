"""The reader's second step: fit the adapter. With KERAS_BACKEND=jax it needs no TensorFlow."""

import argparse
import json
import logging
from pathlib import Path

import safetensors.numpy

from drfact.reader.published import published_checkpoint
from drfact.training.adapter import Exercise, fitted_adapter
from drfact.training.config import METHOD_TRAINING

TRAINING = METHOD_TRAINING["reader"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", required=True, type=Path, help="written by lay_out.py")
    work = parser.parse_args().work
    logging.basicConfig(format="%(message)s")
    logging.getLogger("drfact").setLevel(logging.INFO)
    exercises = [Exercise(*row) for row in json.loads((work / "exercises.json").read_bytes())]
    with fitted_adapter(published_checkpoint(), {}, exercises, TRAINING, work) as adapter:
        safetensors.numpy.save_file(adapter, work / "adapter.safetensors")


if __name__ == "__main__":
    main()

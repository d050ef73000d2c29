"""Run the calls of record.py on JAX, compare them with the CPU's, and time them. Prints JSON.

It needs no TensorFlow, FAISS or index.
"""

import argparse
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "jax"

import jax
import numpy as np
import safetensors.numpy

from drfact.backends.keras import keras
from drfact.backends.precision import product_type
from drfact.encoding.checkpoint import DEFAULT_ENCODER, Checkpoint
from drfact.model import ABSENT
from drfact.model.network import DrFactModel
from drfact.model.shipped import WEIGHTS_FOLDER, shipped
from drfact.reader.network import SpanNetwork
from drfact.reader.published import published_checkpoint

Arrays = dict[str, np.ndarray]


def shipped_model(encoder: str) -> DrFactModel:
    return DrFactModel(shipped().config, Checkpoint.find(encoder), shipped().heads)


def shipped_reader(folder: Path | None) -> SpanNetwork:
    adapter = safetensors.numpy.load_file(WEIGHTS_FOLDER / "reader" / "adapter.safetensors")
    return SpanNetwork(Checkpoint(folder) if folder else published_checkpoint(), adapter)


def compiled(call: Callable[..., Any], weights: list[Any]) -> Callable[[Arrays], Any]:
    @jax.jit
    def stateless(values: list[Any], inputs: Arrays) -> Any:
        with keras.StatelessScope(list(zip(weights, values, strict=True))):
            return call(**inputs)

    values = [weight.value for weight in weights]
    return lambda inputs: jax.block_until_ready(stateless(values, inputs))


def agreement(name: str, ours: Arrays, theirs: Arrays) -> dict[str, float]:
    if name == "encoder":
        return {"least_cosine": float(np.sum(ours["vector"] * theirs["vector"], axis=1).min())}
    if name == "reader":
        logits = np.where(ours["read"][:, :, None] > 0, ours["logits"], -np.inf)
        best = np.take_along_axis(np.asarray(ours["kept"]), logits.argmax(axis=1), axis=1)
        return {"same_starts_and_ends": float(np.mean(best == theirs["logits"].argmax(axis=1)))}
    errors = (np.abs(ours[key] - theirs[key])[theirs[key] > ABSENT / 2].max() for key in theirs)
    return {"largest_error": float(max(errors))}


def rows_a_second(run: Callable[[Arrays], Any], inputs: Arrays, copies: int) -> int:
    """With the inputs already on the device. The median of seven runs."""
    batch = jax.device_put({name: np.concatenate([a] * copies) for name, a in inputs.items()})
    seconds = []
    for _ in range(8):
        start = time.perf_counter()
        run(batch)
        seconds.append(time.perf_counter() - start)
    return round(len(next(iter(batch.values()))) / np.median(seconds[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="written by record.py")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help="or a folder with its files")
    parser.add_argument("--reader", type=Path, help="a folder with the published reader's files")
    parser.add_argument("--copies", default=32, type=int, help="of the batch, to time; 0 for none")
    options = parser.parse_args()
    calls: dict[str, dict[str, Arrays]] = defaultdict(lambda: defaultdict(dict))
    for key, array in np.load(options.calls).items():
        call, side, name = key.split("/")
        calls[call][side][name] = array

    model = cache(lambda: shipped_model(options.encoder))
    figures: dict[str, Any] = {"device": jax.devices()[0].device_kind}
    for name, call in calls.items():
        if name in ("encoder", "reader"):
            layer = model().encoder if name == "encoder" else shipped_reader(options.reader)
            for block in getattr(layer, "transformer", layer).blocks:
                block.products = product_type(mixed=True)
            run = compiled(layer.call, layer.weights)
        else:
            stage, hop = name.split()
            run = compiled(model().stage(stage, int(hop)), model().heads.weights)
        figures[name] = agreement(name, jax.device_get(run(call["in"])), call["out"])
        if options.copies:
            figures[name]["questions_a_second"] = rows_a_second(run, call["in"], options.copies)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()

"""The weights that follow the encoder, as named arrays. Reading them does not load Keras.

A name is a path: the role of a scorer, such as `follow_1`, then the attributes that lead to a
layer inside it, then `vars` and the weight's number in that layer.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from drfact.model import migration

HEADS = "heads.safetensors"

Weights = dict[str, np.ndarray]


def read_weights(folder: Path) -> Weights:
    """Read the weights that a model's folder holds, whatever its format."""
    if (folder / migration.OLD_HEADS).exists():
        return migration.old_weights(folder)
    return safetensors.numpy.load((folder / HEADS).read_bytes())


def write_weights(folder: Path, weights: Weights) -> None:
    """Store weights for `read_weights`."""
    (folder / HEADS).write_bytes(safetensors.numpy.save(weights))


def fitting(weights: Weights, shapes: Mapping[str, tuple[int, ...]]) -> Weights:
    """Keep the roles all of whose weights have a counterpart of the same name and shape."""
    misfits = {_role(name) for name, array in weights.items() if shapes.get(name) != array.shape}
    return {name: array for name, array in weights.items() if _role(name) not in misfits}


def for_any_encoder(weights: Weights) -> Weights:
    """Keep only how the first facts and the followers are scored from their named features."""
    kept = {k: v for k, v in weights.items() if re.match(r"(first|follow_\d)/scorer/", k)}
    # That kernel reads the question's context, which comes from the encoder's vector.
    return {k: 0 * v if k.endswith("conditioner/vars/0") else v for k, v in kept.items()}


def variables_of(roles: Mapping[str, Any]) -> dict[str, Any]:
    """Name the variables of some Keras layers, as Keras's own weight files do."""
    seen: set[int] = set()
    return dict(pair for role, layer in roles.items() for pair in _walk(role, layer, seen))


def _walk(path: str, item: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    from drfact.backends.keras import keras

    if id(item) in seen:
        return
    if isinstance(item, keras.Layer):
        seen.add(id(item))
        # In Keras's order. Its own list of the inner layers comes last, for any that are left.
        names = {*vars(item), *["layers"] * isinstance(item, keras.Model)}
        ordered = sorted(names, key=lambda name: (name == "_layers", name.startswith("_"), name))
        if isinstance(item, keras.Sequential | keras.Function):
            ordered.insert(0, "layers")
        inner = {name: getattr(item, name) for name in ordered}
        below = [p for name in inner for p in _walk(f"{path}/{name}", inner[name], seen)]
        taken = {id(variable) for _, variable in below}
        own = [w for w in item.weights if id(w) not in taken and id(w) not in seen]
        seen.update(map(id, own))
        yield from [(f"{path}/vars/{number}", w) for number, w in enumerate(own)] + below
    elif isinstance(item, list | tuple | dict):
        counts = Counter[str]()
        for layer in item.values() if isinstance(item, dict) else item:
            if isinstance(layer, keras.Layer):
                name = re.sub(
                    r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", type(layer).__name__
                )
                suffix, counts[name] = f"_{counts[name]}" * bool(counts[name]), counts[name] + 1
                yield from _walk(f"{path}/{name.lower()}{suffix}", layer, seen)


def _role(name: str) -> str:
    return name.partition("/")[0]

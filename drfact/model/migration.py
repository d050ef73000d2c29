"""Read the weights that models stored in Keras's own file. No other code knows that file."""

import re
from pathlib import Path

import numpy as np

OLD_HEADS = "heads.weights.h5"

# Keras named these layers by their classes. Any other is the read-out, or a later hop.
_ROLES = {"layers/query": "query", "layers/start": "first", "layers/follow": "first"}


def old_weights(folder: Path) -> dict[str, np.ndarray]:
    """Give each array of the file the name that it has in `drfact.model.weights`."""
    import h5py

    weights = {}

    def add(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            group, layer, rest = name.split("/", 2)
            role = _ROLES.get(f"{group}/{layer}", "read_out")
            if group == "follows":
                number = re.search(r"_(\d)$", layer)
                role = f"follow_{int(number[1]) + 1 if number else 1}"
            weights[f"{role}/{rest}"] = np.asarray(item[()])

    with (folder / OLD_HEADS).open("rb") as file, h5py.File(file) as stored:
        stored.visititems(add)
    return weights

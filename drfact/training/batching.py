"""Put examples of about one length together, which saves padding."""

from collections.abc import Sequence

import numpy as np


def batches(lengths: Sequence[int], size: int, generator: np.random.Generator) -> list[np.ndarray]:
    """Shuffled batches of rows of about one length. Rows repeat to fill the last."""
    order = np.resize(generator.permutation(len(lengths)), -(-len(lengths) // size) * size)
    groups = order[np.argsort(np.asarray(lengths)[order], kind="stable")].reshape(-1, size)
    return list(generator.permutation(groups))

"""Group examples of similar length into batches, which saves padding."""

from collections.abc import Sequence

import numpy as np


def batches(lengths: Sequence[int], size: int, generator: np.random.Generator) -> list[np.ndarray]:
    """Split examples into shuffled batches, each of examples with about the same length.

    Args:
        lengths: the length of each example.
        size: the number of examples in every batch. Some are repeated if they do not divide evenly.
        generator: the source of randomness.

    Returns:
        For each batch, the positions of its examples in `lengths`.
    """
    order = np.resize(generator.permutation(len(lengths)), -(-len(lengths) // size) * size)
    groups = order[np.argsort(np.asarray(lengths)[order], kind="stable")].reshape(-1, size)
    return list(generator.permutation(groups))

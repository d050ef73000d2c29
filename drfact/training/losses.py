"""The answer loss and the evidence loss."""

from collections.abc import Sequence

import numpy as np

from drfact.encoding.framework import ops, tf
from drfact.encoding.transformer import Tensor
from drfact.model.blocks import masked, normalised


def targets(ids: np.ndarray, wanted: Sequence[Sequence[int] | np.ndarray]) -> np.ndarray:
    """The mask of each row's wanted ids."""
    rows = [(row[:, None] == np.asarray(w)).any(axis=1) for row, w in zip(ids, wanted, strict=True)]
    return np.array(rows, np.float32)


@tf.function(jit_compile=True, autograph=False)  # type: ignore[untyped-decorator]
def cross_entropy(log_weights: Tensor, present: Tensor, right: Tensor) -> Tensor:
    """The batch's mean of minus the log of the weight on right items. All are (batch, items).

    Labels are distant, and one right item is enough. A row with none has nothing to teach.
    """
    on_right = ops.logsumexp(masked(normalised(log_weights, present), right), axis=-1)
    return -ops.mean(on_right * ops.max(right, axis=-1))

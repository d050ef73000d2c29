"""How a gradient changes the weights, on any of Keras's back ends."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from operator import add, mul
from pathlib import Path
from typing import Any

from drfact.backends.keras import Tensor, keras, ops
from drfact.errors import DrFactError

Groups = Sequence[tuple[Sequence[Any], float]]
Losses = Callable[[Any], dict[str, Tensor]]
Recorder = Callable[[int, str, dict[str, Any]], None]

_WARM_UP = 0.05


def mean_of_parts(differentiate: Callable[[Any], Any], parts: list[Any]) -> Any:
    """Compute a batch's losses and gradients from those of its parts, one part at a time."""
    if len(parts) == 1:
        return differentiate(parts[0])
    sizes, total = [len(part["tokens"]) for part in parts], None
    for part, size in zip(parts, sizes, strict=True):
        own = keras.tree.map_structure(partial(mul, size / sum(sizes)), differentiate(part))
        total = own if total is None else keras.tree.map_structure(add, total, own)
    return total


class Optimiser(ABC):
    """AdamW for each group, under one warm-up and decay and one clipping of the gradient.

    Args:
        groups: variables with their peak learning rate.
        steps: how many the whole run takes.

    Attributes:
        weights: the variables that learn.
        state: those, and then all else that a checkpoint must hold.
    """

    def __init__(self, groups: Groups, steps: int) -> None:
        self._groups = []
        for variables, rate in groups:
            if rate and variables:
                warm_up = math.ceil(_WARM_UP * steps)
                schedule = keras.optimizers.schedules.CosineDecay(
                    rate / warm_up, max(steps - warm_up, 1), 0.02, "rate", rate, warm_up
                )
                optimiser = keras.optimizers.AdamW(schedule, weight_decay=0.01)
                optimiser.build(variables)
                self._groups.append((optimiser, list(variables)))
        if not self._groups:
            raise DrFactError("Every learning rate is 0, so nothing would be learned. Raise one.")
        self.weights = [variable for _, variables in self._groups for variable in variables]
        self.state = self.weights + [
            v for optimiser, _ in self._groups for v in optimiser.variables
        ]

    @abstractmethod
    def step(self, parts: list[Any]) -> tuple[dict[str, Tensor], Tensor]:
        """Lower the sum of a batch's losses. Return those by name, and the gradient's norm.

        Args:
            parts: the batch, whole or in parts.
        """

    def settle(self) -> None:  # noqa: B027
        """Make the variables hold the last step's values. Call it before reading them."""

    def recorder(self, folder: Path) -> Recorder:
        """What logs a step's figures in `folder`, if the back end has a log."""
        return lambda *_: None

    def _apply(self, gradients: list[Tensor]) -> Tensor:
        norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
        clipped = [gradient / ops.maximum(norm, 1.0) for gradient in gradients]
        for optimiser, variables in self._groups:
            optimiser.apply(clipped[: len(variables)], variables)
            clipped = clipped[len(variables) :]
        return norm

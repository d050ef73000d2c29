"""Training steps on JAX, each one compiled computation."""

from typing import Any

import jax

from drfact.backends.keras import Tensor, Tensors, keras
from drfact.training.optimiser import Groups, Losses, Optimiser, mean_of_parts

Values = list[Tensor]


class JaxOptimiser(Optimiser):
    """See `Task` for the arguments. Each new shape of batch is compiled anew."""

    def __init__(self, groups: Groups, steps: int, losses: Losses, network: Any) -> None:
        super().__init__(groups, steps)
        learning = set(map(id, self.weights))
        # These are arguments too. Else they would be compiled into the step as constants.
        self._frozen = [w.value for w in network.weights if id(w) not in learning]
        self._read = self.weights + [w for w in network.weights if id(w) not in learning]
        self._losses, self._values = losses, list[Tensor]()
        self._gradients, self._update = jax.jit(self._differentiate), jax.jit(self._updated)
        self._whole = jax.jit(
            lambda state, *more: self._updated(state, *self._differentiate(state, *more))
        )

    def step(self, parts: list[Any]) -> tuple[Tensors, Tensor]:
        state = self._values or [variable.value for variable in self.state]
        if len(parts) == 1:
            self._values, losses, norm = self._whole(state, self._frozen, parts[0])
        else:
            found = mean_of_parts(lambda part: self._gradients(state, self._frozen, part), parts)
            self._values, losses, norm = self._update(state, *found)
        return losses, norm

    def settle(self) -> None:
        for variable, value in zip(self.state, self._values, strict=False):
            variable.assign(value)
        self._values = []

    def _differentiate(self, state: Values, frozen: Values, batch: Any) -> tuple[Tensors, Values]:
        def total(weights: Values) -> tuple[Tensor, Tensors]:
            with keras.StatelessScope(list(zip(self._read, weights + frozen, strict=True))):
                losses = self._losses(batch)
            return sum(losses.values()), losses

        gradients, losses = jax.grad(total, has_aux=True)(state[: len(self.weights)])
        return losses, gradients

    def _updated(self, state: Values, losses: Tensors, gradients: Values) -> tuple[Any, ...]:
        with keras.StatelessScope(list(zip(self.state, state, strict=True))) as scope:
            norm = self._apply(gradients)
        return [scope.get_current_value(variable) for variable in self.state], losses, norm

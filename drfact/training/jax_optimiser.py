"""Training steps on JAX, each one compiled computation."""

from typing import Any

import jax

from drfact.backends.keras import keras
from drfact.encoding.transformer import Tensor
from drfact.training.optimiser import Groups, Losses, Optimiser

Values = list[Tensor]


class JaxOptimiser(Optimiser):
    """See `Task` for the arguments. Each new shape of batch is compiled anew."""

    def __init__(self, groups: Groups, steps: int, losses: Losses, network: Any) -> None:
        super().__init__(groups, steps)
        learning = set(map(id, self.weights))
        # These are arguments too. Else they would be compiled into the step as constants.
        self._frozen = [variable for variable in network.weights if id(variable) not in learning]
        self._losses, self._compiled = losses, jax.jit(self._step)

    def step(self, batch: Any) -> tuple[dict[str, Tensor], Tensor]:
        state, frozen = ([v.value for v in own] for own in (self.state, self._frozen))
        state, losses, norm = self._compiled(state, frozen, batch)
        for variable, value in zip(self.state, state, strict=True):
            variable.assign(value)
        return losses, norm

    def _step(self, state: Values, frozen: Values, batch: Any) -> tuple[Values, Any, Tensor]:
        def total(weights: Values) -> tuple[Tensor, dict[str, Tensor]]:
            values = zip(self.weights + self._frozen, weights + frozen, strict=True)
            with keras.StatelessScope(list(values)):
                losses = self._losses(batch)
            return sum(losses.values()), losses

        gradients, losses = jax.grad(total, has_aux=True)(state[: len(self.weights)])
        with keras.StatelessScope(list(zip(self.state, state, strict=True))) as scope:
            norm = self._apply(gradients)
        return [scope.get_current_value(variable) for variable in self.state], losses, norm

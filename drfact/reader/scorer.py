"""A small network from named features to one score, for what the transformer does not decide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# From the scores of all rows to a loss, and its gradient with respect to those scores.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class FeatureScorer:
    """A linear term plus one hidden layer, which may be empty.

    Attributes:
        inputs: for each feature's name, its linear weight and then its weights into the hidden
            layer. A feature that is not named here counts for nothing. "bias" is always 1.
        outputs: (hidden,), the weights out of the hidden layer.
    """

    inputs: Mapping[str, np.ndarray]
    outputs: np.ndarray

    @classmethod
    def untrained(cls, names: Sequence[str], hidden: int) -> FeatureScorer:
        """Gives every row a score of 0."""
        generator = np.random.default_rng(0)
        spread = len(names) ** -0.5
        inputs = {name: np.append(0, generator.normal(0, spread, hidden)) for name in names}
        return cls(inputs, np.zeros(hidden))

    @classmethod
    def from_json(cls, stored: Mapping[str, Mapping[str, list[float]]]) -> FeatureScorer:
        inputs = {name: np.array(weights) for name, weights in stored["inputs"].items()}
        return cls(inputs, np.array(stored["outputs"]))

    def to_json(self) -> dict[str, object]:
        inputs = {name: weights.round(5).tolist() for name, weights in self.inputs.items()}
        return {"inputs": inputs, "outputs": self.outputs.round(5).tolist()}

    def __call__(self, features: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """The score of each row of `features` (rows, names)."""
        return _forward(features, self._matrix(names), self.outputs)[0]

    def fitted(
        self, features: np.ndarray, names: Sequence[str], loss: Loss, stiffness: float, steps: int
    ) -> FeatureScorer:
        """Lower `loss`, plus `stiffness` times the squared distance from these weights.

        So a few examples move a trained scorer only a little.
        """
        from scipy import optimize

        matrix = self._matrix(names)
        start = np.append(matrix, self.outputs)

        def unpacked(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return weights[: matrix.size].reshape(matrix.shape), weights[matrix.size :]

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            inputs, outputs = unpacked(weights.astype(features.dtype))
            scores, hidden = _forward(features, inputs, outputs)
            value, slope = loss(scores)
            slope = slope.astype(features.dtype)[:, None]
            inner = np.hstack([slope, slope * outputs * (1 - hidden * hidden)])
            gradient, moved = np.append(features.T @ inner, hidden.T @ slope), weights - start
            return value + stiffness * moved @ moved, gradient + 2 * stiffness * moved

        best = optimize.minimize(
            objective, start, jac=True, method="L-BFGS-B", options={"maxiter": steps}
        )
        inputs, outputs = unpacked(best.x)
        return FeatureScorer(dict(zip(names, inputs, strict=True)), outputs)

    def _matrix(self, names: Sequence[str]) -> np.ndarray:
        nothing = np.zeros(len(self.outputs) + 1)
        return np.array([self.inputs.get(name, nothing) for name in names])


def _forward(
    features: np.ndarray, inputs: np.ndarray, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and the hidden layer."""
    first = features @ inputs
    hidden = np.tanh(first[:, 1:])
    return first[:, 0] + hidden @ outputs, hidden

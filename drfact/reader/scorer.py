"""Score rows of named features with a small network.

The reader uses such scorers for the decisions that its transformer does not make.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# Takes the scores of all rows, and returns the loss and its gradient with respect to those scores.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class FeatureScorer:
    """Scores a row of features by a linear term plus one tanh hidden layer, which may be empty.

    Attributes:
        inputs: for each feature's name, (1 + hidden,) weights: its linear weight, and then its
            weights into the hidden layer. A feature that is not named here is ignored. The feature
            "bias" is always 1.
        outputs: (hidden,), the weights out of the hidden layer.
    """

    inputs: Mapping[str, np.ndarray]
    outputs: np.ndarray

    @classmethod
    def untrained(cls, names: Sequence[str], hidden: int) -> FeatureScorer:
        """Make a scorer of the features `names`, with `hidden` units, that scores every row 0."""
        generator = np.random.default_rng(0)
        spread = len(names) ** -0.5
        inputs = {name: np.append(0, generator.normal(0, spread, hidden)) for name in names}
        return cls(inputs, np.zeros(hidden))

    @classmethod
    def from_json(cls, stored: Mapping[str, Mapping[str, list[float]]]) -> FeatureScorer:
        """Rebuild a scorer from what `to_json` returned."""
        inputs = {name: np.array(weights) for name, weights in stored["inputs"].items()}
        return cls(inputs, np.array(stored["outputs"]))

    def to_json(self) -> dict[str, object]:
        """Return the weights as plain lists, rounded to five decimal places."""
        inputs = {name: weights.round(5).tolist() for name, weights in self.inputs.items()}
        return {"inputs": inputs, "outputs": self.outputs.round(5).tolist()}

    def __call__(self, features: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Score each row of `features`, whose columns are the features `names` in that order."""
        return _forward(features, self._matrix(names), self.outputs)[0]

    def fitted(
        self, features: np.ndarray, names: Sequence[str], loss: Loss, stiffness: float, steps: int
    ) -> FeatureScorer:
        """Train a new scorer by L-BFGS, starting from this one and staying near it.

        Args:
            features: (rows, names), the examples to learn from.
            names: the name of each column of `features`.
            loss: the loss to lower, as a function of the scores of all rows.
            stiffness: the weight of a penalty on the squared distance from the present weights.
                Because of it, a few examples move a trained scorer only a little.
            steps: the most iterations to run.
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
        """Stack the input weights as (names, 1 + hidden), with zeros for unknown features."""
        nothing = np.zeros(len(self.outputs) + 1)
        return np.array([self.inputs.get(name, nothing) for name in names])


def _forward(
    features: np.ndarray, inputs: np.ndarray, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores (rows,) and the hidden layer's activations (rows, hidden)."""
    projected = features @ inputs
    hidden = np.tanh(projected[:, 1:])
    return projected[:, 0] + hidden @ outputs, hidden

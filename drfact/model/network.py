"""The whole Keras model: the question encoder, and the heads on top of it."""

from pathlib import Path
from typing import Any

import numpy as np

from drfact.backends.keras import Tensors, keras
from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.transformer import Transformer
from drfact.layers.config import ModelConfig
from drfact.model.baseline_heads import NoFactsHeads, RerankerHeads
from drfact.model.heads import Heads
from drfact.model.weights import Weights, fitting, variables_of

_BASELINE_HEADS = {"no-facts": NoFactsHeads, "reranker": RerankerHeads}
_ENCODER_INPUTS = ("tokens", "attend", "picks", "segments", "skipped")


def make_heads(config: ModelConfig, width: int, layers: Path | None = None) -> Any:
    """Make the untrained layer that follows the encoder in a preset or a baseline."""
    if config.preset in _BASELINE_HEADS:
        return _BASELINE_HEADS[config.preset](config, width)
    return Heads(config, width, layers)


class DrFactModel(keras.Model):
    """Goes from a batch of tokens to the outputs of `Heads`.

    Args:
        config: the preset and its sizes.
        encoder: the checkpoint that encodes questions.
        layers: a Python file whose `Follow` or `ReadOut` replaces the preset's scorer.
    """

    def __init__(
        self, config: ModelConfig, encoder: Checkpoint, layers: Path | None = None
    ) -> None:
        super().__init__()
        self.encoder = Transformer(encoder)
        self.heads = make_heads(config, encoder.width, layers)
        self.built = True

    def call(self, batch: Tensors, training: bool = False, **options: Any) -> dict[str, Any]:
        """Encode and answer a batch from `token_batch`. `options` are those of `Heads.call`."""
        encoded = self.encoder.call(**{k: batch[k] for k in _ENCODER_INPUTS if k in batch})
        return self.heads.call(batch | encoded, training=training, **options)

    def head_variables(self) -> dict[str, Any]:
        """Return the heads' variables by their stored names."""
        return variables_of(self.heads.roles())

    def head_weights(self) -> Weights:
        """Return their values."""
        return {name: np.array(w.numpy()) for name, w in self.head_variables().items()}

    def adopt(self, weights: Weights) -> None:
        """Take the weights of each role that they fit. The other roles stay as they are."""
        variables = self.head_variables()
        shapes = {name: tuple(variable.shape) for name, variable in variables.items()}
        for name, array in fitting(weights, shapes).items():
            variables[name].assign(array)

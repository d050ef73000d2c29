"""The Keras model: the question encoder, and a preset's stages on top of it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from drfact.backends.keras import keras
from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.transformer import Transformer
from drfact.errors import DrFactError
from drfact.model import default_stages, paper_stages
from drfact.model.baseline_stages import Judge, NoFacts
from drfact.model.blocks import Tensors
from drfact.model.config import ModelConfig
from drfact.model.layers import load_layers

_DESIGNS: dict[str, dict[str, Any]] = {
    "default": vars(default_stages),
    "paper": vars(paper_stages),
    # DrKIT's step is the paper's, with concepts as the sources and mentions as the facts.
    "drkit": vars(paper_stages) | {"Start": paper_stages.Follow},
    "no-facts": {"Query": default_stages.Query, "ReadOut": NoFacts},
    "reranker": {"ReadOut": Judge},
}


class Heads(keras.Model):
    """Every stage after the encoder. No weight belongs to a fact or a concept."""

    def __init__(self, config: ModelConfig, width: int, layers: Path | None) -> None:
        super().__init__()
        design = _DESIGNS[config.preset] | (load_layers(layers) if layers else {})

        def make(name: str) -> Any:
            return design[name](config, width) if name in design else None

        self.query, self.start = make("Query"), make("Start")
        self.follows = [make("Follow") for _ in range(1, config.hops)]
        self.read_out = make("ReadOut")
        self.built = True

    def adopt(self, other: Heads, *, scorers_only: bool = False) -> None:
        """Take another's weights. Hops that it lacks, and layers of other shapes, stay as they are.

        Args:
            scorers_only: take only what does not depend on the encoder, which is how the first
                facts and the followers are scored from their named features.
        """
        ours, theirs = ([h.query, h.start, h.read_out, *h.follows] for h in (self, other))
        for stage, source in zip(ours, theirs, strict=False):
            if not scorers_only:
                _copy_weights(source, stage)
            elif stage not in (self.query, self.read_out):
                _copy_weights(source.scorer, stage.scorer)
                context = stage.scorer.conditioner.kernel  # It reads the encoder's vector.
                context.assign(0 * context)


def _copy_weights(source: Any, target: Any) -> None:
    """If both layers exist, and have weights of the same shapes."""
    if source and target and [w.shape for w in source.weights] == [w.shape for w in target.weights]:
        target.set_weights(source.get_weights())


class DrFactModel(keras.Model):
    """Stages are pure functions of fixed-size beams. A `Driver` searches between them."""

    def __init__(
        self,
        config: ModelConfig,
        encoder: Checkpoint,
        heads: Path | None = None,
        layers: Path | None = None,
    ) -> None:
        super().__init__()
        self.encoder = Transformer(encoder)
        self.heads = Heads(config, encoder.width, layers)
        self.built = True
        try:
            if heads:
                self.heads.load_weights(heads)
        except ValueError as error:
            raise DrFactError(
                f"{heads} does not hold the weights of {layers or 'these layers'}. "
                "Use the layers that the model was trained with, or train it again."
            ) from error

    def adopt(self, other: DrFactModel) -> None:
        """Take the weights of a model of the same preset, as far as they fit."""
        _copy_weights(other.encoder, self.encoder)
        self.heads.adopt(other.heads)

    def stage(self, name: str, hop: int = 0) -> Callable[..., Tensors]:
        """The stage `query`, `start` or `read_out`, or a hop's `aim` or `follow`."""
        if name in ("aim", "follow"):
            follow = [self.heads.start, *self.heads.follows][hop]
            return follow.aim if name == "aim" else follow.call
        return getattr(self.heads, name).call

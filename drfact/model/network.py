"""The Keras model: the question encoder, and a preset's stages on top of it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.framework import keras
from drfact.encoding.transformer import Transformer
from drfact.model import default_stages, paper_stages
from drfact.model.blocks import Tensors
from drfact.model.config import ModelConfig


class Heads(keras.Model):
    """Every stage after the encoder. No weight belongs to a fact or a concept."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        stages: Any = paper_stages if config.preset == "paper" else default_stages
        self.query = stages.Query(config, width)
        self.start = stages.Start(config, width)
        self.follows = [stages.Follow(config, width) for _ in range(1, config.hops)]
        self.read_out = stages.ReadOut(config, width)
        self.built = True


class DrFactModel(keras.Model):
    """Stages are pure functions of fixed-size beams. A `Driver` searches between them."""

    def __init__(self, config: ModelConfig, encoder: Checkpoint, heads: Path | None = None) -> None:
        super().__init__()
        self.encoder = Transformer(encoder)
        self.heads = Heads(config, encoder.width)
        self.built = True
        if heads:
            self.heads.load_weights(heads)

    def adopt(self, other: "DrFactModel") -> None:
        """Take the weights of a model of the same preset. Hops that it lacks stay as they are."""
        ours, theirs = (
            [m.encoder, m.heads.query, m.heads.start, m.heads.read_out, *m.heads.follows]
            for m in (self, other)
        )
        for stage, source in zip(ours, theirs, strict=False):
            stage.set_weights(source.get_weights())

    def stage(self, name: str, hop: int = 0) -> Callable[..., Tensors]:
        """The stage `encode`, `query`, `start` or `read_out`, or a hop's `aim` or `follow`."""
        if name in ("aim", "follow"):
            follow = self.heads.follows[hop - 1]
            return follow.aim if name == "aim" else follow.call
        return (self.encoder if name == "encode" else getattr(self.heads, name)).call

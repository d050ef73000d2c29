"""The weights of the `default` preset that come with the package. Its model card is beside them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from drfact.model.config import ModelConfig
from drfact.storage.files import file_digest

WEIGHTS_FOLDER = Path(__file__).parents[1] / "weights"
HEADS, SETTINGS = "heads.weights.h5", "settings.json"


@dataclass(frozen=True)
class Shipped:
    """The stages' weights, with the settings and the encoder that they were trained with."""

    heads: Path
    key: str
    config: ModelConfig
    width: int
    encoder_fingerprint: str


@cache
def shipped() -> Shipped:
    folder = WEIGHTS_FOLDER / "default"
    settings = json.loads((folder / SETTINGS).read_bytes())
    config, heads = ModelConfig(**settings["model"]), folder / HEADS
    return Shipped(
        heads, file_digest(heads), config, settings["width"], settings["encoder_fingerprint"]
    )

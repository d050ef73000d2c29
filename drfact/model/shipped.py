"""The weights of the `default` preset that come with the package. Its model card is beside them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from drfact.layers.config import ModelConfig
from drfact.model.weights import HEADS
from drfact.storage.files import file_digest

WEIGHTS_FOLDER = Path(__file__).parents[1] / "weights"
SETTINGS = "settings.json"


@dataclass(frozen=True)
class Shipped:
    """The heads' weights, with the settings and the encoder that they were trained with."""

    folder: Path
    key: str
    config: ModelConfig
    encoder_fingerprint: str


@cache
def shipped() -> Shipped:
    folder = WEIGHTS_FOLDER / "default"
    settings = json.loads((folder / SETTINGS).read_bytes())
    config = ModelConfig(**settings["model"])
    return Shipped(folder, file_digest(folder / HEADS), config, settings["encoder_fingerprint"])

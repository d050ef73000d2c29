"""A model's settings and weights on disk, or those of a preset that was never trained."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError
from drfact.files import digest
from drfact.index.arrays import load, save
from drfact.index.index import Index
from drfact.model.config import ModelConfig
from drfact.store import Draft, Stored

if TYPE_CHECKING:
    from drfact.model.network import DrFactModel

_HEADS = "heads.weights.h5"


@dataclass(frozen=True)
class SavedModel:
    """Opening one loads neither TensorFlow nor any weight.

    Attributes:
        key: names the heads' weights. It is empty for an untrained model, which has no `heads`.
        added_links: int64 (links, 2), hashes of the facts' texts, so they hold in any index.
    """

    config: ModelConfig
    checkpoint: Checkpoint
    encoder_key: str
    key: str = ""
    heads: Path | None = None
    added_links: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))

    @classmethod
    def untrained(cls, index: Index, config: ModelConfig) -> "SavedModel":
        return cls(config, index.checkpoint, index.encoder_fingerprint)

    @classmethod
    def open(cls, folder: str | Path, index: Index) -> "SavedModel":
        stored = Stored.open(folder, "model")
        settings, weights = stored.settings, stored.path("weights")
        if settings["fact_encoder_fingerprint"] != index.encoder_fingerprint:
            raise DrFactError(
                f"The model {folder} was trained over facts encoded by {settings['fact_encoder']} "
                f"({settings['fact_encoder_fingerprint']}), but the index {index.stored.folder} "
                f"was encoded by {index.checkpoint.name} ({index.encoder_fingerprint}). Rebuild "
                "the index with the model's encoder, or train a model on this index."
            )
        key = digest(stored.parts["weights"]["files"])
        return cls(
            ModelConfig(**settings["model"]),
            Checkpoint(weights / "encoder"),
            *(key, key, weights / _HEADS),
            load(weights, "added_links"),
        )

    def encoder(self) -> Encoder:
        return Encoder(self.checkpoint, self.encoder_key)

    def network(self) -> "DrFactModel":
        from drfact.model.network import DrFactModel

        return DrFactModel(self.config, self.checkpoint, self.heads)


def publish_model(
    draft: Draft,
    network: "DrFactModel",
    config: ModelConfig,
    index: Index,
    added_links: np.ndarray,
    training: dict[str, Any],
) -> None:
    """Publish a trained model. `training` records, and so names, the run that made it."""

    def write(folder: Path) -> None:
        shutil.rmtree(folder / "encoder", ignore_errors=True)
        network.encoder.save_to(folder / "encoder")
        network.heads.save_weights(folder / _HEADS)
        save(folder, added_links=added_links)

    draft.part("weights", training, write)
    settings = {
        "model": asdict(config),
        "fact_encoder": index.checkpoint.name,
        "fact_encoder_fingerprint": index.encoder_fingerprint,
        "training": training,
    }
    draft.publish(settings)

"""A model's settings and weights on disk, or those of a preset that was never trained."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from drfact.drafts import Draft
from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError
from drfact.files import as_utf8, digest, file_digest
from drfact.index.arrays import load, save
from drfact.index.index import Index
from drfact.model.config import ModelConfig
from drfact.model.layers import check_layers
from drfact.store import Stored

if TYPE_CHECKING:
    from drfact.model.network import DrFactModel

_HEADS = "heads.weights.h5"


def method_of(stored: Stored) -> str:
    return str(stored.settings.get("method", "drfact"))


def open_model(folder: str | Path, method: str) -> Stored:
    stored = Stored.open(folder, "model")
    if (found := method_of(stored)) != method:
        use = "pass it as --rerank" if found == "reranker" else f"use it with --method {found}"
        raise DrFactError(
            f"{folder}: expected a model made by `drfact train --method {method}`, found one made "
            f"with --method {found}. Choose another, or {use}."
        )
    return stored


@dataclass(frozen=True)
class SavedModel:
    """Opening one loads neither TensorFlow nor any weight.

    Attributes:
        key: names the heads' weights. It is empty for an untrained model, which has no `heads`.
        added_links: int64 (links, 2), hashes of the facts' texts, so they hold in any index.
        layers: the caller's file of layers that replace the preset's.
    """

    config: ModelConfig
    checkpoint: Checkpoint
    encoder_key: str
    key: str = ""
    heads: Path | None = None
    added_links: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    layers: Path | None = None

    @classmethod
    def untrained(
        cls, index: Index, config: ModelConfig, layers: str | Path | None = None
    ) -> "SavedModel":
        return cls(config, index.checkpoint, index.encoder_fingerprint, layers=check_layers(layers))

    @classmethod
    def open(
        cls,
        folder: str | Path,
        index: Index,
        method: str = "drfact",
        layers: str | Path | None = None,
    ) -> "SavedModel":
        stored = open_model(folder, method)
        settings, weights = stored.settings, stored.path("weights")
        if method != "reranker" and settings["fact_encoder_fingerprint"] != index.space:
            raise DrFactError(
                f"The model {folder} was trained over facts encoded by {settings['fact_encoder']} "
                f"({settings['fact_encoder_fingerprint']}), but the index {index.stored.folder} "
                f"was encoded by {index.checkpoint.name} ({index.space}). Rebuild "
                "the index with the model's encoder, or train a model on this index."
            )
        if bool(layers) != bool(own := settings.get("layers")):
            raise DrFactError(
                f"The model {folder} was trained with the layers of {own}. Pass it as --layers."
                if own
                else f"The model {folder} was trained with the usual layers. Leave out --layers."
            )
        key = digest(stored.parts["weights"]["files"])
        return cls(
            ModelConfig(**settings["model"]),
            Checkpoint(weights / "encoder"),
            *(key, key, weights / _HEADS),
            load(weights, "added_links"),
            check_layers(layers),
        )

    @property
    def layers_key(self) -> str | None:
        return file_digest(self.layers) if self.layers else None

    def encoder(self) -> Encoder:
        return Encoder(self.checkpoint, self.encoder_key)

    def network(self) -> "DrFactModel":
        from drfact.model.network import DrFactModel

        return DrFactModel(self.config, self.checkpoint, self.heads, self.layers)


def publish_model(
    draft: Draft,
    network: "DrFactModel",
    model: SavedModel,
    index: Index,
    training: dict[str, Any],
) -> None:
    """Publish `model` with the weights of `network`. `training` records and names the run."""

    def write(folder: Path) -> None:
        shutil.rmtree(folder / "encoder", ignore_errors=True)
        network.encoder.save_to(folder / "encoder")
        network.heads.save_weights(folder / _HEADS)
        save(folder, added_links=model.added_links)

    draft.part("weights", training, write)
    settings = {
        "method": model.config.method,
        "model": asdict(model.config),
        "layers": as_utf8(model.layers.name) if model.layers else None,
        "fact_encoder": index.checkpoint.name,
        "fact_encoder_fingerprint": index.space,
        "training": training,
    }
    draft.publish(settings)

"""A model's settings and weights: on disk, in the package, or those of an untrained preset."""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError
from drfact.index.arrays import load, save
from drfact.index.host import NO_LINKS
from drfact.index.index import Index
from drfact.layers.config import ModelConfig
from drfact.model.own_layers import check_layers
from drfact.model.shipped import Shipped, shipped
from drfact.model.weights import Weights, fitting, for_any_encoder, read_weights, write_weights
from drfact.storage.drafts import Draft
from drfact.storage.files import as_utf8, digest, file_digest
from drfact.storage.stored import Stored

if TYPE_CHECKING:
    from drfact.model.network import DrFactModel
    from drfact.reader.saved import ReaderWeights

UNTRAINED = "untrained"  # In place of a model's folder.


def means_untrained(model: str | Path | None) -> bool:
    """Whether a model's name asks for no learned weights. A folder of that name comes first."""
    return str(model) == UNTRAINED and not Path(UNTRAINED).exists()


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
        key: names the heads' weights. It is empty for an untrained model.
        heads: the folder that holds those, for a stored model.
        added_links: int64 (links, 2), hashes of the facts' texts, so they hold in any index.
        layers: the caller's file of layers that replace the preset's.
        shipped: the package's weights, for a model that has those in place of `heads`.
        whole: whether all of those fit the index's encoder.
        reader: the folder of the reader that was trained with it, if one was.
    """

    config: ModelConfig
    checkpoint: Checkpoint
    encoder_key: str
    key: str = ""
    heads: Path | None = None
    added_links: np.ndarray = field(default_factory=NO_LINKS.copy)
    layers: Path | None = None
    shipped: Shipped | None = None
    whole: bool = False
    reader: Path | None = None

    @classmethod
    def untrained(
        cls, index: Index, config: ModelConfig, layers: str | Path | None = None
    ) -> SavedModel:
        return cls(config, index.checkpoint, index.encoder_fingerprint, layers=check_layers(layers))

    @classmethod
    def of_package(cls, index: Index) -> SavedModel:
        """The `default` preset with the weights that come with the package."""
        weights = shipped()
        whole = index.space == weights.encoder_fingerprint
        model = cls.untrained(index, weights.config)
        return replace(model, key=digest(weights.key, whole), shipped=weights, whole=whole)

    @classmethod
    def open(
        cls,
        folder: str | Path,
        index: Index,
        method: str = "drfact",
        layers: str | Path | None = None,
    ) -> SavedModel:
        stored = open_model(folder, method)
        settings, weights = stored.settings, stored.path("weights")
        checkpoint = Checkpoint(weights / "encoder")
        if method != "reranker" and settings["fact_encoder_fingerprint"] != index.space:
            raise DrFactError(
                f"The model {folder} was trained over facts encoded by {settings['fact_encoder']} "
                f"({settings['fact_encoder_fingerprint']}; {checkpoint.settings}), but the index "
                f"{index.stored.folder} was encoded by {index.checkpoint.name} ({index.space}; "
                f"{index.checkpoint.settings}). Rebuild the index with the model's encoder, "
                "pooling and prefixes, or train a model on this index."
            )
        if bool(layers) != bool(own := settings.get("layers")):
            raise DrFactError(
                f"The model {folder} was trained with the layers of {own}. Pass it as --layers."
                if own
                else f"The model {folder} was trained with the usual layers. Leave out --layers."
            )
        files = stored.parts["weights"]["files"]
        encoder_files = {name: own for name, own in files.items() if name.startswith("encoder")}
        return cls(
            ModelConfig(**settings["model"]),
            checkpoint,
            *(digest(encoder_files), digest(files), weights),
            load(weights, "added_links"),
            check_layers(layers),
            reader=stored.path("reader") if "reader" in stored.parts else None,
        )

    @property
    def layers_key(self) -> str | None:
        return file_digest(self.layers) if self.layers else None

    def encoder(self) -> Encoder:
        return Encoder(self.checkpoint, self.encoder_key)

    @cached_property
    def weights(self) -> Weights:
        """The heads' weights. An untrained model has none."""
        if not self.shipped:
            return read_weights(self.heads) if self.heads else {}
        weights = read_weights(self.shipped.folder)
        return weights if self.whole else for_any_encoder(weights)

    def weights_for(self, shapes: Mapping[str, tuple[int, ...]]) -> Weights:
        """Select the weights for heads of these shapes. A trained model's must all fit."""
        weights = self.weights
        if self.heads and shapes != {name: array.shape for name, array in weights.items()}:
            raise DrFactError(
                f"{self.heads} does not hold the weights of {self.layers or 'these layers'}. "
                "Use the layers that the model was trained with, or train it again."
            )
        return fitting(weights, shapes)

    def network(self) -> DrFactModel:
        """Make the Keras model, with these weights."""
        from drfact.model.network import DrFactModel

        network = DrFactModel(self.config, self.checkpoint, self.layers)
        shapes = {name: tuple(w.shape) for name, w in network.head_variables().items()}
        network.adopt(self.weights_for(shapes))
        return network


def publish_model(
    draft: Draft,
    network: DrFactModel,
    model: SavedModel,
    index: Index,
    training: dict[str, Any],
    reader: ReaderWeights | None = None,
) -> None:
    """Publish `model` with the weights of `network`. `training` records and names the run."""

    def write(folder: Path) -> None:
        shutil.rmtree(folder / "encoder", ignore_errors=True)
        network.encoder.save_to(folder / "encoder")
        write_weights(folder, network.head_weights())
        save(folder, added_links=model.added_links)

    draft.part("weights", training, write)
    if reader:
        draft.part("reader", reader.key, reader.save)
    settings = {
        "method": model.config.method,
        "model": asdict(model.config),
        "layers": as_utf8(model.layers.name) if model.layers else None,
        "fact_encoder": index.checkpoint.name,
        "fact_encoder_fingerprint": index.space,
        "training": training,
    }
    draft.publish(settings)

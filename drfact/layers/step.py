"""What the layers for the model's steps have in common."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any, ClassVar, Self

from drfact.backends.keras import keras
from drfact.errors import DrFactError, choose
from drfact.layers.config import TO_TRAIN, ModelConfig

_SETTINGS = {field.name for field in fields(ModelConfig)}


class Step(keras.layers.Layer):
    """A layer that finds candidates in the index, and has a `scorer` that weighs them.

    Only the scorer has weights, and none of them belongs to a fact or a concept.

    Args:
        width: the length of the index's vectors.
        scorer: a layer to use in place of the preset's. docs/extending.md lists its inputs.
        **settings: `preset`, other fields of `ModelConfig`, and those of any Keras layer.
    """

    scorers: ClassVar[Mapping[str, type[Any]]]  # By preset.

    def __init__(self, width: int, scorer: Any = None, **settings: Any) -> None:
        own = {name: settings.pop(name) for name in _SETTINGS & {*settings}}
        super().__init__(**settings)
        preset = choose("preset", own.get("preset", "default"), self.scorers)
        if not isinstance(width, int) or width < 1:
            raise DrFactError(f"Expected width to be a whole number from 1; found {width!r}.")
        self.width, self.settings = width, replace(TO_TRAIN.get(preset, ModelConfig()), **own)
        self.scorer = scorer or self.scorers[preset](self.settings, width)
        self._has_own_scorer, self.built = scorer is not None, True

    def get_config(self) -> dict[str, Any]:
        scorer = keras.saving.serialize_keras_object(self.scorer) if self._has_own_scorer else None
        own = {"width": self.width, "scorer": scorer}
        return super().get_config() | asdict(self.settings) | own

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"scorer": keras.saving.deserialize_keras_object(config["scorer"])})

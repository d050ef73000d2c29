"""Find and read the files of a pretrained T5 or image encoder, on the Hub or in a folder."""

import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from drfact.encoding.checkpoint import WEIGHTS, from_hub
from drfact.errors import DrFactError
from drfact.storage.files import digest, file_digest

_FILES = {
    "t5": ("config.json", "tokenizer.json", WEIGHTS),
    "dinov2": ("config.json", "preprocessor_config.json", WEIGHTS),
}
_FLAGS = {"t5": "--reasoner or --t5", "dinov2": "--vision"}


@dataclass(frozen=True)
class Pretrained:
    """The files of a pretrained model, as transformers' `save_pretrained` writes them.

    Attributes:
        family: "t5" or "dinov2".
        key: a digest of the files' content, which identifies the model in caches and manifests.
    """

    folder: Path
    family: str
    key: str

    @classmethod
    def find(cls, name: str | Path, family: str) -> Pretrained:
        """Find a model by its folder or Hub id, downloading it if necessary.

        Raises:
            DrFactError: if a file is missing, or the model is not of this `family`.
        """
        files = _FILES[family]
        folder = Path(name) if Path(name).is_dir() else from_hub(str(name), _FLAGS[family], files)
        if missing := [file for file in files if not (folder / file).is_file()]:
            raise DrFactError(
                f"{name} lacks {', '.join(missing)}. Expected a {family} model as transformers' "
                "save_pretrained writes it."
            )
        found = cls(folder, family, digest([file_digest(folder / file) for file in files]))
        if (kind := found.config.get("model_type")) != family:
            raise DrFactError(f"Expected {name} to be a model of type {family}; found {kind!r}.")
        return found

    def read(self, file: str) -> dict[str, Any]:
        """Parse one of the model's JSON files, given its name."""
        try:
            content = json.loads((self.folder / file).read_bytes())
        except (ValueError, RecursionError) as error:
            raise DrFactError(f"{self.folder / file}: expected JSON ({error}).") from None
        if not isinstance(content, dict):
            raise DrFactError(f"{self.folder / file}: expected a JSON object.")
        return content

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of the model's config.json."""
        return self.read("config.json")

    def weights(self) -> dict[str, np.ndarray]:
        """Read the model's weights from the disk, by their stored names."""
        try:
            return safetensors.numpy.load((self.folder / WEIGHTS).read_bytes())
        except (KeyError, safetensors.SafetensorError) as error:
            raise DrFactError(
                f"{self.folder / WEIGHTS}: expected float32 or float16 weights ({error}). "
                "Download or save the model again."
            ) from None

    def copy_to(self, folder: Path) -> None:
        """Copy the files that are needed to run the model into an existing folder."""
        for file in _FILES[self.family]:
            shutil.copyfile(self.folder / file, folder / file)

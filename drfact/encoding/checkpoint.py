"""An encoder's files, in the layout of sentence-transformers, from the Hub or a folder."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.files import cache_folder, digest, file_digest, replacing, write_json
from drfact.store import MANIFEST, Stored

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet")
WEIGHTS = "model.safetensors"

# In seconds. Behind a mirror, people set a time-out of years, which Python's sockets refuse.
_LONGEST_WAIT = 24 * 3600
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
_REQUIRED = ("config.json", "tokenizer.json", WEIGHTS)
_OPTIONAL = (
    _POOLING,
    _PROMPTS,
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
)
# E5's model cards require these prefixes, but its files do not state them.
_E5_PROMPTS = {"query": "query: ", "document": "passage: "}


@dataclass(frozen=True)
class Checkpoint:
    """A folder with an encoder's configuration, tokeniser and weights."""

    folder: Path
    name: str = ""

    @classmethod
    def find(cls, name: str | Path) -> Checkpoint:
        """Take a folder, which may come from `drfact pretrain`, or else a model of the Hub."""
        folder = (
            Path(name)
            if Path(name).is_dir()
            else from_hub(str(name), "--encoder", _REQUIRED, _OPTIONAL)
        )
        if (folder / MANIFEST).exists() and not (folder / WEIGHTS).exists():
            folder = Stored.open(folder, "encoder").path("weights")
        checkpoint = cls(folder, str(name))
        checkpoint._check()
        return checkpoint

    def _read(self, file: str) -> Any:
        path = self.folder / file
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise DrFactError(f"{path}: expected JSON ({error}). Download it again.") from None

    def _check(self) -> None:
        if missing := [file for file in _REQUIRED if not (self.folder / file).is_file()]:
            raise DrFactError(
                f"The encoder {self.name} lacks {', '.join(missing)}. Save the model and its "
                "tokeniser to a folder with transformers' save_pretrained, and pass that folder."
            )
        if self.family not in FAMILIES:
            raise DrFactError(
                f"The encoder {self.name} is of type {self.family!r}. "
                f"Choose one of type {', '.join(FAMILIES)}."
            )
        modules = {module["type"].rpartition(".")[2] for module in self._read("modules.json")}
        extras = modules - {"Transformer", "Pooling", "Normalize"}
        extras |= {self.pooling} - {"mean", "cls"}
        extras |= {self.config.get("position_embedding_type", "absolute")} - {"absolute"}
        extras |= {self.activation} - {"gelu", "gelu_new", "relu"}
        if extras:
            raise DrFactError(
                f"The encoder {self.name} uses {', '.join(sorted(extras))}, which is not "
                "supported. Choose a plain BERT-family encoder with mean or CLS pooling."
            )

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(self._read("config.json"))

    @property
    def family(self) -> str:
        return str(self.config.get("model_type"))

    @property
    def width(self) -> int:
        return int(self.config.get("hidden_size") or self.config["dim"])

    @property
    def activation(self) -> str:
        return str(self.config.get("hidden_act") or self.config.get("activation"))

    @property
    def first_position(self) -> int:
        """The RoBERTa line numbers its positions from just after the padding id."""
        return 0 if self.family in ("bert", "distilbert") else self.config["pad_token_id"] + 1

    @property
    def max_tokens(self) -> int:
        limit = self.config["max_position_embeddings"] - self.first_position
        stated = self._read("sentence_bert_config.json").get("max_seq_length")
        stated = stated or self._read("tokenizer_config.json").get("model_max_length")
        return int(min(limit, stated or limit))

    @property
    def pooling(self) -> str:
        """The checkpoint's own pooling. A bare BERT states none and gets CLS, as in DPR."""
        stated = self._read(_POOLING)
        modes = [key.split("_")[2] for key, on in stated.items() if on is True and "_mode_" in key]
        return str(stated.get("pooling_mode") or "+".join(modes) or "cls")

    @property
    def prompts(self) -> dict[str, str]:
        """The prefixes that the encoder wants before a `query` and a `document`."""
        stated = self._read(_PROMPTS).get("prompts") or {}
        if not any(stated.values()) and self.name.startswith("intfloat/") and "e5-" in self.name:
            return _E5_PROMPTS
        document = stated.get("document") or stated.get("passage") or ""
        return {"query": stated.get("query") or "", "document": document}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two checkpoints that give the same vectors."""
        files = [file_digest(self.folder / file) for file in _REQUIRED]
        return digest(files, self.pooling, self.max_tokens, self.prompts)

    def packed(self, *, weights: bool = True) -> dict[str, bytes]:
        """The files by name, with the prefixes written out so that a copy needs no name."""
        wanted = (file for file in (*_REQUIRED, *_OPTIONAL) if weights or file != WEIGHTS)
        files = {f: (self.folder / f).read_bytes() for f in wanted if (self.folder / f).exists()}
        return files | {_PROMPTS: json.dumps({"prompts": self.prompts}).encode()}

    @classmethod
    def unpacked(cls, files: dict[str, bytes], fingerprint: str) -> Checkpoint:
        """In the cache, where several processes may do this at once."""
        _write(files, folder := cache_folder("received") / fingerprint)
        return cls(folder)

    def copy_to(self, folder: Path, *, weights: bool = True) -> None:
        _write(self.packed(weights=weights), folder)


def _write(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            with replacing(folder / name) as scratch:
                scratch.write_bytes(content)


def from_hub(
    name: str,
    flag: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    revision: str | None = None,
) -> Path:
    """The folder of a model's files. The first of `optional` shows that a cached copy is whole."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        # Another program may have cached only some files, and pooling would then be guessed wrong.
        fetched = cache_folder("encoders") / digest(name)
        needed = required if fetched.exists() else (*required, *optional[:1])
        cached = [hub.try_to_load_from_cache(name, file, revision=revision) for file in needed]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        # One request that is not retried, so that a machine with no network fails at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json", revision=revision), timeout=10)
        folder = hub.snapshot_download(
            name, revision=revision, allow_patterns=[*required, *optional]
        )
        write_json(fetched, name)
        return Path(folder)
    except Exception as error:
        raise DrFactError(
            f"The model {name} is not a folder, and the Hugging Face Hub did not supply it "
            f"({type(error).__name__}). Check the name, or download the model on another "
            f"machine and pass its folder: {flag} FOLDER."
        ) from error

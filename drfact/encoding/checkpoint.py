"""Find, check and copy the files of an encoder, from the Hugging Face Hub or from a folder.

The files are laid out as sentence-transformers saves them.
"""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from drfact.common.progress import log
from drfact.encoding.layout import (
    TRANSFORMER_FILES,
    sentence_transformers_files,
    stated_settings,
    unsupported,
)
from drfact.encoding.migration import unstated_settings
from drfact.encoding.settings import (
    MODULES_FILE,
    POOLING_FILE,
    POOLINGS,
    PROMPTS_FILE,
    SETTINGS_FILE,
    TOKENIZER_FILE,
    EncoderSettings,
    read_json,
    read_tokenizer,
)
from drfact.errors import DrFactError, choose
from drfact.storage.files import cache_folder, digest, file_digest, replacing, write_json
from drfact.storage.stored import MANIFEST, Stored, parts_folder
from drfact.text.lines import require_text

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FAMILIES = ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet")
WEIGHTS = "model.safetensors"

# The longest time-out for the Hub, in seconds. Behind a mirror, people set a time-out of years,
# which Python's sockets refuse.
_LONGEST_WAIT = 24 * 3600
_ADAPTER = "adapter_config.json"
_REQUIRED = ("config.json", "tokenizer.json", WEIGHTS)
_OPTIONAL = (
    *(POOLING_FILE, PROMPTS_FILE, MODULES_FILE, TOKENIZER_FILE, SETTINGS_FILE, _ADAPTER),
    *TRANSFORMER_FILES,
)
# Matches the encoders whose model cards ask for prefixes that their files do not state.
_WANTS_PREFIXES = re.compile(r"(?<![a-z0-9])(e5|bge(?!-m3))(?![a-z0-9])", re.IGNORECASE)


@dataclass(frozen=True)
class Checkpoint:
    """A folder with an encoder's configuration, tokeniser and weights.

    Use `find` for an encoder that a user names, since it checks the files. Call the class directly
    only for a folder that drfact itself stored or chose.

    Attributes:
        folder: the folder that holds the files.
        name: what the encoder is called in messages, such as its id on the Hub.
        resolved: the settings that `find` worked out. With None, they are read from the folder.
    """

    folder: Path
    name: str = ""
    resolved: EncoderSettings | None = None

    @classmethod
    def find(
        cls,
        name: str | Path,
        *,
        pooling: str | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
    ) -> Checkpoint:
        """Find an encoder, download it if need be, and check that it is supported.

        Args:
            name: a folder, which may come from `drfact pretrain`, or else a model's id on the Hub.
            pooling: "mean" or "cls", in place of the encoder's own.
            query_prefix: the text before a question, in place of the encoder's own. "" means none.
            passage_prefix: the text before a fact, in place of the encoder's own. "" means none.

        Raises:
            DrFactError: the encoder cannot be found, lacks a file, or is not supported.
        """
        given: dict[str, Any] = {}
        if pooling is not None:
            given["pooling"] = choose("pooling", pooling, POOLINGS)
        for key, prefix in (("query_prefix", query_prefix), ("passage_prefix", passage_prefix)):
            if prefix is not None:
                given[key] = _checked_prefix(key, prefix)
        warn = query_prefix is None and passage_prefix is None
        return cls._found(name, given, "mean", warn=warn)

    @classmethod
    def find_for_pairs(cls, name: str | Path) -> Checkpoint:
        """Find an encoder for a re-ranker, which reads pairs of texts.

        This works as `find` does, but an encoder that states no pooling gets CLS pooling, since
        that is the token which classifiers read.
        """
        return cls._found(name, {}, "cls", warn=False)

    @classmethod
    def _found(
        cls, name: str | Path, given: dict[str, Any], bare_pooling: str, *, warn: bool
    ) -> Checkpoint:
        """Locate and check an encoder, and apply the `given` settings over its own.

        `bare_pooling` is used if it states no pooling. `warn` allows a warning that it may need
        prefixes.
        """
        folder = (
            Path(name)
            if Path(name).is_dir()
            else from_hub(str(name), "--encoder", _REQUIRED, _OPTIONAL)
        )
        if (folder / MANIFEST).exists() and not (folder / WEIGHTS).exists():
            folder = Stored.open(folder, "encoder").path("weights")
        found = cls(folder, str(name))
        found._check_model()
        if (folder / SETTINGS_FILE).exists() or _is_in_store(folder):
            settings = found.settings
        else:
            settings = found._published_settings(bare_pooling, warn=warn)
        checkpoint = replace(found, resolved=replace(settings, **given))
        checkpoint._check_settings()
        return checkpoint

    def _published_settings(self, bare_pooling: str, *, warn: bool) -> EncoderSettings:
        """Read the settings that the encoder was published with, adding E5's unstated prefixes."""
        try:
            settings = stated_settings(
                self.folder, self.name, self.config, self._positions, self.width, bare_pooling
            )
        except (LookupError, TypeError, AttributeError) as error:
            raise DrFactError(
                f"The encoder {self.name}: expected settings as sentence-transformers writes "
                f"them, found others ({error!r}). Download or save the encoder again."
            ) from None
        if any(settings.prompts.values()):
            return settings
        if self.name.startswith("intfloat/") and "e5-" in self.name:
            return replace(settings, query_prefix="query: ", passage_prefix="passage: ")
        names = f"{Path(self.name).name} {Path(self.config.get('_name_or_path') or '').name}"
        prompts = read_json(self.folder / PROMPTS_FILE).get("prompts") or {}
        if warn and (_WANTS_PREFIXES.search(names) or any(prompts.values())):
            log.warning(
                "The encoder %s may need prefixes, but its files state none for a query or a "
                "passage. Pass those of its model card as --query-prefix and --passage-prefix, "
                "or --query-prefix '' for none.",
                self.name,
            )
        return settings

    def _check_model(self) -> None:
        if missing := [file for file in _REQUIRED if not (self.folder / file).is_file()]:
            if missing == [WEIGHTS] and (self.folder / f"{WEIGHTS}.index.json").exists():
                fix = "save it again with save_pretrained(max_shard_size='50GB')"
                raise unsupported(self.name, "sharded weights", f"one {WEIGHTS}", fix)
            raise DrFactError(
                f"The encoder {self.name} lacks {', '.join(missing)}. Save the model and its "
                "tokeniser to a folder with transformers' save_pretrained, and pass that folder."
            )
        if self.family not in FAMILIES:
            raise DrFactError(
                f"The encoder {self.name} is of type {self.family!r}. "
                f"Choose one of type {', '.join(FAMILIES)}."
            )
        if (self.folder / _ADAPTER).exists():
            fix = "merge the adapter into the weights and save those"
            raise unsupported(self.name, f"an adapter ({_ADAPTER})", "plain weights", fix)
        extras = {key for key in ("is_decoder", "quantization_config") if self.config.get(key)}
        extras |= {self.config.get("position_embedding_type", "absolute")} - {"absolute"}
        extras |= {self.activation} - {"gelu", "gelu_new", "relu"}
        if extras:
            raise unsupported(self.name, ", ".join(sorted(extras)), "a plain BERT-family encoder")

    def _check_settings(self) -> None:
        if self.pooling not in POOLINGS:
            fix = "replace its own with `drfact index --pooling`"
            raise unsupported(self.name, f"{self.pooling} pooling", " or ".join(POOLINGS), fix)
        for prefix in filter(None, self.prompts.values()):
            if len(self.tokenizer().encode(prefix)) >= self.max_tokens:
                raise DrFactError(
                    f"Expected a prefix that leaves room for text, found {prefix!r:.40}, which "
                    f"fills the {self.max_tokens} tokens that {self.name} reads. Shorten it."
                )

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of the transformer's `config.json`."""
        return dict(read_json(self.folder / "config.json"))

    @cached_property
    def settings(self) -> EncoderSettings:
        """The pooling, prefixes and other settings with which texts are encoded."""
        if self.resolved:
            return self.resolved
        if (self.folder / SETTINGS_FILE).exists():
            return EncoderSettings.read(self.folder)
        return unstated_settings(self.folder, self._positions)

    @property
    def family(self) -> str:
        """The transformer's `model_type`, such as "bert"."""
        return str(self.config.get("model_type"))

    @property
    def width(self) -> int:
        """The number of dimensions in a vector."""
        return int(self.config.get("hidden_size") or self.config["dim"])

    @property
    def activation(self) -> str:
        """The name of the transformer's activation function, such as "gelu"."""
        return str(self.config.get("hidden_act") or self.config.get("activation"))

    @property
    def first_position(self) -> int:
        """The position id of a text's first token.

        It is 0 for BERT and DistilBERT. RoBERTa and its relatives start just after the padding id.
        """
        return 0 if self.family in ("bert", "distilbert") else self.config["pad_token_id"] + 1

    @property
    def _positions(self) -> int:
        """The most tokens that the position embeddings allow."""
        return int(self.config["max_position_embeddings"] - self.first_position)

    @property
    def max_tokens(self) -> int:
        """The number of tokens at which a text is cut."""
        return self.settings.max_tokens

    @property
    def pooling(self) -> str:
        """How the states of a text's tokens become one vector: "mean" or "cls"."""
        return self.settings.pooling

    @property
    def prompts(self) -> dict[str, str]:
        """The prefixes that go before a text, under the keys "query" and "document"."""
        return self.settings.prompts

    def tokenizer(self) -> Tokenizer:
        """Load the tokeniser, which cuts a text at `max_tokens` and adds no prefix or padding."""
        tokenizer = read_tokenizer(self.folder)
        if self.settings.lower_case or self.settings.bert_normalizer:
            tokenizer.normalizer = self.settings.normalizer(tokenizer.normalizer)
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the files and settings. Checkpoints that share it give the same vectors."""
        files = [file_digest(self.folder / file) for file in _REQUIRED]
        return digest(files, *self.settings.identity)

    def packed(self, *, weights: bool = True) -> dict[str, bytes]:
        """Read the checkpoint into memory, with its settings written out so that it stands alone.

        Args:
            weights: whether to include the file of weights.

        Returns:
            The content of each file, by its path inside the folder.
        """
        wanted = (file for file in (*_REQUIRED, TOKENIZER_FILE) if weights or file != WEIGHTS)
        files = {f: (self.folder / f).read_bytes() for f in wanted if (self.folder / f).exists()}
        stated = sentence_transformers_files(self.settings, self.width) | {
            SETTINGS_FILE: asdict(self.settings)
        }
        return files | {file: json.dumps(content).encode() for file, content in stated.items()}

    @classmethod
    def unpacked(cls, files: dict[str, bytes], fingerprint: str) -> Checkpoint:
        """Write the files from `packed` to the cache, and open them as a checkpoint.

        Several processes may do this at once. `fingerprint` names the folder in the cache.
        """
        _write(files, folder := cache_folder("received") / fingerprint)
        return cls(folder)

    def copy_to(self, folder: Path, *, weights: bool = True) -> None:
        """Write the files from `packed` to `folder`, without the weights if `weights` is false."""
        _write(self.packed(weights=weights), folder)


def _checked_prefix(name: str, prefix: object) -> str:
    if not isinstance(prefix, str):
        raise DrFactError(f'{name}: expected text, found {prefix!r}. Pass "" for no prefix.')
    require_text(prefix, name)
    return prefix


def _is_in_store(folder: Path) -> bool:
    """Tell whether a folder is the copy inside an index, a pre-trained encoder or a model."""
    folder = folder.resolve()
    parts = {"index": folder, "encoder": folder, "model": folder.parent}
    return any(p.parent == parts_folder(p.parent.parent, kind) for kind, p in parts.items())


def _write(files: dict[str, bytes], folder: Path) -> None:
    """Write each file in one step, unless it is already there with the same content."""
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
    """Return the folder with a model's files, downloading them from the Hub if they are not cached.

    Args:
        name: the model's id on the Hugging Face Hub.
        flag: the command-line option that takes a folder instead, for the error message.
        required: the files that must be cached for the download to be skipped.
        optional: files to download too, if the model has them. A copy that another program cached
            counts as whole only if it has the first of these.
        revision: the commit to download, or None for the default branch.

    Raises:
        DrFactError: the files are not cached, and the Hub did not supply them.
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        # Another program may have cached only some files, and pooling would then be guessed wrong.
        download_marker = cache_folder("encoders") / digest(name)
        needed = required if download_marker.exists() else (*required, *optional[:1])
        cached = [hub.try_to_load_from_cache(name, file, revision=revision) for file in needed]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        # One request that is not retried, so that a machine with no network fails at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json", revision=revision), timeout=10)
        folder = hub.snapshot_download(
            name, revision=revision, allow_patterns=[*required, *optional]
        )
        write_json(download_marker, name)
        return Path(folder)
    except Exception as error:
        raise DrFactError(
            f"The model {name} is not a folder, and the Hugging Face Hub did not supply it "
            f"({type(error).__name__}). Check the name, or download the model on another "
            f"machine and pass its folder: {flag} FOLDER."
        ) from error

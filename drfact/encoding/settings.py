"""What decides an encoder's vectors, beside its weights and its vocabulary."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, normalizers

from drfact.errors import DrFactError

POOLINGS = ("mean", "cls")

SETTINGS_FILE = "drfact_encoder.json"
MODULES_FILE = "modules.json"
POOLING_FILE = "1_Pooling/config.json"
PROMPTS_FILE = "config_sentence_transformers.json"
TRANSFORMER_FILE = "sentence_bert_config.json"
TOKENIZER_FILE = "tokenizer_config.json"


@dataclass(frozen=True)
class EncoderSettings:
    """Every copy of an encoder states these in `SETTINGS_FILE`.

    Attributes:
        include_prompt: whether the prefix's tokens are pooled.
        lower_case: lower the text before the tokeniser's own normaliser reads it.
        bert_normalizer: arguments of a `BertNormalizer` that replaces the tokeniser's own.
    """

    pooling: str
    max_tokens: int
    query_prefix: str = ""
    passage_prefix: str = ""
    include_prompt: bool = True
    lower_case: bool = False
    bert_normalizer: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path) -> EncoderSettings:
        try:
            return cls(**read_json(folder / SETTINGS_FILE))
        except TypeError as error:
            raise DrFactError(
                f"{folder / SETTINGS_FILE}: expected the settings that this drfact writes, found "
                f"others ({error}). Upgrade drfact, or copy the encoder again."
            ) from None

    @property
    def prompts(self) -> dict[str, str]:
        return {"query": self.query_prefix, "document": self.passage_prefix}

    @property
    def skips_prefix(self) -> bool:
        return not self.include_prompt and any(self.prompts.values())

    @property
    def identity(self) -> list[Any]:
        """For a fingerprint. A setting that changes no vector adds nothing to it."""
        rare = {
            "skips_prefix": self.skips_prefix,
            "lower_case": self.lower_case,
            "bert_normalizer": self.bert_normalizer,
        }
        in_force = [{name: value} for name, value in rare.items() if value]
        return [self.pooling, self.max_tokens, self.prompts, *in_force]

    def normalizer(self, own: Any) -> Any:
        """What takes the place of a tokeniser's `own` normaliser, which may be None."""
        if self.bert_normalizer:
            own = normalizers.BertNormalizer(**self.bert_normalizer)
        if not self.lower_case:
            return own
        return normalizers.Sequence([normalizers.Lowercase(), *([] if own is None else [own])])

    def __str__(self) -> str:
        prefixes = f", prefixes {self.query_prefix!r} and {self.passage_prefix!r}"
        return (
            f"{self.pooling} pooling"
            + (prefixes if any(self.prompts.values()) else ", no prefixes")
            + (" that are not pooled" if self.skips_prefix else "")
            + (", text lower-cased" if self.lower_case else "")
            + (f", the normaliser of {TOKENIZER_FILE}" if self.bert_normalizer else "")
        )


def read_json(path: Path, kind: type = dict) -> Any:
    """A file's content, which is empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes()) if path.exists() else kind()
    except ValueError as error:
        raise DrFactError(f"{path}: expected JSON ({error}). Download it again.") from None
    if not isinstance(content, kind):
        raise DrFactError(
            f"{path}: expected a {kind.__name__}, found {content!r:.40}. Download it again."
        )
    return content


def read_tokenizer(folder: Path) -> Tokenizer:
    """As `tokenizer.json` has it, but with no padding."""
    content = (path := folder / "tokenizer.json").read_bytes()
    try:
        tokenizer = Tokenizer.from_buffer(content)
    except ValueError as error:
        raise DrFactError(f"{path}: expected a tokeniser ({error}). Download it again.") from None
    tokenizer.no_padding()
    return tokenizer

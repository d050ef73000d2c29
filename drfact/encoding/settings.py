"""Define the settings that decide an encoder's vectors, beside its weights and its vocabulary."""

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
    """How an encoder prepares a text, and pools its tokens into a vector.

    Every copy of an encoder that drfact writes states these in `SETTINGS_FILE`.

    Attributes:
        pooling: "mean" to average the states of the tokens, or "cls" to take the first.
        max_tokens: the number of tokens at which a text is cut.
        query_prefix: the text that goes before a question.
        passage_prefix: the text that goes before a fact.
        include_prompt: whether the prefix's tokens are pooled with the others.
        lower_case: whether the text is lower-cased before the tokeniser's normaliser reads it.
        bert_normalizer: the arguments of a `BertNormalizer` to replace the tokeniser's own
            normaliser, or None to keep that.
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
        """Read the settings from the `SETTINGS_FILE` in `folder`.

        Raises:
            DrFactError: the file does not hold the settings that this version writes.
        """
        try:
            return cls(**read_json(folder / SETTINGS_FILE))
        except TypeError as error:
            raise DrFactError(
                f"{folder / SETTINGS_FILE}: expected the settings that this drfact writes, found "
                f"others ({error}). Upgrade drfact, or copy the encoder again."
            ) from None

    @property
    def prompts(self) -> dict[str, str]:
        """The prefixes that go before a text, under the keys "query" and "document"."""
        return {"query": self.query_prefix, "document": self.passage_prefix}

    @property
    def skips_prefix(self) -> bool:
        """Whether there is a prefix whose tokens are left out of the pooling."""
        return not self.include_prompt and any(self.prompts.values())

    @property
    def identity(self) -> list[Any]:
        """The values that go into a fingerprint, leaving out settings that change no vector."""
        rare = {
            "skips_prefix": self.skips_prefix,
            "lower_case": self.lower_case,
            "bert_normalizer": self.bert_normalizer,
        }
        in_force = [{name: value} for name, value in rare.items() if value]
        return [self.pooling, self.max_tokens, self.prompts, *in_force]

    def normalizer(self, own: Any) -> Any:
        """Return the normaliser to use in place of a tokeniser's `own`. Either may be None."""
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
    """Read a JSON file that holds a `kind`, or return an empty one if there is no such file.

    Raises:
        DrFactError: the file is not JSON, or holds something of another type.
    """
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
    """Load the tokeniser in a folder's `tokenizer.json`, with its padding turned off."""
    content = (path := folder / "tokenizer.json").read_bytes()
    try:
        tokenizer = Tokenizer.from_buffer(content)
    except ValueError as error:
        raise DrFactError(f"{path}: expected a tokeniser ({error}). Download it again.") from None
    tokenizer.no_padding()
    return tokenizer

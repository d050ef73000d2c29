"""Translate between `EncoderSettings` and the configuration files of sentence-transformers."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers

from drfact.encoding.settings import (
    MODULES_FILE,
    POOLING_FILE,
    PROMPTS_FILE,
    TOKENIZER_FILE,
    TRANSFORMER_FILE,
    EncoderSettings,
    read_json,
    read_tokenizer,
)
from drfact.errors import DrFactError

# The possible names of the transformer module's settings, of which the first that exists is used.
# Early releases of sentence-transformers named the file after the model's family.
TRANSFORMER_FILES = (
    TRANSFORMER_FILE,
    *(f"sentence_{family}_config.json" for family in ("roberta", "distilbert", "xlm-roberta")),
)

_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLING_MODES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# The transformer module's options. The known ones are either applied or change no vector, and
# the fixed ones must have the value shown. Any other option is refused if it is set.
_KNOWN_OPTIONS = ("max_seq_length", "do_lower_case", "unpad_inputs", "trust_remote_code", "backend")
_FIXED_OPTIONS = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
}
_TOKENIZER_ARGUMENTS = ("tokenizer_args", "processor_kwargs")
_ARGUMENTS = (*_TOKENIZER_ARGUMENTS, "model_args", "model_kwargs", "config_args", "config_kwargs")
_KNOWN_ARGUMENTS = {
    *("model_max_length", "do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    *("dtype", "torch_dtype", "attn_implementation", "add_pooling_layer", "trust_remote_code"),
}
# A text that shows whether two normalisers behave alike. It has all that they differ on: capitals,
# accents, Chinese, control characters and ligatures.
_PROBE = " Kelp CAFÉ café 海藻 a\x00b\tc  ﬁn ИЙ "


def unsupported(name: str, what: str, expected: str, fix: str = "") -> DrFactError:
    """Make the error for an encoder that uses something which drfact does not support.

    Args:
        name: the encoder's name.
        what: what the encoder uses.
        expected: what is supported in its place.
        fix: a remedy other than choosing another encoder, if there is one.
    """
    return DrFactError(
        f"The encoder {name} uses {what}, which is not supported: expected {expected}. "
        f"Choose another encoder{f', or {fix}' if fix else ''}."
    )


def stated_settings(
    folder: Path, name: str, config: dict[str, Any], positions: int, width: int, bare_pooling: str
) -> EncoderSettings:
    """Read the settings that a model's makers gave it from its sentence-transformers files.

    Args:
        folder: the folder with the model's files.
        name: the model's name, for error messages.
        config: the content of its `config.json`.
        positions: the most tokens that its position embeddings allow.
        width: the number of dimensions in its vectors.
        bare_pooling: the pooling to use if the files state none.

    Raises:
        DrFactError: the files ask for something that drfact would otherwise have to ignore.
    """
    model, modules = read_json(folder / PROMPTS_FILE), _modules(folder, name)
    found = (read_json(folder / file) for file in TRANSFORMER_FILES)
    options: dict[str, Any] = next(filter(None, found), {})
    if model.get("model_type") == "CrossEncoder":  # Only its transformer is taken.
        model, options = {}, {key: options[key] for key in _KNOWN_OPTIONS if key in options}
    _check_options(name, options)
    if (kept := model.get("truncate_dim") or width) < width:
        fix = f"remove it from {PROMPTS_FILE} to use whole vectors"
        raise unsupported(name, f"truncate_dim {kept}", f"all {width} dimensions", fix)

    tokenizer_config = read_json(folder / TOKENIZER_FILE)
    if limit := options.get("max_seq_length"):
        tokenizer_config["model_max_length"] = limit
    for key in _TOKENIZER_ARGUMENTS:
        tokenizer_config |= options.get(key) or {}
    path = folder / (f"{modules['Pooling']}/config.json" if "Pooling" in modules else POOLING_FILE)
    if "Pooling" in modules and not path.is_file():
        raise DrFactError(
            f"The encoder {name}: expected {path}, which {MODULES_FILE} names, found no such file. "
            "Download the whole model, and pass its folder."
        )
    pooling = read_json(path)
    if (config.get("architectures") or [""])[0].endswith("ForCausalLM"):
        bare_pooling = "lasttoken"
    settings = EncoderSettings(
        _pooling_mode(pooling) if pooling else bare_pooling,
        int(min(positions, tokenizer_config.get("model_max_length") or positions)),
        *_prefixes(folder, model),
        include_prompt=bool(pooling.get("include_prompt", True)),
        lower_case=bool(options.get("do_lower_case")),
    )
    tokenizer = read_tokenizer(folder)
    kind = tokenizer_config.get("tokenizer_class") or config.get("tokenizer_class")
    kind = str(kind or config["model_type"]).lower().removesuffix("fast").removesuffix("tokenizer")
    _check_tokenizer(name, tokenizer, kind, tokenizer_config)
    return _with_casing(settings, tokenizer, kind, tokenizer_config)


def _modules(folder: Path, name: str) -> dict[str, str]:
    """Check the modules that `modules.json` lists, and return the subfolder of each by its kind."""
    listed = read_json(folder / MODULES_FILE, list)
    kinds = [
        kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind
        for kind in (module["type"] for module in listed)
    ]
    expected = f"the modules {', '.join(_MODULES)}, in that order"
    if tuple(kinds) != _MODULES[: len(kinds)]:
        extras = [kind for kind in kinds if kind not in _MODULES]
        raise unsupported(name, ", ".join(extras or kinds), expected)
    paths = {kind: module.get("path", "") for kind, module in zip(kinds, listed, strict=True)}
    if Path(inner := paths.get("Transformer", "")) != Path():
        fix = "load it with sentence-transformers and save it again"
        raise unsupported(name, f"a transformer in {inner}", "one in its own folder", fix)
    return paths


def _check_options(name: str, options: dict[str, Any]) -> None:
    for key, value in options.items():
        if key in _ARGUMENTS:
            value = {k: v for k, v in (value or {}).items() if k not in _KNOWN_ARGUMENTS}
        if value and key not in _KNOWN_OPTIONS and value != _FIXED_OPTIONS.get(key):
            expected = (
                repr(_FIXED_OPTIONS[key])
                if key in _FIXED_OPTIONS
                else f"none in {TRANSFORMER_FILE}"
            )
            raise unsupported(name, f"{key} {value!r}", expected)


def _pooling_mode(pooling: dict[str, Any]) -> str:
    """Name the pooling that a pooling module's settings choose, joining several with "+"."""
    modes = pooling.get("pooling_mode") or [
        m for key, m in _POOLING_MODES.items() if pooling.get(key)
    ]
    mode = modes if isinstance(modes, str) else "+".join(modes) or "mean"
    # The vectors of these two poolings differ only in length.
    return "mean" if mode == "mean_sqrt_len_tokens" else mode


def _prefixes(folder: Path, model: dict[str, Any]) -> tuple[str, str]:
    """Read the prefixes for a query and a passage. With neither, both get the default prompt."""
    prompts = {"query": "", "document": ""} | (model.get("prompts") or {})
    if (default := model.get("default_prompt_name")) is not None and default not in prompts:
        raise DrFactError(
            f"{folder / PROMPTS_FILE}: expected default_prompt_name to be one of "
            f"{', '.join(prompts)}, found {default!r}. Correct it, or remove it."
        )
    query = prompts["query"] or ""
    passage = prompts["document"] or prompts.get("passage") or prompts.get("corpus") or ""
    both = prompts[default] or "" if default else ""
    return (query, passage) if query or passage else (both, both)


def _check_tokenizer(name: str, tokenizer: Tokenizer, kind: str, stated: dict[str, Any]) -> None:
    side = stated.get("truncation_side") or (tokenizer.truncation or {}).get("direction", "right")
    if side != "right":
        raise unsupported(name, f"truncation_side {side!r}", "'right'")
    splitter, spaced = tokenizer.pre_tokenizer, bool(stated.get("add_prefix_space"))
    by_bytes = kind == "roberta" and isinstance(splitter, pre_tokenizers.ByteLevel)
    if by_bytes and splitter.add_prefix_space != spaced:
        expected = f"{not spaced}, as in tokenizer.json"
        fix = "load it with transformers and save it again"
        raise unsupported(name, f"add_prefix_space {spaced}", expected, fix)


def _with_casing(
    settings: EncoderSettings, tokenizer: Tokenizer, kind: str, stated: dict[str, Any]
) -> EncoderSettings:
    """Add the stated casing to the settings, changing the tokeniser's own normaliser the least."""
    if kind in ("bert", "distilbert", "mpnet") and isinstance(tokenizer.model, models.WordPiece):
        # For these, transformers makes the normaliser anew, whatever tokenizer.json says.
        arguments = {
            "lowercase": bool(stated.get("do_lower_case", True)),
            "strip_accents": stated.get("strip_accents"),
            "handle_chinese_chars": bool(stated.get("tokenize_chinese_chars", True)),
        }
        settings = replace(settings, bert_normalizer=arguments)

    def normalised(candidate: EncoderSettings) -> str:
        normalizer = candidate.normalizer(tokenizer.normalizer)
        return _PROBE if normalizer is None else normalizer.normalize_str(_PROBE)

    candidates = (
        replace(settings, lower_case=lower_case, bert_normalizer=bert_normalizer)
        for bert_normalizer in (None, settings.bert_normalizer)
        for lower_case in (False, settings.lower_case)
    )
    return next(c for c in candidates if normalised(c) == normalised(settings))


def sentence_transformers_files(settings: EncoderSettings, width: int) -> dict[str, Any]:
    """Make the configuration files from which sentence-transformers would read these settings.

    Args:
        settings: the settings to state.
        width: the number of dimensions in the encoder's vectors.

    Returns:
        The JSON content of each file, by its path inside the encoder's folder.
    """
    paths = ("", "1_Pooling", "2_Normalize")
    transformer = {"max_seq_length": settings.max_tokens, "do_lower_case": settings.lower_case}
    if normalizer := settings.bert_normalizer:
        arguments = {
            "do_lower_case": normalizer["lowercase"],
            "strip_accents": normalizer["strip_accents"],
            "tokenize_chinese_chars": normalizer["handle_chinese_chars"],
        }
    return {
        MODULES_FILE: [
            {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for n, (kind, path) in enumerate(zip(_MODULES, paths, strict=True))
        ],
        POOLING_FILE: {
            "word_embedding_dimension": width,
            "pooling_mode_cls_token": settings.pooling == "cls",
            "pooling_mode_mean_tokens": settings.pooling == "mean",
            "include_prompt": settings.include_prompt,
        },
        PROMPTS_FILE: {"prompts": settings.prompts},
        TRANSFORMER_FILE: transformer | ({"tokenizer_args": arguments} if normalizer else {}),
    }

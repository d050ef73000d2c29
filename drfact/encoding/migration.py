"""Work out the settings of an encoder that was stored without drfact's own file of settings."""

from pathlib import Path

from drfact.encoding.settings import (
    POOLING_FILE,
    PROMPTS_FILE,
    TOKENIZER_FILE,
    TRANSFORMER_FILE,
    EncoderSettings,
    read_json,
)


def unstated_settings(folder: Path, positions: int) -> EncoderSettings:
    """Infer the settings with which such a stored encoder made its vectors.

    These rules must never change, or new vectors would not match the stored ones. Pooling is CLS
    unless the files state another. Casing, `include_prompt` and `default_prompt_name` are ignored.

    Args:
        folder: the folder with the encoder's files.
        positions: the most tokens that its position embeddings allow.
    """
    pooling = read_json(folder / POOLING_FILE)
    modes = [key.split("_")[2] for key, on in pooling.items() if on is True and "_mode_" in key]
    limit = read_json(folder / TRANSFORMER_FILE).get("max_seq_length")
    limit = limit or read_json(folder / TOKENIZER_FILE).get("model_max_length")
    prompts = read_json(folder / PROMPTS_FILE).get("prompts") or {}
    return EncoderSettings(
        str(pooling.get("pooling_mode") or "+".join(modes) or "cls"),
        int(min(positions, limit or positions)),
        prompts.get("query") or "",
        prompts.get("document") or prompts.get("passage") or "",
    )

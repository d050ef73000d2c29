"""Training from Python. Input is checked before TensorFlow is loaded."""

import tomllib
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from drfact.engine import Engine
from drfact.errors import DrFactError, choose
from drfact.index.index import Index
from drfact.model.config import PRESETS, ModelConfig
from drfact.model.saved import SavedModel
from drfact.store import check_writable
from drfact.training.cloze import cloze_examples
from drfact.training.config import PRETRAIN, PRETRAIN_SETTINGS, TRAIN_PRESETS, TrainConfig
from drfact.training.data import Paths, load_examples


def _listed(paths: str | Path | Paths) -> Paths:
    return [paths] if isinstance(paths, str | Path) else paths


def _merged(path: str | Path | None, flags: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """The settings of a TOML file, overridden by `flags`."""
    try:
        stated = tomllib.loads(Path(path).read_text(encoding="utf-8-sig")) if path else {}
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise DrFactError(
            f"{path}: expected UTF-8 TOML, with lines such as `epochs = 3` ({error})."
        ) from None
    stated = {
        choose(f"a setting in {path}", k.replace("-", "_"), known): v for k, v in stated.items()
    }
    return stated | {choose("a setting", name, known): value for name, value in flags.items()}


def train_model(
    index: str | Path,
    data: str | Path | Paths,
    out: str | Path,
    *,
    exclude: str | Path | Paths = (),
    init: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> dict[str, float]:
    """Train, or go on from the checkpoint of the same call. Return the validation figures.

    Args:
        data: files of questions with answers. With none, it learns from the corpus alone.
        exclude: files of questions that must not be learned, such as a test set.
        init: a trained model to start from, such as one that learned from the corpus alone.
        config: a TOML file of settings.
        settings: fields of `ModelConfig` and `TrainConfig`, which override the file's.
    """
    check_writable(Path(out), "model")
    own = [field.name for field in fields(ModelConfig)]
    settings = _merged(config, settings, own + [field.name for field in fields(TrainConfig)])
    opened = Index(index)
    start = SavedModel.open(init, opened) if init else None
    preset = str(settings.get("preset", start.config.preset if start else opened.preset))
    model = start.config if start else PRESETS[choose("preset", preset, PRESETS)]
    model = replace(model, **{k: v for k, v in settings.items() if k in own})
    if start and (model.preset, model.hidden) != (start.config.preset, start.config.hidden):
        raise DrFactError(f"The model {init} fixes preset and hidden. Leave those settings out.")
    run = replace(TRAIN_PRESETS[preset], **{k: v for k, v in settings.items() if k not in own})
    if data:
        examples, held_out = load_examples(opened, _listed(data), _listed(exclude), run.validation)
    else:
        run = replace(run, epochs=settings.get("epochs", 1))
        examples, held_out = cloze_examples(opened, run)

    from drfact.training.answering import train_answering

    figures = train_answering(opened, examples, held_out, Path(out), model, run, start)
    Engine(opened, out).warm()
    return figures


def pretrain_encoder(
    index: str | Path,
    data: str | Path | Paths,
    out: str | Path,
    *,
    exclude: str | Path | Paths = (),
    config: str | Path | None = None,
    **settings: Any,
) -> dict[str, float]:
    """Fit the index's encoder to the questions, and write it to `out` for `build_index`.

    The arguments are those of `train_model`, less `init`. Only `PRETRAIN_SETTINGS` apply.
    """
    run, opened = replace(PRETRAIN, **_merged(config, settings, PRETRAIN_SETTINGS)), Index(index)
    check_writable(Path(out), "encoder")
    labelled, held_out = load_examples(opened, _listed(data), _listed(exclude), run.validation)

    from drfact.training.biencoder import train_biencoder

    return train_biencoder(opened, labelled, held_out, Path(out), run)

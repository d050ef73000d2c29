"""Training from Python. Input is checked before TensorFlow is loaded."""

import gc
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from drfact.baselines.controls import COUNTS
from drfact.baselines.drkit import require_mention_vectors
from drfact.baselines.methods import open_method
from drfact.baselines.reranker import Reranker
from drfact.common.settings import merged
from drfact.encoding.checkpoint import Checkpoint
from drfact.engine import Engine
from drfact.errors import DrFactError, choose
from drfact.evaluation.questions import Question
from drfact.index.index import Index
from drfact.layers.config import TO_TRAIN, ModelConfig
from drfact.model.config import BASELINES, TRAINED_METHODS
from drfact.model.saved import SavedModel, means_untrained, method_of, publish_model
from drfact.reader.saved import ReaderWeights
from drfact.storage.drafts import Draft, check_writable, drafting
from drfact.storage.files import write_json
from drfact.storage.stored import Stored
from drfact.training.cloze import cloze_examples
from drfact.training.config import (
    METHOD_TRAINING,
    PRETRAIN,
    PRETRAIN_SETTINGS,
    READER_SETTINGS,
    TRAIN_PRESETS,
    TrainConfig,
)
from drfact.training.data import Example, Paths, load_examples, load_questions, split
from drfact.training.lessons import lessons_of


def _listed(paths: str | Path | Paths) -> Paths:
    return [paths] if isinstance(paths, str | Path) else paths


def train_model(
    index: str | Path,
    data: str | Path | Paths,
    out: str | Path,
    *,
    method: str | None = None,
    exclude: str | Path | Paths = (),
    init: str | Path | None = None,
    layers: str | Path | None = None,
    base: str | Path | None = None,
    encoder: str | Path | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> dict[str, float]:
    """Train, or go on from the checkpoint of the same call. Return the validation figures.

    Args:
        data: files of questions with answers. With none, it learns from the corpus alone.
        method: one of `TRAINED_METHODS`. The default is that of `init`, or else "drfact".
        exclude: files of questions that must not be learned, such as a test set.
        init: a trained model to start from, or "untrained". Without it, the `default` preset and
            the reader start from the weights that come with the package.
        layers: a Python file whose `Follow` or `ReadOut` replaces the preset's. It is run.
        base: for a re-ranker, the model whose answers it learns from. Else the index's default.
        encoder: for a re-ranker, a Hub id or a folder to start from. Else the index's encoder.
        config: a TOML file of settings.
        settings: fields of `ModelConfig` and `TrainConfig`, which override the file's.
    """
    check_writable(out := Path(out), "model")
    opened = Index(index)
    stored = Stored.open(init, "model") if init and not means_untrained(init) else None
    method = choose(
        "method", method or (method_of(stored) if stored else "drfact"), TRAINED_METHODS
    )
    given = {"init": init, "layers": layers, "base": base, "encoder": encoder, "data": data}
    _check_options(method, given)
    if method == "reader":
        run = replace(METHOD_TRAINING[method], **merged(config, settings, READER_SETTINGS))
        return _train_reader(
            opened, load_questions(_listed(data), _listed(exclude)), out, init, run
        )
    known = [field.name for kind in (ModelConfig, TrainConfig) for field in fields(kind)]
    settings = merged(config, settings, known)
    first = None
    if stored:
        own = layers if stored.settings.get("layers") else None
        first = SavedModel.open(stored.folder, opened, method, own)
    model, run = _configured(method, opened, first, settings)
    start = SavedModel.untrained(opened, model, layers)
    if not init and model.preset == "default":
        first = SavedModel.of_package(opened)
    if method == "drkit":
        require_mention_vectors(opened)
    if encoder or (first and method == "reranker"):
        checkpoint = first.checkpoint if first else Checkpoint.find_for_pairs(str(encoder))
        start = replace(start, checkpoint=checkpoint, encoder_key=checkpoint.fingerprint)
    teacher = open_method(opened, model=base) if method == "reranker" else None
    if data:
        examples, held_out = load_examples(opened, _listed(data), _listed(exclude), run.validation)
    else:
        run = replace(run, epochs=settings.get("epochs", 1))
        examples, held_out = cloze_examples(opened, run)

    with drafting(out, "model") as draft:
        if method == "frequency":
            return _count_answers(opened, examples + held_out, draft)

        from drfact.backends.keras import ON_TENSORFLOW
        from drfact.training import answering
        from drfact.training.run import Run

        job = Run(opened, examples, held_out, draft, start, run, first)
        if teacher:
            from drfact.training import reranking

            figures = reranking.train_reranker(job, teacher)
        elif method == "no-facts":
            from drfact.training import no_facts

            figures = no_facts.train_no_facts(job)
        else:
            figures = answering.train_answering(job)
    del job  # The export needs the memory that the network and its optimiser held.
    gc.collect()
    if teacher:
        Reranker(teacher, out, candidates=1).warm()
    elif ON_TENSORFLOW:  # Only TensorFlow exports.
        open_method(opened, model=out, layers=layers).warm()
    return figures


def _train_reader(
    index: Index, questions: list[Question], out: Path, init: str | Path | None, config: TrainConfig
) -> dict[str, float]:
    """The new model searches as `init` does, and has a reader of its own."""
    engine = Engine(index, init, reader=True)
    start = ReaderWeights.untrained() if means_untrained(init) else engine.reader.weights
    lessons = lessons_of(engine, questions)
    lessons, held_out = split(lessons, [lesson.text for lesson in lessons], config.validation)
    if not any(lesson.answers for lesson in lessons):
        raise DrFactError(
            "No question is left for the reader to learn from. Each needs an answer as the "
            "documents spell it, must not compare two things, and must not be held out."
        )
    with drafting(out, "model") as draft:
        from drfact.training.reading import trained_reader

        with trained_reader(start, lessons, held_out, config, out) as (reader, figures):
            run = config.identity(engine.model.key, reader.key) | {"validated": figures}
            publish_model(draft, engine.model.network(), engine.model, index, run, reader)
    Engine(index, out).warm()
    return figures


def _check_options(method: str, given: dict[str, Any]) -> None:
    barred = {"layers": method != "drfact", "init": method == "frequency"}
    barred |= dict.fromkeys(("base", "encoder"), method != "reranker")
    for name, wrong in barred.items():
        if wrong and given[name]:
            raise DrFactError(f"--method {method} has no use for --{name}. Leave it out.")
    if given["init"] and given["encoder"]:
        raise DrFactError("The model of --init brings its encoder. Leave out --encoder.")
    if method in ("frequency", "reader", "reranker") and not given["data"]:
        raise DrFactError(f"--method {method} learns from questions with answers. Pass --data.")


def _configured(
    method: str, index: Index, init: SavedModel | None, settings: dict[str, Any]
) -> tuple[ModelConfig, TrainConfig]:
    if method == "drfact":
        preset = str(settings.get("preset", init.config.preset if init else index.preset))
        model, run = TO_TRAIN[choose("preset", preset, TO_TRAIN)], TRAIN_PRESETS[preset]
    else:
        model, run = BASELINES.get(method, ModelConfig()), METHOD_TRAINING[method]
        for name in ("preset",) if method == "drkit" else ("preset", "hops"):
            if name in settings:
                raise DrFactError(f"--method {method} has no use for --{name}. Leave it out.")
    own = {field.name for field in fields(ModelConfig)}
    model = replace(init.config if init else model, **{k: settings[k] for k in own & {*settings}})
    for name in ("preset", "hidden", "soft_match"):
        if init and getattr(model, name) != getattr(init.config, name):
            raise DrFactError(f"The model of --init fixes {name}. Leave that setting out.")
    return model, replace(run, **{k: settings[k] for k in settings.keys() - own})


def _count_answers(index: Index, examples: list[Example], draft: Draft) -> dict[str, float]:
    counts = Counter(index.mentions.names[c] for example in examples for c in example.concepts)
    draft.part("counts", counts, lambda folder: write_json(folder / COUNTS, counts))
    draft.publish({"method": "frequency"})
    return {}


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

    The arguments are as for `train_model`. Only `PRETRAIN_SETTINGS` apply.
    """
    run, opened = replace(PRETRAIN, **merged(config, settings, PRETRAIN_SETTINGS)), Index(index)
    check_writable(Path(out), "encoder")
    labelled, held_out = load_examples(opened, _listed(data), _listed(exclude), run.validation)

    from drfact.training.biencoder import train_biencoder

    return train_biencoder(opened, labelled, held_out, Path(out), run)

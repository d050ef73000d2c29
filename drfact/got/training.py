"""Train the reasoner's two stages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drfact.common.progress import log
from drfact.common.settings import merged
from drfact.errors import DrFactError
from drfact.got.config import DEFAULT_T5, DEFAULT_VISION, ReasonerConfig, ReasonerTraining
from drfact.got.pretrained import Pretrained
from drfact.got.problems import Problem
from drfact.got.prompts import Prompt
from drfact.got.reasoner import Reasoner, report_cuts
from drfact.got.saved import WEIGHTS, SavedReasoner
from drfact.storage.drafts import check_writable, drafting
from drfact.storage.files import digest, file_digest
from drfact.training.batching import batches

_ALIKE = 0.9  # Two questions count as the same if they share this fraction of their words.


def unseen(problems: Sequence[Problem], held_out: Sequence[str]) -> list[Problem]:
    """Return the problems whose questions do not repeat a held-out question.

    Two questions count as the same if they share at least 90% of the distinct words that either
    has, ignoring case.

    Args:
        problems: the problems to filter.
        held_out: the texts of the questions that must not be learned.
    """
    from scipy import sparse

    texts, words = [*(problem.question for problem in problems), *held_out], dict[str, int]()
    rows = [
        {words.setdefault(w, len(words)) for w in re.findall(r"\w+", t.casefold())} for t in texts
    ]
    sizes = np.array([len(row) for row in rows])
    columns = np.array([word for row in rows for word in row], int)
    table = sparse.csr_array((np.ones(len(columns)), columns, np.cumsum([0, *sizes])))
    repeated, count = set(), len(problems)
    for first in range(0, count, 1024):
        shared = (table[first : min(first + 1024, count)] @ table[count:].T).tocoo()
        union_sizes = sizes[first + shared.row] + sizes[count + shared.col] - shared.data
        repeated.update((first + shared.row[shared.data >= _ALIKE * union_sizes]).tolist())
    log.info("Of %d problems, %d repeat a held-out one.", count, len(repeated))
    return [problem for row, problem in enumerate(problems) if row not in repeated]


def train(
    problems: Sequence[Problem],
    out: str | Path,
    *,
    t5: str | Path = DEFAULT_T5,
    vision: str | Path = DEFAULT_VISION,
    config: str | Path | None = None,
    **settings: Any,
) -> dict[str, int]:
    """Train a reasoner, or resume from the checkpoint of an identical call.

    The first stage learns from the problems that have a rationale, and the second from all of them.

    Args:
        problems: the problems to learn from, each with its right answer.
        out: the folder to write the reasoner to.
        t5: the Hub id or folder of the T5 to start from.
        vision: the Hub id or folder of a DINOv2. It is used only if a problem has an image.
        config: a TOML file of settings.
        **settings: fields of `ReasonerConfig` and `ReasonerTraining`, which override the file's.

    Returns:
        The number of training steps, as `answer_steps` and, if any problem has a rationale,
        `rationale_steps`.

    Raises:
        DrFactError: if there are no problems, one lacks its answer, a setting is invalid, or `out`
            holds something other than a reasoner.
    """
    check_writable(out := Path(out), "reasoner")
    config_names = [field.name for field in fields(ReasonerConfig)]
    settings = merged(
        config, settings, [*config_names, *(f.name for f in fields(ReasonerTraining))]
    )
    shape = ReasonerConfig(
        **{name: settings.pop(name) for name in config_names if name in settings}
    )
    run = ReasonerTraining(**settings)
    if not problems or any(problem.answer is None for problem in problems):
        raise DrFactError("Expected some problems to learn from, each with its right answer.")
    images = sorted({problem.image for problem in problems if problem.image})
    model = SavedReasoner(
        shape, Pretrained.find(t5, "t5"), Pretrained.find(vision, "dinov2") if images else None
    )
    if model.images:
        for image in images:
            model.images.pixels(image)  # Report an unreadable image before training starts.
    content = [repr(replace(problem, image=None)) for problem in problems]
    image_keys = {image: file_digest(image) for image in images}
    pictured = [(row, image_keys[p.image]) for row, p in enumerate(problems) if p.image]
    inputs = digest(content, pictured, model.t5.key, asdict(shape))
    identity = asdict(replace(run, checkpoint_seconds=0)) | {"inputs": inputs}
    identity["vision"] = model.vision and model.vision.key

    with drafting(out, "reasoner") as draft:
        for name, pretrained in (("t5", model.t5), ("vision", model.vision)):
            if pretrained:
                draft.part(name, pretrained.key, pretrained.copy_to)
        steps, explained = {}, [problem for problem in problems if problem.rationale]
        for stage, chosen in (("rationale", explained), ("answer", problems)):
            if chosen:
                plan = _plan_batches(stage, chosen, run)
                write = partial(_fit, stage, plan, model, run, out, identity | {"stage": stage})
                file = draft.part(stage, identity, write) / WEIGHTS
                key = digest(draft.files(stage))
                model = replace(model, learned={**model.learned, stage: (file, key)})
                steps[f"{stage}_steps"] = len(plan)
        keys = {"t5": model.t5.key, "vision": identity["vision"]}
        draft.publish({"model": asdict(shape), "training": identity, **keys})
    Reasoner(out).ask(problems[0])  # Export now, so that the first question need not wait.
    return steps


def _plan_batches(
    stage: str, problems: Sequence[Problem], run: ReasonerTraining
) -> list[list[Problem]]:
    """Return the batch for each step, which depends on neither the graph nor retrieved facts."""
    generator = np.random.default_rng(run.seed)
    lengths = [len(p.question + p.context + "".join(p.options)) for p in problems]
    size = min(run.batch_size, len(problems))
    steps = getattr(run, f"{stage}_steps") or run.epochs * -(-len(problems) // size)
    plan: list[np.ndarray] = []
    while len(plan) < steps:
        plan += batches(lengths, size, generator)
    return [[problems[row] for row in rows] for rows in plan[:steps]]


def _prompt_lookup(
    stage: str, problems: list[Problem], model: SavedReasoner, gold: bool
) -> Callable[[Problem], Prompt]:
    """Prepare a stage's prompts, and return a function that looks up a problem's prompt.

    The answer stage reads the given rationales if `gold`, and otherwise the first stage's own.
    """
    rationales = None
    if stage == "answer":
        rationales = (
            [p.rationale for p in problems] if gold else Reasoner(model).rationales(problems)
        )
    prompts = model.prompter.prompts(problems, rationales)
    report_cuts(prompts)
    by_identity = dict(zip(map(id, problems), prompts, strict=True))
    return lambda problem: by_identity[id(problem)]


def _fit(
    stage: str,
    plan: list[list[Problem]],
    model: SavedReasoner,
    run: ReasonerTraining,
    out: Path,
    identity: dict[str, Any],
    folder: Path,
) -> None:
    """Train one stage, with checkpoints in `out`, and save its weights in `folder`."""
    from drfact.got.losses import task
    from drfact.training.loop import fit

    used = list({id(problem): problem for batch in plan for problem in batch}.values())
    prompt = _prompt_lookup(stage, used, model, run.gold_rationales)
    network, learning = task(stage, [list(map(prompt, batch)) for batch in plan], model, run)
    with fit(learning, run.checkpoint_seconds, out, identity):
        network.save_to(folder / WEIGHTS)

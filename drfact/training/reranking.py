"""Train the re-ranker to tell a right answer from the wrong ones that a method ranks near it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from drfact.backends.keras import Tensor
from drfact.backends.tensorflow import tf
from drfact.baselines.reranker import Option, PairScorer
from drfact.common.progress import log, progress
from drfact.errors import DrFactError
from drfact.evaluation.metrics import DEPTH
from drfact.layers.tensors import masked_cross_entropy
from drfact.method import Method
from drfact.storage.files import digest
from drfact.training.data import Example
from drfact.training.run import Figures, Run, summary

_CHUNK = 256
_CHECKED_QUESTIONS, _CHECKED_DEPTH = 400, 50


@dataclass(frozen=True)
class Choice:
    """A question's options, of which some are `right` and some are not."""

    options: list[Option]
    right: np.ndarray


def find_choices(base: Method, examples: Sequence[Example], depth: int) -> list[Choice]:
    choices, names = [], base.index.mentions.names
    for first in progress(range(0, len(examples), _CHUNK), "candidates", "blocks"):
        block = examples[first : first + _CHUNK]
        for example, result in zip(
            block, base.rank_concepts([e.text for e in block], depth, None), strict=True
        ):
            wanted = {names[concept] for concept in example.concepts}
            right = np.array([answer.concept in wanted for answer in result.answers])
            if right.any() and not right.all():
                options = [(example.text, a, rank) for rank, a in enumerate(result.answers, 1)]
                choices.append(Choice(options, right))
    return choices


def train_reranker(run: Run, base: Method) -> Figures:
    config = run.config
    taught = find_choices(base, run.examples, DEPTH)
    checked = find_choices(base, run.held_out, _CHECKED_DEPTH)
    checked = checked[:: max(1, round(len(checked) / _CHECKED_QUESTIONS))]
    if not taught:
        raise DrFactError(
            f"For no question are a right and a wrong answer among the first {DEPTH}. "
            "Use questions about this index's facts."
        )
    log.info("%d questions have a right answer among their first %d.", len(taught), DEPTH)
    scorer = PairScorer(run.start, run.encoder, run.encode, run.run_heads)

    def drawn(row: int, epoch: int) -> list[Option]:
        """A right option, then wrong ones, which are likelier the higher they stand."""
        generator, choice = np.random.default_rng([config.seed, epoch, row]), taught[row]
        keys = (
            generator.exponential(size=len(choice.right))
            * np.arange(1, len(choice.right) + 1) ** 0.5
        )
        order = np.argsort(keys)
        wrong = np.resize(order[~choice.right[order]], config.negatives)
        return [choice.options[at] for at in (order[choice.right[order]][0], *wrong)]

    def losses(rows: np.ndarray, epoch: int) -> dict[str, Tensor]:
        logits = scorer([option for row in rows for option in drawn(row, epoch)])["logits"]
        right = np.zeros((len(rows), 1 + config.negatives), np.float32)
        right[:, 0] = 1
        return {
            "choice": masked_cross_entropy(
                tf.reshape(logits, right.shape), np.ones_like(right), right
            )
        }

    def validate() -> Figures:
        logits = [scorer(choice.options)["logits"].numpy() for choice in checked]
        return _mixed(logits, [choice.right for choice in checked]) if checked else {}

    def finish(figures: Figures) -> None:
        run.network.heads.mix.assign([figures.get(k, 1.0) for k in ("own", "rank")])

    seen = digest([[answer.concept for _, answer, _ in choice.options] for choice in taught])
    lengths = [len(choice.options[0][0]) // 32 for choice in taught]
    return run.fit(lengths, losses, validate, inputs=seen, finish=finish)


def _mixed(logits: list[np.ndarray], right: list[np.ndarray]) -> Figures:
    """The likeliest weights of the logit (`own`) and of the old `rank`, with what they score."""
    columns = [np.stack([row, -np.log(np.arange(1, len(row) + 1))], axis=1) for row in logits]

    def loss(mix: np.ndarray) -> float:
        chances = (special.log_softmax(c @ mix)[r] for c, r in zip(columns, right, strict=True))
        return float(np.sum((mix - 1) ** 2) - sum(map(np.logaddexp.reduce, chances)))

    def figures(mix: Sequence[float]) -> Figures:
        orders = (np.argsort(-c @ mix, kind="stable") for c in columns)
        return summary(
            [(np.flatnonzero(r[o]) + 1).tolist() for r, o in zip(right, orders, strict=True)]
        )

    mix = optimize.minimize(loss, np.ones(2), bounds=[(0, None)] * 2).x.tolist()
    others = {"mrr_before": figures([0, 1])["mrr"], "mrr_alone": figures([1, 0])["mrr"]}
    return {"mrr": figures(mix)["mrr"], **others, "own": mix[0], "rank": mix[1]}

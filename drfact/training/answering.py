"""Train DrFact to answer questions."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np

from drfact.encoding.framework import keras
from drfact.encoding.transformer import Tensor
from drfact.errors import DrFactError
from drfact.evaluation.metrics import DEPTH, METRICS, score
from drfact.index.index import Index
from drfact.model.config import ModelConfig
from drfact.model.driver import Driver, Trace, mask_of
from drfact.model.explain import ranking
from drfact.model.presets import DRIVERS
from drfact.model.questions import Prepared, prepare
from drfact.model.saved import SavedModel, publish_model
from drfact.model.tensorflow_backend import TensorFlowBackend
from drfact.store import drafting
from drfact.training.cloze import make_cloze
from drfact.training.config import TrainConfig
from drfact.training.data import Example, batches
from drfact.training.evidence import Evidence, find_evidence, missing_links
from drfact.training.loop import Task, fit
from drfact.training.losses import cross_entropy, targets


@dataclass(frozen=True)
class Item:
    """An example as the losses read it."""

    question: Prepared
    concepts: tuple[int, ...]
    evidence: Evidence | None = None


def answer_loss(trace: Trace, batch: Sequence[Item]) -> Tensor:
    concepts = trace.pairs.concepts
    right = targets(concepts, [item.concepts for item in batch])
    return cross_entropy(trace.scores, mask_of(concepts), right)


def losses(driver: Driver, batch: Sequence[Item], evidence_weight: float) -> dict[str, Tensor]:
    """CE(A, A*), and the mean over hops of CE(F, F*)."""
    trace = driver.run([item.question for item in batch], driver.config.hops)
    found = {"answer": answer_loss(trace, batch)}
    if evidence := [item.evidence for item in batch if item.evidence]:
        by_hop = [
            cross_entropy(
                beam.candidate_weights,
                mask_of(beam.candidates),
                targets(beam.candidates, [chains.steps[hop] for chains in evidence]),
            )
            for hop, beam in enumerate(trace.beams)
        ]
        found["evidence"] = evidence_weight * sum(by_hop) / len(by_hop)
    return found


def validate(driver: Driver, items: Sequence[Item], size: int) -> dict[str, float]:
    if not items:
        return {}
    scores = {}
    for rows in batches([len(i.question.tokens) for i in items], size, np.random.default_rng(0)):
        trace = driver.run([items[row].question for row in rows], driver.config.hops)
        for place, row in enumerate(rows):
            ranked = trace.pairs.concepts[place, ranking(trace, place, DEPTH)].tolist()
            rank_of = {concept: rank for rank, concept in enumerate(ranked, 1)}
            scores[row] = score([rank_of.get(concept) for concept in items[row].concepts])
    means = dict(zip(METRICS, 100 * np.mean(list(scores.values()), axis=0), strict=True))
    return {name: float(means[name]) for name in ("hit@1", "hit@10", "hit@50", "mrr")}


def train_answering(
    index: Index,
    labelled: list[Example],
    held_out: list[Example],
    out: Path,
    model_config: ModelConfig,
    config: TrainConfig,
) -> dict[str, float]:
    """Learn from cloze questions and then from labelled ones, and publish the model at `out`."""
    generator = np.random.default_rng(config.seed)
    cloze = make_cloze(index, config.cloze_questions, generator)
    if not labelled:
        aside = min(int(config.validation * len(cloze)), 1000)
        held_out, cloze = cloze[:aside], cloze[aside:]
    if not cloze and not (labelled and config.epochs):
        raise DrFactError(
            "There is nothing to learn from. Pass --data and at least one epoch, or ask for cloze "
            "questions from a corpus whose facts share concepts."
        )
    examples = [astuple(example) for example in labelled + held_out]
    run = config.identity(index.stored.parts, asdict(model_config), examples)

    with drafting(out, "model") as draft:
        keras.utils.set_random_seed(config.seed)
        start = SavedModel.untrained(index, model_config)
        encoder, network = start.encoder(), start.network()

        def items(examples: list[Example], with_evidence: bool = False) -> list[Item]:
            questions = [prepare(e.text, index, encoder, e.hidden) for e in examples]
            evidence: Sequence[Evidence | None] = [None] * len(examples)
            if with_evidence:
                evidence = find_evidence(index, encoder, examples, questions, model_config.hops)
            return list(map(Item, questions, [e.concepts for e in examples], evidence))

        def epoch(source: list[Item]) -> list[list[Item]]:
            lengths = [len(item.question.tokens) for item in source]
            return [
                [source[r] for r in rows] for rows in batches(lengths, config.batch_size, generator)
            ]

        taught = items(labelled, bool(config.evidence_weight or config.add_links))
        checked, added = items(held_out), start.added_links
        if config.add_links and taught:
            added = missing_links(index, [item.evidence for item in taught if item.evidence])
        backend = TensorFlowBackend(network, index.followers)
        driver = DRIVERS[model_config.preset](index, model_config, backend, added)
        task = Task(
            groups=[
                (network.encoder.trainable_variables, config.encoder_learning_rate),
                (network.heads.trainable_variables, config.learning_rate),
            ],
            epochs=[epoch(s) for s in [items(cloze), *[taught] * config.epochs] if s],
            losses=lambda batch: losses(driver, batch, config.evidence_weight),
            validate=lambda: validate(driver, checked, config.batch_size),
        )
        with fit(task, config, out, run) as figures:
            publish_model(draft, network, model_config, index, added, run | {"validated": figures})
    return figures

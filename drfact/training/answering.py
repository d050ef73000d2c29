"""Train DrFact to answer questions."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path

import numpy as np

from drfact.encoding.framework import keras
from drfact.evaluation.metrics import DEPTH, METRICS, score
from drfact.index.index import Index
from drfact.model.config import ModelConfig
from drfact.model.driver import Driver
from drfact.model.explain import ranking
from drfact.model.presets import DRIVERS
from drfact.model.questions import Prepared, prepare
from drfact.model.saved import SavedModel, publish_model
from drfact.model.tensorflow_backend import TensorFlowBackend
from drfact.store import drafting
from drfact.training.config import TrainConfig
from drfact.training.data import Example, batches
from drfact.training.evidence import find_evidence, missing_links
from drfact.training.loop import Task, fit
from drfact.training.losses import Item, losses


def validate(
    driver: Driver, items: Sequence[tuple[Prepared, tuple[int, ...]]], size: int
) -> dict[str, float]:
    if not items:
        return {}
    scores = {}
    for rows in batches([len(q.tokens) for q, _ in items], size, np.random.default_rng(0)):
        trace = driver.run([items[row][0] for row in rows], driver.config.hops)
        for place, row in enumerate(rows):
            ranked = trace.pairs.concepts[place, ranking(trace, place, DEPTH)].tolist()
            rank_of = {concept: rank for rank, concept in enumerate(ranked, 1)}
            scores[row] = score([rank_of.get(concept) for concept in items[row][1]])
    means = dict(zip(METRICS, 100 * np.mean(list(scores.values()), axis=0), strict=True))
    return {name: float(means[name]) for name in ("hit@1", "hit@10", "hit@50", "mrr")}


def train_answering(
    index: Index,
    examples: list[Example],
    held_out: list[Example],
    out: Path,
    model_config: ModelConfig,
    config: TrainConfig,
    init: SavedModel | None,
) -> dict[str, float]:
    """Learn from `examples`, starting from `init` if given, and publish the model at `out`."""
    inputs = [astuple(example) for example in examples + held_out]
    run = config.identity(index.stored.parts, asdict(model_config), inputs, init and init.key)
    with drafting(out, "model") as draft:
        keras.utils.set_random_seed(config.seed)
        start = SavedModel.untrained(index, model_config)
        encoder, network = start.encoder(), start.network()
        if init:
            network.adopt(init.network())
        questions = [prepare(e.text, index, encoder, e.hidden) for e in examples]
        evidence = find_evidence(index, encoder, examples, questions, model_config.hops)
        items = list(map(Item, questions, [example.concepts for example in examples], evidence))
        checked = [(prepare(e.text, index, encoder, e.hidden), e.concepts) for e in held_out]
        added = missing_links(index, evidence) if config.add_links else start.added_links
        backend = TensorFlowBackend(network, index.followers)
        driver = DRIVERS[model_config.preset](index, model_config, backend, added)

        generator = np.random.default_rng(config.seed)
        lengths = [len(question.tokens) for question in questions]
        task = Task(
            groups=[
                (network.encoder.trainable_variables, config.encoder_learning_rate),
                (network.heads.trainable_variables, config.learning_rate),
            ],
            epochs=[batches(lengths, config.batch_size, generator) for _ in range(config.epochs)],
            losses=lambda rows: losses(driver, [items[row] for row in rows], config),
            validate=lambda: validate(driver, checked, config.batch_size),
        )
        with fit(task, config, out, run) as figures:
            publish_model(draft, network, model_config, index, added, run | {"validated": figures})
    return figures

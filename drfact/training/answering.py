"""Train DrFact, or DrKIT, to answer questions."""

from dataclasses import replace

import numpy as np

from drfact.backends.device import has_gpu
from drfact.baselines.drkit import DrKITBaseline
from drfact.engine import Engine
from drfact.evaluation.metrics import DEPTH
from drfact.index.device import on_device
from drfact.model.driver import Driver
from drfact.model.explain import ranking
from drfact.model.questions import Prepared
from drfact.training.composed import compose
from drfact.training.evidence import Evidence, find_evidence, missing_links
from drfact.training.losses import Item, losses
from drfact.training.run import Figures, Run

_DRIVERS: dict[str, type[Driver]] = {**Engine.drivers, **DrKITBaseline.drivers}


def train_answering(run: Run) -> Figures:
    index, config, model = run.index, run.config, run.start.config
    count = round(config.composed * len(run.examples))
    examples = run.examples + compose(index, count, model.hops, np.random.default_rng(config.seed))
    questions = run.prepared(examples)
    if config.evidence_weight or config.search_weight or config.add_links:
        evidence = find_evidence(index, run.encoder, examples, questions, model.hops)
    else:
        evidence = [Evidence([], np.zeros((0, 2), np.int32))] * len(examples)
    if config.add_links:
        run.start = replace(run.start, added_links=missing_links(index, evidence))
    items = list(
        map(Item, questions, [example.concepts for example in examples], evidence, strict=True)
    )
    view = on_device(index) if has_gpu() else index
    driver = _DRIVERS[model.preset](view, model, run.backend, run.start.added_links)

    def rank(batch: list[Prepared]) -> list[np.ndarray]:
        trace = driver.run(batch, model.hops)
        return [trace.pairs.concepts[row, ranking(trace, row, DEPTH)] for row in range(len(batch))]

    return run.fit(
        [len(question.tokens) for question in questions],
        lambda rows, _: losses(driver, [items[row] for row in rows], config),
        run.validator(rank),
    )

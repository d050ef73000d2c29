"""Train DrFact, or DrKIT, to answer questions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from drfact.backends.device import has_gpu
from drfact.backends.keras import ON_TENSORFLOW
from drfact.backends.onnx_runtime import Arrays
from drfact.backends.primitives import compiled_whole
from drfact.evaluation.metrics import DEPTH
from drfact.index.host import Host
from drfact.layers.fact_index import FactIndex
from drfact.layers.questions import Prepared, token_batch
from drfact.runtime.budget import batch_size, device_host
from drfact.training.composed import compose
from drfact.training.evidence import HITS, Evidence, find_evidence, missing_links
from drfact.training.losses import Answering, Item, answer_mentions, training_batch
from drfact.training.run import Figures, Run

# The most tokens that go through the encoder at once. A token's activations take most of a
# megabyte, so a batch with more is done in parts, whose gradients are added.
_TOKENS_ON_CPU, _TOKENS_ON_GPU = 6144, 16_384


def train_answering(run: Run) -> Figures:
    """Find evidence for the run's questions, fit the model to them, and publish it."""
    config, on_device = run.config, has_gpu() or not ON_TENSORFLOW
    make_host = device_host if on_device else Host
    items = _items(run, on_device)
    if config.add_links:
        links = missing_links(run.index, [item.evidence for item in items])
        run.start = replace(run.start, added_links=links)
    host = make_host(run.index, run.start.added_links)
    task = Answering(run.network, FactIndex.holding(host.arrays, host), config)
    xla = on_device and not host.offers
    most = config.batch_size
    if on_device:
        most = min(most, batch_size(run.start.config, host.arrays, task.index.longest, most))

    def parts(rows: np.ndarray, _epoch: int) -> list[Arrays]:
        longest = max(len(items[row].question.tokens) for row in rows)
        size = min(most, max(1, (_TOKENS_ON_GPU if on_device else _TOKENS_ON_CPU) // longest))
        groups = np.array_split(rows, -(-len(rows) // size))
        return [training_batch([items[row] for row in own], padded=on_device) for own in groups]

    ranked = compiled_whole(task.ranked, task.weights, xla=xla)

    def rank(questions: list[Prepared]) -> list[np.ndarray]:
        groups = (questions[first : first + most] for first in range(0, len(questions), most))
        found = (np.asarray(ranked(token_batch(own, padded=on_device))) for own in groups)
        return [row[row >= 0][:DEPTH] for rows in found for row in rows]

    lengths = [len(item.question.tokens) for item in items]
    return run.fit(lengths, task.call, run.validator(rank), network=task, parts=parts, xla=xla)


def _items(run: Run, on_device: bool) -> list[Item]:
    """Add composed questions to the run's own, and find the evidence for each."""
    index, config, model = run.index, run.config, run.start.config
    count = round(config.composed * len(run.examples))
    examples = run.examples + compose(index, count, model.hops, np.random.default_rng(config.seed))
    questions = run.prepared(examples)
    if not (config.evidence_weight or config.search_weight or config.add_links):
        none = Evidence([], np.zeros((0, 2), np.int32))
        return [Item(q, e.concepts, none, ()) for q, e in zip(questions, examples, strict=True)]
    search = _search_on_device(run) if on_device else None
    evidence = find_evidence(index, run.encoder, examples, questions, model.hops, search)
    first = partial(answer_mentions, index) if model.preset == "drkit" else lambda facts, _: facts
    return [
        Item(question, example.concepts, own, first(own.steps[0], example.concepts))
        for question, example, own in zip(questions, examples, evidence, strict=True)
    ]


def _search_on_device(run: Run) -> Callable[[np.ndarray], np.ndarray]:
    host = device_host(run.index, run.start.added_links)
    names = ("fact_vectors", "fact_vectors_scales", "originals", "allowed")
    index = FactIndex.holding({name: run.index.model_arrays[name] for name in names}, host)
    search = compiled_whole(
        lambda vectors: index.call(vectors, HITS), index.weights, xla=not host.offers
    )
    size = batch_size(run.start.config, run.index.model_arrays, {}, len(run.examples))

    def in_batches(vectors: np.ndarray) -> np.ndarray:
        padded = np.resize(vectors, (-(-len(vectors) // size), size, vectors.shape[1]))
        return np.concatenate([np.asarray(search(batch)) for batch in padded])[: len(vectors)]

    return in_batches

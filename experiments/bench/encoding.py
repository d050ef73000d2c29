"""Encoding a corpus, and a training step, beside sentence-transformers."""

from functools import partial

import numpy as np
import peer
import torch
from corpora import real_texts, resized
from measure import Setup, in_turns

from drfact.backends.keras import ops
from drfact.encoding.encoder import Encoder
from drfact.index.codes import Vectors, codes_of
from drfact.index.host import Host
from drfact.index.index import Index
from drfact.layers.fact_index import FactIndex
from drfact.layers.questions import prepare, token_batch
from drfact.model.saved import SavedModel
from drfact.training.batching import batches
from drfact.training.config import TrainConfig
from drfact.training.data import load_examples
from drfact.training.evidence import find_evidence
from drfact.training.losses import Answering, Item, training_batch
from drfact.training.tensorflow_optimiser import TensorFlowOptimiser

FACTS = 4096
STEPS = 16


def encoding(setup: Setup) -> dict:
    """Facts a second, and the cosine of the vectors that we store with the peer's."""
    checkpoint, texts = Index(setup.index(setup.sizes[0])).checkpoint, real_texts(setup.corpus)
    encoder, model, found = Encoder(checkpoint), peer.load_encoder(checkpoint.folder), {}

    def ours(texts: list[str]) -> None:
        found["ours"] = codes_of(encoder.vectors(encoder.tokenise(texts, "document")))

    def theirs(texts: list[str], size: int) -> None:
        found["peer"] = model.encode(texts, batch_size=size, normalize_embeddings=True)

    systems = {"ours": ours} | {size: partial(theirs, size=size) for size in (32, 128)}
    in_turns(systems, [texts[:200]])
    times = in_turns(systems, [resized(texts, FACTS)])
    cosines = (Vectors(found["ours"])[:] * found["peer"]).sum(axis=1)
    best = {"ours": times.pop("ours")[0], "peer": min(map(min, times.values()))}
    return {
        "ms_a_fact": {name: 1000 * took / FACTS for name, took in best.items()},
        "cosine": {"mean": cosines.mean(), "least": cosines.min()},
    }


def training(setup: Setup) -> dict:
    """Forward, backward and AdamW. The peer gets the quicker of float32 and bfloat16."""
    index, config = Index(setup.index(setup.sizes[-2])), TrainConfig()
    saved = SavedModel.open(setup.model, index)
    examples, _ = load_examples(index, setup.train, setup.dev, config.validation)
    examples = examples[:: len(examples) // (STEPS * config.batch_size)]
    encoder, network = saved.encoder(), saved.network()
    questions = [prepare(example.text, index, encoder) for example in examples]
    evidence = find_evidence(index, encoder, examples, questions, saved.config.hops)
    labelled = zip(questions, examples, evidence, strict=True)
    items = [Item(q, example.concepts, own, own.steps[0]) for q, example, own in labelled]
    network.encoder.use_mixed_precision(config.mixed_precision)
    host = Host(index, saved.added_links)
    task = Answering(network, FactIndex.holding(host.arrays, host), config)

    def encoder_loss(batch: dict) -> dict:
        found = network.encoder.call(batch["tokens"], batch["attend"], batch["picks"])
        return {"any": ops.mean(found["vector"])}

    groups = [(part.trainable_variables, 1e-5) for part in (network.encoder, network.heads)]
    whole = TensorFlowOptimiser(groups, 100, task.call, task)
    bare = TensorFlowOptimiser(groups[:1], 100, encoder_loss, network.encoder)
    model = peer.load_encoder(saved.checkpoint.folder)
    model[0].auto_model.embeddings.requires_grad_(False)  # As ours are.
    adam = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-5, fused=True)

    def ours(rows: np.ndarray) -> None:
        float(whole.step([training_batch([items[row] for row in rows])])[1])

    def our_encoder(rows: np.ndarray) -> None:
        float(bare.step([token_batch([questions[row] for row in rows])])[1])

    def theirs(rows: np.ndarray, half: bool) -> None:
        tokens = model.tokenizer(
            [examples[r].text for r in rows], padding=True, return_tensors="pt"
        )
        with torch.autocast("cpu", torch.bfloat16, enabled=half):
            loss = model(dict(tokens))["sentence_embedding"].float().mean()
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()

    systems = {"ours": ours, "peer_on_our_runtime": our_encoder}
    systems |= {kind: partial(theirs, half=kind == "bfloat16") for kind in ("float32", "bfloat16")}
    plan = batches([len(q.tokens) for q in questions], config.batch_size, np.random.default_rng(0))
    in_turns(systems, plan, STEPS)  # Kernels are made for each new length, which an epoch repeats.
    means = {name: 1000 * times.mean() for name, times in in_turns(systems, plan, 4).items()}
    return {"step_ms": means | {"peer": min(means["float32"], means["bfloat16"])}}

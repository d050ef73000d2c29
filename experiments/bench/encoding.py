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
from drfact.index.index import Index
from drfact.model.presets import DefaultDriver
from drfact.layers.questions import prepare
from drfact.model.saved import SavedModel
from drfact.model.tensorflow_backend import TensorFlowBackend
from drfact.training.batching import batches
from drfact.training.config import TrainConfig
from drfact.training.data import load_examples
from drfact.training.evidence import find_evidence
from drfact.training.losses import Item, losses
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
    items = list(
        map(Item, questions, [example.concepts for example in examples], evidence, strict=True)
    )
    backend = TensorFlowBackend(network, index.followers, mixed=True)
    driver = DefaultDriver(index, saved.config, backend, saved.added_links)
    groups = [(part.trainable_variables, 1e-5) for part in (network.encoder, network.heads)]
    whole = TensorFlowOptimiser(groups, 100, lambda own: losses(driver, own, config))
    bare = TensorFlowOptimiser(
        groups[:1], 100, lambda own: {"any": ops.mean(driver.encode(own)["vector"])}
    )
    model = peer.load_encoder(saved.checkpoint.folder)
    model[0].auto_model.embeddings.requires_grad_(False)  # As ours are.
    adam = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-5, fused=True)

    def ours(rows: np.ndarray) -> None:
        float(whole.step([items[row] for row in rows])[1])

    def our_encoder(rows: np.ndarray) -> None:
        float(bare.step([questions[row] for row in rows])[1])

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

import json
import os
import random
import re
import string
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from tokenizers.implementations import BertWordPieceTokenizer

from drfact import Passage
from drfact.index.host import NO_LINKS, SEARCHES, Host
from drfact.layers.config import PRESETS
from drfact.layers.questions import prepare, token_batch
from drfact.model.saved import SavedModel
from drfact.runtime.base import Request
from drfact.sources.corpus import read_corpus

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "indices" / "demo.txt"
DEMO_QUESTIONS = ROOT / "indices" / "demo-questions.jsonl"
STATION = ROOT / "examples" / "station"
QUESTIONS = [json.loads(line)["question"] for line in DEMO_QUESTIONS.read_text().splitlines()]
MANY = bool(os.environ.get("ALL_FAULTS"))  # As `make faults` sets it.
long_run = pytest.mark.skipif(not MANY, reason="make faults runs it")
WIDTH = 32
SMALL = {
    "dense_facts": 16,
    "lexical_facts": 8,
    "sources": 4,
    "followers": 8,
    "beam": 8,
    "pairs": 128,
    "concepts": 96,
    "batch_size": 8,
}
EVERYTHING = Request(concepts=True, top=10, reader=True)
LIBRARY_QUESTIONS = [
    "What do the sea otters of Port Amber eat in the kelp forest?",
    "Who keeps the boats of Heron Bay, and which team sits in the old mill?",
    "Is it kept by Team Amber?",
    "Where does Odalys Brenwick store salt and copper wire for the night shift?",
    "the water in the ___ is cold",
    "zorblax",
    QUESTIONS[8],
    QUESTIONS[11],
]


def library_passages():
    """Fewer than 256 facts, so that a preset's first search takes them all."""
    chance, lines = random.Random(0), DEMO.read_text(encoding="utf-8").splitlines()
    names = ["Port Amber", "Heron Bay", "Team Amber", "Odalys Brenwick", "Isle of Man", "Old Mill"]
    things = ["salt", "copper wire", "boats", "sea otters", "kelp forest", "cold water", "tea"]
    passages = [Passage(f"line{n}", line, "demo") for n, line in enumerate(lines[:110])]
    for n in range(30):
        (title, name, other), (one, two, three) = chance.sample(names, 3), chance.sample(things, 3)
        text = (
            f"{name} keeps the {one} of {other} in the water. {lines[110 + n]} "
            f"The team stores {two} and {three} for night shift {n} of {name}."
        )
        passages.append(Passage(f"page{n}", text, f"{n % 4}.md", title=title if n % 3 else ""))
    listed = ", and the ".join(chance.choices([*things, "barn", "moon", "ice", "lamp"], k=24))
    passages.append(Passage("list", f"Odalys Brenwick lists the {listed}.", "list.md"))
    for n, name in enumerate(names[:3]):
        passages += [
            Passage(f"kept{n}", "It is kept by Team Amber.", f"{n}.md", title=name),
            Passage(f"both{n}", "Boats leave Heron Bay. Salt is sold there.", title=names[3 + n]),
        ]
    return passages


def make_tokenizer():
    words = sorted(set(re.findall("[a-z]{2,}", DEMO.read_text(encoding="utf-8").lower())))
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{c}" for c in letters), *words]
    return BertWordPieceTokenizer({piece: number for number, piece in enumerate(pieces)})


def make_encoder(folder, seed=0):
    """A one-layer BERT with random weights. It acts much like a bag of words."""
    generator, tokenizer = np.random.default_rng(seed), make_tokenizer()
    (folder / "1_Pooling").mkdir(parents=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {
        "model_type": "bert",
        "hidden_act": "gelu",
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "max_position_embeddings": 64,
        "type_vocab_size": 2,
        "vocab_size": tokenizer.get_vocab_size(),
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    weights = {
        "embeddings.word_embeddings.weight": generator.normal(size=(config["vocab_size"], WIDTH)),
        "embeddings.position_embeddings.weight": generator.normal(0, 0.1, (64, WIDTH)),
        "embeddings.token_type_embeddings.weight": np.zeros((2, WIDTH)),
    }
    block = "encoder.layer.0."
    for name in ("embeddings.", f"{block}attention.output.", f"{block}output."):
        weights |= {
            f"{name}LayerNorm.weight": np.ones(WIDTH),
            f"{name}LayerNorm.bias": np.zeros(WIDTH),
        }
    attention = [f"attention.{n}" for n in ("self.query", "self.key", "self.value", "output.dense")]
    for name in (*attention, "intermediate.dense", "output.dense"):
        weights[f"{block}{name}.weight"] = generator.normal(0, 0.1, (WIDTH, WIDTH))
        weights[f"{block}{name}.bias"] = np.zeros(WIDTH)
    arrays = {name: array.astype(np.float32) for name, array in weights.items()}
    safetensors.numpy.save_file(arrays, folder / "model.safetensors")
    return folder


def random_model(index, seed=0, **settings):
    """A model whose heads are all away from their starting values, and its network."""
    model = SavedModel.untrained(index, replace(PRESETS[index.preset], **settings))
    random.seed(0)  # For fixtures too, which run before `seeded`.
    network, generator = model.network(), np.random.default_rng(seed)
    for weight in network.heads.weights:
        weight.assign(weight.numpy() + generator.normal(0, 0.05, weight.shape).astype("float32"))
    return model, network


def tensors_of(index, added_links=NO_LINKS, searches=SEARCHES, unit="fact"):
    """The index as a layer, with the tables for choosing hits."""
    from drfact.layers import FactIndex

    host = Host(index, added_links, searches)
    return FactIndex.holding(host.arrays | index.hit_arrays(unit), host)


def as_arrays(tensors):
    from drfact.backends.keras import keras

    return keras.tree.map_structure(np.asarray, tensors)


def as_floats(figures):
    return {name: float(value) for name, value in figures.items()}


def run_eagerly(network, tensors, questions, hops=None, **options):
    """The model's outputs as arrays. With `hops` of 0, each question takes as many as it wants."""
    batch = token_batch(questions)
    if hops is not None:
        batch["hops"] = np.full(len(questions), hops, np.int32)
    return as_arrays(network(batch, index=tensors, **options))


def prepared(index, model, texts):
    encoder = model.encoder()
    return [prepare(text, index, encoder) for text in texts]


def labelled(index, model, texts):
    """Training items whose labels are many, so that every loss has a right item in its beam."""
    from drfact.training.evidence import Evidence
    from drfact.training.losses import Item

    steps = [np.arange(hop, len(index.facts), 5) for hop in range(model.config.hops)]
    evidence, concepts = Evidence(steps, np.zeros((0, 2))), tuple(range(3, 400, 7))
    return [Item(own, concepts, evidence, steps[0]) for own in prepared(index, model, texts)]


def small_task(engine):
    """The losses of an engine's model, cut down to two hops; a batch; and some weights to learn.

    Those are one of the encoder, whose gradient goes through every step, and one of each scorer.
    Compiling the update of all the others would take as long again.
    """
    from drfact.model.network import DrFactModel
    from drfact.training.config import TrainConfig
    from drfact.training.losses import Answering, training_batch

    index, model = engine.index, replace(engine.model, config=replace(engine.model.config, hops=2))
    network = DrFactModel(model.config, model.checkpoint)
    network.adopt(model.weights)
    batch = training_batch(labelled(index, model, LIBRARY_QUESTIONS[3:7]), padded=True)
    parts = network.encoder, *network.heads.roles().values()
    weights = [weight for part in parts for weight in part.trainable_variables[:1]]
    return Answering(network, tensors_of(index, searches=()), TrainConfig()), batch, weights


def dense_scores(index, found):
    """(batch, all concepts) of probabilities."""
    table = np.zeros((len(found["concepts"]), len(index.mentions.names)))
    for row, (ids, scores) in enumerate(zip(found["concepts"], found["scores"], strict=True)):
        table[row, ids[ids >= 0]] = np.exp(scores[ids >= 0])
    return table


def dense_matrix(ragged, columns):
    matrix = np.zeros((len(ragged.lengths), columns))
    matrix[ragged.row_ids, ragged.values] = 1
    return matrix


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def mlp(layer, x):
    inner, inner_bias, outer, outer_bias = (weight.numpy() for weight in layer.weights)
    return np.maximum(x @ inner + inner_bias, 0) @ outer + outer_bias


def scaled(x):
    return x / max(x.sum(), 1e-300)


def top(scores, k):
    return scores >= np.sort(scores)[-k]


def facts_in(corpus, **options):
    reading = read_corpus(corpus, **options)
    reading.require_facts()
    return [fact for facts in reading.facts.values() for fact in facts]


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", cwd=cwd, env=os.environ | environment
    )

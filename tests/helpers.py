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
import safetensors.numpy
from tokenizers.implementations import BertWordPieceTokenizer

from drfact.layers.config import PRESETS
from drfact.model.presets import DRIVERS
from drfact.layers.questions import prepare
from drfact.model.saved import SavedModel
from drfact.sources.corpus import read_corpus

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "indices" / "demo.txt"
DEMO_QUESTIONS = ROOT / "indices" / "demo-questions.jsonl"
STATION = ROOT / "examples" / "station"
QUESTIONS = [json.loads(line)["question"] for line in DEMO_QUESTIONS.read_text().splitlines()]
MANY = bool(os.environ.get("ALL_FAULTS"))  # As `make faults` sets it.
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


def random_model(index, **settings):
    """A model whose heads are all away from their starting values, and its network."""
    model = SavedModel.untrained(index, replace(PRESETS[index.preset], **settings))
    random.seed(0)  # For fixtures too, which run before `seeded`.
    network, generator = model.network(), np.random.default_rng(0)
    for weight in network.heads.weights:
        weight.assign(weight.numpy() + generator.normal(0, 0.05, weight.shape).astype("float32"))
    return model, network


def driver_of(index, model, backend):
    return DRIVERS[model.config.preset](index, model.config, backend, model.added_links)


def prepared(index, model, texts):
    encoder = model.encoder()
    return [prepare(text, index, encoder) for text in texts]


def dense_scores(index, trace):
    """(batch, all concepts) of probabilities."""
    table = np.zeros((len(trace.chains), len(index.mentions.names)))
    for row, (ids, scores) in enumerate(
        zip(trace.pairs.concepts, np.asarray(trace.scores), strict=True)
    ):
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

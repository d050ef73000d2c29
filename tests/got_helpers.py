"""A tiny T5 and a tiny DINOv2 with random weights."""

import json
import re

import numpy as np
import pytest
import safetensors.numpy
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from drfact.text.mining import has_spacy_model
from tests.helpers import DEMO

needs_parser = pytest.mark.skipif(not has_spacy_model(), reason="needs spaCy's English model")

WIDTH, HEADS, HEAD_WIDTH = 32, 2, 8
_WORDS = "question options context solution answer a b c which red blue ann bob cat likes it is"


def _save(folder, config, shapes):
    generator = np.random.default_rng(0)
    arrays = {
        name: generator.normal(len(shape) == 1 and "bias" not in name, shape[-1] ** -0.5, shape)
        for name, shape in shapes.items()
    }
    arrays = {name: array.astype("f") for name, array in arrays.items()}
    safetensors.numpy.save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def make_t5(folder):
    """In T5's first form: ReLU, and one table for input and output."""
    words = dict.fromkeys([*_WORDS.split(), *re.findall("[a-z]+", DEMO.read_text().lower())])
    pieces = ["<pad>", "</s>", "<unk>", "<extra_id_0>", *words]
    tokenizer = Tokenizer(models.WordLevel({p: n for n, p in enumerate(pieces)}, "<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    shapes, inner = {"shared.weight": (len(pieces), WIDTH)}, HEADS * HEAD_WIDTH
    for stack, kinds in (("encoder", ["Self"]), ("decoder", ["Self", "EncDec"])):
        layers = f"{stack}.block.0.layer"
        shapes[f"{stack}.final_layer_norm.weight"] = (WIDTH,)
        shapes[f"{layers}.0.SelfAttention.relative_attention_bias.weight"] = (32, HEADS)
        for number, kind in enumerate(kinds):
            name = f"{layers}.{number}.{kind}Attention"
            shapes |= {f"{name}.{part}.weight": (inner, WIDTH) for part in "qkv"}
            shapes[f"{name}.o.weight"] = (WIDTH, inner)
        shapes |= {f"{layers}.{n}.layer_norm.weight": (WIDTH,) for n in range(len(kinds) + 1)}
        for part in ("wi", "wo"):
            shapes[f"{layers}.{len(kinds)}.DenseReluDense.{part}.weight"] = (WIDTH, WIDTH)
    config = {"model_type": "t5", "vocab_size": len(pieces), "num_layers": 1, "num_heads": HEADS}
    config |= {"d_model": WIDTH, "d_ff": WIDTH, "d_kv": HEAD_WIDTH, "decoder_start_token_id": 0}
    return _save(folder, config, shapes)


def make_dinov2(folder):
    """Its positions are for 7 by 7 patches, and its images have 4 by 4."""
    layer = "encoder.layer.0"
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, 50, WIDTH),
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 4, 4),
        "embeddings.patch_embeddings.projection.bias": (WIDTH,),
        **{f"{layer}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)},
    }
    for name in ("layernorm", f"{layer}.norm1", f"{layer}.norm2"):
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    attention = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    for name in (*attention, "attention.output.dense", "mlp.fc1", "mlp.fc2"):
        shapes |= {f"{layer}.{name}.weight": (WIDTH, WIDTH), f"{layer}.{name}.bias": (WIDTH,)}
    steps = {"crop_size": {"height": 16}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    config = {"model_type": "dinov2", "hidden_size": WIDTH, "num_attention_heads": HEADS}
    config |= {"num_hidden_layers": 1, "mlp_ratio": 1, "layer_norm_eps": 1e-6}
    return _save(folder, config | {"patch_size": 4, "image_size": 28}, shapes)

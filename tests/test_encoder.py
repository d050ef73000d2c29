import json
import selectors
import shutil
import socket
from functools import partial

import numpy as np
import pytest
from huggingface_hub import constants

from drfact import DrFactError
from drfact.encoding import trainable
from drfact.encoding.checkpoint import DEFAULT_ENCODER, FAMILIES, Checkpoint
from drfact.encoding.encoder import Encoder, pad
from drfact.encoding.tensorflow import tf
from drfact.encoding.transformer import Transformer
from tests.helpers import DEMO, make_tokenizer

TEXTS = DEMO.read_text(encoding="utf-8").splitlines()[:60]


def vectors(checkpoint, texts):
    encoder = Encoder(checkpoint)
    return encoder.vectors(encoder.tokenise(texts, "document"))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_transformers(tmp_path, family):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    torch.manual_seed(0)
    inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 48}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=99,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=200,
        **inner,
    )
    peer = transformers.AutoModel.from_config(config).eval()
    for weight in peer.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    peer.save_pretrained(tmp_path)
    make_tokenizer().save(str(tmp_path / "tokenizer.json"))
    tokens = [np.random.default_rng(0).integers(4, 99, length).tolist() for length in (5, 150)]
    checkpoint, picks = Checkpoint.find(tmp_path), np.tile(np.arange(5, dtype=np.int32), (2, 1))

    ours = Transformer(checkpoint)(**pad(tokens), picks=picks)
    exported = Encoder(checkpoint).run(tokens, picks)
    for row, ids in enumerate(tokens):
        states = peer(torch.tensor([ids])).last_hidden_state[0, :5].detach().numpy()
        np.testing.assert_allclose(ours["states"][row], states, atol=2e-5)
        assert exported["vector"][row] @ states[0] / np.linalg.norm(states[0]) > 0.999


def test_default_encoder_matches_sentence_transformers(tmp_path):
    peer = pytest.importorskip("sentence_transformers").SentenceTransformer
    checkpoint = Checkpoint.find(DEFAULT_ENCODER)
    expected = peer(str(checkpoint.folder), device="cpu").encode(TEXTS)
    assert (vectors(checkpoint, TEXTS) * expected).sum(axis=1).min() > 0.99
    Transformer(checkpoint).save_to(tmp_path)
    np.testing.assert_allclose(peer(str(tmp_path), device="cpu").encode(TEXTS), expected, atol=1e-6)


def test_a_vector_does_not_depend_on_its_batch():
    checkpoint = Checkpoint.find(DEFAULT_ENCODER)
    together, encoder = vectors(checkpoint, TEXTS), Encoder(checkpoint)
    alone = [encoder.vectors(encoder.tokenise([text], "document"))[0] for text in TEXTS]
    np.testing.assert_allclose(together, alone, atol=1e-6)


def test_prefixes_come_from_the_checkpoint_and_survive_a_copy(encoder, tmp_path):
    Checkpoint(encoder, "intfloat/e5-small-v2").copy_to(tmp_path)
    copy = Checkpoint.find(tmp_path)
    assert copy.prompts == {"query": "query: ", "document": "passage: "}
    assert copy.fingerprint != Checkpoint.find(encoder).fingerprint
    expected = vectors(Checkpoint.find(encoder), ["passage: kelp"])
    np.testing.assert_allclose(vectors(copy, ["kelp"]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "lacks model.safetensors"),
        ("config.json", {"model_type": "gpt2"}, "of type 'gpt2'"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "uses max"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "uses Dense"),
    ],
)
def test_an_encoder_that_would_give_wrong_vectors_is_refused(
    encoder, tmp_path, file, content, message
):
    folder = shutil.copytree(encoder, tmp_path / "copy")
    (folder / file).unlink(missing_ok=True)
    if content:
        (folder / file).write_text(json.dumps(content))
    with pytest.raises(DrFactError, match=message):
        Checkpoint.find(folder)


def test_groups_and_recomputation_change_no_gradient(encoder, monkeypatch):
    transformer, generator = Transformer(Checkpoint.find(encoder)), np.random.default_rng(0)
    tokens = [generator.integers(4, 99, length).tolist() for length in (9, 3, 30, 12, 5)]
    picks, weights = np.ones((5, 1), np.int32), [v.value for v in transformer.trainable_variables]

    def gradients(encode):
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            found = encode()
            loss = tf.reduce_sum((found["vector"] + found["states"][:, 0])[:, 0] * [1, 2, 3, 4, 5])
        return np.concatenate([np.ravel(g) for g in tape.gradient(loss, weights)])

    expected = gradients(lambda: transformer(**pad(tokens), picks=picks))
    monkeypatch.setattr(trainable, "_ON_CPU", (32, 20))
    for mixed, tolerance in ((False, 1e-5), (True, 0.03)):
        ours = gradients(
            partial(trainable.TrainableEncoder(transformer, mixed=mixed), tokens, picks)
        )
        assert np.linalg.norm(ours - expected) < tolerance * np.linalg.norm(expected)


def test_a_time_out_of_years_is_cut_to_one_that_a_socket_takes(encoder, monkeypatch):
    def download(*_, **__):
        with selectors.DefaultSelector() as selector:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                selector.register(ours, selectors.EVENT_WRITE)
                selector.select(constants.HF_HUB_ETAG_TIMEOUT)
        return encoder

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert Checkpoint.find("someone/uncached").folder == encoder

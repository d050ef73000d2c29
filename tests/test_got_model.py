"""The reasoner's model, against transformers and against its equations."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from drfact import DrFactError
from drfact.got import Problem, Reasoner, ThoughtGraph
from drfact.got.config import DEFAULT_T5, ReasonerConfig
from drfact.got.decoding import Decoder
from drfact.got.fusion import GraphAttention
from drfact.got.network import on_tensorflow
from drfact.got.pretrained import Pretrained
from drfact.got.prompts import END
from drfact.got.saved import SavedReasoner

PROBLEMS = [
    Problem("What do sea otters eat?", ("urchins", "kelp and sand"), "Otters eat urchins. " * 40),
    Problem("Which is red?", ("a cherry", "the sky", "grass")),
]
GRAPH = ThoughtGraph(("ann", "likes", "bob"), ((0, 1, 2),))


def plain(name):
    return SavedReasoner(
        ReasonerConfig(graph=False, rationale_tokens=12), Pretrained.find(name, "t5")
    )


def totals(decoder, prompts, texts):
    scores, own = decoder.score(prompts, texts)
    return np.einsum("bot,bt->bo", own, np.asarray(scores))


@pytest.mark.parametrize("real", [False, True])
def test_t5_matches_transformers(t5, real):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    model = plain(DEFAULT_T5 if real else t5)
    peer = transformers.T5ForConditionalGeneration.from_pretrained(model.t5.folder)
    decoder = Decoder(on_tensorflow(model.network("answer")), model.t5, False, None)
    prompts, options = model.prompter.prompts(PROBLEMS), list(map(model.prompter.options, PROBLEMS))
    scores, written = totals(decoder, prompts, options), decoder.write(prompts, 12)
    for row, prompt in enumerate(prompts):
        tokens = torch.tensor([prompt.tokens])
        for at, option in enumerate(options[row]):
            loss = peer(input_ids=tokens, labels=torch.tensor([option])).loss.item()
            assert scores[row, at] == pytest.approx(-loss * len(option), abs=2e-3)
        (theirs,) = peer.generate(tokens, max_new_tokens=12, do_sample=False).tolist()
        assert written[row] == [token for token in theirs[1:] if token != END]


def test_the_exported_model_answers_as_tensorflow_does(t5, monkeypatch):
    exported, quantised = (
        Reasoner(plain(t5), exact=exact).ask(PROBLEMS) for exact in (True, False)
    )
    monkeypatch.setattr("drfact.got.saved.has_gpu", lambda: True)
    for ours, rough, expected in zip(
        exported, quantised, Reasoner(plain(t5), exact=True).ask(PROBLEMS), strict=True
    ):
        assert ours.rationale == expected.rationale
        np.testing.assert_allclose(ours.scores, expected.scores, atol=1e-5)
        np.testing.assert_allclose(rough.scores, expected.scores, atol=0.02)


def test_graph_attention_is_its_equations():
    generator, layer = np.random.default_rng(0), GraphAttention(6, heads=2, head_width=3)
    nodes = generator.normal(size=(5, 6)).astype("f")
    edges = np.maximum(np.eye(5), generator.random((5, 5)) < 0.4).astype("f")
    expected = np.zeros((5, 2, 3))
    for head in range(2):
        moved = nodes @ layer.kernel.numpy()[:, 3 * head : 3 * head + 3]
        a = layer.scoring.numpy()[head].T.ravel()
        for i in range(5):
            near = np.flatnonzero(edges[i])
            e = np.array([a @ np.concatenate([moved[i], moved[j]]) for j in near])
            weights = np.exp(np.where(e > 0, e, 0.2 * e))
            mixed = weights @ moved[near] / weights.sum()
            expected[i, head] = [x * (1 + math.erf(x / 2**0.5)) / 2 for x in mixed]
    np.testing.assert_allclose(
        layer(nodes[None], edges[None])[0], expected.reshape(5, 6), atol=1e-5
    )


@pytest.fixture
def picture(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def test_the_gate_starts_shut_and_padding_and_absent_inputs_change_nothing(t5, dinov2, picture):
    model = SavedReasoner(ReasonerConfig(), plain(t5).t5, Pretrained.find(dinov2, "dinov2"))
    network, prompter = model.network("answer"), plain(t5).prompter
    run = on_tensorflow(network)
    fused, bare = Decoder(run, model.t5, True, model.images), Decoder(run, model.t5, False, None)
    long, short = prompter.prompts(PROBLEMS)
    wide = ThoughtGraph(GRAPH.nodes * 2, ((0, 1, 2), (3, 4, 5)))
    prompts = [
        replace(long, graph=wide, nodes=prompter._nodes(wide)),
        replace(short, graph=GRAPH, nodes=prompter._nodes(GRAPH)),
        replace(short, problem=replace(short.problem, image=picture)),
        short,
    ]
    texts = [prompter.options(prompt.problem)[:2] for prompt in prompts]
    expected = totals(bare, prompts, texts)
    np.testing.assert_array_equal(totals(fused, prompts, texts), expected)

    network.fusion.opening.assign(np.full(network.fusion.opening.shape, 0.1))
    together = totals(fused, prompts, texts)
    assert (np.abs(together - expected).max(axis=1) > 1e-3).tolist() == [True, True, True, False]
    alone = [totals(fused, [prompt], [own])[0] for prompt, own in zip(prompts, texts, strict=True)]
    np.testing.assert_allclose(together, alone, atol=1e-4)


def test_dinov2_matches_transformers_and_a_bad_image_is_named(t5, dinov2, picture, write):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    images = SavedReasoner(ReasonerConfig(), plain(t5).t5, Pretrained.find(dinov2, "dinov2")).images
    pixels = torch.tensor(images.pixels(picture)).permute(2, 0, 1)[None]
    expected = transformers.AutoModel.from_pretrained(dinov2)(pixels).last_hidden_state[0, 1:]
    np.testing.assert_allclose(images(picture), expected.detach(), atol=3e-3)
    cut = write("cut.png", picture.read_bytes()[:200])
    for path in (cut, write("words.png", "not a picture"), cut.with_name("absent.png")):
        with pytest.raises(DrFactError, match=f"{path.name}: expected an image"):
            images(path)

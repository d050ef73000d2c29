"""The stages against dense NumPy and finite differences, and the back ends against each other."""

from dataclasses import replace

import numpy as np
import pytest

from drfact import Engine
from drfact.backends.tensorflow import tf
from drfact.index.arrays import load
from drfact.model.backends import ExportedBackend
from drfact.model.saved import SavedModel, publish_model
from drfact.model.tensorflow_backend import TensorFlowBackend
from drfact.storage.drafts import drafting
from drfact.training.config import TrainConfig
from drfact.training.evidence import Evidence
from drfact.training.losses import Item, losses
from tests.helpers import (
    QUESTIONS,
    dense_matrix,
    dense_scores,
    driver_of,
    mlp,
    prepared,
    random_model,
    scaled,
    top,
)

PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])


def eager(index, model, network):
    return driver_of(index, model, TensorFlowBackend(network, index.followers, compiled=False))


def weights_by_fact(beam, row, facts):
    ids, weights = beam.ids[row], np.exp(np.asarray(beam.log_weights)[row])
    return np.bincount(ids[ids >= 0], weights[ids >= 0], facts)


def test_the_paper_preset_is_the_papers_equations(indices):
    index = indices["paper"]
    model, network = random_model(index, dense_facts=60, beam=80, self_follow=0.05, temperature=0.2)
    heads, d, count = network.heads, index.vectors[:].astype(np.float64), len(index.facts)
    s = dense_matrix(index.followers, count)
    e = dense_matrix(index.mentions.concepts, len(index.mentions.names)).T
    added = np.random.default_rng(0).integers(count, size=(2000, 2))
    s[tuple(added.T)] = 1
    driver = eager(index, replace(model, added_links=index.facts.hashes[added]), network)
    questions = prepared(index, model, QUESTIONS[:6])
    trace, scale = driver.run(questions, 4), np.sqrt(d.shape[1])

    for row, q in enumerate(driver.encode(questions)["vector"].numpy()):
        asked = questions[row].concepts
        f = scaled(np.exp(d @ q / 0.2) * top(d @ q, 60) * e[asked[asked >= 0]].any(axis=0))
        alpha, a = np.exp(heads.query.hops(q[None]).numpy()[0]), 0
        for hop, follow in enumerate(heads.follows, 1):
            q_t = q + mlp(follow.question, q * scale) / scale
            h = q_t + mlp(follow.translate, np.concatenate([f @ d, q_t]) * scale) / scale
            f = scaled(scaled((f @ s) * np.exp(d @ h / 0.2) * top(d @ h, 80)) + f * (f > 0.05))
            np.testing.assert_allclose(weights_by_fact(trace.beams[hop], row, count), f, atol=1e-5)
            a = a + alpha[hop] * (e * f).max(axis=1)
        assert np.count_nonzero(f) > 20
        np.testing.assert_allclose(dense_scores(index, trace)[row], scaled(a), atol=1e-5)


def test_a_default_hop_is_a_product_with_s(indices):
    """With only the terms for cover and for h, a hop is (F . S) times each follower's factor."""
    index = indices["default"]
    wide = {"dense_facts": 251, "sources": 251, "beam": 2048, "self_follow": 1.0, "names": False}
    model = SavedModel.untrained(index, replace(random_model(index)[0].config, **wide))
    network = model.network()
    follow = network.heads.follows[0]
    kept = [[0.25 * (name in ("dense", "gain"))] for name in follow.columns]
    follow.scorer.linear.assign(np.array(kept, np.float32))
    driver, (question,) = eager(index, model, network), prepared(index, model, QUESTIONS[8:9])
    first, second = driver.run([question], 2).beams

    count, q = len(index.facts), driver.encode([question])["vector"].numpy()[0]
    terms = question.terms[question.terms >= 0]
    holds = dense_matrix(index.mentions.tokens, len(index.mentions.terms))[:, terms]
    gain = ((1 - holds) * scaled(np.sqrt(index.bm25.rarity[terms]))) @ holds.T
    links = dense_matrix(index.followers, count) * np.exp(3 * gain)
    expected = (weights_by_fact(first, 0, count) @ links) * np.exp(5 * (index.vectors[:] @ q - 0.4))
    assert np.count_nonzero(expected) > 100
    np.testing.assert_allclose(weights_by_fact(second, 0, count), expected, rtol=1e-3, atol=1e-9)


def test_tensorflow_reads_s_as_a_ragged_tensor_without_copying_it(indices):
    index = indices["default"]
    links = index.followers._replace(values=load(index.stored.path("links"), "followers.values"))
    backend = TensorFlowBackend(random_model(index)[1], links)
    assert isinstance(backend.links, tf.RaggedTensor)
    links.values[0] = 77  # The map is copy-on-write, so the file stays as it is.
    assert backend.links.values[0] == 77


def test_a_hidden_fact_is_in_no_chain(indices):
    for index in indices.values():
        model, network = random_model(index)
        driver, (question,) = eager(index, model, network), prepared(index, model, QUESTIONS[:1])
        last = driver.run([question], 3).beams[-1]
        for fact in last.chains[0, np.argmax(last.log_weights[0])]:
            if fact >= 0:
                assert fact not in driver.run([replace(question, hidden=(0, int(fact)))], 3).chains


@PRESETS
def test_gradients_match_finite_differences_and_reach_every_weight(indices, preset):
    index = indices[preset]
    # Beams that hold everything, so that a small step changes no choice of facts.
    wide = {"dense_facts": 256, "sources": 256, "beam": 2048, "pairs": 30_000, "self_follow": 0.0}
    model, network = random_model(index, hops=3, temperature=0.2, followers=4, **wide)
    driver, everything = eager(index, model, network), np.arange(len(index.facts))
    evidence = Evidence([everything[hop::5] for hop in range(3)], np.zeros((0, 2)))
    concepts = tuple(range(3, 400, 7))
    batch = [
        Item(question, concepts, evidence) for question in prepared(index, model, QUESTIONS[6:9])
    ]

    def loss():
        return sum(losses(driver, batch, TrainConfig(evidence_weight=0.5)).values())

    with tf.GradientTape() as tape:
        value = loss()
    weights = network.trainable_variables
    gradients = [tf.convert_to_tensor(g).numpy() for g in tape.gradient(value, weights)]
    for weight, gradient in zip(weights, gradients, strict=True):
        norm, start = np.linalg.norm(gradient), weight.numpy()
        assert norm > 1e-6, weight.path
        slopes = []
        for step in (2e-3, 5e-4):  # The longer step may change which facts are sources.
            ends = []
            for sign in (1, -1):
                weight.assign(start + sign * step * gradient / norm)
                ends.append(float(loss()))
            weight.assign(start)
            slopes.append((ends[0] - ends[1]) / (2 * step))
            if slopes[-1] == pytest.approx(norm, rel=0.05, abs=1e-3):
                break
        assert slopes[-1] == pytest.approx(norm, rel=0.05, abs=1e-3), weight.path


@PRESETS
def test_eager_compiled_exported_and_reloaded_models_agree(indices, preset, tmp_path):
    index = indices[preset]
    model, network = random_model(index, hops=3)
    with drafting(tmp_path, "model") as draft:
        publish_model(draft, network, model, index, {"run": preset})
    reloaded, questions = SavedModel.open(tmp_path, index), prepared(index, model, QUESTIONS)
    reference = eager(index, model, network)
    expected = dense_scores(index, reference.run(questions, 3))

    compiled = driver_of(index, model, TensorFlowBackend(network, index.followers))
    for driver in (compiled, eager(index, reloaded, reloaded.network())):
        np.testing.assert_allclose(
            dense_scores(index, driver.run(questions, 3)), expected, atol=1e-5
        )

    # The exported stages are exact. The exported encoder is int8, and so only close.
    backend = ExportedBackend(reloaded, reloaded.encoder(), index.followers)
    encoded = {name: value.numpy() for name, value in reference.encode(questions).items()}
    trace = driver_of(index, reloaded, backend).run(questions, 3, encoded)
    np.testing.assert_allclose(dense_scores(index, trace), expected, atol=1e-5)
    for result, scores in zip(Engine(index, tmp_path).ask(QUESTIONS, top=1), expected, strict=True):
        (answer,) = result.answers
        assert scores[index.mentions.find(answer.concept)] == pytest.approx(scores.max(), rel=0.05)
        assert answer.score == pytest.approx(scores.max(), rel=0.05)


def test_each_question_stops_at_the_hop_that_it_gives_no_weight(indices):
    index = indices["default"]
    model, network = random_model(index, hops=3)
    driver, questions = eager(index, model, network), prepared(index, model, QUESTIONS)
    layer = network.heads.query.hops
    logits = driver.run(questions, 1).question["hop_weights"].numpy()
    shift = np.log(0.03) - np.quantile(logits - logits[:, :1], 0.3, axis=0)
    layer.bias.assign(layer.bias.numpy() + shift * (np.arange(6) > 0))
    trace = driver.run(questions, None)
    alpha = np.exp(trace.question["hop_weights"].numpy())
    depths = np.cumprod(alpha[:, :3] >= 0.03 * alpha[:, :1], axis=1).sum(axis=1)
    assert set(depths) == {1, 2, 3}
    forced = {hops: dense_scores(index, driver.run(questions, hops)) for hops in (1, 2, 3)}
    expected = [forced[depth][row] for row, depth in enumerate(depths)]
    np.testing.assert_allclose(dense_scores(index, trace), expected, atol=1e-6)
    assert len(driver.run([questions[depths.argmin()]], None).beams) == 1

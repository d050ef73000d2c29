"""The presets against dense NumPy and finite differences."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from drfact.backends.tensorflow import tf
from drfact.layers import config
from drfact.model.saved import SavedModel
from drfact.training.config import TrainConfig
from drfact.training.losses import Answering, training_batch
from drfact.training.tensorflow_optimiser import TensorFlowOptimiser
from tests.helpers import (
    QUESTIONS,
    as_floats,
    dense_matrix,
    dense_scores,
    labelled,
    mlp,
    prepared,
    random_model,
    run_eagerly,
    scaled,
    tensors_of,
    top,
)

PRESETS = pytest.mark.parametrize("preset", ["default", "paper"])


def weights_by_fact(beam, row, facts):
    ids, weights = beam["chains"][row, :, 0], np.exp(beam["log_weights"][row])
    return np.bincount(ids[ids >= 0], weights[ids >= 0], facts)


def test_the_paper_preset_is_the_papers_equations(indices):
    index = indices["paper"]
    model, network = random_model(index, dense_facts=60, beam=80, self_follow=0.05, temperature=0.2)
    heads, d, count = network.heads, index.vectors[:].astype(np.float64), len(index.facts)
    s = dense_matrix(index.followers, count)
    e = dense_matrix(index.mentions.concepts, len(index.mentions.names)).T
    added = np.random.default_rng(0).integers(count, size=(2000, 2))
    s[tuple(added.T)] = 1
    tensors = tensors_of(index, index.facts.hashes[added])
    questions = prepared(index, model, QUESTIONS[:6])
    found, scale = run_eagerly(network, tensors, questions), np.sqrt(d.shape[1])

    for row, q in enumerate(found["question"]["vector"]):
        asked = questions[row].concepts
        f = scaled(np.exp(d @ q / 0.2) * top(d @ q, 60) * e[asked[asked >= 0]].any(axis=0))
        alpha, a = np.exp(heads.query.scorer.hops(q[None]).numpy()[0]), 0
        for hop, follow in enumerate((layer.scorer for layer in heads.follows), 1):
            q_t = q + mlp(follow.question, q * scale) / scale
            h = q_t + mlp(follow.translate, np.concatenate([f @ d, q_t]) * scale) / scale
            f = scaled(scaled((f @ s) * np.exp(d @ h / 0.2) * top(d @ h, 80)) + f * (f > 0.05))
            np.testing.assert_allclose(
                weights_by_fact(found["beams"][hop], row, count), f, atol=1e-5
            )
            a = a + alpha[hop] * (e * f).max(axis=1)
        assert np.count_nonzero(f) > 20
        np.testing.assert_allclose(dense_scores(index, found)[row], scaled(a), atol=1e-5)


def test_a_default_hop_is_a_product_with_s(indices):
    """With only the terms for cover and for h, a hop is (F . S) times each follower's factor."""
    index = indices["default"]
    wide = {"dense_facts": 251, "sources": 251, "beam": 2048, "self_follow": 1.0, "names": False}
    model = SavedModel.untrained(index, replace(config.PRESETS["default"], hops=2, **wide))
    network = model.network()
    follow = network.heads.follows[0].scorer
    kept = [[0.25 * (name in ("dense", "gain"))] for name in follow.columns]
    follow.scorer.linear.assign(np.array(kept, np.float32))
    (question,) = prepared(index, model, QUESTIONS[8:9])
    found = run_eagerly(network, tensors_of(index), [question])
    first, second = found["beams"]

    count, q = len(index.facts), found["question"]["vector"][0]
    terms = question.terms[question.terms >= 0]
    holds = dense_matrix(index.mentions.tokens, len(index.mentions.terms))[:, terms]
    gain = ((1 - holds) * scaled(np.sqrt(index.bm25.rarity[terms]))) @ holds.T
    links = dense_matrix(index.followers, count) * np.exp(3 * gain)
    expected = (weights_by_fact(first, 0, count) @ links) * np.exp(5 * (index.vectors[:] @ q - 0.4))
    assert np.count_nonzero(expected) > 100
    np.testing.assert_allclose(weights_by_fact(second, 0, count), expected, rtol=1e-3, atol=1e-9)


def test_a_hidden_fact_is_in_no_chain(indices):
    for index in indices.values():
        model, network = random_model(index, hops=3)
        tensors, (question,) = tensors_of(index), prepared(index, model, QUESTIONS[:1])
        last = run_eagerly(network, tensors, [question])["beams"][-1]
        facts = [int(f) for f in last["chains"][0, last["log_weights"][0].argmax()] if f >= 0]
        hiding = [replace(question, hidden=(0, fact)) for fact in facts]
        found = run_eagerly(network, tensors, [*hiding, question])["chains"]
        assert facts
        for fact, chains in zip(facts, found, strict=False):
            assert fact not in chains and fact in found[-1]


@PRESETS
def test_gradients_match_finite_differences_and_reach_every_weight(indices, preset):
    index = indices[preset]
    # Beams that hold everything, so that a small step changes no choice of facts.
    wide = {"dense_facts": 256, "sources": 256, "pairs": 30_000, "self_follow": 0.0}
    wide["beam"] = 1280 if preset == "default" else 256
    model, network = random_model(index, hops=3, temperature=0.2, followers=4, **wide)
    task = Answering(network, tensors_of(index), TrainConfig(evidence_weight=0.5))
    batch = training_batch(labelled(index, model, QUESTIONS[6:9]))

    @tf.function(autograph=False)
    def loss():
        return sum(task.call(batch).values())

    with tf.GradientTape() as tape:
        value = sum(task(batch).values())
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


def test_a_batch_trained_in_parts_has_the_gradient_of_the_whole(indices, monkeypatch):
    index = indices["default"]
    model, network = random_model(index, hops=2)
    task = Answering(network, tensors_of(index), TrainConfig())
    items, weights = labelled(index, model, QUESTIONS[:5]), network.trainable_variables
    with tf.GradientTape() as tape:
        expected = task(training_batch(items))
        total = sum(expected.values())
    gradients = list(map(tf.convert_to_tensor, tape.gradient(total, weights)))

    monkeypatch.setattr(TensorFlowOptimiser, "_apply", lambda _, gradients: gradients)
    optimiser = TensorFlowOptimiser([(weights, 0.1)], 1, task.call, task)
    losses, found = optimiser.step([training_batch(items[:1]), training_batch(items[1:])])
    assert as_floats(losses) == pytest.approx(as_floats(expected), rel=1e-4)
    for weight, ours, theirs in zip(weights, found, gradients, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-3 * np.linalg.norm(theirs) + 1e-6, weight.path


def test_each_question_stops_at_the_hop_that_it_gives_no_weight(indices):
    index = indices["default"]
    model, network = random_model(index, hops=3)
    questions = prepared(index, model, QUESTIONS)
    run = partial(run_eagerly, network, tensors_of(index))
    layer = network.heads.query.scorer.hops
    logits = run(questions, 1)["question"]["hop_weights"]
    shift = np.log(0.03) - np.quantile(logits - logits[:, :1], 0.3, axis=0)
    layer.bias.assign(layer.bias.numpy() + shift * (np.arange(6) > 0))
    found = run(questions, 0)
    alpha = np.exp(found["question"]["hop_weights"])
    depths = np.cumprod(alpha[:, :3] >= 0.03 * alpha[:, :1], axis=1).sum(axis=1)
    assert set(depths) == {1, 2, 3} and found["hops"].tolist() == depths.tolist()
    forced = {hops: dense_scores(index, run(questions, hops)) for hops in (1, 2, 3)}
    expected = [forced[depth][row] for row, depth in enumerate(depths)]
    np.testing.assert_allclose(dense_scores(index, found), expected, atol=1e-6)
    _, *later = run([questions[depths.argmin()]], 0)["beams"]
    assert all((beam["chains"] == -1).all() for beam in later)

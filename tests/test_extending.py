"""The contract of docs/extending.md: one's own layers, and one's own vectors."""

import json
from dataclasses import replace

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine
from drfact.index.index import Index
from drfact.layers.config import PRESETS
from drfact.model.saved import SavedModel
from drfact.runtime.base import Request
from tests.helpers import (
    DEMO,
    DEMO_QUESTIONS,
    QUESTIONS,
    ROOT,
    SMALL,
    dense_scores,
    prepared,
    run_eagerly,
    tensors_of,
)

LAYERS = ROOT / "examples" / "layers.py"


def test_the_example_layers_compute_what_they_say(indices):
    index = indices["default"]
    model = SavedModel.untrained(
        index, replace(PRESETS["default"], hops=2, self_follow=1.0), LAYERS
    )
    (question,) = prepared(index, model, QUESTIONS[:1])
    found = run_eagerly(model.network(), tensors_of(index), [question])
    (q,), (first, second) = found["question"]["vector"], found["beams"]
    weight_of = dict(zip(first["chains"][0, :, 0], first["log_weights"][0], strict=True))
    expected = [weight_of[a] + 5 * (index.vectors[b] @ q - 1) for b, a in second["chains"][0]]
    np.testing.assert_allclose(second["log_weights"][0], expected, atol=1e-3)

    totals = np.zeros(len(index.mentions.names))
    for fact, weight in zip(found["chains"][0, :, 0], np.exp(found["log_weights"][0]), strict=True):
        totals[index.mentions.concepts.row(fact)] += weight
    totals[question.concepts[question.concepts >= 0]] /= np.e
    np.testing.assert_allclose(dense_scores(index, found)[0], totals / totals.sum(), atol=1e-5)


def test_own_layers_train_and_are_run_only_when_the_caller_names_them(
    indices, cli, write, tmp_path
):
    folder, out = indices["default"].stored.folder, tmp_path / "model"
    drfact.train_model(folder, DEMO_QUESTIONS, out, layers=LAYERS, hops=2, **SMALL)
    engine = Engine(folder, out, layers=LAYERS)
    heads = (network := engine.model.network()).heads
    assert float(heads.read_out.scorer.penalty) > 1
    assert np.abs(heads.follows[0].scorer.turn.numpy() - np.eye(32)).max() > 1e-3

    (question,) = prepared(engine.index, engine.model, QUESTIONS[:1])
    expected = run_eagerly(network, tensors_of(engine.index), [question])
    found = engine.runtime().run(question, expected["question"], Request(2, concepts=True))
    np.testing.assert_allclose(
        *(dense_scores(engine.index, f) for f in (found, expected)), atol=1e-5
    )

    command = ("ask", QUESTIONS[0], "--index", folder, "--model", out, "--json")
    assert json.loads(cli(*command, "--layers", LAYERS)[1])["answers"]
    changed = LAYERS.read_text().replace("shape=()", "shape=(2,)")
    for options, message in (
        ((), "trained with the layers of layers.py"),
        (("--layers", "none.py"), "expected a .py file"),
        (("--layers", write("empty.py", "")), "expected a class named Follow or ReadOut"),
        (("--layers", write("changed.py", changed)), "does not hold the weights"),
    ):
        status, _, error = cli(*command, *options)
        assert status == 2 and message in error


def test_given_vectors_replace_encoding(indices, encoder, tmp_path, caplog):
    index, path = indices["default"], tmp_path / "vectors.npy"
    np.save(path, 3 * index.vectors[:].astype(np.float64))
    drfact.build_index(DEMO, tmp_path / "same", encoder=encoder, vectors=path)
    same = Index(tmp_path / "same")
    np.testing.assert_allclose(same.vectors[:], index.vectors[:], atol=1e-3)
    assert same.space == index.space and "check the order" not in caplog.text

    np.save(path, index.vectors[::-1])
    drfact.build_index(DEMO, tmp_path / "other", encoder=encoder, vectors=path)
    assert "check the order of its rows" in caplog.text
    assert Index(tmp_path / "other").space != index.space
    (rows, _), *_ = drfact.DPRBaseline(tmp_path / "other").retrieve([index.facts.texts[0]])
    assert rows[0] == len(index.facts) - 1


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((3, 32)), r"shape \(2, 32\), found float64 of shape \(3, 32\)"),
        (np.ones((2, 32), int), "expected floats"),
        (np.array([[1.0] * 32, [np.nan] * 32]), "in row 1"),
        (np.zeros((2, 32)), "in row 0"),
        (np.array([{}, {}]), "Write it with numpy.save"),
    ],
)
def test_bad_vectors(build, tmp_path, array, message):
    np.save(tmp_path / "vectors.npy", array)
    with pytest.raises(DrFactError, match=message):
        build("Otters eat urchins.", "Owls hunt voles.", vectors=tmp_path / "vectors.npy")
    assert not (tmp_path / "index").exists()

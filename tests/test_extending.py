"""The contract of docs/extending.md: one's own layers, and one's own vectors."""

import json

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine
from drfact.index.index import Index
from tests.helpers import DEMO, DEMO_QUESTIONS, QUESTIONS, ROOT, SMALL

LAYERS = ROOT / "examples" / "layers.py"


def test_the_example_layers_compute_what_they_say(indices):
    index = indices["default"]
    engine = Engine(index, layers=LAYERS)
    result = engine.ask(QUESTIONS[0], top=5, hops=1)
    totals = np.zeros(len(index.mentions.names))
    for hit in engine.search(QUESTIONS[0], top=999, hops=1):
        totals[index.mentions.concepts.row(int(hit.id.split(":")[1]) - 1)] += hit.score
    totals[list(map(index.mentions.find, result.concepts))] /= np.e
    expected = np.sort(totals / totals.sum())[::-1][:5]
    assert [answer.score for answer in result.answers] == pytest.approx(expected, rel=1e-3)

    encoder = engine.model.encoder()
    (q,) = encoder.vectors(encoder.tokenise(QUESTIONS[:1], "query"))
    hits = {hit.id: hit for hit in engine.search(QUESTIONS[0], top=999, hops=2)}
    followers = [
        hit
        for hit in hits.values()
        if len(hit.chain) == 2 and len(hits[hit.chain[0].id].chain) == 1
    ]
    assert followers
    for hit in followers:
        factor = np.exp(5 * (index.vectors[int(hit.id.split(":")[1]) - 1] @ q - 1))
        assert hit.score == pytest.approx(hits[hit.chain[0].id].score * factor, rel=1e-3)


def test_own_layers_train_and_are_run_only_when_the_caller_names_them(
    indices, cli, write, tmp_path
):
    folder, out = indices["default"].stored.folder, tmp_path / "model"
    drfact.train_model(folder, DEMO_QUESTIONS, out, layers=LAYERS, hops=2, **SMALL)
    heads = Engine(folder, out, layers=LAYERS).model.network().heads
    assert float(heads.read_out.penalty) > 1
    assert np.abs(heads.follows[0].turn.numpy() - np.eye(32)).max() > 1e-3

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
    np.save(path, 3 * index.vectors.astype(np.float64))
    drfact.build_index(DEMO, tmp_path / "same", encoder=encoder, vectors=path)
    same = Index(tmp_path / "same")
    np.testing.assert_allclose(same.vectors, index.vectors, atol=1e-3)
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

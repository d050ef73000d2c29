"""Folders written by each released format still open, and answer as they did."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest

from drfact import Engine, Fact, add_to_index, got
from drfact.backends.keras import keras
from drfact.layers.config import PRESETS
from drfact.model.migration import OLD_HEADS
from drfact.model.saved import SavedModel
from tests.got_helpers import needs_parser
from tests.helpers import DEMO, ROOT

FORMATS = ROOT / "tests" / "formats"

NESTED_LAYERS = """
import keras

class Hop(keras.layers.Layer):
    def __init__(self, config, width):
        super().__init__()
        def dense():
            layer = keras.layers.Dense(3)
            layer.build((None, 3))
            return layer
        self.scale, self.shift = self.add_weight((3,)), self.add_weight((3,), trainable=False)
        self.listed, self.named = [dense(), dense()], {"b": dense(), "a": dense()}
        self.tower = keras.Sequential([keras.Input((3,)), dense(), dense()])
        self._private, self.built = dense(), True

Follow = ReadOut = Hop
"""


@pytest.mark.parametrize(
    ("version", "preset"), [("1", "default"), ("1", "paper"), ("2", "default")]
)
def test_an_index_and_a_model(version, preset):
    folder, lines = FORMATS / version, DEMO.read_text().splitlines()
    engine = Engine(folder / "index", folder / preset)
    assert engine.index.facts[39] == Fact("f39", lines[39], "demo", {"line": 40})
    for stored in json.loads((folder / "answers.json").read_bytes())[preset]:
        answers = engine.ask(stored["question"], top=3, hops=2).answers
        expected = {answer["concept"]: answer["score"] for answer in stored["answers"]}
        assert {a.concept: a.score for a in answers} == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("name", ["1/default", "1/paper", "2/default"])
def test_every_array_of_an_old_file_becomes_a_weight(name):
    model, stored = Engine((FORMATS / name).with_name("index"), FORMATS / name).model, []
    with h5py.File(model.heads / OLD_HEADS) as file:
        file.visit(stored.append)
        arrays = [file[own][()] for own in stored if isinstance(file[own], h5py.Dataset)]
    weights = [weight.numpy() for weight in model.network().heads.weights]
    assert sorted(w.tobytes() for w in weights) == sorted(a.tobytes() for a in arrays) != []


@pytest.mark.parametrize(
    "source",
    [(ROOT / "examples" / "layers.py").read_text(), NESTED_LAYERS],
    ids=["example", "nested"],
)
def test_own_layers_that_keras_stored(indices, write, tmp_path, source):
    index, layers = indices["default"], write("layers.py", source)
    model = SavedModel.untrained(index, PRESETS["default"], layers)
    roles, generator = model.network().heads.roles(), np.random.default_rng(0)

    # The heads were a Keras model of the scorers, two of whose classes had other names.
    for role, name in (("query", "Query"), ("first", "Start")):
        roles[role] = type(name, (type(roles[role]),), {})(model.config, model.checkpoint.width)
    old = keras.Model()
    old.query, old.start = roles["query"], roles["first"]
    old.follows, old.read_out = [roles["follow_1"], roles["follow_2"]], roles["read_out"]
    old.built = True
    for weight in old.weights:
        weight.assign(generator.normal(size=weight.shape))
    old.save_weights(tmp_path / OLD_HEADS)

    for role, scorer in replace(model, heads=tmp_path).network().heads.roles().items():
        assert scorer.weights
        np.testing.assert_equal(scorer.get_weights(), roles[role].get_weights())


def test_a_model_with_a_reader():
    engine = Engine(FORMATS / "2" / "index", FORMATS / "2" / "reading")
    for stored in json.loads((FORMATS / "2" / "answers.json").read_bytes())["reading"]:
        best = engine.ask(stored["question"], hops=2, min_score=0).answers[0]
        # Processors round the int8 transformer's sums differently.
        assert (best.concept, best.score) == (
            stored["answer"],
            pytest.approx(stored["score"], abs=0.05),
        )


@needs_parser
def test_a_reasoner(monkeypatch):
    monkeypatch.setattr("drfact.got.saved.has_gpu", lambda: True)  # Which saves the export.
    stored = json.loads((FORMATS / "2" / "answers.json").read_bytes())["reasoner"]
    found = got.Reasoner(FORMATS / "2" / "reasoner", exact=True).ask(
        got.Problem(*stored["problem"])
    )
    assert found.rationale == stored["rationale"]
    assert found.scores == pytest.approx(stored["scores"], abs=1e-3)


def test_an_index_of_format_3_knows_its_passages_and_what_was_removed(tmp_path):
    project = shutil.copytree(FORMATS / "3" / "project", tmp_path / "project")
    (hit,) = Engine(project / "index", FORMATS / "2" / "default").search("Kiln?", passages=True)
    assert hit.text == "To fire it:\n\n1. Shut the door.\n2. Open the valve."
    (project / "docs" / "new.md").write_text("Otters swim.")
    change = add_to_index(None, project / "index")
    assert (change.added, change.files["new.md"]) == (1, "new")

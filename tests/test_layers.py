"""`drfact.layers` as a researcher uses it: examples, saving, and an index of one's own."""

import doctest
import importlib
import re
import runpy
import sys

import numpy as np
import pytest

from drfact import DrFactError, layers
from drfact.backends.keras import keras
from drfact.backends.tensorflow import tf
from drfact.index.arrays import load
from drfact.layers import FactFollow, FactIndex, FirstFacts, Query, ReadOut, encode_questions
from tests.helpers import DEMO_QUESTIONS, QUESTIONS, ROOT, WIDTH, as_arrays, long_run, python

WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "drfact").rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text(encoding="utf-8"), re.MULTILINE)
]
PLAIN = {
    "vectors": [[1.0, 0.0], [0.6, 0.8], [0.0, 1.0]],
    "links": [[1], [2], []],
    "mentions": [[0, 1], [0, 2], [1, 2]],
}


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings(name):
    public = {"np": np} | {name: getattr(layers, name) for name in layers.__all__}
    module = importlib.import_module(name)
    results = doctest.testmod(module, globs=public | vars(module), verbose=False)
    assert results.attempted and not results.failed


@keras.saving.register_keras_serializable("tests")
class TwoHops(keras.Model):
    def __init__(self, steps, **options):
        super().__init__(**options)
        self.index, self.query, self.first, self.follow, self.read_out = steps
        self.built = True

    def call(self, inputs):
        question = self.query(inputs)
        first = self.first(question, index=self.index)
        second = self.follow(question, first, index=self.index)
        return self.read_out(question, [first, second], index=self.index) | second

    def get_config(self):
        steps = [self.index, self.query, self.first, self.follow, self.read_out]
        return super().get_config() | {"steps": keras.saving.serialize_keras_object(steps)}

    @classmethod
    def from_config(cls, config):
        return cls(**config | {"steps": keras.saving.deserialize_keras_object(config["steps"])})


@keras.saving.register_keras_serializable("tests")
class Discount(keras.layers.Layer):
    """A scorer of one's own."""

    def __init__(self, **options):
        super().__init__(**options)
        self.cost, self.built = self.add_weight((), "ones"), True

    def call(self, source_weights, mask, **_):
        return {"log_weights": layers.masked(source_weights[:, :, None] - self.cost, mask)}


def two_hops(index, preset, scorer=None):
    steps = [
        Query(WIDTH, preset=preset, hidden=8),
        FirstFacts(WIDTH, preset=preset, hidden=8, dense_facts=20, temperature=0.2),
        FactFollow(WIDTH, scorer, preset=preset, hidden=8, sources=3, beam=40, self_follow=0.3),
        ReadOut(WIDTH, preset=preset, hidden=8, pairs=300, concepts=200),
    ]
    model, generator = TwoHops([index, *steps]), np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(weight.numpy() + generator.normal(0, 0.05, weight.shape).astype("float32"))
    return model


@pytest.mark.parametrize(
    ("preset", "scorer"), [("default", None), ("default", Discount), ("paper", None)]
)
def test_a_saved_model_has_its_index_settings_and_weights(indices, tmp_path, preset, scorer):
    index = indices[preset]
    model = two_hops(FactIndex.from_folder(index.stored.folder), preset, scorer and scorer())
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.follow.get_config() == model.follow.get_config()
    assert (loaded.follow.settings.sources, loaded.read_out.settings.preset) == (3, preset)
    assert not loaded.index.trainable_weights

    questions = encode_questions(index, QUESTIONS[:4])
    expected, found = (as_arrays(own(questions)) for own in (model, loaded))
    assert (expected["chains"][:, :, 1] >= 0).any()
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("kind", [Query, FirstFacts, FactFollow, ReadOut])
def test_a_layer_is_made_again_from_its_config(kind):
    layer = kind(7, hidden=3, beam=5, soft_match=False, name="own", trainable=False)
    again = kind.from_config(layer.get_config())
    assert (again.width, again.settings, again.name) == (7, layer.settings, "own")
    assert [w.shape for w in again.weights] == [w.shape for w in layer.weights]
    assert again.settings.beam == 5 and not again.trainable_weights


def test_bad_settings_and_questions(indices):
    for make, message in (
        (lambda: Query(0), "width to be a whole number"),
        (lambda: FactFollow(2, preset="drkit"), "drkit"),
        (lambda: FactFollow(2, beam=0), "beam to be a whole number"),
        (lambda: Query(2)({"vector": np.ones((1, 3))}), r"shape \(batch, 2\)"),
        (lambda: encode_questions(indices["default"], "Why?"), "a list of one or more"),
        (lambda: encode_questions(indices["default"], [" "]), "expected some text"),
    ):
        with pytest.raises(DrFactError, match=message):
            make()


def test_an_index_of_plain_arrays_answers_as_its_folder_does(indices):
    """The paper preset reads only E, S and D."""
    index = indices["paper"]
    rows = range(len(index.facts))
    tables = index.followers, index.mentions.concepts
    lists = [[table.row(row).tolist() for row in rows] for table in tables]
    model = two_hops(FactIndex.from_folder(index), "paper")
    encoded = encode_questions(index, QUESTIONS[:6])
    questions = {name: encoded[name] for name in ("vector", "concepts")}
    expected, steps = as_arrays(model(questions)), model.layers[1:]
    assert (expected["chains"][:, :, 1] >= 0).any()
    for links, mentions in (lists, map(tf.ragged.constant, lists)):
        plain = FactIndex.from_arrays(5 * index.vectors[:], links, mentions)
        found = as_arrays(TwoHops([plain, *steps])(questions))
        for name in ("chains", "concepts", "log_weights", "scores"):
            np.testing.assert_allclose(found[name], expected[name], atol=1e-5, err_msg=name)


def test_an_index_without_words_ignores_those_of_a_question(indices):
    index = indices["default"]
    plain = FactIndex.from_arrays(index.vectors[:], index.followers, index.mentions.concepts)
    found = as_arrays(two_hops(plain, "default")(encode_questions(index, QUESTIONS[:2])))
    assert not found["covered"].any() and (found["concepts"][:, 0] >= 0).all()


def test_a_concept_is_the_mean_of_its_facts_unless_its_vector_is_given():
    concepts = np.array([0, 1, 2], np.int32)
    sums = np.array([[1.6, 0.8], [1, 1], [0.6, 1.8]])
    for given, expected in ((None, sums), (-sums[::-1], -sums[::-1])):
        found = FactIndex.from_arrays(**PLAIN, concept_vectors=given)
        units = expected / np.linalg.norm(expected, axis=1, keepdims=True)
        np.testing.assert_allclose(found.vectors(concepts, "concept_vectors"), units, atol=0.01)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"vectors": [1.0, 0.0]}, r"vectors to have the shape \(rows, width\); found \(2,\)"),
        ({"vectors": np.zeros((0, 2))}, "vectors to have the shape"),
        ({"vectors": [[1, 0], [np.nan, 1], [0, 1]]}, "finite and not all zero; see row 1"),
        ({"vectors": [[1, 0], [0, 1], [0, 0]]}, "see row 2"),
        ({"links": [[1], [2]]}, "links to have a row for each of 3 facts; found 2"),
        ({"links": [[1], [3], []]}, "links to hold whole numbers from 0 to 2; found 3"),
        ({"links": tf.ragged.constant([[1], [-1], []])}, "found -1"),
        ({"mentions": [[0], [0.5], []]}, "mentions to hold whole numbers"),
        ({"concept_vectors": np.ones((3, 5))}, r"concept_vectors to have the shape \(rows, 2\)"),
        ({"concept_vectors": np.ones((2, 2))}, "mentions to hold whole numbers from 0 to 1"),
    ],
)
def test_bad_arrays(wrong, message):
    with pytest.raises(DrFactError, match=message):
        FactIndex.from_arrays(**PLAIN | wrong)


def test_s_is_a_ragged_tensor_over_the_memory_of_the_index(indices):
    index = indices["default"]
    values = load(index.stored.path("links"), "followers.values")
    links = FactIndex.holding(index.model_arrays | {"links": values}).links
    assert isinstance(links, tf.RaggedTensor)
    assert links.to_list() == [index.followers.row(n).tolist() for n in range(len(index.facts))]
    values[0] = 77  # The map is copy-on-write, so the file stays as it is.
    assert links.values.numpy()[0] == 77


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_hop_reads_that_ragged_tensor(preset, monkeypatch):
    index, settings = FactIndex.from_arrays(**PLAIN), {"preset": preset, "self_follow": 1.0}
    asked = {"vector": np.array([[1.0, 0.0]]), "concepts": np.array([[0]], np.int32)}
    question = Query(2, **settings)(asked)
    first = FirstFacts(2, dense_facts=1, lexical_facts=0, **settings)(question, index=index)

    def chains():
        found = FactFollow(2, beam=3, **settings)(question, first, index=index)["chains"]
        return [chain for chain in found.numpy()[0].tolist() if chain[0] >= 0]

    assert chains() == [[1, 0]]
    monkeypatch.setattr(FactIndex, "links", tf.ragged.constant([[2], [], []]))
    assert chains() == [[2, 0]]


@pytest.mark.parametrize("backend", ["tensorflow", pytest.param("jax", marks=long_run)])
def test_the_example_of_a_new_model(indices, backend, monkeypatch, capsys):
    index = indices["default"]
    arguments = ROOT / "examples" / "new_model.py", index.stored.folder, DEMO_QUESTIONS
    if backend == "jax":
        encode_questions(index, QUESTIONS[:1])  # Only TensorFlow can export the encoder.
        done = python(*arguments, KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")
        assert done.returncode == 0, done.stderr
        printed = done.stdout
    else:
        monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
        runpy.run_path(sys.argv[0], run_name="__main__")
        printed = capsys.readouterr().out
    losses = [float(loss) for loss in re.findall(r"loss: (\S+)", printed)]
    assert len(losses) == 10 and losses[-1] < 0.7 * losses[0]
    _, *hops = printed.split("\nHop ")
    assert len(hops) == 3 and " -> " in hops[1] and " -> " not in hops[0]
    for line in hops[0].splitlines()[1:]:
        assert line.split(maxsplit=1)[1] in list(index.facts.texts)
    assert index.mentions.find(hops[2].partition("Answer: ")[2]) is not None

"""The one function gives the same eagerly, under XLA, on JAX and on ONNX Runtime."""

import json
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import pytest

from drfact import Engine
from drfact.backends.keras import ops
from drfact.backends.onnx_cut import WEIGHT
from drfact.backends.onnx_export import export_open
from drfact.backends.onnx_runtime import CachedGraph, ort
from drfact.backends.primitives import compiled_whole, quotient
from drfact.backends.tensorflow import tf
from drfact.index.filters import conditions
from drfact.layers import FactIndex
from drfact.layers.config import PRESETS, TO_TRAIN
from drfact.layers.questions import token_batch
from drfact.layers.tensors import among, repeated
from drfact.model.saved import publish_model
from drfact.runtime.base import Request
from drfact.runtime.on_gpu import GpuRuntime
from drfact.storage.drafts import drafting
from drfact.training.tensorflow_optimiser import TensorFlowOptimiser
from tests.helpers import (
    EVERYTHING,
    LIBRARY_QUESTIONS,
    ROOT,
    as_arrays,
    as_floats,
    dense_scores,
    prepared,
    python,
    random_model,
    run_eagerly,
    small_task,
    tensors_of,
)

BOTH = pytest.mark.parametrize("preset", ["default", "paper"])
HOST_CALL = re.compile(r"callback|PyFunc|infeed|outfeed|host_transfer|\b(send|recv)\(", re.I)

WITHOUT_TENSORFLOW = """
import sys
import numpy as np
from drfact import Engine
from drfact.runtime.base import Request
from tests.helpers import LIBRARY_QUESTIONS, prepared

index, model, encoded, out = sys.argv[1:]
engine = Engine(index, model)
(question,) = prepared(engine.index, engine.model, LIBRARY_QUESTIONS[:1])
np.savez(out, **engine.runtime().run(question, np.load(encoded), Request(concepts=True)))
assert not {"tensorflow", "keras"} & sys.modules.keys()
"""


@dataclass
class Stored:
    """A model with random weights, in memory and in `folder`."""

    index: object
    network: object
    folder: Path

    @cached_property
    def engine(self):
        return Engine(self.index, self.folder)

    @cached_property
    def questions(self):
        return prepared(self.index, self.engine.model, LIBRARY_QUESTIONS)

    @cached_property
    def expected(self):
        tensors = tensors_of(self.index, searches=())
        return run_eagerly(self.network, tensors, self.questions, 0, top=EVERYTHING.top)

    def on_onnx(self, request):
        """The exported heads are exact. The exported encoder is int8, so it is left out."""
        encoded, runtime = self.expected["question"], self.engine.runtime()
        return [
            runtime.run(own, {k: encoded[k][row : row + 1] for k in ("vector", "states")}, request)
            for row, own in enumerate(self.questions)
        ]


def stored_model(index, folder, seed=0):
    """Its settings are ones that other tests export too. Its searches take every fact, so the
    precision of a search cannot change what is found."""
    config = TO_TRAIN["default"] if index.preset == "default" else PRESETS["paper"]
    model, network = random_model(index, seed, **asdict(config))
    with drafting(folder, "model") as draft:
        publish_model(draft, network, model, index, {"seed": seed})
    return Stored(index, network, folder)


@pytest.fixture(scope="module")
def models(library, indices, tmp_path_factory):
    corpora = library, indices["paper"]
    return {own.preset: stored_model(own, tmp_path_factory.mktemp(own.preset)) for own in corpora}


def rows_of(batch):
    names = [name for name in EVERYTHING.outputs if name in batch]
    return [{k: batch[k][row : row + 1] for k in names} for row in range(len(batch["chains"]))]


def shares_by_chain(found):
    shares = {}
    for chain, bridges, share in zip(*(found[k][0] for k in Request().outputs), strict=True):
        if chain[0] >= 0:
            key = (*chain.tolist(), *bridges.tolist())
            shares[key] = shares.get(key, 0) + float(share)
    return shares


def assert_same(index, found, expected):
    """Compare lists with a batch of one for each question."""
    for ours, theirs in zip(found, expected, strict=True):
        assert shares_by_chain(ours) == pytest.approx(shares_by_chain(theirs), abs=1e-4)
        scores = dense_scores(index, theirs)
        np.testing.assert_allclose(dense_scores(index, ours), scores, atol=2e-5)
        best = ours["concepts"][0, ours["ranking"][0, 0]]
        assert scores[0, best] == pytest.approx(scores.max(), abs=2e-5)
        if "hit_facts" in theirs:
            facts = theirs["hit_facts"][0]
            assert ours["hit_facts"][0, : len(facts)].tolist() == facts.tolist()
            pair = (own["hit_scores"][0, : len(facts)][facts >= 0] for own in (ours, theirs))
            np.testing.assert_allclose(*pair, rtol=1e-3)


@BOTH
def test_tokens_become_answers_and_hits_in_one_xla_computation(models, preset):
    stored = models[preset]
    model = stored.engine.model
    runtime = GpuRuntime(model, model.encoder(), stored.index, mixed=False)
    batch = token_batch(stored.questions, padded=True)
    found = as_arrays(runtime.run(batch, EVERYTHING))
    assert (found["chains"][:, :, 2] >= 0).any()
    assert_same(stored.index, rows_of(found), rows_of(stored.expected))

    function, tables = runtime.function(EVERYTHING.outputs, runtime.host((), ()), "fact", 10)
    batch["hops"] = np.zeros(len(stored.questions), np.int32)
    program = function.experimental_get_compiler_ir(batch, tables)(stage="hlo")
    assert re.search(r"f16\[.* dot\(", program) and not HOST_CALL.search(program)


def test_xla_would_refuse_a_search_on_the_host(library):
    search = compiled_whole(FactIndex.from_folder(library, exact=False).call)
    with pytest.raises(tf.errors.InvalidArgumentError, match="PyFunc"):
        search(library.vectors[:2])


@pytest.fixture(scope="module")
def first_steps(models):
    """Each preset's losses and the norm of their gradient, worked out eagerly."""
    steps = {}
    for preset, stored in models.items():
        task, batch, weights = small_task(stored.engine)
        with tf.GradientTape() as tape:
            losses = task(batch)
            total = sum(losses.values())
        gradients = map(tf.convert_to_tensor, tape.gradient(total, weights))
        steps[preset] = as_floats(losses | {"norm": tf.linalg.global_norm(list(gradients))})
    return steps


@BOTH
def test_a_training_step_is_one_xla_computation(models, first_steps, preset):
    task, batch, weights = small_task(models[preset].engine)
    optimiser = TensorFlowOptimiser([(weights, 0.003)], 9, task.call, task, xla=True)
    (losses, norm), (later, _) = optimiser.step([batch]), optimiser.step([batch])
    assert as_floats(losses | {"norm": norm}) == pytest.approx(first_steps[preset], rel=1e-3)
    assert 0 < sum(later.values()) < sum(losses.values())


def test_jax_does_the_same_without_tensorflow_or_faiss(models, first_steps, tmp_path):
    folders = [f for own in models.values() for f in (own.index.stored.folder, own.folder)]
    settings = {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": "cpu"}
    done = python("-m", "tests.on_jax", tmp_path, *folders, cwd=ROOT, **settings)
    assert done.returncode == 0, done.stderr
    for preset, stored in models.items():
        with np.load(tmp_path / f"{preset}.npz") as found:
            assert_same(stored.index, rows_of(dict(found)), rows_of(stored.expected))
        report = json.loads((tmp_path / f"{preset}.json").read_bytes())
        if preset == "default":
            assert report["step"] == pytest.approx(first_steps[preset], rel=1e-3)
        for program in (report["answering"], report["training"]):
            assert "dot_general" in program and not HOST_CALL.search(program)
        assert HOST_CALL.search(report["search on the host"])


@BOTH
def test_the_stored_and_exported_model_does_the_same(models, preset):
    stored = models[preset]
    assert_same(stored.index, stored.on_onnx(EVERYTHING), rows_of(stored.expected))
    results = stored.engine.ask(LIBRARY_QUESTIONS, top=1)
    for result, scores in zip(results, dense_scores(stored.index, stored.expected), strict=True):
        assert len(result.answers) == scores.any()
        for answer in result.answers:
            own = scores[stored.index.mentions.find(answer.concept)]
            assert (own, answer.score) == pytest.approx((scores.max(), scores.max()), rel=0.05)


def test_models_of_one_shape_share_a_graph_whose_inputs_are_the_weights(models, tmp_path):
    first = models["default"]
    first.on_onnx(EVERYTHING)
    graph = onnx.load(CachedGraph(first.engine.runtime().heads._key, pytest.fail).path()).graph
    inputs = {given.name for given in graph.input}
    assert inputs >= {WEIGHT + name for name in first.engine.model.weights} != set()

    second = stored_model(first.index, tmp_path / "second", seed=1)
    encoded, out = tmp_path / "encoded.npz", tmp_path / "found.npz"
    np.savez(encoded, **{k: second.expected["question"][k][:1] for k in ("vector", "states")})
    arguments = first.index.stored.folder, second.folder, encoded, out
    done = python("-c", WITHOUT_TENSORFLOW, *arguments, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    with np.load(out) as found:
        ours = dense_scores(first.index, found)[0]
    np.testing.assert_allclose(ours, dense_scores(first.index, second.expected)[0], atol=2e-5)
    assert np.abs(ours - dense_scores(first.index, first.expected)[0]).max() > 1e-3


def test_many_questions_and_a_filter_get_the_same_answers_on_the_device(models, monkeypatch):
    stored, barred = models["default"], {"source": ["1.md", "list.md"]}
    engine, request = stored.engine, Request(exclude=conditions(barred), concepts=True)
    expected = engine.ask(LIBRARY_QUESTIONS, exclude=barred)
    assert expected != engine.ask(LIBRARY_QUESTIONS)

    runtime = engine.runtime(gpu=True)
    runtime.network.encoder.use_mixed_precision(False)
    found = as_arrays(runtime.run(token_batch(stored.questions, padded=True), request))
    assert_same(stored.index, rows_of(found), stored.on_onnx(request))
    used = np.unique(found["chains"][found["chains"] >= 0]).tolist()
    assert {stored.index.facts[fact].source for fact in used}.isdisjoint(barred["source"])

    monkeypatch.setattr("drfact.engine.wants_gpu", lambda _: True)
    monkeypatch.setattr("drfact.runtime.on_cpu.CpuRuntime.map", None)
    for ours, theirs in zip(engine.ask(LIBRARY_QUESTIONS, exclude=barred), expected, strict=True):
        scores = {answer.concept: answer.score for answer in ours.answers}
        assert scores[theirs.answers[0].concept] == pytest.approx(theirs.answers[0].score, rel=0.1)


def test_exported_integers_are_exact_where_float32_is_not():
    a = np.array([[2**24, 2**24 + 1, 2**24 + 3, 2**24 + 1, 2**28 + 1, 2**28]], np.int32)
    b, groups = np.roll(a, 1), np.array([0, 0, 1, 1, 2, 2], np.int32)
    pairs, places = a.reshape(3, 2), [4, 5, 2, 1, 3, 0]
    cases = {
        name: (getattr(ops, name), getattr(np, name)(a, b))
        for name in (
            *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
            *("maximum", "minimum", "add", "subtract"),
        )
    } | {
        "where": (lambda a, b: ops.where(a > b, a, -1), np.where(a > b, a, -1)),
        "quotient": (lambda a, _: quotient(a, 3), a // 3),
        "max": (lambda a, _: ops.max(a), 2**28 + 1),
        "cumsum": (lambda a, _: ops.cumsum(a, axis=1), a.cumsum(axis=1)),
        "arange": (lambda a, _: ops.arange(a[0, 1], a[0, 2], dtype="int32"), a[0, 1] + [0, 1]),
        "top_k": (lambda a, _: ops.top_k(a, 6)[1], [places]),
        "segment_sum": (lambda a, _: ops.segment_sum(a[0], groups, 3), pairs.sum(axis=1)),
        "segment_max": (lambda a, _: ops.segment_max(a[0], groups, 3), pairs.max(axis=1)),
        "segment_min": (lambda a, _: ops.segment_min(a[0], groups, 3), pairs.min(axis=1)),
        "among": (lambda a, b: among(a, b[:, :2]), np.isin(a, b[:, :2])),
        "repeated": (lambda a, _: repeated(a), [np.arange(6) == 3]),
    }
    graph = export_open(
        lambda given: {name: own(given["a"], given["b"]) for name, (own, _) in cases.items()},
        {},
        dict.fromkeys("ab", ((1, None), "int32")),
    )
    session = ort.InferenceSession(graph.SerializeToString())
    found = session.run([f"out_{name}" for name in cases], {"in_a": a, "in_b": b})
    for own, (name, (_, expected)) in zip(found, cases.items(), strict=True):
        assert own.tolist() == np.asarray(expected).tolist(), name

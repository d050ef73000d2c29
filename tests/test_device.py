"""The GPU's code path, run on whatever device TensorFlow has. See also test_compiled.py."""

import logging
from copy import copy

import faiss
import numpy as np
import pytest

from drfact import Engine, train_model
from drfact.backends import device, precision
from drfact.backends.primitives import compiled_whole
from drfact.encoding.encoder import Encoder
from drfact.index import search
from drfact.index.codes import Vectors
from drfact.index.filters import conditions
from drfact.index.host import NO_LINKS, Host
from drfact.index.index import Index
from drfact.index.model_arrays import arrays_from_plain
from drfact.layers import FactIndex, encode_questions
from drfact.runtime import budget, on_gpu
from drfact.runtime.base import Request
from tests.helpers import DEMO, DEMO_QUESTIONS, QUESTIONS, prepared, tensors_of


@pytest.mark.parametrize(
    ("count", "k", "xla"),
    [(5000, 7, False), (5000, 7, True), (256, 300, False), (3000, 2500, False)],
)
def test_search_by_blocks_is_exact_to_float16(count, k, xla):
    """Two facts may swap only if their scores are within its rounding."""
    generator, nothing = np.random.default_rng(0), [[]] * count
    arrays = arrays_from_plain(generator.normal(size=(count, 384)), nothing, nothing, None)
    vectors = Vectors(arrays["fact_vectors"])[:].astype(np.float64)
    queries = np.concatenate([vectors[:4], -vectors[-4:]]).astype(np.float32)
    scores = queries @ vectors.T
    for allowed in (np.ones(count, bool), np.arange(count) % 3 > 0):
        index = FactIndex.holding(arrays | {"allowed": allowed.view(np.int8)})
        found = (compiled_whole(index.call) if xla else index)(queries, k=k).numpy()
        found, padding = np.split(found, [most := min(k, allowed.sum())], axis=1)
        assert allowed[found].all() and (padding == -1).all()
        assert all(len(set(row)) == most for row in found.tolist())
        expected = -np.sort(-scores[:, allowed], axis=1)[:, :most]
        np.testing.assert_allclose(np.take_along_axis(scores, found, 1), expected, atol=5e-4)


@pytest.mark.parametrize("k", [5, 300])
def test_bm25_as_tensors_finds_what_the_index_does(indices, k):
    whole = indices["paper"]
    terms = encode_questions(whole, [*QUESTIONS, "zorblax"])["terms"]
    terms[0] = np.argsort(-whole.bm25.postings.lengths)[:32]  # It has more postings than facts.
    assert whole.bm25.postings.lengths[terms[0]].sum() > len(whole.facts)
    for index in (whole, whole.within((), conditions({"id": "1*"}))):
        found = tensors_of(index, searches=()).search("words", terms, k).numpy()
        everything, scores = index.bm25.search(terms, 300)
        assert ((found < 0) == (everything[:, :k] < 0)).all()
        for ours, ids, own in zip(found.tolist(), everything.tolist(), scores, strict=True):
            places = [ids.index(fact) for fact in ours if fact >= 0]
            assert len(set(places)) == len(places)
            np.testing.assert_allclose(own[places], own[: len(places)], atol=1e-4)
        assert (found == everything[:, :k]).mean() > 0.99  # Sums that nearly tie may swap.


def without_gaps(ids):
    return [row[row >= 0].tolist() for row in np.asarray(ids)]


def test_floods_of_copies_are_handled_as_on_the_host(build):
    copies = ["Otters eat kelp."] * 300 + ["Otters eat urchins daily."] * 40 + ["Owls hunt."] * 5
    texts = np.random.default_rng(0).permutation(copies + DEMO.read_text().splitlines()[:60])
    index = Index(build(*texts.tolist()))
    asked = encode_questions(index, ["Do otters eat kelp?", "Owls hunt.", "Urchins?", "Tides?"])
    tensors, unique = tensors_of(index, searches=()), np.full(len(texts), -1, np.int32)
    plain = FactIndex.holding(index.model_arrays | {"originals": unique})
    for k in (4, 16, 100):
        (expected,) = Host(index).search("words", k, asked["terms"])
        assert without_gaps(tensors.search("words", asked["terms"], k)) == without_gaps(expected)
        expected = index.repeats.search(lambda at, n: plain(asked["vector"][at], k=n).numpy(), k)
        assert without_gaps(tensors(asked["vector"], k=k)) == without_gaps(expected)
        assert texts[without_gaps(expected)[0]].tolist().count(copies[0]) == 3


def test_faiss_on_a_gpu_against_its_cpu_twin(indices, tmp_path, monkeypatch, caplog):
    """No GPU is used: the index that would be moved to one stays where it is."""
    caplog.set_level(logging.INFO, "drfact")
    index, moved = copy(indices["default"]), []
    monkeypatch.setattr(search, "EXACT_UP_TO", 100)
    monkeypatch.setattr(search, "_MOST_ON_GPU", 20)
    search.write_search(tmp_path, index.vectors)
    index.search = search.Search(tmp_path)
    assert not budget.device_host(index, NO_LINKS).offers

    monkeypatch.setattr(budget, "EXACT_UP_TO", 100)
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 0)
    assert budget.device_host(index, NO_LINKS).index.search is index.search
    assert "FAISS searches it on the CPU" in caplog.text

    def to_gpu(_resources, _device, twin):
        moved.append(twin)
        return twin

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", to_gpu, raising=False)
    host = budget.device_host(index, NO_LINKS)
    assert "FAISS searches it on the GPU" in caplog.text
    assert [twin.ntotal for twin in moved] == [len(index.facts)]

    queries, tensors = index.vectors[::9], FactIndex.holding(host.arrays, host)
    found, scores = tensors(queries, k=10).numpy(), queries @ index.vectors[:].T
    expected = -np.sort(-scores, axis=1)[:, :10]
    np.testing.assert_allclose(np.take_along_axis(scores, found, 1), expected, atol=0.01)
    on_cpu = index.search(queries, 10)
    assert np.mean([np.isin(*pair) for pair in zip(found, on_cpu, strict=True)]) > 0.7

    # A search that is too deep for a GPU, or has a filter, stays on the CPU.
    moved[0].reset()
    assert (tensors(queries, k=10).numpy() == -1).all()
    assert (tensors(queries, k=21).numpy() == index.search(queries, 21)).all()
    view = index.within(conditions({"id": "demo.txt:2*"}), ())
    assert budget.device_host(view, NO_LINKS).index.search is view.search


def test_few_batches_are_in_flight(indices, monkeypatch):
    engine, started, waiting = Engine(indices["default"], "untrained"), [], []
    runtime = engine.runtime(gpu=True)
    questions = prepared(engine.index, engine.model, QUESTIONS[:13])

    def run(batch, _request):
        started.append(len(batch["tokens"]))
        return {"terms": batch["terms"]}

    def finish(number, trace):
        waiting.append(len(started) - number // 2)
        return trace["terms"].tolist()

    monkeypatch.setattr(budget, "LARGEST_BATCH", 2)
    monkeypatch.setattr(runtime, "run", run)
    found = runtime.map(questions.__getitem__, finish, range(13), Request())
    assert found == [question.terms.tolist() for question in questions]
    assert started == [2] * 7 and max(waiting) == on_gpu.IN_FLIGHT < 7


@pytest.mark.parametrize(
    ("driver", "visible", "gpu", "level", "message"),
    [
        (None, "0", None, "DEBUG", "driver is not installed"),
        ("nvidia-smi", "", precision.Gpu("H100", 9), "INFO", "CUDA_VISIBLE_DEVICES is ''"),
        ("nvidia-smi", "-1", precision.Gpu("H100", 9), "INFO", "CUDA_VISIBLE_DEVICES is '-1'"),
        ("nvidia-smi", "0", None, "WARNING", "TensorFlow finds no GPU"),
        ("nvidia-smi", "0", precision.Gpu("H100", 9), "INFO", "Using the GPU H100"),
    ],
)
def test_the_log_says_which_device_is_used_and_why(
    monkeypatch, caplog, driver, visible, gpu, level, message
):
    caplog.set_level(logging.DEBUG, "drfact")
    monkeypatch.setattr(device.shutil, "which", lambda _: driver)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(precision, "first_gpu", lambda: gpu)
    assert device.has_gpu.__wrapped__() == message.startswith("Using the GPU")
    (record,) = caplog.records
    assert record.levelname == level and message in record.getMessage()


def test_encoding_and_training_there(indices, monkeypatch, tmp_path):
    encoder = Encoder(indices["default"].checkpoint)
    expected = encoder.vectors(encodings := encoder.tokenise(QUESTIONS, "query"))
    monkeypatch.setattr("drfact.encoding.encoder.wants_gpu", lambda _: True)
    found = encoder.vectors(encodings)
    assert (found * expected).sum(axis=1).min() > 0.999 and (found != expected).any()
    monkeypatch.undo()
    monkeypatch.setattr("drfact.training.answering.has_gpu", lambda: True)
    monkeypatch.setattr(Engine, "warm", lambda _: None)
    folder = indices["default"].stored.folder
    assert train_model(folder, DEMO_QUESTIONS, tmp_path, hops=1, validation=0.3)["hit@50"] > 50

"""The GPU's code path, run on whatever device TensorFlow has."""

import numpy as np
import pytest

from drfact import Engine, train_model
from drfact.encoding.encoder import Encoder
from drfact.index.codes import Vectors, codes_of
from drfact.index.device import DeviceSearch, DeviceVectors
from tests.helpers import DEMO_QUESTIONS, QUESTIONS


@pytest.mark.parametrize(("count", "k"), [(5000, 7), (256, 300), (3000, 2500)])
def test_search_by_blocks_is_exact(count, k):
    generator = np.random.default_rng(0)
    vectors, queries = (
        Vectors(codes_of(generator.normal(size=(count, 8)))),
        np.eye(8, dtype="f") + 1,
    )
    search, allowed = DeviceSearch(DeviceVectors(vectors, "float32")), np.arange(count) % 3 > 0
    for own, mask in ((search, np.ones(count, bool)), (search.within(allowed, None), allowed)):
        scores, found, most = queries @ vectors[:].T, own(queries, k), min(k, mask.sum())
        assert mask[found[:, :most]].all() and (found[:, most:] == -1).all()
        expected = -np.sort(-scores[:, mask], axis=1)[:, :most]
        np.testing.assert_allclose(
            np.take_along_axis(scores, found[:, :most], 1), expected, atol=1e-5
        )


def test_many_questions_get_the_same_answers_there(indices, monkeypatch):
    engine, barred = Engine(indices["default"], "untrained"), {"id": ["demo.txt:22"]}
    expected = engine.ask(QUESTIONS, exclude=barred), engine.search(QUESTIONS)
    monkeypatch.setattr("drfact.engine.wants_gpu", lambda _: True)
    monkeypatch.setattr("drfact.engine.GPU_FROM", 8)
    for ours, theirs in zip(engine.ask(QUESTIONS, exclude=barred), expected[0], strict=True):
        scores = {answer.concept: answer.score for answer in ours.answers}
        assert scores[theirs.answers[0].concept] == pytest.approx(theirs.answers[0].score, rel=0.1)
        assert all(step.id != "demo.txt:22" for answer in ours.answers for step in answer.chain)
    for ours, theirs in zip(engine.search(QUESTIONS), expected[1], strict=True):
        assert theirs[0].id in [hit.id for hit in ours[:2]]
    assert isinstance(engine._drivers[3, True].index.search, DeviceSearch)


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

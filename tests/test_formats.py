"""Folders written by each released format still open, and answer as they did."""

import json
import shutil

import pytest

from drfact import Engine, Fact, add_to_index, got
from tests.got_helpers import needs_parser
from tests.helpers import DEMO, ROOT

FORMATS = ROOT / "tests" / "formats"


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

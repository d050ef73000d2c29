"""Folders written by each released format still open, and answer as they did."""

import json

import pytest

from drfact import Engine, Fact
from tests.helpers import DEMO, ROOT

FIRST = ROOT / "tests" / "formats" / "1"


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_format_1(preset):
    engine, lines = Engine(FIRST / "index", FIRST / preset), DEMO.read_text().splitlines()
    assert engine.index.facts[39] == Fact("f39", lines[39], "demo", {"line": 40})
    for stored in json.loads((FIRST / "answers.json").read_bytes())[preset]:
        answers = engine.ask(stored["question"], top=3, hops=2).answers
        expected = {answer["concept"]: answer["score"] for answer in stored["answers"]}
        assert {a.concept: a.score for a in answers} == pytest.approx(expected, rel=0.02)

"""Training the reasoner, and its commands. All sample problems are model-written."""

import json

import pytest
from PIL import Image

from drfact import Engine, got
from drfact.got import Problem, Reasoner, ThoughtGraph
from drfact.got.saved import WEIGHTS
from drfact.storage.stored import Stored
from drfact.training.tensorflow_optimiser import TensorFlowOptimiser
from tests.got_helpers import needs_parser
from tests.helpers import jsonl, long_run

QUICK = {"learning_rate": 0.01, "fusion_learning_rate": 0.01, "rationale_tokens": 6}
QUICK["mixed_precision"] = False  # So that every processor takes much the same steps.


@pytest.fixture
def unexported(monkeypatch):
    """Answer on TensorFlow, as with a GPU."""
    monkeypatch.setattr("drfact.got.saved.has_gpu", lambda: True)


def accuracy(folder, problems):
    return got.evaluate(Reasoner(folder), problems)["scores"]["accuracy"]["mean"]


class Planted:
    """The same nodes for every problem. A word that T5 lacks says where the edge goes."""

    def graphs(self, texts):
        nodes = ("ann", "likes", "bob", "cat")
        return [ThoughtGraph(nodes, ((0, 1, 2 + ("zz1" in text)),)) for text in texts]


@pytest.mark.parametrize(("graph", "expected"), [(True, 100), (False, 50)])
def test_a_task_that_only_the_graphs_edges_solve(
    t5, tmp_path, monkeypatch, unexported, graph, expected
):
    monkeypatch.setattr("drfact.got.prompts.parser", Planted)
    problems = [Problem("Which?", ("bob", "cat"), f"zz{n}", answer=n) for n in (0, 1)]
    settings = QUICK | {"learning_rate": 0.001, "answer_steps": 120}
    got.train(problems, tmp_path, t5=t5, graph=graph, **settings)
    assert accuracy(tmp_path, problems) == expected


def test_a_task_that_only_the_image_solves(t5, dinov2, tmp_path, unexported):
    problems = []
    for number in range(12):
        level, path = 150 + 9 * number, tmp_path / f"{number}.png"
        Image.new("RGB", (9, 7), (0, 20, level) if number % 2 else (level, 20, 0)).save(path)
        problems.append(Problem("Which?", ("red", "blue"), image=path, answer=number % 2))
    given = {"t5": t5, "vision": dinov2, "graph": False, "answer_steps": 40}
    got.train(problems[:8], tmp_path / "out", **given, **QUICK)
    assert accuracy(tmp_path / "out", problems[8:]) == 100
    blind = [Problem(p.question, p.options, answer=p.answer) for p in problems[8:]]
    assert accuracy(tmp_path / "out", blind) == 50


@long_run
def test_an_interrupted_run_ends_as_an_unbroken_one(t5, tmp_path, monkeypatch, unexported):
    problems = [Problem(f"{w}?", ("red", "blue"), answer=0, rationale=w) for w in ("ann", "bob")]
    settings = {"t5": t5, "graph": False, "epochs": 3, "dropout": 0.1, "checkpoint_seconds": 0}
    got.train(problems, tmp_path / "whole", **settings, **QUICK)
    step, calls = TensorFlowOptimiser.step, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(TensorFlowOptimiser, "step", failing)
    with pytest.raises(KeyboardInterrupt):
        got.train(problems, tmp_path / "broken", **settings, **QUICK)
    got.train(problems, tmp_path / "broken", **settings, **QUICK)
    assert len(calls) == 7
    whole, broken = (Stored.open(tmp_path / name, "reasoner") for name in ("whole", "broken"))
    assert (whole.path("answer") / WEIGHTS).read_bytes() == (
        broken.path("answer") / WEIGHTS
    ).read_bytes()


@needs_parser
def test_the_commands_train_score_and_answer(t5, indices, cli, write, tmp_path):
    rows = [
        ("What do sea otters eat?", "A", "otters eat urchins"),
        ("What do mosquitoes spread?", "B", "mosquitoes spread malaria"),
    ]
    options = ["A)urchins", "B)malaria"]
    records = (
        {"question": q, "options": options, "correct": c, "rationale": r} for q, c, r in rows
    )
    index, out = indices["default"].stored.folder, tmp_path / "reasoner"
    data = "--data", write("problems.json", jsonl(records)), "--index", index
    status, printed, _ = cli(
        "got",
        "train",
        *data,
        "--out",
        out,
        "--t5",
        t5,
        "--epochs",
        60,
        "--learning-rate",
        0.02,
        "--no-mixed-precision",
        "--rationale-tokens",
        6,
    )
    assert (status, json.loads(printed)) == (0, {"rationale_steps": 60, "answer_steps": 60})
    for _ in range(2):  # It may replace its own results.
        _, printed, _ = cli(
            "got",
            "evaluate",
            *data,
            "--reasoner",
            out,
            "--json",
            "--out",
            tmp_path / "scored.jsonl",
        )
    scores = json.loads(printed)["scores"]
    assert scores["accuracy"]["mean"] == scores["rouge_l"]["mean"] == 100

    asked = rows[1][0], "--reasoner", out, "--option", "urchins", "--option", "malaria"
    found = json.loads(cli("ask", *asked, "--index", index, "--json")[1])
    assert found["answer"] == "malaria" and "malaria" in found["rationale"].lower()
    assert any("malaria" in fact["text"].lower() for fact in found["facts"])
    assert found["graph"]["triples"]
    assert "Thought graph:" in cli("got", "ask", *asked, "--context", "Bats eat moths.")[1]


@needs_parser
def test_the_reasoner_says_only_what_the_facts_do_and_keeps_to_filters(t5, indices, unexported):
    engine, reasoner, question = Engine(indices["default"]), Reasoner(t5), "What do sea otters eat?"
    only = {"where": {"id": "demo.txt:9"}}
    best = engine.ask(question, **only).answers[0]
    for written, shown in (
        ("Sea otters eat urchins daily. So what?", "Sea otters eat urchins daily."),
        ("Urchins eat sea otters.", "Sea otters eat urchins."),
        ("(B)", "Sea otters eat urchins."),
    ):
        reasoner.rationales = lambda _, written=written: [written]
        found = got.explain(engine, reasoner, question, **only)
        assert (found.answer, found.facts, found.rationale) == (best.concept, best.chain, shown)
    barred = [step.id for step in got.explain(engine, reasoner, question, ["urchins"]).facts]
    others = got.explain(engine, reasoner, question, ["urchins"], exclude={"id": barred}).facts
    assert others and not {step.id for step in others} & set(barred)
    assert got.explain(engine, reasoner, question, where={"id": "none"}).answer is None
    (given,) = got.with_facts([Problem(question, ("urchins", "malaria"))], engine, "bm25")
    assert "urchins" in given.facts[0]


def test_the_reasoner_is_first_given_the_chain_that_leads_to_an_option(demo):
    problem = Problem("What treats the disease that mosquitoes spread?", ("granite", "quinine"))
    (given,) = got.with_facts([problem], Engine(demo))
    assert given.facts[:2] == ("Mosquitoes spread malaria.", "Malaria is treated with quinine.")
    assert len(given.facts) <= 7 and not any("granite" in fact.lower() for fact in given.facts)

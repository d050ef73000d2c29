import json
from functools import partial

import ir_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import drfact
from drfact.evaluation.metrics import CUTOFFS, METRICS, score, summarise
from drfact.evaluation.questions import read_questions
from tests.helpers import DEMO_QUESTIONS, jsonl

MEASURES = [
    *(ir_measures.Success @ k for k in CUTOFFS),
    *(ir_measures.R @ k for k in CUTOFFS),
    ir_measures.RR @ 100,
]


def by_ir_measures(ranked, right):
    run = {"q": {str(concept): -float(rank) for rank, concept in enumerate(ranked)}}
    found = ir_measures.calc_aggregate(MEASURES, {"q": dict.fromkeys(map(str, right), 1)}, run)
    return [found[measure] for measure in MEASURES]


@given(
    st.sets(
        st.integers(1, 130) | st.sampled_from([1, 2, 5, 6, 10, 11, 100, 101]),
        min_size=1,
        max_size=5,
    )
)
def test_metrics_match_ir_measures(right):
    ranks = [concept if concept <= 120 else None for concept in right]
    assert score(ranks) == pytest.approx(by_ir_measures(range(1, 121), right))


def test_intervals_match_the_normal_approximation_and_sets_count_equally():
    coin = np.tile(np.arange(400)[:, None] % 2, len(METRICS)).astype(float)
    assert summarise([coin])["mrr"] == pytest.approx(
        {"mean": 50, "low": 45.1, "high": 54.9}, abs=0.5
    )
    assert summarise([coin, np.ones((3, len(METRICS)))])["mrr"]["mean"] == 75


@pytest.mark.parametrize("method", [partial(drfact.Engine, reader=False), drfact.BM25Baseline])
def test_a_report_matches_ir_measures_and_counts_the_unreachable(indices, write, method):
    cases = [
        ("What do sea otters eat?", ["urchins", "kelp", "urchins"]),
        ("What eats aphids?", ["yeti"]),
    ]
    records = [
        {
            "_id": n,
            "question": text,
            "all_answer_concepts": [{"kb_id": a, "name": a} for a in right],
        }
        for n, (text, right) in enumerate(cases)
    ]
    system = method(indices["default"])
    (found,) = drfact.evaluate(system, write("dev.jsonl", jsonl(records)))["sets"]
    ranked = [[a.concept for a in system.ask(text, top=100).answers] for text, _ in cases]
    expected = np.mean(
        [by_ir_measures(r, c[1]) for r, c in zip(ranked, cases, strict=True)], axis=0
    )
    assert [found["metrics"][name]["mean"] for name in METRICS] == pytest.approx(100 * expected)
    assert (found["questions"], found["unreachable"]) == (2, 50)
    assert found["metrics"]["hit@10"]["mean"] == 50


def test_predict_needs_no_labels_and_gives_a_hundred_concepts(indices, write, cli, tmp_path):
    data = write(
        "test.jsonl",
        jsonl([{"_id": "b", "question": "What eats aphids?"}, {"_id": "a", "question": "zorblax"}]),
    )
    command = (
        "predict",
        "--index",
        indices["default"].stored.folder,
        "--method",
        "bm25",
        "--data",
        data,
    )
    for _ in range(2):
        assert cli(*command, "--out", tmp_path / "out.jsonl")[0] == 0
    rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [(row["qid"], len(set(row["predictions"]))) for row in rows] == [("b", 100), ("a", 100)]
    assert rows[0]["predictions"][0] == "ladybirds"

    before = data.read_text()
    status, _, error = cli(*command, "--out", data)
    assert (status, data.read_text()) == (2, before)
    assert "does not hold drfact's results" in error


def test_evaluate_prints_a_table_and_writes_each_question(indices, cli, tmp_path):
    command = ("evaluate", "--index", indices["default"].stored.folder, "--data", DEMO_QUESTIONS)
    command += ("--no-reader",)
    _, table, _ = cli(*command, "--out", tmp_path / "rows.jsonl")
    mean = json.loads(cli(*command, "--json")[1])["mean"]["hit@1"]["mean"]
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert mean == pytest.approx(100 * np.mean([1 in row["ranks"] for row in rows]))
    assert f"hit@1 {mean:.1f} [" in " ".join(table.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no question"),
        ('{"question": "Why?"}', ':1: expected "all_answer_concepts"'),
        ('{"question": " ", "answers": ["a"]}', ':1: "question": expected some text'),
        ('{"_id": 1, "question": "Why?", "answers": ["a"]}\n' * 2, ":2: the id '1' is used twice"),
    ],
)
def test_bad_questions_are_named(write, content, message):
    with pytest.raises(drfact.DrFactError, match=message):
        read_questions(write("q.jsonl", content))


def test_compare_pairs_questions_by_id(cli, write):
    """The runs agree on each question at K=5, so only a paired interval has no width there."""
    shared = {"set": "s", "answers": ["kelp"], "predictions": ["kelp"]}
    first = [shared | {"qid": n, "ranks": [1 if n % 2 else 7]} for n in range(40)]
    second = [row | {"ranks": [row["ranks"][0] + 1]} for row in reversed(first)]
    paths = write("a.jsonl", jsonl(first)), write("b.jsonl", jsonl(second))
    found = json.loads(cli("compare", *paths, "--json")[1])["mean"]
    assert found["hit@1"]["mean"] == 50
    assert found["hit@5"] == {"mean": 0, "low": 0, "high": 0}
    assert "hit@1 50.0 [" in " ".join(cli("compare", *paths)[1].split())
    status, _, error = cli("compare", paths[0], write("c.jsonl", jsonl(second[1:])))
    assert status == 2
    assert "the question '39'" in error

"""Training that starts from the shipped weights, and `train --method reader`."""

import numpy as np
import pytest
from scipy import special

import drfact
from drfact import DrFactError, Engine, Fact
from drfact.evaluation.questions import Question
from drfact.training.adapter import NO_ANSWER, evidence_loss, span_loss
from drfact.training.exercises import exercise_of
from drfact.training.lessons import lessons_of, near_misses
from tests.helpers import DEMO_QUESTIONS, QUESTIONS, jsonl

ANIMALS = "otter owl fox bee crab seal wolf hare mole frog toad swan deer goat lynx wren".split()
FROZEN = {"learning_rate": 1e-9, "encoder_learning_rate": 0, "epochs": 1, "composed": 0}


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    facts = [
        Fact(animal, f"The {animal} lives in pen {10 + n}, behind gate {70 + n}.")
        for n, animal in enumerate(ANIMALS)
    ]
    drfact.build_index(facts, out := tmp_path_factory.mktemp("zoo"))
    return out


def test_a_reader_learns_a_habit_of_its_questions_and_stays_with_its_model(zoo, write, tmp_path):
    """These questions want the gate, where anyone else would give the pen."""
    records = [
        {"question": f"Where does the {animal} live?", "answer": f"gate {70 + n}"}
        for n, animal in enumerate(ANIMALS)
    ]
    data, unseen = write("q.jsonl", jsonl(records[:-1])), records[-1]

    def answer(model):
        return Engine(zoo, model).ask(unseen["question"], min_score=0).answers[0].concept

    settings = {"method": "reader", "epochs": 3, "batch_size": 2, "learning_rate": 2e-3}
    assert drfact.train_model(zoo, data, tmp_path / "model", **settings) == {"right": 100}
    assert answer(tmp_path / "model") == unseen["answer"] != answer(None)

    reader = Engine(zoo, tmp_path / "model").reader.weights.key
    drfact.train_model(zoo, data, tmp_path / "model", init=tmp_path / "model", hops=1, **FROZEN)
    assert Engine(zoo, tmp_path / "model").reader.weights.key == reader


def test_training_starts_from_the_shipped_weights_and_has_no_reader(demo, tmp_path):
    def scores(model):
        result = Engine(demo, model).ask(QUESTIONS[8], hops=3, top=3, reader=False)
        return [answer.score for answer in result.answers]

    drfact.train_model(demo, DEMO_QUESTIONS, tmp_path, **FROZEN)
    assert scores(tmp_path) == pytest.approx(scores(None), abs=1e-3)
    assert scores(tmp_path) != pytest.approx(scores("untrained"), abs=0.02)
    assert not Engine(demo, tmp_path).reads


def test_another_encoder_gets_only_the_weights_that_do_not_depend_on_one(indices, demo):
    ours, whole, untrained = (
        Engine(*arguments).model.network().heads
        for arguments in ((indices["default"],), (demo,), (indices["default"], "untrained"))
    )

    def linear(step):
        return step.scorer.scorer.get_weights()[0].tolist()

    assert linear(ours.first) == linear(whole.first) != linear(untrained.first)
    assert linear(ours.read_out) == linear(untrained.read_out)


def test_an_exercise_marks_the_answer_or_else_no_answer(zoo):
    engine, text = Engine(zoo), "Where does the fox live?"
    (lesson,) = lessons_of(engine, [Question("q", text, ("pen 12",))])
    _, encoding = engine.reader.context(lesson.search())
    (((first, last),),) = exercise_of(engine.reader, lesson).right
    assert encoding.tokens[first : last + 1] == ["Ġpen", "Ġ12"]
    (miss,) = near_misses([lesson], 1, 0)
    assert "pen 12" not in engine.reader.context(miss.search())[0].text
    assert exercise_of(engine.reader, miss).right == NO_ANSWER


def test_an_exercise_for_yes_or_no_marks_the_fact_that_settles_it(zoo):
    engine = Engine(zoo)
    question = Question("q", "Does the fox live in pen 13?", ("no",), gold=("fox",))
    (lesson,) = lessons_of(engine, [question])
    tokens = engine.reader.context(lesson.search())[1].tokens
    exercise = exercise_of(engine.reader, lesson)
    assert tokens[exercise.right[0][0][0]] == "Ġno"
    marked = "".join(tokens[at] for at in exercise.evidence).replace("Ġ", " ")
    assert marked == " The fox lives in pen 12, behind gate 72."


def test_the_losses_match_numpy():
    logits = np.random.default_rng(0).normal(size=(1, 6, 2)).astype("f")
    allowed, right = np.array([[1, 0, 1, 1, 1, 0]], bool), np.array([[[2, 3], [4, 4], [0, -1]]])
    allowed = allowed.astype("f")
    p = special.softmax(np.where(allowed[0, :, None], logits[0], -np.inf), axis=0)
    expected = -np.log(p[2, 0] * p[3, 1] + p[4, 0] * p[4, 1])
    assert float(span_loss(logits, allowed, right)) == pytest.approx(expected, 1e-5)
    marked, expected = np.array([[0, 0, 1, 1, 0, 0]], "f"), -np.log(p[2:4]).mean()
    assert float(evidence_loss(logits, allowed, marked)) == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(
    ("answers", "settings", "message"),
    [
        ([], {}, "No question is left"),
        (["a yeti"], {}, "as the documents spell it"),
        (["pen 12"], {"hops": 2}, "found 'hops'"),
    ],
)
def test_bad_input_writes_no_model(zoo, write, tmp_path, answers, settings, message):
    data = write("q.jsonl", jsonl([{"question": "Where does the fox live?", "answers": answers}]))
    with pytest.raises(DrFactError, match=message):
        drfact.train_model(zoo, data, tmp_path / "model", method="reader", **settings)
    assert not (tmp_path / "model" / "manifest.json").exists()

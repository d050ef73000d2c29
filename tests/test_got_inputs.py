"""The reasoner's files, thought graph and prompts. All sample problems are model-written."""

import json
import os

import pytest
from PIL import Image

from drfact import DrFactError
from drfact.got import Problem, read_problems, training, unseen
from drfact.got.config import ReasonerConfig
from drfact.got.graph import parser
from drfact.got.pretrained import Pretrained
from drfact.got.prompts import Prompter
from tests.got_helpers import needs_parser
from tests.helpers import jsonl

AQUA = {"question": "2 + 3?", "options": ["A)4", "B)B)5"], "rationale": "Add.", "correct": "B"}
MATHQA = {"Problem": "2 + 3?", "options": "a ) 4 , b ) 5", "Rationale": '"Add."', "correct": "b"}
CHOICES = [{"label": "1", "text": "4"}, {"label": "2", "text": "5"}]
EXAM = {"question": {"stem": "2 + 3?", "choices": CHOICES}, "answerKey": "2", "fact1": "Add."}
SCIENCE = {"question": "2 + 3?", "choices": ["4", "5"], "answer": 1, "solution": "Add."}


@pytest.mark.parametrize(
    "content",
    [
        jsonl([AQUA]),
        "\ufeff" + jsonl([AQUA, AQUA]).replace("\n", "\r\n\r\n"),
        json.dumps([MATHQA], indent=1),
        json.dumps([MATHQA | {"options": "['a ) 4', 'b ) 5']"}]),
        jsonl([EXAM]),
        json.dumps({"7": SCIENCE}),
        json.dumps({"7": SCIENCE | {"answer": 1.0}}),
    ],
)
def test_every_format_gives_the_same_problem(write, content):
    for p in read_problems(write("problems.json", content)):
        assert (p.question, p.options, p.answer, p.rationale) == ("2 + 3?", ("4", "5"), 1, "Add.")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (jsonl([AQUA, AQUA | {"correct": "F"}]), r"json:2: .* one of A, B; found 'F'"),
        (jsonl([AQUA | {"correct": "AB"}]), "found 'AB'"),
        (jsonl([EXAM | {"answerKey": "B"}]), "one of 1, 2; found 'B'"),
        (json.dumps({"7": SCIENCE | {"answer": 2}}), "problem 7: .* from 0 to 1"),
        (json.dumps({"7": SCIENCE | {"choices": "45"}}), "a list of 1 to 26"),
        (jsonl([{"question": "Why?"}]), "json:1: expected a problem"),
        ("[1, 2]", "json:1: expected one JSON object"),
        ('[\n{"question": }]', "json:2: expected JSON"),
        ("", "no problems"),
    ],
)
def test_bad_files(write, content, message):
    with pytest.raises(DrFactError, match=message):
        read_problems(write("problems.json", content))


def test_scienceqa_splits_categories_captions_and_images(write, tmp_path, caplog):
    pictured = {"image": "image.png", "subject": "natural science", "grade": "grade7"}
    pictured |= SCIENCE | {"lecture": "Sums grow.", "split": "test"}
    problems = {
        "1": SCIENCE | {"split": "train"},
        "2": pictured,
        "3": pictured | {"hint": "Count."},
    }
    path, image = write("p.json", json.dumps(problems)), write("images/test/2/image.jpg", b"")
    with pytest.raises(DrFactError, match="test, train"):
        read_problems(path)
    assert read_problems(path, split="train")[0].groups == ("NO",)
    captions = write("captions.json", '{"captions": {"2": "Five dots."}}')
    given = {"captions": captions, "images": tmp_path / "images", "lectures": True}
    first, second = read_problems(path, split="test", **given)
    assert (first.image, first.caption, first.rationale) == (image, "Five dots.", "Sums grow. Add.")
    assert (second.image, second.groups) == (None, ("NAT", "TXT", "IMG", "G7-12"))
    assert "lacks the images of 1 problems" in caplog.text


def test_near_repeats_of_held_out_questions_are_dropped():
    long = "A train covers a 3-digit distance in km at twice the speed of one slow bus, so how far"
    questions = [f"{long.lower().replace('-', ' - ')} is it ?", "How far does a train go?"]
    kept = unseen([Problem(question, ("1",)) for question in questions], [f"{long} is that?"])
    assert [problem.question for problem in kept] == questions[1:]


def triples(text):
    (graph,) = parser().graphs([text])
    assert len({graph.nodes[t[0]] for t in graph.triples}) == len({t[0] for t in graph.triples})
    return [" | ".join(graph.nodes[node] for node in triple) for triple in graph.triples]


@needs_parser
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Owls eat mice and frogs.", ["Owls | eat | mice", "Owls | eat | frogs"]),
        ("Whales don't lay eggs.", ["Whales | not lay | eggs"]),
        ("Malaria is spread by mosquitoes.", ["Malaria | is spread by | mosquitoes"]),
        (
            "A sea otter eats urchins.\nThey graze on kelp. The otter uses rocks.",
            ["sea otter | eats | urchins", "urchins | graze on | kelp", "sea otter | uses | rocks"],
        ),
        (
            "Marie Curie studied radium. She won a prize. Curie loved science.",
            [
                f"Marie Curie | {rest}"
                for rest in ("studied | radium", "won | prize", "loved | science")
            ],
        ),
        (
            "Bees visit plants that make nectar.",
            ["Bees | visit | plants", "plants | make | nectar"],
        ),
        ("42", []),
    ],
)
def test_triples_and_their_clusters(text, expected):
    assert triples(text) == expected


@needs_parser
@pytest.mark.skipif("SCIENCEQA" not in os.environ, reason="set SCIENCEQA to a file of its problems")
def test_graphs_of_real_scienceqa_text():
    problems = read_problems(os.environ["SCIENCEQA"], split="val")
    texts = [p.context for p in problems if len(p.context) > 200][:200]
    graphs = parser().graphs(texts)
    assert sum(len(graph.triples) >= 2 for graph in graphs) > 0.95 * len(texts)
    subjects = [graph.nodes[triple[0]].lower() for graph in graphs for triple in graph.triples]
    unresolved = sum(subject in ("he", "she", "it", "they") for subject in subjects)
    assert unresolved < 0.02 * len(subjects)  # Without clusters it is 18%.


def test_the_context_is_cut_and_the_question_never(t5):
    prompter = Prompter(Pretrained.find(t5, "t5"), ReasonerConfig(graph=False, input_tokens=32))
    whole, cut = prompter.prompts(
        [Problem("Which?", ("red", "blue"), "cat " * count) for count in (1, 50)], ["ann", "ann"]
    )
    assert (whole.cut, len(cut.tokens), cut.cut) == (0, 32, len(whole.tokens) + 49 - 32)
    assert cut.tokens[3 - len(whole.tokens) :] == whole.tokens[3:]
    with pytest.raises(DrFactError, match="at most 29 tokens; found 5"):
        prompter.prompts([Problem("cat " * 45, ("red",))], [""])


@pytest.mark.parametrize("content", ["[]", "[1]", '[["model_type", "t5"]]', "null", "7", '"t5"'])
def test_a_config_that_is_no_object(write, content):
    folder = write("t5/config.json", content).parent
    with pytest.raises(DrFactError, match=r"config\.json: expected a JSON object"):
        Pretrained(folder, "t5", "").read("config.json")


def test_a_run_is_identified_by_which_problem_has_which_image(t5, dinov2, tmp_path, monkeypatch):
    def stop(stage, plan, model, run, out, identity, folder):
        raise DrFactError(identity["inputs"])

    def inputs(*images):
        problems = [
            Problem(q, ("a",), image=i, answer=0) for q, i in zip("AB", images, strict=True)
        ]
        with pytest.raises(DrFactError, match=r"^[0-9a-f]{16}$") as stopped:
            training.train(problems, tmp_path / "out", t5=t5, vision=dinov2)
        return str(stopped.value)

    monkeypatch.setattr(training, "_fit", stop)
    red, blue, moved = (tmp_path / f"{name}.png" for name in ("red", "blue", "moved"))
    for path, colour in ((red, "red"), (blue, "blue"), (moved, "red")):
        Image.new("RGB", (16, 16), colour).save(path)
    assert len({inputs(red, blue), inputs(blue, red), inputs(red, None), inputs(None, red)}) == 4
    assert inputs(red, blue) == inputs(moved, blue)

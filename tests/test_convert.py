import json

import pytest

from drfact.evaluation.convert import Converter
from tests.helpers import jsonl

NAMES = ["water", "plant", "tree", "air", "pressure", "air pressure", "kelp", "urchin"]


@pytest.mark.parametrize(
    ("stem", "answer", "expected"),
    [
        ("Which gives shade?", "a tall tree", ("What gives shade? ( a tall ___ )", ["tree"])),
        (
            "Which of the following falls?",
            "Air pressure",
            ("What falls? ( ___ )", ["air pressure"]),
        ),
        ("Seeds need", "water and air", ("Seeds need", ["water", "air"])),
        (
            "Urchins",
            "graze, as urchins do, on kelp in water",
            ("Urchins ( graze, as urchins do, on ___ in water )", ["kelp"]),
        ),
        ("Plants need all of these except", "kelp", None),
        ("What do plants need?", "none of the above", None),
        ("How do plants grow?", "slowly", None),
    ],
)
def test_conversion(stem, answer, expected):
    assert Converter(NAMES)(stem, answer) == expected


def test_the_command_writes_questions_and_names_a_missing_key(cli, write):
    choices = [{"label": "1", "text": "air"}, {"label": "2", "text": "urchins"}]
    exam = {"id": "e1", "question": {"stem": "Otters eat", "choices": choices}, "answerKey": "2"}
    vocab = ("--vocab", write("vocab.txt", "\n".join(NAMES)))
    assert json.loads(cli("convert", write("exam.jsonl", jsonl([exam])), *vocab)[1]) == {
        "_id": "e1",
        "question": "Otters eat ( ___ )",
        "answer": "urchins",
        "all_answer_concepts": [{"kb_id": "urchin", "name": "urchin"}],
    }
    status, out, error = cli(
        "convert", write("bad.jsonl", jsonl([exam, exam | {"answerKey": "C"}])), *vocab
    )
    assert (status, out) == (2, "")
    assert "bad.jsonl:2" in error

import json
import re
import socket

import pytest

from tests.helpers import DEMO_QUESTIONS, ROOT, SMALL, python

HEAVY = "{'numpy', 'tensorflow', 'keras', 'torch', 'spacy'}"


def loaded_by(*arguments):
    code = (
        "import sys, atexit; from drfact.cli import main;"
        f"atexit.register(lambda: print(*sorted({HEAVY} & set(sys.modules))));"
        "main(sys.argv[1:])"
    )
    return python("-c", code, *arguments).stdout.splitlines()[-1]


def test_help_loads_no_numerical_library():
    assert loaded_by("--help") == ""


def test_any_script_in_any_locale_with_no_noise_and_no_tensorflow_to_answer(
    write, encoder, tmp_path
):
    fact = "Łódź stores 5 µg → lab B."
    out, corpus = tmp_path / "Équipe 資料" / "idx", write("facts.txt", fact)
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    built = python(
        "-m", "drfact", "index", corpus, "--out", out, "--encoder", encoder, "-q", **plain
    )
    assert (built.returncode, built.stderr) == (0, "")
    asked = python("-m", "drfact", "ask", "What does Łódź store?", "--index", out, **plain)
    assert fact in asked.stdout
    assert "names no concept" not in asked.stdout
    assert loaded_by("ask", "Where is lab B?", "--index", out) == "numpy"


def test_training_as_a_module_prints_only_its_result(indices, tmp_path):
    index, options = indices["default"].stored.folder, ("--hops", 1, "--epochs", 1, "-q")
    options += tuple(f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items())
    done = python(
        "-m",
        "drfact.train",
        "--index",
        index,
        "--data",
        DEMO_QUESTIONS,
        "--out",
        tmp_path,
        *options,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["epoch"] == 1


def test_no_encoder_and_no_hub_says_how_to_supply_one(write, tmp_path):
    arguments = ("-m", "drfact", "index", write("a.txt", "Otters swim."), "--out", tmp_path / "out")
    with socket.socket() as closed:  # Bound but not listening, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = python(*arguments, HF_ENDPOINT=hub, HF_HUB_CACHE=str(tmp_path / "none"))
    assert done.returncode == 2
    assert "--encoder FOLDER" in done.stderr
    assert not (tmp_path / "out").exists()


def test_ask_marks_bridges_and_gives_json(demo, cli):
    command = (
        "ask",
        "What treats the disease that mosquitoes spread?",
        "--index",
        demo,
        "--top",
        1,
    )
    _, text, _ = cli(*command)
    assert "Mosquitoes spread [malaria]." in text
    assert "-> [Malaria] is treated with quinine." in text
    (answer,) = json.loads(cli(*command, "--json")[1])["answers"]
    assert answer["concept"] == "quinine"
    assert [(s["id"], s["bridge"]) for s in answer["chain"]] == [
        ("demo.txt:21", None),
        ("demo.txt:22", "malaria"),
    ]
    (hit,) = json.loads(cli("search", *command[1:], "--json")[1])["hits"]
    assert set(hit) >= {"id", "text", "score", "chain"}


def test_control_characters_stay_text(build, cli):
    _, text, _ = cli("search", "otters", "--index", build("Otters \x1b[2J eat\nurchins."))
    assert "Otters \\x1b[2J eat\n        urchins." in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("index none.txt --out {tmp}/new --encoder {encoder}", "none.txt does not exist"),
        ("ask Why --index {tmp}", "holds no finished index"),
        ("ask Why --index {index} --model {tmp}", "holds no finished model"),
        ("ask Why --index {index} --method bm25 --hops 2", "Leave out --hops"),
        ("evaluate --index {index} --data none.jsonl", "none.jsonl does not exist"),
        ("train --index {index} --out {tmp}/new --batch-size 0", "batch_size to be a whole number"),
        ("train --index {index} --out {tmp}/new --config none.toml", "none.toml"),
        ("fetch everything", "one of genericskb, opencsr"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(
    indices, encoder, cli, tmp_path, arguments, message
):
    names = {"tmp": tmp_path, "index": indices["default"].stored.folder, "encoder": encoder}
    status, out, error = cli(*(word.format(**names) for word in arguments.split()))
    assert (status, out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in error


def test_the_readme_example_prints_what_it_says(tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    code, expected = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", readme, re.S).groups()
    done = python("-c", code, cwd=tmp_path)
    assert done.stdout == expected, done.stderr

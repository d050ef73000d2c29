"""Every command, and the Python API, on the demo's 251 facts, without the reader."""

import json
import tempfile
from pathlib import Path

import numpy as np
from measure import DRFACT, Setup, run, seconds

import drfact

DEMO = Path(__file__).parents[2] / "indices"
QUESTION = "What treats the disease that mosquitoes spread?"


def _round(folder: Path) -> dict[str, float]:
    index, data = ("--index", folder / "index"), ("--data", DEMO / "demo-questions.jsonl")
    extra, scored = folder / "extra.txt", folder / "scored.jsonl"
    extra.write_text("Quokkas eat leaves.\n")
    commands = [
        ("--help",),
        ("index", DEMO / "demo.txt", "--out", index[1]),
        ("ask", QUESTION, *index, "--no-reader"),
        ("search", QUESTION, *index),
        ("add", extra, *index),
        ("remove", "--source", extra.name, *index),
        ("compact", *index),
        ("evaluate", *index, *data, "--no-reader", "--out", scored),
        ("predict", *index, *data, "--no-reader", "--out", folder / "predicted.jsonl"),
        ("compare", scored, scored),
        ("train", *index, *data, "--out", folder / "model"),
    ]
    return {f"drfact {words[0]}": seconds(run, *DRFACT, *words, "-q") for words in commands}


def commands(_: Setup) -> dict:
    """Seconds in a second round, when the caches are warm."""
    for _ in range(2):
        with tempfile.TemporaryDirectory() as name:
            figures, index = _round(Path(name)), Path(name) / "index"
            figures["drfact.Engine(...)"] = seconds(drfact.Engine, index)
            engine, lines = (
                drfact.Engine(index, reader=False),
                (DEMO / "demo-questions.jsonl").read_text(),
            )
            asked = [json.loads(line)["question"] for line in lines.splitlines()]
            for method in (engine.ask, engine.search):
                times = [seconds(method, question) for question in asked]
                figures[f"engine.{method.__name__}(...)"] = np.median(times)
    return figures

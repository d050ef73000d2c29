"""The questions that the shipped reader learns from, and those that are held out."""

import argparse
import re
import tomllib
from dataclasses import replace
from pathlib import Path

from drfact import Engine
from drfact.evaluation.questions import read_questions
from drfact.text.lines import read_records
from drfact.training.lessons import Lesson, lessons_of

DOCUMENTS = Path(__file__).parents[1] / "documents"
COLLECTIONS = tomllib.loads((DOCUMENTS / "collections.toml").read_text())
STAND_IN = "squad2"  # For another domain. No weight is fitted on it.


def step_options(description: str) -> argparse.Namespace:
    """The command line of a step that needs lessons."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--mix", required=True, type=Path, help="written by mix.py")
    parser.add_argument("--indices", required=True, type=Path, help="of the mix and collections")
    parser.add_argument("--work", required=True, type=Path, help="the three steps' folder")
    return parser.parse_args()


def training_lessons(mix: Path, indices: Path) -> list[Lesson]:
    return [lesson for own in lessons_by_set(mix, indices, "training").values() for lesson in own]


def held_out_lessons(mix: Path, indices: Path) -> list[Lesson]:
    sets = lessons_by_set(mix, indices, "held-out")
    return [lesson for name, own in sets.items() if name != STAND_IN for lesson in own]


def lessons_by_set(mix: Path, indices: Path, use: str) -> dict[str, list[Lesson]]:
    """Those for "training", or those that are "held-out". A collection is wholly one or other."""
    folder = mix / ("train" if use == "training" else use)
    collections = {name: collection_lessons(indices, name) for name in collection_names(use)}
    return public_lessons(folder, indices / "mix") | collections


def public_lessons(folder: Path, index: Path) -> dict[str, list[Lesson]]:
    """By set, from a folder that mix.py wrote."""
    engine = Engine(index)
    return {p.stem: lessons_of(engine, read_questions(p)) for p in sorted(folder.iterdir())}


def collection_names(use: str) -> list[str]:
    """The names of those for "training", which include the model-written ones, or "held-out"."""
    written = sorted(path.name for path in (DOCUMENTS / "written").iterdir())
    public = [name for name, about in COLLECTIONS.items() if about["use"] == use]
    return public + written if use == "training" else public


def collection_lessons(indices: Path, name: str) -> list[Lesson]:
    """A question's `evidence` quotes the sentence with its answer, which is its gold fact."""
    engine, path = Engine(indices / name), DOCUMENTS / "questions" / f"{name}.jsonl"
    texts = list(map(letters, engine.index.facts.texts))
    quotes = {r["question"].strip(): letters(r.get("evidence", "")) for _, r in read_records(path)}
    lessons = []
    for lesson in lessons_of(engine, read_questions(path)):
        quote = quotes[lesson.text]
        rows = [row for row, text in enumerate(texts) if quote and quote in text]
        gold = (frozenset(rows),) if rows else ()
        spelt = any(lesson.places_in(engine.index.facts.indexed(row), row) for row in rows)
        lessons.append(replace(lesson, gold=gold) if spelt or lesson.verdict else lesson)
    return lessons


def letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()

"""The questions that the shipped reader learns from, and those that are held out."""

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

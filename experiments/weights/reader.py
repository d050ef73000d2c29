"""Train the reader that comes with the package, over the mixed corpus and the training collections.

It takes the steps of `drfact train --method reader`, over several indices.
"""

import argparse
import logging
import re
import tomllib
from dataclasses import replace
from pathlib import Path

from drfact import Engine
from drfact.evaluation.questions import read_questions
from drfact.reader.saved import SHIPPED_READER, ReaderWeights
from drfact.text.lines import read_records
from drfact.training.config import METHOD_TRAINING
from drfact.training.lessons import Lesson, lessons_of
from drfact.training.reading import trained_reader

DOCUMENTS = Path(__file__).parents[1] / "documents"
COLLECTIONS = tomllib.loads((DOCUMENTS / "collections.toml").read_text())
TAKEN = {"squad1": 900}  # The published reader has learned these already.
STAND_IN = "squad2"
STRENGTH = 0.8  # A weaker adapter does better on the stand-in.
RUN, HELD_OUT_RUNS = 15, 4  # Of a collection's questions, every fourth run of 15 is held out.


def letters(text: str) -> str:
    return re.sub(r"\W+", "", text).casefold()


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


def all_lessons(mix: Path, indices: Path) -> tuple[dict[str, list[Lesson]], ...]:
    """The training and the held-out lessons, each by set."""
    engine = Engine(indices / "mix")
    train, held_out = (
        {path.stem: lessons_of(engine, read_questions(path)) for path in sorted(folder.iterdir())}
        for folder in (mix / "train", mix / "held-out")
    )
    public = [name for name, about in COLLECTIONS.items() if about["use"] == "training"]
    for name in (*public, *sorted(path.name for path in (DOCUMENTS / "written").iterdir())):
        for number, lesson in enumerate(collection_lessons(indices, name)):
            side = held_out if number // RUN % HELD_OUT_RUNS == 1 else train
            side.setdefault("collections", []).append(lesson)
    return train, held_out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mix", required=True, type=Path, help="written by mix.py")
    parser.add_argument("--indices", required=True, type=Path, help="of the mix and collections")
    parser.add_argument("--out", default=SHIPPED_READER, type=Path)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("drfact").setLevel(logging.INFO)
    train, held_out = all_lessons(options.mix, options.indices)
    lessons = [lesson for name, own in train.items() for lesson in own[: TAKEN.get(name)]]
    checks = [lesson for name, own in held_out.items() if name != STAND_IN for lesson in own]
    start, config = ReaderWeights.untrained(), METHOD_TRAINING["reader"]
    with trained_reader(start, lessons, checks, config, options.mix, STRENGTH) as (
        weights,
        figures,
    ):
        weights.save(options.out)
    print(figures)


if __name__ == "__main__":
    main()

"""The reader's first step: fit the selector, and write the texts that the adapter learns from."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from lessons import training_lessons

from drfact.reader.reader import Reader
from drfact.reader.saved import ReaderWeights
from drfact.training.exercises import exercises_of
from drfact.training.lessons import near_misses
from drfact.training.reader_scorers import fit_selector, labelled_facts
from drfact.training.reading import NEAR_MISSES_TO_LEARN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mix", required=True, type=Path, help="written by mix.py")
    parser.add_argument("--indices", required=True, type=Path, help="of the mix and collections")
    parser.add_argument("--work", required=True, type=Path, help="the three steps' folder")
    options = parser.parse_args()
    lessons, start = training_lessons(options.mix, options.indices), ReaderWeights.untrained()
    weights = replace(start, selector=fit_selector(start.selector, labelled_facts(lessons)))
    options.work.mkdir(parents=True, exist_ok=True)
    weights.save(options.work)
    lessons += near_misses(lessons, NEAR_MISSES_TO_LEARN, seed=0)
    (options.work / "exercises.json").write_text(json.dumps(exercises_of(Reader(weights), lessons)))


if __name__ == "__main__":
    main()

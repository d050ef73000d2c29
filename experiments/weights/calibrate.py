"""The reader's last step: fit the judge and the confidence, and put it in the package."""

import argparse
from pathlib import Path

from lessons import held_out_lessons, training_lessons

from drfact.reader.saved import SHIPPED_READER, ReaderWeights
from drfact.training.reading import calibrated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mix", required=True, type=Path, help="written by mix.py")
    parser.add_argument("--indices", required=True, type=Path, help="of the mix and collections")
    parser.add_argument("--work", required=True, type=Path, help="written by adapt.py")
    options = parser.parse_args()
    weights = ReaderWeights.load(options.work)
    lessons = training_lessons(options.mix, options.indices)
    held_out = held_out_lessons(options.mix, options.indices)
    weights, figures = calibrated(weights, lessons, held_out, seed=0)
    weights.save(SHIPPED_READER)
    print(figures)


if __name__ == "__main__":
    main()

"""The reader's last step: fit the judge and the confidence, and put it in the package."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from lessons import held_out_lessons, training_lessons

from drfact.reader.saved import SHIPPED_READER, ReaderWeights
from drfact.training.reading import calibrated

STRENGTH = 0.8  # A weaker adapter keeps more of the published reader's skill in other domains.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mix", required=True, type=Path, help="written by mix.py")
    parser.add_argument("--indices", required=True, type=Path, help="of the mix and collections")
    parser.add_argument("--work", required=True, type=Path, help="written by adapt.py")
    options = parser.parse_args()
    weights = ReaderWeights.load(options.work)
    adapter = {
        name: array * np.float16(STRENGTH if name.endswith(".up") else 1)
        for name, array in weights.adapter.items()
    }
    lessons = training_lessons(options.mix, options.indices)
    held_out = held_out_lessons(options.mix, options.indices)
    weights, figures = calibrated(replace(weights, adapter=adapter), lessons, held_out, seed=0)
    weights.save(SHIPPED_READER)
    print(figures)


if __name__ == "__main__":
    main()

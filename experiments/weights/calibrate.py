"""The reader's last step: fit the judge and the confidence, and put it in the package."""

from lessons import held_out_lessons, step_options, training_lessons

from drfact.reader.saved import SHIPPED_READER, ReaderWeights
from drfact.training.reading import calibrated


def main() -> None:
    options = step_options(__doc__)
    weights = ReaderWeights.load(options.work)
    lessons = training_lessons(options.mix, options.indices)
    held_out = held_out_lessons(options.mix, options.indices)
    weights, figures = calibrated(weights, lessons, held_out, seed=0)
    weights.save(SHIPPED_READER)
    print(figures)


if __name__ == "__main__":
    main()

"""The reader's first step: fit the selector, and write the texts that the adapter learns from."""

import json

from lessons import step_options, training_lessons

from drfact.reader.saved import ReaderWeights
from drfact.training.reading import laid_out


def main() -> None:
    options = step_options(__doc__)
    lessons = training_lessons(options.mix, options.indices)
    reader, exercises = laid_out(ReaderWeights.untrained(), lessons, seed=0)
    options.work.mkdir(parents=True, exist_ok=True)
    reader.weights.save(options.work)
    (options.work / "exercises.json").write_text(json.dumps(exercises))


if __name__ == "__main__":
    main()

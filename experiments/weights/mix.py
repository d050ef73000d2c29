"""Pool the training sets into one corpus, and split their questions for the shipped weights.

Writes `corpus.jsonl`, and for each set `train/SET.jsonl` and `held-out/SET.jsonl`.
"""

import argparse
import random
from pathlib import Path
from typing import NamedTuple

from drfact.evaluation.report import write_records
from drfact.text.lines import read_records


class Share(NamedTuple):
    """How many of a set's questions are taken, and how many distractors a training one brings."""

    train: int
    held_out: int
    distractors: int = 0


# No weight learns from SQuAD 2.0, which stands in for another domain.
SHARES = {
    "hotpotqa": Share(1900, 300, 2),
    "2wiki": Share(1211, 300),
    "musique": Share(80, 70, 2),
    "squad1": Share(1800, 0),
    "nq": Share(900, 200),
    "squad2": Share(0, 400),
}
HELD_OUT_DISTRACTORS = 5
PER_PASSAGE = 4  # SQuAD asks many questions of one passage.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="holds a SET-train for each set")
    parser.add_argument("--out", required=True, type=Path)
    options = parser.parse_args()
    pooled = {}
    for name, share in SHARES.items():
        passages, questions = (
            [record for _, record in read_records(options.data / f"{name}-train" / file)]
            for file in ("corpus.jsonl.gz", "questions.jsonl.gz")
        )
        by_id = {passage["_id"]: passage for passage in passages}
        questions = shuffled_by_passage(questions)
        splits = {
            "held-out": (questions[: share.held_out], HELD_OUT_DISTRACTORS),
            "train": (questions[share.held_out :][: share.train], share.distractors),
        }
        for split, (taken, distractors) in splits.items():
            for question in taken:
                needed = question["gold"] + question.get("distractors", [])[:distractors]
                pooled |= {key: by_id[key] for key in needed}
            if taken:
                fields = ("_id", "question", "answers", "gold")
                records = ({field: question[field] for field in fields} for question in taken)
                write_records(options.out / split / f"{name}.jsonl", records)
    write_records(options.out / "corpus.jsonl", pooled.values())


def shuffled_by_passage(questions: list[dict]) -> list[dict]:
    """Questions about the same passages stay together, so that they fall on one side of a split."""
    generator, groups = random.Random(0), {}
    for question in generator.sample(questions, len(questions)):
        groups.setdefault(tuple(question["gold"]), []).append(question)
    ordered = generator.sample(list(groups.values()), len(groups))
    return [question for group in ordered for question in group[:PER_PASSAGE]]


if __name__ == "__main__":
    main()

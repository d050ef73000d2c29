"""Pool the training sets into two corpora, and split their questions for the shipped weights.

Writes `mix.jsonl`, with the passages for `train/SET.jsonl` and `held-out/SET.jsonl`, and
`more.jsonl`, with those for `more/SET.jsonl`, which only the reader learns.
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
    more: int = 0
    distractors: int = 0


# No weight learns from SQuAD 2.0, which stands in for another domain.
SHARES = {
    "hotpotqa": Share(1900, 300, 659, distractors=2),
    "hotpotqa-sentences": Share(0, 0, 5572),
    "2wiki": Share(1211, 300),
    "musique": Share(80, 70, distractors=2),
    "squad1": Share(1800, 0, 3000),
    "nq": Share(900, 200, 1546),
    "squad2": Share(0, 400),
}
HELD_OUT_DISTRACTORS = 5
PER_PASSAGE = 4  # SQuAD asks many questions of one passage.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="holds a SET-train for each set")
    parser.add_argument("--out", required=True, type=Path)
    options = parser.parse_args()
    pooled, asked = {"mix": {}, "more": {}}, set()
    for name, share in SHARES.items():
        passages, questions = (
            [record for _, record in read_records(options.data / f"{name}-train" / file)]
            for file in ("corpus.jsonl.gz", "questions.jsonl.gz")
        )
        by_id = {passage["_id"]: passage for passage in passages}
        questions = shuffled_by_passage(questions)
        first, rest = questions[: share.held_out], questions[share.held_out :]
        asked |= {letters(question) for question in first + rest[: share.train]}
        more = [q for q in rest[share.train :] if letters(q) not in asked][: share.more]
        asked |= set(map(letters, more))
        splits = {
            "held-out": (first, HELD_OUT_DISTRACTORS, "mix"),
            "train": (rest[: share.train], share.distractors, "mix"),
            "more": (more, share.distractors, "more"),
        }
        for split, (taken, distractors, corpus) in splits.items():
            for question in taken:
                needed = question["gold"] + question.get("distractors", [])[:distractors]
                pooled[corpus] |= {key: by_id[key] for key in needed}
            if taken:
                fields = ("_id", "question", "answers", "gold")
                records = ({field: question[field] for field in fields} for question in taken)
                write_records(options.out / split / f"{name}.jsonl", records)
    for corpus, passages in pooled.items():
        write_records(options.out / f"{corpus}.jsonl", passages.values())


def letters(question: dict) -> str:
    """What two copies of a question have in common. The two sets from HotpotQA overlap."""
    return "".join(filter(str.isalnum, question["question"])).casefold()


def shuffled_by_passage(questions: list[dict]) -> list[dict]:
    """Questions about the same passages stay together, so that they fall on one side of a split."""
    generator, groups = random.Random(0), {}
    for question in generator.sample(questions, len(questions)):
        groups.setdefault(tuple(question["gold"]), []).append(question)
    ordered = generator.sample(list(groups.values()), len(groups))
    return [question for group in ordered for question in group[:PER_PASSAGE]]


if __name__ == "__main__":
    main()

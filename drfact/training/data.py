"""Load the questions to learn from, and set some of them aside for validation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.evaluation.questions import Question, read_questions
from drfact.index.index import Index

Paths = Sequence[str | Path]

_HINT = re.compile(r"\([^()]*___[^()]*\)")


@dataclass(frozen=True)
class Example:
    """A training question whose answer is among the concepts of the index.

    Attributes:
        text: the question.
        answer: its answer as text.
        concepts: the numbers of the concepts that count as right.
        hidden: the rows of the facts that the search may not retrieve for this question.
        chain: the rows of the facts that lead to the answer, in order, if they are known.
    """

    text: str
    answer: str
    concepts: tuple[int, ...]
    hidden: tuple[int, ...] = ()
    chain: tuple[int, ...] = ()


def _wording(text: str) -> str:
    """Strip a question of its hint, case and punctuation, so that repeats can be recognised."""
    return " ".join(re.findall(r"\w+", _HINT.sub("", text).casefold()))


def load_questions(data: Paths, exclude: Paths) -> list[Question]:
    """Read questions from files, dropping any that repeat the wording of a held-out one.

    Args:
        data: the files of questions to learn.
        exclude: the files of questions that must not be learned. An OpenCSR `linked_dev.jsonl`
            beside a `linked_train` file of `data` is always excluded too.
    """
    questions = [question for path in data for question in read_questions(path)]
    opencsr = [Path(path).parent for path in data if Path(path).name.startswith("linked_train.")]
    held_out_files = [
        *exclude,
        *(dev for folder in opencsr for dev in folder.glob("linked_dev.jsonl*")),
    ]
    held_out_wordings = {
        _wording(q.text) for path in held_out_files for q in read_questions(path, labelled=False)
    }
    fresh = [question for question in questions if _wording(question.text) not in held_out_wordings]
    log.info(
        "Of %d questions, %d repeat a held-out one.", len(questions), len(questions) - len(fresh)
    )
    return fresh


def load_examples(
    index: Index, data: Paths, exclude: Paths, validation: float
) -> tuple[list[Example], list[Example]]:
    """Load the questions whose answers are concepts of the index, and split off a validation set.

    Args:
        index: the index in which the answers are looked up.
        data: the files of questions to learn.
        exclude: the files of questions that must not be learned.
        validation: the share of the questions to set aside.

    Returns:
        The training examples and the validation examples.

    Raises:
        DrFactError: no question is left to learn from.
    """
    questions = load_questions(data, exclude)
    examples = [example for question in questions if (example := _example(index, question))]
    log.info("%d have no answer in the index.", len(questions) - len(examples))
    train, held_out = split(examples, [example.text for example in examples], validation)
    if not train:
        raise DrFactError(
            f"No question of {', '.join(map(str, data))} is left to learn from. Each needs an "
            "answer that is a concept of the index, and must not be held out."
        )
    return train, held_out


def split[Item](
    items: Sequence[Item], texts: Sequence[str], share: float
) -> tuple[list[Item], list[Item]]:
    """Split items into those to learn and those to set aside, the same way every time.

    Args:
        items: the items to split.
        texts: the question of each item. Items with the same wording stay on the same side.
        share: the share to set aside, which is taken in evenly spaced runs.

    Example:
        >>> split([1, 2, 3, 4], ["a", "b", "c", "d"], 0.5)
        ([1, 3], [2, 4])
    """
    marked = list(zip(items, _set_aside(list(map(_wording, texts)), share), strict=True))
    return [item for item, out in marked if not out], [item for item, out in marked if out]


def _set_aside(wordings: list[str], share: float) -> list[bool]:
    """Mark evenly spaced runs of consecutive questions to set aside, keeping repeats together.

    Sets such as QASC list the questions about one fact together. Splitting those would reward a
    model for remembering answers.
    """
    run_length = min(max(len(wordings) // 100, 1), 50)
    chosen: dict[str, bool] = {}
    for number, wording in enumerate(wordings):
        block = number // run_length
        chosen.setdefault(wording, int((block + 1) * share) > int(block * share))
    return [chosen[wording] for wording in wordings]


def _example(index: Index, question: Question) -> Example | None:
    found = set(question.concepts(index.mentions))
    concepts = tuple(sorted(concept for concept in found if concept is not None))
    return Example(question.text, question.answer, concepts) if concepts else None

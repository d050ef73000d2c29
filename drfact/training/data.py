"""Choose the questions to learn from."""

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
    """A question whose answers the index has.

    It may not retrieve the facts `hidden`. `chain` is its evidence, if that is known.
    """

    text: str
    answer: str
    concepts: tuple[int, ...]
    hidden: tuple[int, ...] = ()
    chain: tuple[int, ...] = ()


def _wording(text: str) -> str:
    """A question without its hint, case and punctuation, by which repeats are recognised."""
    return " ".join(re.findall(r"\w+", _HINT.sub("", text).casefold()))


def load_questions(data: Paths, exclude: Paths) -> list[Question]:
    """Without those that repeat one of `exclude`, or of an OpenCSR dev file beside their own."""
    questions = [question for path in data for question in read_questions(path)]
    opencsr = [Path(path).parent for path in data if Path(path).name.startswith("linked_train.")]
    held = [*exclude, *(dev for folder in opencsr for dev in folder.glob("linked_dev.jsonl*"))]
    taken = {_wording(q.text) for path in held for q in read_questions(path, labelled=False)}
    fresh = [question for question in questions if _wording(question.text) not in taken]
    log.info(
        "Of %d questions, %d repeat a held-out one.", len(questions), len(questions) - len(fresh)
    )
    return fresh


def load_examples(
    index: Index, data: Paths, exclude: Paths, validation: float
) -> tuple[list[Example], list[Example]]:
    """The training and the validation questions."""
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
    """Those to learn, and the `share` that is set aside, by their questions and with no seed."""
    marked = list(zip(items, _set_aside(list(map(_wording, texts)), share), strict=True))
    return [item for item, out in marked if not out], [item for item, out in marked if out]


def _set_aside(wordings: list[str], share: float) -> list[bool]:
    """Choose evenly spaced runs of neighbours, and keep repeats together.

    Sets such as QASC list the questions about one fact together. Splitting those would reward
    a model for remembering answers.
    """
    run = min(max(len(wordings) // 100, 1), 50)
    chosen: dict[str, bool] = {}
    for number, wording in enumerate(wordings):
        block = number // run
        chosen.setdefault(wording, int((block + 1) * share) > int(block * share))
    return [chosen[wording] for wording in wordings]


def _example(index: Index, question: Question) -> Example | None:
    found = set(question.concepts(index.mentions))
    concepts = tuple(sorted(concept for concept in found if concept is not None))
    return Example(question.text, question.answer, concepts) if concepts else None

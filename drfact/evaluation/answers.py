"""Score the first answer as text, and the choice to give none."""

from collections.abc import Mapping, Sequence
from typing import Any

from drfact.reader.wording import Wording
from drfact.text.overlap import RIGHT_FROM, answer_words, f1


def is_right(question: str, answer: str, accepted: Sequence[str]) -> bool:
    """An F1 of 0.5 or more. A passage that says how to do something need only hold an answer."""
    if f1(answer, accepted) >= RIGHT_FROM:
        return True
    whole, *parts = (f" {' '.join(answer_words(text))} " for text in (answer, *accepted))
    return "steps" in Wording.of(question).kinds and any(part in whole for part in parts)


def threshold_figures(records: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """Percentages over the records of `evaluate`. One that has nothing to count is None.

    Returns:
        `answered`, of the questions that have an answer, those that are given one; `precision`,
        of all answers given, the right ones; and `rightly_silent`, of the questions that have no
        answer, those that are given none.
    """
    return {
        "answered": percentage([r["given"] for r in records if r["answers"]]),
        "precision": percentage([r["right"] for r in records if r["given"]]),
        "rightly_silent": percentage([not r["given"] for r in records if not r["answers"]]),
    }


def percentage(outcomes: Sequence[bool]) -> float | None:
    return 100 * sum(outcomes) / len(outcomes) if outcomes else None

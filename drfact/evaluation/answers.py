"""Score the text of a method's first answer, and its decisions to give no answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from drfact.reader.wording import Wording
from drfact.text.overlap import RIGHT_FROM, answer_words, f1


def is_right(question: str, answer: str, accepted: Sequence[str]) -> bool:
    """Return whether an answer counts as right.

    It does if its word-overlap F1 with one of the `accepted` answers is 0.5 or more. A question
    that asks how to do something is answered with a whole passage, so there it is enough for the
    answer to contain an accepted one.
    """
    if f1(answer, accepted) >= RIGHT_FROM:
        return True
    whole, *parts = (f" {' '.join(answer_words(text))} " for text in (answer, *accepted))
    return "steps" in Wording.of(question).kinds and any(part in whole for part in parts)


def threshold_figures(records: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """Measure how well a method chooses between answering and saying "not found".

    Args:
        records: the `questions` that `evaluate` returns.

    Returns:
        Three percentages, each None if it has nothing to count. `answered` is the share of
        answerable questions that were given an answer. `precision` is the share of given answers
        that are right. `rightly_silent` is the share of unanswerable questions that were given
        none.
    """
    return {
        "answered": percentage([r["given"] for r in records if r["answers"]]),
        "precision": percentage([r["right"] for r in records if r["given"]]),
        "rightly_silent": percentage([not r["given"] for r in records if not r["answers"]]),
    }


def percentage(outcomes: Sequence[bool]) -> float | None:
    """Return the percentage of outcomes that are true, or None if there are no outcomes."""
    return 100 * sum(outcomes) / len(outcomes) if outcomes else None

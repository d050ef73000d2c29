"""Turn questions into exercises for the reader's adapter: tokens, with the answer's positions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from tokenizers import Encoding

from drfact.common.progress import log, progress
from drfact.errors import DrFactError
from drfact.reader.context import Context
from drfact.reader.reader import Reader
from drfact.reader.spans import allowed_tokens, fixed_tokens, token_pieces
from drfact.reader.verdicts import token_facts
from drfact.training.adapter import NO_ANSWER, Exercise
from drfact.training.lessons import Lesson


def exercises_of(reader: Reader, lessons: Sequence[Lesson]) -> list[Exercise]:
    """Make an exercise of each lesson for which the search finds something to read.

    Raises:
        DrFactError: none of the texts holds the answer to its question.
    """
    made = (exercise_of(reader, lesson) for lesson in progress(lessons, "laying out", "questions"))
    exercises = list(filter(None, made))
    answered = sum(exercise.right != NO_ANSWER for exercise in exercises)
    log.info("Of %d texts to read, %d hold their question's answer.", len(exercises), answered)
    if not answered:
        raise DrFactError(
            "No question's answer stands in the facts that were found for it. Give each answer "
            "as the documents spell it."
        )
    return exercises


def exercise_of(reader: Reader, lesson: Lesson) -> Exercise | None:
    """Tokenise the text that `reader` would read for a lesson, and mark the answer in it.

    Returns:
        The exercise, which teaches "no answer" if the text lacks the answer. It is None if the
        search finds nothing.
    """
    found = lesson.search()
    if not (laid_out := reader.context(found)):
        return None
    context, encoding = laid_out
    pieces = token_pieces(context, encoding)
    allowed = allowed_tokens(context, pieces, found.wording.only_verdict)
    spellings = (replace(lesson, answers=(answer,)) for answer in lesson.answers)
    places = (list(_right_tokens(spelling, context, encoding, allowed)) for spelling in spellings)
    right = list(filter(None, places))
    settling = [row for rows in lesson.gold for row in rows] if lesson.verdict and right else []
    return Exercise(
        encoding.ids,
        int(fixed_tokens(context, pieces).sum()),
        np.flatnonzero(allowed).tolist(),
        right or NO_ANSWER,
        np.flatnonzero(np.isin(token_facts(context, pieces), settling)).tolist(),
    )


def _right_tokens(
    lesson: Lesson, context: Context, encoding: Encoding, allowed: np.ndarray
) -> Iterator[list[int]]:
    """Yield the first and last token of each place where the context has the lesson's answer.

    A yes or a no counts only if the context has a fact from each gold passage.
    """
    starts, ends = np.array(encoding.offsets).T
    supported = all(rows & context.chains.keys() for rows in lesson.gold)
    for piece in context.pieces:
        text = context.text[piece.start : piece.end]
        if piece.kind == "verdict":
            places = [(0, len(text))] * (text == lesson.verdict and supported)
        else:
            places = lesson.places_in(text, piece.fact)
        for start, end in places:
            inside = allowed & (ends > piece.start + start) & (starts < piece.start + end)
            if len(tokens := np.flatnonzero(inside)):
                yield [int(tokens[0]), int(tokens[-1])]

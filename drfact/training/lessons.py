"""Prepare the questions that the reader learns from, and make up some that have no answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from drfact.engine import Engine
from drfact.evaluation.questions import Question
from drfact.index.facts import Facts
from drfact.reader.comparison import find_comparison
from drfact.reader.context import VERDICTS
from drfact.reader.found import Found
from drfact.text.linker import with_nesting
from drfact.text.passages import paragraph_of
from drfact.text.words import TOKEN


@dataclass(frozen=True)
class Lesson:
    """A question for the reader to learn, with the engine that searches for it.

    Attributes:
        engine: searches the index that the question is about.
        text: the question.
        answers: the accepted spellings of the answer. It is empty if the index has no answer.
        gold: for each passage or fact that the answer needs, its rows, if those are known.
        hidden: the rows of the facts that the search may not find.
    """

    engine: Engine
    text: str
    answers: tuple[str, ...]
    gold: tuple[frozenset[int], ...] = ()
    hidden: tuple[int, ...] = ()

    def search(self) -> Found:
        """Search the index for the question, leaving out the hidden facts."""
        return self.engine.find(self.text, hidden=self.hidden)

    @property
    def verdict(self) -> str | None:
        """The answer in lower case if it is yes or no, and otherwise None."""
        return next((a.lower() for a in self.answers[:1] if a.lower() in VERDICTS), None)

    def places_in(self, text: str, fact: int) -> list[tuple[int, int]]:
        """Find where the text or title of a fact spells the answer.

        Args:
            text: the fact's text or title.
            fact: the fact's row.

        Returns:
            The start and end of each place, in characters. There are none for a yes or a no. Nor
            are there outside the gold facts, if those are known, since a match there is a
            coincidence.
        """
        if self.verdict or (self.gold and not any(fact in rows for rows in self.gold)):
            return []
        return [
            found.span() for answer in self.answers for found in _pattern(answer).finditer(text)
        ]


def _pattern(answer: str) -> re.Pattern[str]:
    """Make a pattern that finds an answer as whole words, whatever their case and spacing."""
    words = map(re.escape, answer.strip(" .").split() or [answer])
    return re.compile(r"(?<!\w)" + r"\s*".join(words) + r"(?!\w)", re.IGNORECASE)


def lessons_of(engine: Engine, questions: Sequence[Question]) -> list[Lesson]:
    """Make a lesson of each question, looking up its gold ids in the engine's index.

    Comparisons are left out, since the reader works them out from two plain questions.
    """
    rows = rows_by_id(engine.index.facts, {key for question in questions for key in question.gold})
    return [
        Lesson(engine, q.text, q.spellings, tuple(rows[key] for key in q.gold if key in rows))
        for q in questions
        if not find_comparison(q.text)
    ]


def rows_by_id(facts: Facts, ids: set[str]) -> dict[str, frozenset[int]]:
    """Find the rows of each fact or passage by its id, leaving out ids that name nothing."""
    return {key: frozenset(rows) for key, rows in facts.named(ids).items()}


def near_misses(lessons: Sequence[Lesson], share: float, seed: int) -> list[Lesson]:
    """Make questions that have no answer out of some that have one.

    Half of them have the facts that hold their answer hidden. The others ask about a different
    thing: their rarest phrase is replaced by that of another question.

    Args:
        lessons: the questions to draw from. Those answered by yes or no are not used.
        share: the share of the answered questions to draw. Not every one gives a near miss.
        seed: seeds the draw.
    """
    generator = np.random.default_rng(seed)
    answered = [lesson for lesson in lessons if lesson.answers and not lesson.verdict]
    chosen = [
        answered[at] for at in generator.permutation(len(answered))[: round(share * len(answered))]
    ]
    return [
        *filter(None, map(_with_answer_hidden, chosen[::2])),
        *_with_subjects_swapped(chosen[1::2]),
    ]


def _with_answer_hidden(lesson: Lesson) -> Lesson | None:
    """Hide each found or gold paragraph that spells the answer. Return None if there is none."""
    facts, rows = lesson.engine.index.facts, set[int]()
    anywhere = replace(lesson, gold=())
    ends = {*lesson.search().trace["chains"][:, 0].tolist()} - {-1}
    for row in ends.union(*lesson.gold):
        if anywhere.places_in(facts.indexed(row), row):
            paragraph = paragraph_of(facts.ids[row])
            rows.update(
                r for r in facts.passage_rows(row) if paragraph_of(facts.ids[r]) == paragraph
            )
    return replace(lesson, answers=(), gold=(), hidden=tuple(sorted(rows))) if rows else None


def _with_subjects_swapped(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """Yield each question with its rarest phrase replaced by that of an earlier question.

    A name is replaced only by a name, and a common noun only by a common noun.
    """
    last: dict[bool, str] = {}
    for lesson in lessons:
        if place := _rarest_phrase(lesson):
            phrase = lesson.text[slice(*place)]
            other, last[phrase.islower()] = last.get(phrase.islower()), phrase
            if other and other.casefold() not in lesson.text.casefold():
                text = lesson.text[: place[0]] + other + lesson.text[place[1] :]
                yield Lesson(lesson.engine, text, ())


def _rarest_phrase(lesson: Lesson) -> tuple[int, int] | None:
    """Find the start and end of the phrase that a question is about, preferring a name.

    It is None unless the question has two to four phrases, and so is short enough to be about one
    thing.
    """
    mentions, tokens = lesson.engine.index.mentions, list(TOKEN.finditer(lesson.text))
    linked = mentions.linker.link(mentions.lexicon.split(lesson.text))
    whole = [mention for mention, inside in with_nesting(linked) if not inside]
    if not 1 < len(whole) <= 4:
        return None
    _, start, end = max(whole, key=lambda m: (tokens[m.start][0][0].isupper(), m.concept))
    return tokens[start].start(), tokens[end - 1].end()

"""Questions for the reader to learn from, and where their answers stand."""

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
    """A question about an engine's index.

    Attributes:
        answers: the accepted spellings, or none if the index does not say.
        gold: for each passage or fact that the answer needs, its rows, if those are known.
        hidden: facts that may not be found.
    """

    engine: Engine
    text: str
    answers: tuple[str, ...]
    gold: tuple[frozenset[int], ...] = ()
    hidden: tuple[int, ...] = ()

    def search(self) -> Found:
        return self.engine.find(self.text, hidden=self.hidden)

    @property
    def verdict(self) -> str | None:
        return next((a.lower() for a in self.answers[:1] if a.lower() in VERDICTS), None)

    def places_in(self, text: str, fact: int) -> list[tuple[int, int]]:
        """Where a fact's text or title spells the answer. Outside the gold facts that is chance."""
        if self.verdict or (self.gold and not any(fact in rows for rows in self.gold)):
            return []
        return [
            found.span() for answer in self.answers for found in _pattern(answer).finditer(text)
        ]


def _pattern(answer: str) -> re.Pattern[str]:
    words = map(re.escape, answer.strip(" .").split() or [answer])
    return re.compile(r"(?<!\w)" + r"\s*".join(words) + r"(?!\w)", re.IGNORECASE)


def lessons_of(engine: Engine, questions: Sequence[Question]) -> list[Lesson]:
    """Comparisons are left out, since the reader works them out from two plain questions."""
    rows = rows_by_id(engine.index.facts, {key for question in questions for key in question.gold})
    return [
        Lesson(engine, q.text, q.spellings, tuple(rows[key] for key in q.gold if key in rows))
        for q in questions
        if not find_comparison(q.text)
    ]


def rows_by_id(facts: Facts, ids: set[str]) -> dict[str, frozenset[int]]:
    """The rows of the facts and passages with these ids."""
    return {key: frozenset(rows) for key, rows in facts.named(ids).items()}


def near_misses(lessons: Sequence[Lesson], share: float, seed: int) -> list[Lesson]:
    """Questions with no answer, made from a `share` of those that have one.

    Half lose the facts that hold their answer. The others ask about another thing: their rarest
    phrase gives way to that of another question.
    """
    generator = np.random.default_rng(seed)
    answered = [lesson for lesson in lessons if lesson.answers and not lesson.verdict]
    chosen = [
        answered[at] for at in generator.permutation(len(answered))[: round(share * len(answered))]
    ]
    return [*filter(None, map(_without_its_facts, chosen[::2])), *_about_others(chosen[1::2])]


def _without_its_facts(lesson: Lesson) -> Lesson | None:
    facts, rows = lesson.engine.index.facts, set[int]()
    anywhere = replace(lesson, gold=())
    ends = {*lesson.search().trace.chains[0, :, 0].tolist()} - {-1}
    for row in ends.union(*lesson.gold):
        if anywhere.places_in(facts.indexed(row), row):
            own = paragraph_of(facts.ids[row])
            rows.update(r for r in facts.passage_rows(row) if paragraph_of(facts.ids[r]) == own)
    return replace(lesson, answers=(), gold=(), hidden=tuple(sorted(rows))) if rows else None


def _about_others(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """Names change places with names, and common nouns with common nouns."""
    last: dict[bool, str] = {}
    for lesson in lessons:
        if place := _rarest_phrase(lesson):
            phrase = lesson.text[slice(*place)]
            other, last[phrase.islower()] = last.get(phrase.islower()), phrase
            if other and other.casefold() not in lesson.text.casefold():
                text = lesson.text[: place[0]] + other + lesson.text[place[1] :]
                yield Lesson(lesson.engine, text, ())


def _rarest_phrase(lesson: Lesson) -> tuple[int, int] | None:
    """Where the question names what it is about, if it is short enough to be about one thing."""
    mentions, tokens = lesson.engine.index.mentions, list(TOKEN.finditer(lesson.text))
    linked = mentions.linker.link(mentions.lexicon.split(lesson.text))
    whole = [mention for mention, inside in with_nesting(linked) if not inside]
    if not 1 < len(whole) <= 4:
        return None
    _, start, end = max(whole, key=lambda m: (tokens[m.start][0][0].isupper(), m.concept))
    return tokens[start].start(), tokens[end - 1].end()

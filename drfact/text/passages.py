"""Define passages and facts, and split a passage into facts of one sentence each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import sentencex

from drfact.text.lines import file_kind
from drfact.text.words import FUNCTION_WORDS

MAX_SENTENCE = 1000  # In characters. A longer sentence is cut into several facts.

_SUBJECT = re.compile(r"(.{2,100}?)\s*(?:\(|, |,? (?:is|was|are|were)\b)")
_REFERS_BACK = re.compile(r"^The\b|\b(?:[Ss]?[Hh]e|[Hh]is|[Hh]er|Its?|its|[Tt]hey|[Tt]heir)\b")
_ASIDE = re.compile(r"\s*\([^()]*\)\s*$")
# The line breaks that do not end a sentence, for each form of text that has sentences.
_SOFT_BREAKS = {
    "prose": re.compile(r"\r?\n(?=[ \t]*[a-z])"),
    "lines": re.compile(r"(?<!\n)\n(?!\n)"),
}
_UNITS = {  # What `page` and `line` count, in the kinds of file where it is not pages and lines.
    **dict.fromkeys((".docx", ".docm", ".odt", ".odp", ".rtf", ".eml"), ("", "paragraph")),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), ("", "entry")),
    **dict.fromkeys((".pptx", ".pptm"), ("slide", "paragraph")),
    ".epub": ("part", "paragraph"),
    ".ipynb": ("cell", "line"),
}
_CUT_MARKS = ("\n\n", "\n", "; ", ". ", " ")  # Where to cut what is too long, best first.
_MAY_SPLIT = re.compile(r"[^\w ,'-].")


@dataclass(frozen=True, slots=True)
class Fact:
    """One sentence, table row or block of code, with its id and where it came from.

    Attributes:
        id: The caller's id for it, or one made from its place in its file.
        source: Where it came from. By default this is its file's name in the index.
        metadata: The other fields of its record or document.
        title: Its context, such as the headings above it. The title is indexed with the text, and
            the fact counts as being about it.
        passage: The id of the passage that it is part of, if that passage has several facts.
        page, line: Its place in its file, counted from 1, if that is known. What they count depends
            on the kind of file: see `place_in`.
        gap: The text between it and the previous fact of its passage, such as a line break and a
            bullet.
        form: "prose", "row" or "code".
        borrows: Whether its title was taken from the first sentence of its paragraph.
    """

    id: str
    text: str
    source: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    title: str = ""
    passage: str = ""
    page: int | None = None
    line: int | None = None
    gap: str = ""
    form: str = "prose"
    borrows: bool = False


@dataclass(frozen=True, slots=True)
class Passage:
    """A text of any length, which is split into facts that inherit its fields. See `Fact`.

    Attributes:
        form: How the text is split. "prose" is split into sentences. So is "lines", which is prose
            that still has the line breaks of its file. A "row" or "code" is one fact, whatever its
            punctuation.
    """

    id: str
    text: str
    source: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    title: str = ""
    page: int | None = None
    line: int | None = None
    form: str = "prose"


def with_title(title: str, text: str) -> str:
    """Return a fact's text as it is indexed: after its title, unless it starts with that already.

    Example:
        >>> with_title("Ada Byron", "She was born in 1815.")
        'Ada Byron: She was born in 1815.'
    """
    return text if text.startswith(title) else f"{title}: {text}"


def without_title(fact: Fact) -> Fact:
    """Return a copy of a fact with no title, for when the fact that lent the title is removed."""
    return replace(fact, title="", borrows=False)


def subjects(title: str) -> list[str]:
    """Return the names in a title: the whole and each part, less any final remark in brackets.

    Example:
        >>> subjects("Billing: Refunds (draft)")
        ['Billing: Refunds', 'Billing', 'Refunds']
    """
    parts = [_ASIDE.sub("", part) for part in (title, *title.split(": "))]
    return [part for part in dict.fromkeys(parts) if part]


def facts_of(passage: Passage, *, split: bool = True) -> list[Fact]:
    """Split a passage into facts, each of which is a span of its text.

    If a passage has no title and opens by describing something, that subject becomes the title of
    the sentences that are about it.

    Args:
        passage: The passage to split.
        split: If False, the whole text becomes one fact.

    Returns:
        The facts in order. A single fact keeps the passage's id. Several get that id followed by
        "#1", "#2" and so on.

    Example:
        >>> facts = facts_of(Passage("a", "Ada Byron was a writer. She died in 1852."))
        >>> [(fact.id, fact.title) for fact in facts]
        [('a#1', 'Ada Byron'), ('a#2', 'Ada Byron')]
    """
    text, titled = passage.text, passage.title or passage.form not in _SOFT_BREAKS
    spans = list(_spans(text, passage.form)) if split else [_stripped_span(text, 0, len(text))]
    several, facts, previous_end, line = len(spans) > 1, [], 0, passage.line
    subject = subject_of(on_one_line(text[slice(*spans[0])])) if several and not titled else ""
    for number, (start, end) in enumerate(spans, 1):
        sentence, gap = text[start:end], text[previous_end:start]
        subject_title = subject if number == 1 or _is_about(sentence, subject) else ""
        counts_lines = passage.form in ("lines", "code")
        line = line and line + counts_lines * gap.count("\n")
        facts.append(
            Fact(
                f"{passage.id}#{number}" if several else passage.id,
                *(sentence, passage.source, passage.metadata, passage.title or subject_title),
                *(passage.id if several else "", passage.page, line),
                gap=gap,
                form="prose" if passage.form in _SOFT_BREAKS else passage.form,
                borrows=bool(subject_title) and number > 1,
            )
        )
        previous_end, line = end, line and line + counts_lines * sentence.count("\n")
    return facts


@lru_cache(4096)
def place_in(name: str, page: int | None, line: int | None) -> str:
    """Describe a fact's place in words that suit the kind of file that `name` is.

    Example:
        >>> place_in("talk.pptx", 3, 2)
        'slide 3, paragraph 2'
    """
    units = _UNITS.get(file_kind(Path(name)), ("page", "line"))
    return ", ".join(f"{unit} {at}" for unit, at in zip(units, (page, line), strict=True) if at)


def paragraph_of(fact_id: str) -> str:
    """Return the id of a fact's paragraph: "a.md:7#2" gives "a.md:7"."""
    stem, _, number = fact_id.rpartition("#")
    return stem if stem and number.isdecimal() else fact_id


def on_one_line(text: str) -> str:
    """Replace line breaks and tabs with spaces, so that every character keeps its position."""
    return text.replace("\n", " ").replace("\r", " ").replace("\t", " ")


def _spans(text: str, form: str) -> Iterator[tuple[int, int]]:
    """Yield where each fact starts and ends. Only white space lies between two facts."""
    ends = [len(text)]
    if form in _SOFT_BREAKS:
        flat = _SOFT_BREAKS[form].sub(lambda match: " " * len(match[0]), text)
        ends = _sentence_ends(flat) if _MAY_SPLIT.search(flat) else ends
    for start, end in pairwise([0, *ends]):
        start, end = _stripped_span(text, start, end)
        while end - start > MAX_SENTENCE:
            limit = start + MAX_SENTENCE
            cuts = (text.rfind(mark, start + MAX_SENTENCE // 3, limit) + 1 for mark in _CUT_MARKS)
            cut = next(filter(None, cuts), limit)
            yield _stripped_span(text, start, cut)
            start = _stripped_span(text, cut, end)[0]
        if start < end:
            yield start, end


def _stripped_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Narrow a span of the text so that it has no white space at either end."""
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return start, end


def first_sentence(text: str) -> str:
    """Return the first sentence of a text, without the white space around it."""
    return text[: _sentence_ends(text)[0]].strip()


def _sentence_ends(text: str) -> list[int]:
    """Return the position at which each sentence ends.

    A closing quote or bracket stays with its sentence. A full stop inside a word, as in "a.B", does
    not end one.
    """
    starts, at = [], 0
    for piece in map(str.strip, sentencex.segment("en", text)):
        start = text.find(piece, at, at + len(piece) + MAX_SENTENCE)
        if start < 0:
            continue
        inside = text[start - 1 : start] in (".", "?", "!")
        if at and not inside and any(map(str.isalnum, piece)):
            starts.append(start)
        at = start + len(piece)
    return [*starts, len(text)]


def subject_of(sentence: str) -> str:
    """Return what an opening sentence describes, or "" if it has no clear subject.

    This gives a title to a passage that has none.

    Example:
        >>> subject_of("Ada Byron (1815) was a writer.")
        'Ada Byron'
    """
    match = _SUBJECT.match(sentence)
    words = match[1].split() if match else []
    content = [word for word in words if word.casefold() not in FUNCTION_WORDS]
    if not match or not content or words[0].casefold() in FUNCTION_WORDS - {"the", "a", "an"}:
        return ""
    named = not any(word.islower() and len(word) > 3 for word in content)
    described = len(content) <= 3 and match[0][-1].isalpha()
    introduced = len(words) > 1 or match[0].endswith("(")  # Not "Today, ...".
    return match[1].strip('"“” ') if described or (named and introduced) else ""


def _is_about(sentence: str, subject: str) -> bool:
    """Return whether a sentence repeats a word of the subject, or refers back to it."""
    names = {word for word in subject.split() if word.casefold() not in FUNCTION_WORDS}
    return bool(_REFERS_BACK.search(sentence) or names & set(sentence.split()))

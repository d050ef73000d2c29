"""Passages, and the one-sentence facts that they become."""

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

MAX_SENTENCE = 1000

_SUBJECT = re.compile(r"(.{2,100}?)\s*(?:\(|, |,? (?:is|was|are|were)\b)")
_REFERS_BACK = re.compile(r"^The\b|\b(?:[Ss]?[Hh]e|[Hh]is|[Hh]er|Its?|its|[Tt]hey|[Tt]heir)\b")
_ASIDE = re.compile(r"\s*\([^()]*\)\s*$")
# The line breaks that do not end a sentence, for each form of text that has sentences.
_WRAPS = {
    "prose": re.compile(r"\r?\n(?=[ \t]*[a-z])"),
    "lines": re.compile(r"(?<!\n)\n(?!\n)"),
}
_UNITS = {  # What `page` and `line` count.
    **dict.fromkeys((".docx", ".docm", ".odt", ".odp", ".rtf", ".eml"), ("", "paragraph")),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), ("", "entry")),
    **dict.fromkeys((".pptx", ".pptm"), ("slide", "paragraph")),
    ".epub": ("part", "paragraph"),
    ".ipynb": ("cell", "line"),
}
_CUTS = ("\n\n", "\n", "; ", ". ", " ")  # Where to cut what is too long, best first.
_MAY_SPLIT = re.compile(r"[^\w ,'-].")


@dataclass(frozen=True, slots=True)
class Fact:
    """One sentence, with the caller's id and where it came from.

    Attributes:
        title: its context. It is indexed with the text, and the fact counts as being about it.
        passage: the id of the passage that it is part of, if that has several facts.
        page, line: its place in its file, counted from 1, where that is known. See
            `place_in` for what they count in each kind of file.
        gap: what stands between it and the fact before it in its passage, such as a line break
            and a bullet.
        form: "prose", "row" or "code".
        borrows: whether its title was taken from the first sentence of its paragraph.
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
    """Text of any length. Its fields are those of the facts that it becomes.

    Attributes:
        form: "prose"; "lines", prose whose line breaks are those of its file; or "row" or "code",
            which is one fact whatever its punctuation.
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
    """What is indexed of a fact."""
    return text if text.startswith(title) else f"{title}: {text}"


def without_title(fact: Fact) -> Fact:
    """For when the fact that lent it is removed."""
    return replace(fact, title="", borrows=False)


def subjects(title: str) -> list[str]:
    """The names that a title gives: "Billing: Refunds (draft)" gives three."""
    parts = [_ASIDE.sub("", part) for part in (title, *title.split(": "))]
    return [part for part in dict.fromkeys(parts) if part]


def facts_of(passage: Passage, *, split: bool = True) -> list[Fact]:
    """Spans of the text. If there is one it keeps the id, and else they get #1, #2 and so on."""
    text, titled = passage.text, passage.title or passage.form not in _WRAPS
    spans = list(_spans(text, passage.form)) if split else [_stripped(text, 0, len(text))]
    several, facts, before, line = len(spans) > 1, [], 0, passage.line
    subject = subject_of(on_one_line(text[slice(*spans[0])])) if several and not titled else ""
    for number, (start, end) in enumerate(spans, 1):
        own, gap = text[start:end], text[before:start]
        about = subject if number == 1 or _is_about(own, subject) else ""
        below = passage.form in ("lines", "code")
        line = line and line + below * gap.count("\n")
        facts.append(
            Fact(
                f"{passage.id}#{number}" if several else passage.id,
                *(own, passage.source, passage.metadata, passage.title or about),
                *(passage.id if several else "", passage.page, line),
                gap=gap,
                form="prose" if passage.form in _WRAPS else passage.form,
                borrows=bool(about) and number > 1,
            )
        )
        before, line = end, line and line + below * own.count("\n")
    return facts


@lru_cache(4096)
def place_in(name: str, page: int | None, line: int | None) -> str:
    """A fact's place in words, which depend on the kind of its file."""
    units = _UNITS.get(file_kind(Path(name)), ("page", "line"))
    return ", ".join(f"{unit} {at}" for unit, at in zip(units, (page, line), strict=True) if at)


def paragraph_of(fact_id: str) -> str:
    """The id that a fact of a passage had before it got its #1, #2 and so on."""
    stem, _, number = fact_id.rpartition("#")
    return stem if stem and number.isdecimal() else fact_id


def on_one_line(text: str) -> str:
    """With spaces for its line breaks and tabs, so that every character keeps its place."""
    return text.replace("\n", " ").replace("\r", " ").replace("\t", " ")


def _spans(text: str, form: str) -> Iterator[tuple[int, int]]:
    """Where each fact starts and ends. Only white space lies between them."""
    ends = [len(text)]
    if form in _WRAPS:
        flat = _WRAPS[form].sub(lambda match: " " * len(match[0]), text)
        ends = _sentence_ends(flat) if _MAY_SPLIT.search(flat) else ends
    for start, end in pairwise([0, *ends]):
        start, end = _stripped(text, start, end)
        while end - start > MAX_SENTENCE:
            limit = start + MAX_SENTENCE
            cuts = (text.rfind(mark, start + MAX_SENTENCE // 3, limit) + 1 for mark in _CUTS)
            cut = next(filter(None, cuts), limit)
            yield _stripped(text, start, cut)
            start = _stripped(text, cut, end)[0]
        if start < end:
            yield start, end


def _stripped(text: str, start: int, end: int) -> tuple[int, int]:
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return start, end


def first_sentence(text: str) -> str:
    return text[: _sentence_ends(text)[0]].strip()


def _sentence_ends(text: str) -> list[int]:
    """A closing mark stays with its sentence, and a stop inside a word, as in a.B, ends none."""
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
    """What a passage with no title opens by describing, as in "Ada Byron (1815) was ..."."""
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
    names = {word for word in subject.split() if word.casefold() not in FUNCTION_WORDS}
    return bool(_REFERS_BACK.search(sentence) or names & set(sentence.split()))

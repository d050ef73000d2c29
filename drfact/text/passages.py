"""Passages, and the one-sentence facts that they become."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import sentencex

from drfact.text.words import FUNCTION_WORDS

MAX_SENTENCE = 1000

_SUBJECT = re.compile(r"(.{2,100}?)\s*(?:\(|, |,? (?:is|was|are|were)\b)")
_REFERS_BACK = re.compile(r"^The\b|\b(?:[Ss]?[Hh]e|[Hh]is|[Hh]er|Its?|its|[Tt]hey|[Tt]heir)\b")
_ASIDE = re.compile(r"\s*\([^()]*\)\s*$")
_WRAP = re.compile(r"\r?\n(?=[ \t]*[a-z])")
_MAY_SPLIT = re.compile(r"[^\w ,'-].")


@dataclass(frozen=True, slots=True)
class Fact:
    """One sentence, with the caller's id and where it came from.

    Attributes:
        title: its context. It is indexed with the text, and the fact counts as being about it.
        passage: the id of the passage that it is part of, if that has several facts.
        page, line: its place in its file, counted from 1, where that is known.
    """

    id: str
    text: str
    source: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)
    title: str = ""
    passage: str = ""
    page: int | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Passage:
    """Text of any length. Its fields are those of the facts that it becomes.

    Attributes:
        form: "prose"; "lines", prose whose line breaks are those of its file; or "row", which is
            one fact whatever its punctuation.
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


def subjects(title: str) -> list[str]:
    """The names that a title gives: "Billing: Refunds (draft)" gives three."""
    parts = [_ASIDE.sub("", part) for part in (title, *title.split(": "))]
    return [part for part in dict.fromkeys(parts) if part]


def facts_of(passage: Passage, *, split: bool = True) -> list[Fact]:
    """A passage of one sentence keeps its id. Those of a longer one get #1, #2 and so on."""
    found = list(_sentences(passage)) if split else [(0, passage.text.strip())]
    several = len(found) > 1
    subject = _subject(found[0][1]) if several and not passage.title else ""
    return [
        Fact(
            f"{passage.id}#{number}" if several else passage.id,
            *(text, passage.source, passage.metadata),
            passage.title or (subject if number == 1 or _is_about(text, subject) else ""),
            passage.id if several else "",
            passage.page,
            passage.line and passage.line + below,
        )
        for number, (below, text) in enumerate(found, 1)
    ]


def _sentences(passage: Passage) -> Iterator[tuple[int, str]]:
    """Each sentence, after how many lines below the passage's first it starts."""
    text, wrapped = passage.text, passage.form == "lines"
    flat = text.replace("\n", " ") if wrapped else _WRAP.sub(" ", text)
    whole = passage.form == "row" or not _MAY_SPLIT.search(flat)
    at, below = 0, 0
    for piece in [flat] if whole else _segments(flat):
        if not (piece := piece.strip()):
            continue
        start = max(flat.find(piece, at), at)
        below, at = below + wrapped * text.count("\n", at, start), start
        if len(piece) > MAX_SENTENCE:
            yield from ((below, part) for part in textwrap.wrap(piece, MAX_SENTENCE))
        else:
            yield below, " ".join(piece.split()) if wrapped else piece


def first_sentence(text: str) -> str:
    return "".join(_segments(text)[:1]).strip()


def _segments(text: str) -> list[str]:
    """What follows a full stop and has no word, such as a closing mark, stays with its sentence."""
    pieces: list[str] = []
    for piece in sentencex.segment("en", text):
        if pieces and not any(map(str.isalnum, piece)):
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return pieces


def _subject(sentence: str) -> str:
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

"""What the wording of an English question says about the answer that it wants."""

from dataclasses import dataclass
from itertools import groupby

import regex

from drfact.text.words import FUNCTION_WORDS, TOKEN

AUXILIARY = (
    r"(?:am|is|are|was|were|do|does|did|has|have|had|can|could|may|might|must|shall|should|will"
    r"|would)"
)

_ASKS = regex.compile(r"(?i)\b(?:what|which|who|whom|whose|where|when|why|how)\b")
_INVERTED = regex.compile(rf"(?i)(?:^|[,.;:?] +){AUXILIARY}(?:n['’]t)?\b")
_FLAG = r"(?<![\w-])--?\p{L}[\w-]*"
# A flag, SOME_NAME or some_name. Its parts mean nothing alone, so it is looked for as it is typed.
_IDENTIFIER = regex.compile(rf"{_FLAG}|\b[\p{{L}}\d]+(?:_[\p{{L}}\d]+)+\b")
_NEGATION = regex.compile(
    r"n['’]t\b|\b(?:not(?! only)|no|never|nor|none|nobody|nothing|cannot|without|avoid"
    r"|prohibited|forbidden|optional|ineligible|unsupported)\b"
)
_WANTS = {
    "time": r"\bwhen\b|\b(?:what|which) (?:year|date|day|month|time)\b|\bdate of\b|\bbirthday\b",
    "amount": r"\bhow (?:many|much|long|old|tall|high|big|large|far|often|deep|wide|fast)\b",
    "person": r"\bwho(?:m|se)?\b",
    "place": r"\bwhere\b|\bplace of\b",
    "reason": r"\bwhy\b",
    "steps": r"^how (?:to|(?:do|can|should|would|does) (?:i|we|you|one))\b",
    "choice": r" or ",
}
KINDS = (*_WANTS, "verdict")


@dataclass(frozen=True)
class Wording:
    """A question's form.

    Attributes:
        kinds: those of `KINDS` that it may want. A "verdict" is yes or no.
        only_verdict: whether nothing but yes or no answers it.
        names: its runs of capitalised words.
        identifiers: its flags, and its names with underscores.
    """

    kinds: frozenset[str]
    only_verdict: bool
    names: tuple[tuple[str, ...], ...]
    identifiers: frozenset[str]

    @classmethod
    def of(cls, question: str) -> Wording:
        kinds = {kind for kind, cue in _WANTS.items() if regex.search(cue, question.lower())}
        asks, opens = _ASKS.search(question), _INVERTED.match(question)
        if opens or (not asks and _INVERTED.search(question)):
            kinds.add("verdict")
        only_verdict = bool(opens) and not asks and "choice" not in kinds
        return cls(frozenset(kinds), only_verdict, _names(question), identifiers_in(question))

    @property
    def flags(self) -> list[bool]:
        """For each of `KINDS`, whether the question may want it."""
        return [kind in self.kinds for kind in KINDS]


def negations_in(text: str) -> set[str]:
    """A text's words of denial, with "n't" and "cannot" as "not"."""
    return {regex.sub("n['’]t|cannot", "not", word) for word in _NEGATION.findall(text.lower())}


def identifiers_in(text: str) -> frozenset[str]:
    """A text's flags, and its names with underscores, in lower case."""
    return frozenset(_IDENTIFIER.findall(text.casefold()))


def _names(question: str) -> tuple[tuple[str, ...], ...]:
    """The first word of a sentence has a capital anyway, and so has every word of a shout."""
    words = TOKEN.findall(question)
    if not any(word[0].islower() for word in words):
        return ()

    def is_name(at: int) -> bool:
        inside = at > 0 and words[at - 1] not in ".?!"
        return inside and words[at][0].isupper() and words[at].lower() not in FUNCTION_WORDS

    runs = groupby(range(len(words)), is_name)
    return tuple(tuple(words[at] for at in run) for named, run in runs if named)

"""Work out from the wording of an English question what kind of answer it wants."""

from dataclasses import dataclass
from itertools import groupby

import regex

from drfact.text.words import FUNCTION_WORDS, TOKEN

AUXILIARY = (
    r"(?:am|is|are|was|were|do|does|did|has|have|had|can|could|may|might|must|shall|should|will"
    r"|would)"
)

_QUESTION_WORD = regex.compile(r"(?i)\b(?:what|which|who|whom|whose|where|when|why|how)\b")
_INVERTED = regex.compile(rf"(?i)(?:^|[,.;:?] +){AUXILIARY}(?:n['’]t)?\b")
_FLAG = r"(?<![\w-])--?\p{L}[\w-]*"
# A flag, SOME_NAME or some_name. Its parts mean nothing alone, so it is looked for as it is typed.
_IDENTIFIER = regex.compile(rf"{_FLAG}|\b[\p{{L}}\d]+(?:_[\p{{L}}\d]+)+\b")
_NEGATION = regex.compile(
    r"n['’]t\b|\b(?:not(?! only)|no|never|nor|none|nobody|nothing|cannot|without|avoid"
    r"|prohibited|forbidden|optional|ineligible|unsupported)\b"
)
# For each kind of answer, the words that show that a question may want it.
_KIND_CUES = {
    "time": r"\bwhen\b|\b(?:what|which) (?:year|date|day|month|time)\b|\bdate of\b|\bbirthday\b",
    "amount": r"\bhow (?:many|much|long|old|tall|high|big|large|far|often|deep|wide|fast)\b",
    "person": r"\bwho(?:m|se)?\b",
    "place": r"\bwhere\b|\bplace of\b",
    "reason": r"\bwhy\b",
    "steps": r"^how (?:to|(?:do|can|should|would|does) (?:i|we|you|one))\b",
    "choice": r" or ",
}
KINDS = (*_KIND_CUES, "verdict")


@dataclass(frozen=True)
class Wording:
    """What the form of a question shows about the answer that it wants.

    Attributes:
        kinds: the `KINDS` of answer that it may want. A "verdict" is yes or no.
        only_verdict: whether nothing but yes or no answers it.
        names: its runs of capitalised words, not counting the first word of a sentence.
        identifiers: its command-line flags and its names with underscores, in lower case.
    """

    kinds: frozenset[str]
    only_verdict: bool
    names: tuple[tuple[str, ...], ...]
    identifiers: frozenset[str]

    @classmethod
    def of(cls, question: str) -> Wording:
        """Analyse the wording of a question.

        Example:
            >>> wording = Wording.of("When did Marie Curie die?")
            >>> wording.kinds, wording.names
            (frozenset({'time'}), (('Marie', 'Curie'),))
        """
        kinds = {kind for kind, cue in _KIND_CUES.items() if regex.search(cue, question.lower())}
        asks, opens = _QUESTION_WORD.search(question), _INVERTED.match(question)
        if opens or (not asks and _INVERTED.search(question)):
            kinds.add("verdict")
        only_verdict = bool(opens) and not asks and "choice" not in kinds
        return cls(frozenset(kinds), only_verdict, _names(question), identifiers_in(question))

    @property
    def flags(self) -> list[bool]:
        """For each of `KINDS`, whether the question may want it."""
        return [kind in self.kinds for kind in KINDS]


def negations_in(text: str) -> set[str]:
    """Find the words of denial in a text, counting "n't" and "cannot" as "not"."""
    return {regex.sub("n['’]t|cannot", "not", word) for word in _NEGATION.findall(text.lower())}


def identifiers_in(text: str) -> frozenset[str]:
    """Find a text's command-line flags and its names with underscores, in lower case.

    Example:
        >>> sorted(identifiers_in("Does --dry-run read MAX_SIZE?"))
        ['--dry-run', 'max_size']
    """
    return frozenset(_IDENTIFIER.findall(text.casefold()))


def _names(question: str) -> tuple[tuple[str, ...], ...]:
    """Find the runs of capitalised words in a question.

    The first word of a sentence does not count, since it has a capital anyway. For the same reason,
    a question in which no word starts in lower case has no names.
    """
    words = TOKEN.findall(question)
    if not any(word[0].islower() for word in words):
        return ()

    def is_name(at: int) -> bool:
        inside = at > 0 and words[at - 1] not in ".?!"
        return inside and words[at][0].isupper() and words[at].lower() not in FUNCTION_WORDS

    runs = groupby(range(len(words)), is_name)
    return tuple(tuple(words[at] for at in run) for named, run in runs if named)

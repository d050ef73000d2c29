"""Measure how closely an answer matches the accepted ones, as SQuAD does."""

import re
import string
from collections import Counter
from collections.abc import Sequence

RIGHT_FROM = 0.5  # An answer with at least this F1 counts as right.

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_YES_OR_NO = (["yes"], ["no"])


def answer_words(text: str) -> list[str]:
    """Split an answer into lower-case words, without punctuation and articles."""
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def exact_match(answer: str, accepted: Sequence[str]) -> bool:
    """Return whether an answer equals an accepted one, ignoring case, punctuation and articles."""
    return answer_words(answer) in map(answer_words, accepted)


def f1(answer: str, accepted: Sequence[str]) -> float:
    """Return the best F1 score between the words of an answer and those of any accepted answer.

    "Yes" and "no" get no partial credit: they match only themselves.

    Example:
        >>> f1("the giant sea otter", ["sea otter", "seal"])
        0.8
    """
    ours, best = answer_words(answer), 0.0
    for theirs in map(answer_words, accepted):
        if ours == theirs:
            return 1.0
        if ours not in _YES_OR_NO and theirs not in _YES_OR_NO:
            shared = (Counter(ours) & Counter(theirs)).total()
            best = max(best, 2 * shared / (len(ours) + len(theirs)))
    return best

"""How far two answers agree, as SQuAD measures it."""

import re
import string
from collections import Counter
from collections.abc import Sequence

RIGHT_FROM = 0.5  # An answer with at least this F1 counts as right.

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_VERDICTS = (["yes"], ["no"])


def answer_words(text: str) -> list[str]:
    """The words of an answer in lower case, without punctuation and articles."""
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def exact_match(answer: str, accepted: Sequence[str]) -> bool:
    return answer_words(answer) in map(answer_words, accepted)


def f1(answer: str, accepted: Sequence[str]) -> float:
    """The best F1 over words with any accepted answer. "Yes" and "no" match only themselves."""
    ours, best = answer_words(answer), 0.0
    for theirs in map(answer_words, accepted):
        if ours == theirs:
            return 1.0
        if ours not in _VERDICTS and theirs not in _VERDICTS:
            shared = (Counter(ours) & Counter(theirs)).total()
            best = max(best, 2 * shared / (len(ours) + len(theirs)))
    return best

"""Find where a text mentions the concepts of a vocabulary."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drfact.text.words import Word


class Mention(NamedTuple):
    """A place where a text mentions a concept.

    Attributes:
        concept: The concept's position in the vocabulary.
        start: The position of the mention's first word among the words of the text.
        end: The position after its last word.
    """

    concept: int
    start: int
    end: int


def concept_key(words: Sequence[Word]) -> str:
    """Return the key that all spellings of a concept share.

    It is the lemma of each word but the last, followed by the singular of the last.

    Example:
        >>> from drfact.text.words import Lexicon
        >>> concept_key(Lexicon.english().split("Sea Otters"))
        'sea otter'
    """
    return " ".join([*(word.lemma for word in words[:-1]), *(word.noun for word in words[-1:])])


class Linker:
    """Finds every phrase that spells a concept, including those inside longer phrases.

    Args:
        keys: The `concept_key` of each concept. If two keys are equal, the first is used.
        verbs: Whether a verb's forms count, so that "melted" mentions "melt". OpenCSR's answers
            assume that they do.
    """

    def __init__(self, keys: Sequence[str], *, verbs: bool) -> None:
        self.concepts = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
        self._verbs = verbs
        self._prefixes: set[str] = set()  # The first words of longer keys, each with its space.
        for key in keys:
            while (cut := key.rfind(" ")) > 0 and (prefix := key[: cut + 1]) not in self._prefixes:
                self._prefixes.add(prefix)
                key = key[:cut]

    def link(self, words: Sequence[Word]) -> list[Mention]:
        """Return the mentions among a text's words, in order of start and then of length."""
        mentions = []
        find, prefixes, count = self.concepts.get, self._prefixes, len(words)
        for start in range(count):
            prefix, has_content = "", False
            for end in range(start, count):
                plain, noun, lemma, content = words[end]
                if has_content := has_content or content:
                    if (concept := find(prefix + noun)) is not None:
                        mentions.append(Mention(concept, start, end + 1))
                    as_verb = self._verbs and lemma != noun
                    as_verb = as_verb and (concept is None or plain.endswith(("ing", "ed", "s")))
                    if as_verb and (concept := find(prefix + lemma)) is not None:
                        mentions.append(Mention(concept, start, end + 1))
                prefix += lemma + " "
                if prefix not in prefixes:
                    break
        return mentions


def with_nesting(mentions: Sequence[Mention]) -> Iterator[tuple[Mention, bool]]:
    """Yield each of a text's mentions, and whether it lies inside a longer one.

    The mentions must be in the order that `Linker.link` gives.
    """
    furthest_end = {start: end for _, start, end in mentions}
    covered_to, last_start = 0, -1
    for mention in mentions:
        _, start, end = mention
        if start != last_start:
            covered_to, last_start = max(covered_to, furthest_end.get(last_start, 0)), start
        yield mention, end <= covered_to or end < furthest_end[start]

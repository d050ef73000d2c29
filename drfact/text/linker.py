"""Find a vocabulary's concepts in text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drfact.text.words import Word


class Mention(NamedTuple):
    concept: int
    start: int  # in words
    end: int


def concept_key(words: Sequence[Word]) -> str:
    """What all mentions of a concept share: its modifiers' lemmas and its head's singular."""
    return " ".join([*(word.lemma for word in words[:-1]), *(word.noun for word in words[-1:])])


class Linker:
    """Links every phrase that spells a concept, those inside longer ones too.

    Args:
        keys: each concept's `concept_key`. Of two equal keys the first is used.
        verbs: whether "melted" mentions "melt". OpenCSR's answers assume that it does.
    """

    def __init__(self, keys: Sequence[str], *, verbs: bool) -> None:
        self.concepts = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
        self._verbs = verbs
        self._openings: set[str] = set()
        for key in keys:
            while (cut := key.rfind(" ")) > 0 and (opening := key[: cut + 1]) not in self._openings:
                self._openings.add(opening)
                key = key[:cut]

    def link(self, words: Sequence[Word]) -> list[Mention]:
        """Mentions in order of their start, then of their length."""
        mentions = []
        find, openings, count = self.concepts.get, self._openings, len(words)
        for start in range(count):
            opening, has_content = "", False
            for end in range(start, count):
                plain, noun, lemma, content = words[end]
                if has_content := has_content or content:
                    if (concept := find(opening + noun)) is not None:
                        mentions.append(Mention(concept, start, end + 1))
                    verb = self._verbs and lemma != noun
                    verb = verb and (concept is None or plain.endswith(("ing", "ed", "s")))
                    if verb and (concept := find(opening + lemma)) is not None:
                        mentions.append(Mention(concept, start, end + 1))
                opening += lemma + " "
                if opening not in openings:
                    break
        return mentions


def with_nesting(mentions: Sequence[Mention]) -> Iterator[tuple[Mention, bool]]:
    """Each of a text's mentions, and whether it lies inside a longer one."""
    reach = {start: end for _, start, end in mentions}
    covered_to, last_start = 0, -1
    for mention in mentions:
        _, start, end = mention
        if start != last_start:
            covered_to, last_start = max(covered_to, reach.get(last_start, 0)), start
        yield mention, end <= covered_to or end < reach[start]

"""Settle the ids that several files give to different texts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from drfact.text.passages import Fact

Meanings = dict[str, list[str]]  # For an id, the texts of the facts that it names.


def meanings_of(facts: Iterable[Fact]) -> Meanings:
    meanings = defaultdict(list)
    for fact in facts:
        meanings[fact.id].append(fact.text)
        if fact.passage and fact.passage != fact.id:
            meanings[fact.passage].append(fact.text)
    return meanings


def clashes(ours: Meanings, theirs: Meanings) -> list[str]:
    """The ids that mean something else in each. A record that is in both is no clash."""
    return [key for key, texts in ours.items() if theirs.get(key, texts) != texts]


def qualified(facts: list[Fact], name: str) -> list[Fact]:
    """With their file's name before the ids that lack it, as in suppliers.csv/7."""

    def own(key: str) -> str:
        return key if not key or key.startswith(f"{name}:") else f"{name}/{key}"

    return [replace(fact, id=own(fact.id), passage=own(fact.passage)) for fact in facts]

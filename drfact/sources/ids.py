"""Detect and resolve clashes, where several files give the same id to different texts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from drfact.text.passages import Fact

Meanings = dict[str, list[str]]  # For an id, the texts of the facts that it names.


def texts_by_id(facts: Iterable[Fact]) -> Meanings:
    """Map each fact's id, and each passage's id, to the texts of the facts that it names."""
    meanings = defaultdict(list)
    for fact in facts:
        meanings[fact.id].append(fact.text)
        if fact.passage and fact.passage != fact.id:
            meanings[fact.passage].append(fact.text)
    return meanings


def clashes(ours: Meanings, theirs: Meanings) -> list[str]:
    """Return the ids that both sides use, but for different texts.

    The same record on both sides is not a clash.
    """
    return [key for key, texts in ours.items() if theirs.get(key, texts) != texts]


def qualified(facts: list[Fact], name: str) -> list[Fact]:
    """Prefix the facts' ids and passage ids with their file's `name`, as in "suppliers.csv/7".

    An id that was made from the name, such as "suppliers.csv:12", is left as it is.
    """

    def own(key: str) -> str:
        return key if not key or key.startswith(f"{name}:") else f"{name}/{key}"

    return [replace(fact, id=own(fact.id), passage=own(fact.passage)) for fact in facts]

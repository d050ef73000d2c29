"""The thought graph: extract triples, cluster the mentions of one thing, and merge their nodes."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from drfact.got.triples import Phrase, Triple, triples_of
from drfact.text.mining import load_spacy

_PERSONAL = ("he", "him", "she", "her")
_REFERRING = (*_PERSONAL, "it", "they", "them")
_LOOK_BACK = 6  # Triples in which a pronoun's antecedent is sought. A noun looks 8 times as far.
_REMEMBERED = 50_000  # Lines whose triples are kept.


@dataclass(frozen=True, slots=True)
class ThoughtGraph:
    """Each triple is the places in `nodes` of a subject, a relation and an object. Its edges are
    subject to relation, and relation to object."""

    nodes: tuple[str, ...] = ()
    triples: tuple[tuple[int, int, int], ...] = ()


class Parser:
    """Threads may share one. A line that it has seen is not parsed again."""

    def __init__(self) -> None:
        self._nlp = load_spacy("The thought graph", "got", ["ner", "lemmatizer"])
        self._seen: dict[str, list[Triple]] = {}
        self._lock = threading.Lock()

    def graphs(self, texts: Sequence[str]) -> list[ThoughtGraph]:
        lines = [text.splitlines() for text in texts]
        with self._lock:
            if len(self._seen) > _REMEMBERED:
                self._seen.clear()
            new = list(dict.fromkeys(x for own in lines for x in own if x not in self._seen))
            self._seen.update(zip(new, map(triples_of, self._nlp.pipe(new)), strict=True))
            return [merged(t for line in own for t in self._seen[line]) for own in lines]


@cache
def parser() -> Parser:
    return Parser()


def merged(triples: Iterable[Triple]) -> ThoughtGraph:
    """One node for each cluster of mentions, and one for each subject's relation."""
    nodes: list[str] = []
    places: dict[object, int] = {}
    earlier: list[tuple[Phrase, Phrase]] = []
    found = []

    def node(key: object, text: str) -> int:
        if key not in places:
            places[key] = len(nodes)
            nodes.append(text)
        return places[key]

    for triple in triples:
        subject = _representative(triple.subject, earlier)
        thing = _representative(triple.object, earlier, subject)
        earlier.append((subject, thing))
        first = node(subject.text.casefold(), subject.text)
        middle = node((first, triple.relation), triple.relation)
        found.append((first, middle, node(thing.text.casefold(), thing.text)))
    return ThoughtGraph(tuple(nodes), tuple(dict.fromkeys(found)))


def _representative(
    phrase: Phrase, earlier: list[tuple[Phrase, Phrase]], subject: Phrase | None = None
) -> Phrase:
    """The first mention of the phrase's cluster. An object is never its own `subject`."""
    near = earlier[-_LOOK_BACK * (1 if phrase.kind == "pronoun" else 8) :]
    candidates = (other for pair in reversed(near) for other in pair if other != subject)
    return next((other for other in candidates if _refers(phrase, other)), phrase)


def _refers(phrase: Phrase, other: Phrase) -> bool:
    if other.kind not in ("name", "noun") or phrase.plural != other.plural:
        return False
    if phrase.kind == "pronoun":
        return phrase.head in _REFERRING and (phrase.head not in _PERSONAL or other.kind == "name")
    # "The otter" after "a sea otter", and "Curie" after "Marie Curie".
    shortened = f" {other.text.casefold()}".endswith(f" {phrase.text.casefold()}")
    return shortened and (phrase.definite or phrase.kind == other.kind == "name")

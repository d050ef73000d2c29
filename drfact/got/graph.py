"""Build the thought graph of a text.

The text is parsed into (subject, relation, object) triples. Mentions of the same thing, such as a
noun and a later pronoun, are then merged into one node.
"""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from drfact.got.triples import Phrase, Triple, triples_of
from drfact.text.mining import load_spacy

_PERSONAL = ("he", "him", "she", "her")
_REFERRING = (*_PERSONAL, "it", "they", "them")
# A pronoun's antecedent is sought in this many earlier triples, and a noun's in 8 times as many.
_LOOK_BACK = 6
_CACHED_LINES = 50_000  # The cache is emptied once it has more lines than this.


@dataclass(frozen=True, slots=True)
class ThoughtGraph:
    """A graph of the statements in a text.

    Attributes:
        nodes: the text of each subject, relation and object.
        triples: for each statement, the positions in `nodes` of its subject, relation and object.
            Each gives two edges: subject to relation, and relation to object.
    """

    nodes: tuple[str, ...] = ()
    triples: tuple[tuple[int, int, int], ...] = ()


class Parser:
    """Turns texts into thought graphs with spaCy.

    It caches the triples of each line that it parses. Threads may share one parser.
    """

    def __init__(self) -> None:
        self._nlp = load_spacy("The thought graph", "got", ["ner", "lemmatizer"])
        self._seen: dict[str, list[Triple]] = {}
        self._lock = threading.Lock()

    def graphs(self, texts: Sequence[str]) -> list[ThoughtGraph]:
        """Return the thought graph of each text.

        Example:
            >>> parser().graphs(["Otters eat urchins."])
            [ThoughtGraph(nodes=('Otters', 'eat', 'urchins'), triples=((0, 1, 2),))]
        """
        lines = [text.splitlines() for text in texts]
        with self._lock:
            if len(self._seen) > _CACHED_LINES:
                self._seen.clear()
            new = list(
                dict.fromkeys(x for text_lines in lines for x in text_lines if x not in self._seen)
            )
            self._seen.update(zip(new, map(triples_of, self._nlp.pipe(new)), strict=True))
            return [
                merged(t for line in text_lines for t in self._seen[line]) for text_lines in lines
            ]


@cache
def parser() -> Parser:
    """Return the shared parser, loading spaCy's model on the first call."""
    return Parser()


def merged(triples: Iterable[Triple]) -> ThoughtGraph:
    """Join triples, given in the order of their text, into a graph.

    Phrases that refer to the same thing share a node. Equal relations share one only if they also
    have the same subject.
    """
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
    """Return the earlier phrase that `phrase` refers to, or `phrase` itself if there is none.

    Pass `subject` when resolving an object, which never refers to its own subject.
    """
    near = earlier[-_LOOK_BACK * (1 if phrase.kind == "pronoun" else 8) :]
    candidates = (other for pair in reversed(near) for other in pair if other != subject)
    return next((other for other in candidates if _refers(phrase, other)), phrase)


def _refers(phrase: Phrase, other: Phrase) -> bool:
    """Return whether `phrase` may refer back to the earlier phrase `other`."""
    if other.kind not in ("name", "noun") or phrase.plural != other.plural:
        return False
    if phrase.kind == "pronoun":
        return phrase.head in _REFERRING and (phrase.head not in _PERSONAL or other.kind == "name")
    # "The otter" after "a sea otter", and "Curie" after "Marie Curie".
    shortened = f" {other.text.casefold()}".endswith(f" {phrase.text.casefold()}")
    return shortened and (phrase.definite or phrase.kind == other.kind == "name")

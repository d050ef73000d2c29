"""Extract (subject, relation, object) triples from spaCy's dependency parse."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_SUBJECTS = ("nsubj", "nsubjpass")
_OBJECTS = ("dobj", "attr", "acomp", "oprd")
_MODIFIERS = ("compound", "amod", "nummod", "nmod", "poss", "case", "quantmod", "npadvmod")
_RELATIVE = ("WDT", "WP")
_DEFINITE_DETERMINERS = ("the", "this", "that", "these", "those")


class Phrase(NamedTuple):
    """A noun phrase or an adjective that is the subject or the object of a triple.

    Attributes:
        text: its words, without determiners.
        head: its main word, in lower case.
        kind: "name", "noun", "pronoun" or "other".
        plural: whether its head is a plural noun, "they" or "them".
        definite: whether it had "the", "this", "that", "these" or "those".
    """

    text: str
    head: str
    kind: str
    plural: bool
    definite: bool


class Triple(NamedTuple):
    """One statement, whose relation is a verb with any preposition, such as "lives in"."""

    subject: Phrase
    relation: str
    object: Phrase


def triples_of(document: Any) -> list[Triple]:
    """Return the triples of a spaCy document, in the order of their verbs."""
    return [
        Triple(_phrase(subject), relation, _phrase(thing))
        for verb in document
        if verb.pos_ in ("VERB", "AUX") and verb.dep_ not in ("aux", "auxpass", "amod")
        for subject in _subjects(verb)
        for relation, thing in _objects(verb)
    ]


def _children(token: Any, *roles: str) -> list[Any]:
    return [child for child in token.children if child.dep_ in roles]


def _with_conjuncts(tokens: list[Any]) -> list[Any]:
    """Add the tokens that are listed with these, as "crabs" is in "urchins and crabs"."""
    return [t for token in tokens for t in (token, *_with_conjuncts(_children(token, "conj")))]


def _subjects(verb: Any) -> list[Any]:
    """Return a verb's subjects.

    A verb with none of its own takes those of the verb that it follows, or the noun it describes.
    """
    subjects = _children(verb, *_SUBJECTS)
    if verb.dep_ in ("relcl", "acl") and all(token.tag_ in _RELATIVE for token in subjects):
        return [verb.head]
    if not subjects and verb.dep_ in ("conj", "xcomp"):
        return _subjects(verb.head)
    return _with_conjuncts(subjects)


def _objects(verb: Any) -> Iterator[tuple[str, Any]]:
    """Yield each of a verb's objects, after the wording of the relation that leads to it."""
    words = sorted([verb, *_children(verb, "auxpass", "neg", "prt")], key=lambda token: token.i)
    relation = " ".join(token.norm_ if token.dep_ == "neg" else token.lower_ for token in words)
    direct = _with_conjuncts(_children(verb, *_OBJECTS))
    for thing in direct:
        yield relation, verb.head if verb.dep_ == "relcl" and thing.tag_ in _RELATIVE else thing
    for clause in _children(verb, "ccomp"):  # "thinks that bees sleep" is about bees.
        yield from ((relation, thing) for thing in _children(clause, *_SUBJECTS))
    for owner in (verb, *direct):  # "lives in water", and "is a part of a cell"
        before = relation if owner == verb else f"{relation} {owner.lower_}"
        for link in _children(owner, "prep", "agent", "dative"):
            for thing in _with_conjuncts(_children(link, "pobj")):
                yield f"{before} {link.lower_}", thing


def _phrase(head: Any) -> Phrase:
    """Make the phrase of a head token and the modifiers before it."""
    first = min([head.i, *(child.left_edge.i for child in _children(head, *_MODIFIERS))])
    words = [token for token in head.doc[first : head.i + 1] if token.dep_ != "det"]
    text = "".join(token.text_with_ws for token in words).strip() or head.text
    kind = {"PROPN": "name", "NOUN": "noun", "PRON": "pronoun"}.get(head.pos_, "other")
    if head.is_title and head.tag_ in ("NN", "JJ") and len(words) == 1 and not head.n_lefts:
        kind = "name"  # The tagger misses many first names at the start of a sentence.
    definite = any(child.lower_ in _DEFINITE_DETERMINERS for child in _children(head, "det"))
    plural = head.tag_ in ("NNS", "NNPS") or head.lower_ in ("they", "them")
    return Phrase(text, head.lower_, kind, plural, definite)

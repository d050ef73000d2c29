"""Build and read E, the table of the concepts that each fact mentions, and each fact's words.

An "entry" is one concept of one fact. A "term" is a word in its dictionary form. Concepts are
numbered from the most to the least mentioned, as of the last full build.
"""

import json
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drfact.compute.workers import HERE, Workers
from drfact.index.arrays import Ragged, joined, load, places_of, save, splits_of
from drfact.storage.files import write_json
from drfact.text.linker import Linker, Mention, concept_key, with_nesting
from drfact.text.passages import subjects
from drfact.text.words import TOKEN, Lexicon

# The columns of `Mentions.spans`.
START, END, NESTED, SUBJECT = range(4)
TITLE = 2  # The value in the SUBJECT column for a concept that the fact's title names.


@dataclass
class Vocabulary:
    """The concepts and terms that facts are linked against, each with a number.

    Attributes:
        names: each concept's name, as it is shown.
        keys: each concept's normalised form, by which its mentions are recognised.
        lexicon: splits a text into words, and knows their forms.
        given: whether the user supplied the concepts. Otherwise they were mined.
        terms: the number of each term. `link_texts` adds to it.
        content: the terms that are content words. `link_texts` adds to it.
    """

    names: list[str]
    keys: list[str]
    lexicon: Lexicon
    given: bool
    terms: dict[str, int] = field(default_factory=dict)
    content: set[str] = field(default_factory=set)


class Linked(NamedTuple):
    """The terms and concepts that were found in some facts. `Mentions` describes the fields."""

    tokens: Ragged
    concepts: Ragged
    spans: np.ndarray


def keys_of(names: Iterable[str], lexicon: Lexicon) -> list[str]:
    """Normalise the names of concepts into the keys by which their mentions are recognised."""
    return [concept_key(lexicon.split(name)) for name in names]


def link_texts(
    texts: Sequence[str], titles: Iterable[str], vocabulary: Vocabulary, workers: Workers = HERE
) -> Linked:
    """Find the concepts that each text mentions, and number its words.

    Args:
        texts: the indexed text of each fact.
        titles: the title of each fact, or "".
        vocabulary: the concepts to look for. Any terms that it lacks are added to it in place.
        workers: where the work runs, on the local machine or on a cluster.
    """
    shared = Linker(vocabulary.keys, verbs=vocabulary.given), vocabulary.lexicon
    terms, parts = vocabulary.terms, []
    for part, words, content in workers.over_facts("linking", _link, shared, texts, list(titles)):
        numbers = np.array([terms.setdefault(word, len(terms)) for word in words], np.int32)
        parts.append(part._replace(tokens=part.tokens._replace(values=numbers[part.tokens.values])))
        vocabulary.content |= content
    tokens, concepts, spans = zip(*parts, strict=True)
    return Linked(joined(tokens), joined(concepts), np.concatenate(spans))


def _link(
    shared: tuple[Linker, Lexicon], shard: list[Sequence[str]]
) -> tuple[Linked, list[str], set[str]]:
    """Link one shard of texts and titles, numbering its terms apart from those of other shards.

    Returns:
        The linked facts, the terms in the order of their numbers, and those that are content words.
    """
    (linker, lexicon), terms, content = shared, dict[str, int](), set[str]()

    @lru_cache(maxsize=64)
    def named_by(title: str) -> set[int | None]:
        return set(map(linker.concepts.get, keys_of(subjects(title), lexicon)))

    tokens, entries, token_counts, entry_counts = array("i"), array("i"), [], []
    for text, title in zip(*shard, strict=True):
        words = lexicon.split(text)
        tokens.extend([terms.setdefault(word.lemma, len(terms)) for word in words])
        content.update([word.lemma for word in words if word.content])
        found = _entries(linker.link(words), named_by(title))
        for entry in found:
            entries.extend(entry)
        token_counts.append(len(words))
        entry_counts.append(len(found))
    table = np.array(entries, np.int32).reshape(-1, 5)
    linked = Linked(
        Ragged(np.array(tokens, np.int32), splits_of(token_counts)),
        Ragged(table[:, 0].copy(), splits_of(entry_counts)),
        table[:, 1:].astype(np.int16),
    )
    return linked, list(terms), content


def write_mentions(
    folder: Path, linked: Linked, vocabulary: Vocabulary, *, keep_order: bool = False
) -> None:
    """Write the files that `Mentions` opens, leaving out concepts and terms that no fact has.

    Args:
        folder: the folder to write to.
        linked: the terms and concepts of all facts.
        vocabulary: the vocabulary whose numbers `linked` uses.
        keep_order: whether the concepts keep their order. Otherwise the most mentioned come first.
    """
    from scipy import sparse

    counts = np.bincount(linked.concepts.values, minlength=len(vocabulary.names))
    kept = np.flatnonzero(counts)
    if not keep_order:
        kept = kept[np.argsort(-counts[kept], kind="stable")]
    by_fact = _renumbered(linked.concepts, kept, len(counts))
    by_fact.save(folder, "concepts")
    shape = (len(by_fact.row_splits) - 1, len(kept))
    by_concept = sparse.csr_array((np.ones(len(by_fact.values), bool), *by_fact), shape).tocsc()
    Ragged(by_concept.indices.astype(np.int32), splits_of(counts[kept])).save(folder, "postings")
    words = list(vocabulary.terms)
    used = np.flatnonzero(np.bincount(linked.tokens.values, minlength=len(words)))
    _renumbered(linked.tokens, used, len(words)).save(folder, "tokens")
    terms = [words[term] for term in used.tolist()]
    save(
        folder, spans=linked.spans, content=np.array([t in vocabulary.content for t in terms], bool)
    )
    stored = {
        "given": vocabulary.given,
        "names": [vocabulary.names[concept] for concept in kept.tolist()],
        "keys": [vocabulary.keys[concept] for concept in kept.tolist()],
        "terms": terms,
        "singulars": vocabulary.lexicon.singulars,
        "lemmas": vocabulary.lexicon.lemmas,
        "fold": vocabulary.lexicon.fold,
    }
    write_json(folder / "vocabulary.json", stored)


def _renumbered(table: Ragged, kept: np.ndarray, count: int) -> Ragged:
    """Replace each value of a table, all below `count`, by its position in `kept`."""
    return table._replace(values=places_of(kept, count)[table.values])


def _entries(
    mentions: list[Mention], titled: Collection[int | None]
) -> list[tuple[int, int, int, int, int]]:
    """Turn a fact's mentions into one (concept, start, end, nested, subject) row for each concept.

    The row describes the concept's first mention that is not inside a longer one, or else its very
    first. `titled` has the concepts that the fact's title names.
    """
    subject_end = max((end for _, start, end in mentions if start == mentions[0].start), default=0)
    rows: dict[int, tuple[int, int, int, int, int]] = {}
    for (concept, start, end), nested in with_nesting(mentions):
        if concept not in rows or (rows[concept][3] and not nested):
            subject = TITLE if concept in titled else end == subject_end
            rows[concept] = (concept, start, end, nested, subject)
    return list(rows.values())


class Mentions:
    """The table E and the words of each fact, loaded from the `mentions` part of an index.

    Attributes:
        concepts: for each fact, the concepts that it mentions. Each value is an entry of E.
        postings: for each concept, the facts that mention it, in rising order.
        spans: int16 (entries, 4), in the order of `concepts.values`. `START` and `END` are the
            mention's bounds in words, with the end excluded. `NESTED` is 1 if it lies inside a
            longer mention. `SUBJECT` is `TITLE` if the fact's title names the concept, 1 if the
            mention ends the fact's first phrase, and otherwise 0.
        tokens: for each fact, its words as the numbers of their terms.
        terms: the number of each term.
        content: bool (terms,), false for function words and punctuation.
        names: each concept's name, as it is shown.
        keys: each concept's normalised form, by which its mentions are recognised.
        rarity: float32 (concepts,), from near 0 for the commonest concept to near 1.
        given: whether the user supplied the concepts. Otherwise they were mined.
        lexicon: splits a text into words, and knows their forms.
    """

    def __init__(self, folder: Path) -> None:
        self.concepts = Ragged.load(folder, "concepts")
        self.postings = Ragged.load(folder, "postings")
        self.tokens = Ragged.load(folder, "tokens")
        self.spans, self.content = load(folder, "spans"), load(folder, "content")
        vocabulary = json.loads((folder / "vocabulary.json").read_bytes())
        self.names: list[str] = vocabulary["names"]
        self.terms = {term: number for number, term in enumerate(vocabulary["terms"])}
        self.lexicon = Lexicon(
            vocabulary["singulars"], vocabulary["lemmas"], vocabulary.get("fold", False)
        )
        self.keys: list[str] = vocabulary["keys"]
        self.given: bool = vocabulary["given"]
        self.rarity = rarity(self.postings.lengths, len(self.concepts.row_splits) - 1)

    @cached_property
    def linker(self) -> Linker:
        """The linker that finds these concepts in a text."""
        return Linker(self.keys, verbs=self.given)

    @cached_property
    def named(self) -> np.ndarray:
        """A mask (concepts,) of the proper names, which are mined concepts with a capital."""
        return np.array([name[0].isupper() and not self.given for name in self.names], bool)

    def vocabulary(self) -> Vocabulary:
        """Copy the concepts and terms into a `Vocabulary`, so that more facts can be linked."""
        content = set(compress(self.terms, self.content.tolist()))
        concepts = list(self.names), list(self.keys)
        return Vocabulary(*concepts, self.lexicon, self.given, dict(self.terms), content)

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name.casefold(): number for number, name in enumerate(self.names)}

    def content_terms(self, text: str) -> np.ndarray:
        """Return the sorted numbers of a text's distinct content terms, which BM25 can match."""
        lemmas = {word.lemma for word in self.lexicon.split(text) if word.content}
        return np.array(sorted(self.terms[t] for t in lemmas if t in self.terms), np.int32)

    def linked(self, text: str) -> list[int]:
        """Return the distinct concepts that a text mentions, the most frequent first."""
        return sorted({mention.concept for mention in self.linker.link(self.lexicon.split(text))})

    def characters(self, fact: int, text: str) -> np.ndarray:
        """Find where a fact mentions each of its concepts, in characters.

        Args:
            fact: the fact's row.
            text: the fact's text as it was indexed, from `Facts.indexed`.

        Returns:
            int32 (the fact's entries, 2), the start and the end of each mention in `text`.
        """
        words = np.array([token.span() for token in TOKEN.finditer(text)], np.int32).reshape(-1, 2)
        spans = self.spans[slice(*self.concepts.row_splits[fact : fact + 2])]
        return np.column_stack([words[spans[:, START], 0], words[spans[:, END] - 1, 1]])

    def locate(self, text: str, names: Collection[str | None]) -> list[tuple[int, int]]:
        """Return the start and end, in characters, of each mention of the named concepts."""
        tokens = list(TOKEN.finditer(text))
        return [
            (tokens[start].start(), tokens[end - 1].end())
            for concept, start, end in self.linker.link(self.lexicon.split(text))
            if self.names[concept] in names
        ]

    def find(self, name: str) -> int | None:
        """Look up the number of the concept with this name, or None if there is none.

        A given vocabulary is matched by its own spelling in any case, as OpenCSR's scorer does. A
        mined one has the spellings of the corpus, so there "otter" also finds "otters".
        """
        if self.given:
            return self._by_name.get(name.casefold())
        return self.linker.concepts.get(concept_key(self.lexicon.split(name)))


def rarity(counts: np.ndarray, facts: int) -> np.ndarray:
    """Turn the number of facts that hold each concept or term into a rarity between 0 and 1.

    At any size of corpus, it is near 0 for what is in every fact, and near 1 for what is in one.

    Args:
        counts: for each concept or term, how many facts hold it.
        facts: how many facts the corpus has.
    """
    return np.asarray(np.log((facts + 1) / (counts + 0.5)) / np.log(2 * facts + 2), np.float32)

"""The mentions part: each fact's words, and E, the concepts that it mentions.

Concepts are numbered from the most to the least mentioned, as of the last full build.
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

# Columns of `Mentions.spans`.
START, END, NESTED, SUBJECT = range(4)
TITLE = 2  # The SUBJECT of a concept that the fact's title names.


@dataclass
class Vocabulary:
    """Concepts and words by their numbers. `given` says that the user supplied the concepts."""

    names: list[str]
    keys: list[str]
    lexicon: Lexicon
    given: bool
    terms: dict[str, int] = field(default_factory=dict)
    content: set[str] = field(default_factory=set)


class Linked(NamedTuple):
    """Some facts' rows of the part. See `Mentions`."""

    tokens: Ragged
    concepts: Ragged
    spans: np.ndarray


def keys_of(names: Iterable[str], lexicon: Lexicon) -> list[str]:
    return [concept_key(lexicon.split(name)) for name in names]


def link_texts(
    texts: Sequence[str], titles: Iterable[str], vocabulary: Vocabulary, workers: Workers = HERE
) -> Linked:
    """Find the vocabulary's concepts, and add to it the words that it lacks."""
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
    """Also gives the words by the shard's own numbers, and those that are content words."""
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
    """Concepts and words that no fact has are left out."""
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
    return table._replace(values=places_of(kept, count)[table.values])


def _entries(
    mentions: list[Mention], titled: Collection[int | None]
) -> list[tuple[int, int, int, int, int]]:
    """One row for each concept: its first mention, or its first outside a longer one."""
    subject_end = max((end for _, start, end in mentions if start == mentions[0].start), default=0)
    rows: dict[int, tuple[int, int, int, int, int]] = {}
    for (concept, start, end), nested in with_nesting(mentions):
        if concept not in rows or (rows[concept][3] and not nested):
            subject = TITLE if concept in titled else end == subject_end
            rows[concept] = (concept, start, end, nested, subject)
    return list(rows.values())


class Mentions:
    """The part, opened.

    Attributes:
        concepts: E by fact.
        postings: E by concept.
        spans: int16 (entries, 4), beside `concepts.values`: the mention's first word and end,
            whether it lies inside a longer one, and 1 if it ends the fact's first phrase or TITLE.
        tokens: each fact's words, as numbers of `terms`.
        content: bool (terms,), false for function words and punctuation.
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
        return Linker(self.keys, verbs=self.given)

    @cached_property
    def named(self) -> np.ndarray:
        """bool (concepts,): the mined concepts that the corpus spells with a capital."""
        return np.array([name[0].isupper() and not self.given for name in self.names], bool)

    def vocabulary(self) -> Vocabulary:
        """A copy, for linking more facts."""
        content = set(compress(self.terms, self.content.tolist()))
        concepts = list(self.names), list(self.keys)
        return Vocabulary(*concepts, self.lexicon, self.given, dict(self.terms), content)

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name.casefold(): number for number, name in enumerate(self.names)}

    def content_terms(self, text: str) -> np.ndarray:
        """The distinct terms of a text that BM25 can match."""
        lemmas = {word.lemma for word in self.lexicon.split(text) if word.content}
        return np.array(sorted(self.terms[t] for t in lemmas if t in self.terms), np.int32)

    def linked(self, text: str) -> list[int]:
        """The distinct concepts that a text mentions, the most frequent first."""
        return sorted({mention.concept for mention in self.linker.link(self.lexicon.split(text))})

    def characters(self, fact: int, text: str) -> np.ndarray:
        """(entries, 2): where in the fact's `text` each of its entries starts and ends."""
        words = np.array([token.span() for token in TOKEN.finditer(text)], np.int32).reshape(-1, 2)
        spans = self.spans[slice(*self.concepts.row_splits[fact : fact + 2])]
        return np.column_stack([words[spans[:, START], 0], words[spans[:, END] - 1, 1]])

    def locate(self, text: str, names: Collection[str | None]) -> list[tuple[int, int]]:
        """Where in a text the named concepts are mentioned, in characters."""
        tokens = list(TOKEN.finditer(text))
        return [
            (tokens[start].start(), tokens[end - 1].end())
            for concept, start, end in self.linker.link(self.lexicon.split(text))
            if self.names[concept] in names
        ]

    def find(self, name: str) -> int | None:
        """The concept that an answer names.

        A given vocabulary is matched by its own spelling, as OpenCSR's scorer does. A mined one
        has the corpus's spellings, so there "otter" also finds "otters".
        """
        if self.given:
            return self._by_name.get(name.casefold())
        return self.linker.concepts.get(concept_key(self.lexicon.split(name)))


def rarity(counts: np.ndarray, facts: int) -> np.ndarray:
    """From near 0 for what is in every fact to near 1 for what is in one, at any corpus size."""
    return np.asarray(np.log((facts + 1) / (counts + 0.5)) / np.log(2 * facts + 2), np.float32)

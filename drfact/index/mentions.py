"""The mentions part: each fact's words, and E, the concepts that it mentions.

Concepts are numbered from the most to the least mentioned. One that no fact mentions is dropped.
"""

import json
from array import array
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from drfact.files import write_json
from drfact.index.arrays import Ragged, load, save, splits_of
from drfact.progress import progress
from drfact.text.linker import Linker, Mention, concept_key
from drfact.text.words import TOKEN, Lexicon

# Columns of `Mentions.spans`.
START, END, NESTED, SUBJECT = range(4)


def write_mentions(
    folder: Path, texts: Sequence[str], lexicon: Lexicon, names: Sequence[str], *, given: bool
) -> None:
    """Link `names` in `texts`. `given` says that the user supplied them."""
    keys = [concept_key(lexicon.split(name)) for name in names]
    linker = Linker(keys, verbs=given)
    terms: dict[str, int] = {}
    content: set[str] = set()
    tokens, entries, token_counts, entry_counts = array("i"), array("i"), [], []
    for text in progress(texts, "linking", "facts"):
        words = lexicon.split(text)
        tokens.extend([terms.setdefault(word.lemma, len(terms)) for word in words])
        content.update([word.lemma for word in words if word.content])
        found = _entries(linker.link(words))
        for entry in found:
            entries.extend(entry)
        token_counts.append(len(words))
        entry_counts.append(len(found))

    table = np.array(entries, np.int32).reshape(-1, 5)
    counts = np.bincount(table[:, 0], minlength=len(names))
    kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    renumber = np.zeros(len(names), np.int32)
    renumber[kept] = np.arange(len(kept))
    by_fact = Ragged(renumber[table[:, 0]], splits_of(entry_counts))
    by_fact.save(folder, "concepts")
    order = np.argsort(by_fact.values, kind="stable")
    Ragged(by_fact.row_ids[order], splits_of(counts[kept])).save(folder, "postings")
    Ragged(np.array(tokens, np.int32), splits_of(token_counts)).save(folder, "tokens")
    is_content = np.array([term in content for term in terms], bool)
    save(folder, spans=table[:, 1:].astype(np.int16), content=is_content)
    vocabulary = {
        "given": given,
        "names": [names[concept] for concept in kept],
        "keys": [keys[concept] for concept in kept],
        "terms": list(terms),
        "singulars": lexicon.singulars,
        "lemmas": lexicon.lemmas,
    }
    write_json(folder / "vocabulary.json", vocabulary)


def _entries(mentions: list[Mention]) -> list[tuple[int, int, int, int, int]]:
    """One row for each concept: its first mention, or its first outside a longer one."""
    reach = {start: end for _, start, end in mentions}
    subject_end = reach[mentions[0].start] if mentions else 0
    rows: dict[int, tuple[int, int, int, int, int]] = {}
    covered_to, last_start = 0, -1
    for concept, start, end in mentions:
        if start != last_start:
            covered_to, last_start = max(covered_to, reach.get(last_start, 0)), start
        nested = end <= covered_to or end < reach[start]
        if concept not in rows or (rows[concept][3] and not nested):
            rows[concept] = (concept, start, end, nested, end == subject_end)
    return list(rows.values())


class Mentions:
    """The part, opened.

    Attributes:
        concepts: E by fact.
        postings: E by concept.
        spans: int16 (entries, 4), beside `concepts.values`: the mention's first word and end,
            whether it lies inside a longer one, and whether it ends the fact's first phrase.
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
        self.lexicon = Lexicon(vocabulary["singulars"], vocabulary["lemmas"])
        self._given = vocabulary["given"]
        self.linker = Linker(vocabulary["keys"], verbs=self._given)
        self.rarity = rarity(self.postings.lengths, len(self.concepts.row_splits) - 1)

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
        if self._given:
            return self._by_name.get(name.casefold())
        return self.linker.concepts.get(concept_key(self.lexicon.split(name)))


def rarity(counts: np.ndarray, facts: int) -> np.ndarray:
    """From near 0 for what is in every fact to near 1 for what is in one, at any corpus size."""
    return np.asarray(np.log((facts + 1) / (counts + 0.5)) / np.log(2 * facts + 2), np.float32)

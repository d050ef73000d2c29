"""An index, opened."""

from collections.abc import Callable
from copy import copy
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from drfact.encoding.checkpoint import Checkpoint
from drfact.index import migration, summaries
from drfact.index.arrays import Ragged, load
from drfact.index.bm25 import BM25
from drfact.index.codes import Vectors
from drfact.index.facts import Facts
from drfact.index.filters import Conditions, Fields
from drfact.index.followers import Followers
from drfact.index.hit_units import hit_arrays
from drfact.index.links import LinkRules
from drfact.index.mentions import Mentions
from drfact.index.model_arrays import Arrays, arrays_of
from drfact.index.repeats import Repeats
from drfact.index.search import Search
from drfact.sources.ledger import LEDGER, Ledger
from drfact.storage.stored import FORMAT, Stored, retry_if_republished
from drfact.text.mining import is_english


class Index:
    """Everything that is known of a corpus. It never changes once open.

    Attributes:
        mentions: E.
        followers: S.
        vectors: D, (facts, width).
        hubs: concepts numbered below this are too common to be bridges.
        space: names what made D. A trained model serves the indices of one space.
        mention_vectors: (entries of E, width), with `mention_search`, or both None.
        allowed: in a view from `within`, a mask over the facts.
    """

    def __init__(self, folder: str | Path, *, thorough: bool = False) -> None:
        """`thorough` is for copying from it: a copy's new checksum would hide damage for good."""
        retry_if_republished(
            folder, lambda: self._open(Stored.open(folder, "index", thorough=thorough))
        )

    def _open(self, stored: Stored) -> None:
        old = stored.version < FORMAT
        self.stored = stored = migration.old_settings(stored) if old else stored
        settings, load_vectors = stored.settings, migration.old_vectors if old else Vectors.load
        self.preset: str = settings["preset"]
        self.encoder_fingerprint: str = settings["encoder_fingerprint"]
        self.checkpoint = Checkpoint(stored.path("encoder"), settings["encoder"])
        self.space: str = settings.get("given_vectors", self.encoder_fingerprint)
        self.facts = migration.old_facts(stored) if old else Facts.load(stored.path("facts"))
        self._read_ledger = migration.old_ledger(stored) if old else _ledger_of(stored)
        self.fields = Fields(self.facts, settings.get("fields", ()), lambda: self.ledger.spellings)
        self.repeats = Repeats(self.facts.originals)
        self.mentions = Mentions(stored.path("mentions"))
        self.bm25 = BM25(stored.path("bm25"), len(self.facts))
        self.rules = LinkRules(**settings["link_rules"])
        self.hubs: int = settings.get("hubs", self.rules.hub_count(self.mentions))
        self.followers = Ragged.load(stored.path("links"), "followers")
        self.vectors = load_vectors(stored.path("fact_vectors"))
        self.concept_vectors = load_vectors(stored.path("concept_vectors"))
        self.likeness = load(stored.path("likeness"), "likeness")
        if "summaries" in stored.parts:
            self.summaries = {
                name: load(stored.path("summaries"), name) for name in summaries.NAMES
            }
        else:  # An older index.
            sources = self.mentions, self.bm25, self.vectors, self.concept_vectors
            self.summaries = summaries.summaries_of(*sources)
        self.search = Search(stored.path("search"))
        self.mention_vectors = self.mention_search = None
        if "mention_vectors" in stored.parts:
            self.mention_vectors = load_vectors(stored.path("mention_vectors"))
            self.mention_search = Search(stored.path("mention_search"))
        self.allowed: np.ndarray | None = None
        self._arrays = cache(partial(arrays_of, self))  # Views share them.
        self._derive()

    def _derive(self) -> None:
        """What each view works out for itself."""
        self.visible_followers = Followers(self)
        self.hit_arrays = cache(partial(hit_arrays, self))
        self._sources_of = lru_cache(1024)(self._sources)

    def visible(self, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that the filters allow."""
        return rows if self.allowed is None else rows[self.allowed[rows]]

    def shown_with(self, row: int) -> list[int]:
        """The rows of this fact's passage that the filters allow."""
        rows = self.facts.passage_rows(row)
        return list(rows) if self.allowed is None else [own for own in rows if self.allowed[own]]

    def other_sources(self, row: int, source: str) -> tuple[str, ...]:
        """The sources, besides this fact's own, in which the filters allow its text."""
        original = int(self.repeats.originals[row])
        return (
            tuple([s for s in self._sources_of(original) if s != source]) if original >= 0 else ()
        )

    def _sources(self, row: int) -> list[str]:
        rows = self.visible(self.repeats.copies(row)).tolist()
        return sorted({self.facts.details_of(own)[0] for own in rows} - {""})

    def concepts_in(self, text: str) -> list[str]:
        """The names of the concepts in a text that some allowed fact mentions."""
        names, postings = self.mentions.names, self.mentions.postings
        return [names[c] for c in self.mentions.linked(text) if len(self.visible(postings.row(c)))]

    @property
    def model_arrays(self) -> Arrays:
        """The arrays that the model reads, before any filter."""
        return self._arrays()

    @cached_property
    def ledger(self) -> Ledger:
        """Where the index's files came from, and what was removed."""
        return self._read_ledger()

    @cached_property
    def is_english(self) -> bool:
        """Whether most of the corpus is English."""
        return is_english(self.facts.indexed, len(self.facts), self.mentions.lexicon)

    def within(self, where: Conditions, exclude: Conditions) -> Index:
        """A view whose searches find only the facts that the filters allow."""
        view = copy(self)
        view.bm25 = copy(self.bm25)
        view.allowed = view.bm25.allowed = self.fields.allowed(where, exclude)
        view.search = self.search.within(view.allowed, self.vectors)
        view._derive()
        return view

    def with_gpu_search(self) -> Index:
        """A view that searches D with FAISS's index for GPUs, if it can. That takes no filter."""
        view = copy(self)
        if self.allowed is None:
            view.search = self.search.on_gpu(self.vectors)
        return view


def _ledger_of(stored: Stored) -> Callable[[], Ledger]:
    """The file is read now, and parsed only if it is needed."""
    content = (stored.path("sources") / LEDGER).read_bytes()
    return partial(Ledger.of, content, stored.folder.resolve())

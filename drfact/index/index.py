"""An index, opened."""

from copy import copy
from functools import cached_property
from pathlib import Path

import numpy as np

from drfact.encoding.checkpoint import Checkpoint
from drfact.index.arrays import Ragged, load
from drfact.index.bm25 import BM25
from drfact.index.codes import Vectors
from drfact.index.facts import Facts
from drfact.index.filters import Conditions, Fields
from drfact.index.links import LinkRules
from drfact.index.mentions import Mentions
from drfact.index.search import Search
from drfact.store import Stored, of_one_version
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
        of_one_version(folder, lambda: self._open(Stored.open(folder, "index", thorough=thorough)))

    def _open(self, stored: Stored) -> None:
        self.stored, settings = stored, stored.settings
        self.preset: str = settings["preset"]
        self.encoder_fingerprint: str = settings["encoder_fingerprint"]
        self.checkpoint = Checkpoint(stored.path("encoder"), settings["encoder"])
        self.space: str = settings.get("given_vectors", self.encoder_fingerprint)
        self.facts = Facts.load(stored.path("facts"), stored.version)
        self.fields = Fields(self.facts)
        self.mentions = Mentions(stored.path("mentions"))
        self.bm25 = BM25(stored.path("bm25"), len(self.facts))
        self.rules = LinkRules(**settings["link_rules"])
        self.hubs: int = settings.get("hubs", self.rules.hub_count(self.mentions))
        self.followers = Ragged.load(stored.path("links"), "followers")
        self.vectors = Vectors.load(stored.path("fact_vectors"))
        self.concept_vectors = Vectors.load(stored.path("concept_vectors"))
        self.likeness = load(stored.path("likeness"), "likeness")
        self.search = Search(stored.path("search"))
        self.mention_vectors = self.mention_search = None
        if "mention_vectors" in stored.parts:
            self.mention_vectors = Vectors.load(stored.path("mention_vectors"))
            self.mention_search = Search(stored.path("mention_search"))
        self.allowed: np.ndarray | None = None

    @cached_property
    def is_english(self) -> bool:
        return is_english(self.facts.indexed, len(self.facts), self.mentions.lexicon)

    def within(self, where: Conditions, exclude: Conditions) -> Index:
        """A view whose searches find only the facts that the filters allow."""
        view = copy(self)
        view.bm25 = copy(self.bm25)
        view.allowed = view.bm25.allowed = self.fields.allowed(where, exclude)
        view.search = self.search.within(view.allowed, self.vectors)
        return view

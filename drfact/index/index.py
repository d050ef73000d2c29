"""An index, opened."""

from pathlib import Path

from drfact.encoding.checkpoint import Checkpoint
from drfact.index.arrays import Ragged, load
from drfact.index.bm25 import BM25
from drfact.index.facts import Facts
from drfact.index.links import LinkRules
from drfact.index.mentions import Mentions
from drfact.index.search import Search
from drfact.store import Stored


class Index:
    """Everything that is known of a corpus. It never changes once open.

    Attributes:
        mentions: E.
        followers: S.
        vectors: D, float16 (facts, width).
        hubs: concepts numbered below this are too common to be bridges.
        space: names what made D. A trained model serves the indices of one space.
        mention_vectors: float16 (entries of E, width), with `mention_search`, or both None.
    """

    def __init__(self, folder: str | Path) -> None:
        self.stored = stored = Stored.open(folder, "index")
        self.preset: str = stored.settings["preset"]
        self.encoder_fingerprint: str = stored.settings["encoder_fingerprint"]
        self.checkpoint = Checkpoint(stored.path("encoder"), stored.settings["encoder"])
        self.space: str = stored.settings.get("given_vectors", self.encoder_fingerprint)
        self.facts = Facts(stored.path("facts"))
        self.mentions = Mentions(stored.path("mentions"))
        self.bm25 = BM25(stored.path("bm25"), len(self.facts))
        self.rules = LinkRules(**stored.settings["link_rules"])
        self.hubs = self.rules.hub_count(self.mentions)
        self.followers = Ragged.load(stored.path("links"), "followers")
        self.vectors = load(stored.path("fact_vectors"), "vectors")
        self.concept_vectors = load(stored.path("concept_vectors"), "vectors")
        self.likeness = load(stored.path("likeness"), "likeness")
        self.search = Search(stored.path("search"))
        self.mention_vectors = self.mention_search = None
        if "mention_vectors" in stored.parts:
            self.mention_vectors = load(stored.path("mention_vectors"), "vectors")
            self.mention_search = Search(stored.path("mention_search"))

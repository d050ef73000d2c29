"""The settings of the layers, and the two presets. Importing this does not load Keras."""

from dataclasses import dataclass, replace

from drfact.common.settings import check, setting
from drfact.errors import choose

MAX_HOPS = 6


@dataclass(frozen=True)
class ModelConfig:
    """The sizes and choices that make a model. Each is also a flag of `drfact train`."""

    preset: str = "default"
    hops: int = setting(3, 1, MAX_HOPS, "facts in the longest chain")
    dense_facts: int = setting(256, 1, 2048, "first facts taken from dense search")
    lexical_facts: int = setting(64, 0, 2048, "first facts taken from BM25 (default preset)")
    sources: int = setting(12, 1, 256, "facts that a hop follows (default) or may retain (paper)")
    followers: int = setting(64, 1, 2048, "followers scored for each source (default preset)")
    beam: int = setting(32, 1, 2048, "k: facts that a hop keeps")
    self_follow: float = setting(0.1, 0, 1, "tau: a fact above this weight stays; 1 turns it off")
    temperature: float = setting(
        0.05, 1e-3, 10, "divides inner products in the search loss and the paper preset"
    )
    pairs: int = setting(2560, 1, 65536, "(fact, concept) pairs read out, best facts first")
    concepts: int = setting(1280, 1, 65536, "distinct concepts read out")
    hidden: int = setting(64, 1, 1024, "width of the scoring networks")
    soft_match: bool = setting(False, 0, 1, "also match words by meaning (default preset)")
    names: bool = setting(False, 0, 1, "favour titles and proper names (default preset)")
    read_chains: bool = setting(False, 0, 1, "a re-ranker reads each answer's chain too")

    def __post_init__(self) -> None:
        choose("preset", self.preset, ("default", "paper", "drkit", "no-facts", "reranker"))
        check(self)

    @property
    def method(self) -> str:
        """The name that `--method` has for a model with these settings."""
        return "drfact" if self.preset in PRESETS else self.preset


PRESETS = {
    "default": ModelConfig(soft_match=True, names=True),
    # The paper's T = 3 counts the steps after the first facts.
    "paper": ModelConfig(
        "paper",
        hops=4,
        dense_facts=1000,
        lexical_facts=0,
        sources=256,
        beam=500,
        self_follow=0.0003,
        pairs=6144,
        concepts=2048,
    ),
}
# What training starts from. On the exams these narrower beams cost no Hit@10 or MRR.
TO_TRAIN = PRESETS | {
    "default": replace(
        PRESETS["default"], sources=6, followers=32, beam=16, pairs=1792, concepts=512
    )
}

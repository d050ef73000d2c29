"""What the search found for one question."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drfact.index.index import Index
from drfact.model import explain
from drfact.model.candidates import describe_links
from drfact.model.driver import Trace
from drfact.model.hits import hits
from drfact.model.tables import Tables
from drfact.reader.wording import Wording
from drfact.results import Answer, Hit, Step


@dataclass(frozen=True)
class Found:
    """A trace of a batch of one.

    Attributes:
        index: the view that the question's filters allow.
        chains: the most chains to give for an answer.
    """

    question: str
    index: Index
    tables: Tables
    trace: Trace
    chains: int = 1

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.question)

    def may_read(self, fact: int) -> bool:
        allowed = self.index.allowed
        return (allowed is None or allowed[fact]) and fact not in self._hidden

    @cached_property
    def _hidden(self) -> set[int]:
        return set(self.trace.asked.hidden[0].tolist())

    def supports(self, top: int) -> list[explain.Support]:
        """The read-out's best concepts."""
        return explain.supports(self.trace, 0, top, self.chains)

    def answers(self, supports: list[explain.Support]) -> list[Answer]:
        return explain.answers(self.index, self.tables, self.trace, 0, supports)

    def passages(self, top: int) -> list[Hit]:
        return hits(self.index, self.tables, self.trace, 0, top, passages=True)

    def bridges(self, sources: np.ndarray, facts: np.ndarray) -> np.ndarray:
        """The concept that leads from each of `sources` to each of `facts`, or -1."""
        pairs = sources.astype(np.int32)[None], facts.astype(np.int32)[None, :, None]
        return describe_links(self.tables, self.trace.asked.concepts, *pairs)[0].ravel()

    def steps(self, chain: tuple[int, ...]) -> tuple[Step, ...]:
        """A chain of facts, first to last, as results show it."""
        names, phrases = self.index.mentions.names, set(self.trace.asked.phrases[0].tolist())
        bridges = self.bridges(np.array((-1, *chain[:-1])), np.array(chain)).tolist()
        return tuple(
            explain.step_of(
                self.index, fact, names[bridge] if bridge >= 0 else None, self._share(fact), phrases
            )
            for fact, bridge in zip(chain, bridges, strict=True)
        )

    def _share(self, fact: int) -> float:
        """The largest that a chain to this fact has in its hop. 0 if the search passed it by."""
        ends_there = self.trace.chains[0, :, 0] == fact
        return float(self.trace.shares[0].max(initial=0, where=ends_there))

"""What the search found for one question."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drfact.index.index import Index
from drfact.reader.wording import Wording
from drfact.results import Answer, Hit, Step
from drfact.runtime import explain
from drfact.runtime.base import Request, Trace

PARAGRAPHS = 8  # The best hits, around which the reader looks for facts.


def reader_request(request: Request) -> Request:
    """Add to a request's hops and filters all that `Found` needs."""
    return replace(request, concepts=True, top=PARAGRAPHS, unit="paragraph", reader=True)


@dataclass(frozen=True)
class Found:
    """A question and its trace, with what the reader asks of them.

    Attributes:
        trace: from a `reader_request`.
        chains: the most chains to give for an answer.
    """

    question: str
    trace: Trace
    chains: int = 1

    @cached_property
    def index(self) -> Index:
        """The view that the question's filters allow."""
        return self.trace.index

    @cached_property
    def wording(self) -> Wording:
        """What kind of answer the question's words ask for."""
        return Wording.of(self.question)

    def may_read(self, fact: int) -> bool:
        """Tell whether the filters allow a fact, and the question does not hide it."""
        allowed = self.index.allowed
        return (allowed is None or allowed[fact]) and fact not in self.trace.question.hidden

    def supports(self, top: int) -> list[explain.Support]:
        """List the read-out's best concepts."""
        return explain.supports(self.trace, top, self.chains)

    def answers(self, supports: list[explain.Support]) -> list[Answer]:
        """Spell out some of those."""
        return explain.answers(self.trace, supports)

    def passages(self, top: int) -> list[Hit]:
        """List the passages that come nearest to the question."""
        names = ("chains", "log_weights", "covered", "starts", "weights")
        chosen = self.trace.call("hits", "passage", top, **{k: self.trace[k] for k in names})
        return explain.hits(self.trace, top, True, chosen)

    def bridges(self, sources: list[int], facts: list[int]) -> list[int]:
        """Find the concept that leads from each of `sources` to each of `facts`, or -1."""
        links, known = list(zip(sources, facts, strict=True)), self._known_bridges
        if new := [link for link in links if link[0] >= 0 and link not in known]:
            before, after = np.array(new, np.int32).T
            found = self.trace.call("links", sources=before, facts=after)["bridges"]
            known |= zip(new, found.ravel().tolist(), strict=True)
        return [known.get(link, -1) for link in links]

    @cached_property
    def _known_bridges(self) -> dict[tuple[int, int], int]:
        return {}

    def steps(self, chain: tuple[int, ...]) -> tuple[Step, ...]:
        """Spell out a chain of facts, first to last, as results show it."""
        names, phrases = self.index.mentions.names, set(self.trace.question.phrases.tolist())
        return tuple(
            explain.step_of(
                self.index, fact, names[bridge] if bridge >= 0 else None, self._share(fact), phrases
            )
            for fact, bridge in zip(chain, self.bridges([-1, *chain[:-1]], [*chain]), strict=True)
        )

    def _share(self, fact: int) -> float:
        """The largest that a chain to this fact has in its hop. 0 if the search passed it by."""
        ends_there = self.trace["chains"][:, 0] == fact
        return float(self.trace["shares"].max(initial=0, where=ends_there))

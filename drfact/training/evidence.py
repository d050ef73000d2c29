"""Find distant evidence: chains of facts that lead from a question's concepts to its answer.

Questions come with answers but seldom with chains, so these stand in as the target for each hop.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from drfact.common.progress import progress
from drfact.compute.cores import in_parallel
from drfact.encoding.encoder import Encoder
from drfact.index.arrays import gather_rows
from drfact.index.index import Index
from drfact.index.links import may_follow
from drfact.layers.questions import Prepared
from drfact.training.data import Example

HITS = 100  # How many of the search's best facts the chains are made from.

_CHUNK = 1024


@dataclass(frozen=True)
class Evidence:
    """The chains that support one question's answer, which the paper calls F*.

    Attributes:
        steps: for each hop, the rows of the facts that the chains have at that hop.
        links: (links, 2), the rows of the source and the follower for each link of the chains.
    """

    steps: list[np.ndarray]
    links: np.ndarray


def find_evidence(
    index: Index,
    encoder: Encoder,
    examples: Sequence[Example],
    questions: Sequence[Prepared],
    hops: int,
    search: Callable[[np.ndarray], np.ndarray] | None = None,
) -> list[Evidence]:
    """Find each question's evidence, by searching D with the question plus its answer.

    The hits are joined into chains by `chain_hits`. An example that has its own chain uses that.

    Args:
        index: the index to search.
        encoder: encodes the text to search for.
        examples: the questions with their answers.
        questions: the same questions as prepared for the model, in the same order.
        hops: the most facts in a chain.
    """
    found = []
    for first in progress(range(0, len(examples), _CHUNK), "evidence", "blocks"):
        block = examples[first : first + _CHUNK]
        vectors = encoder.vectors(
            encoder.tokenise([f"{e.text} {e.answer}" for e in block], "query")
        )
        on_host = partial(in_parallel, lambda vector: index.search(vector[None], HITS)[0])
        hits = (search or on_host)(vectors)
        for example, question, ids in zip(block, questions[first:], hits, strict=False):
            if example.chain:
                found.append(_known(np.array(example.chain, np.int32), hops))
            else:
                ids = ids[(ids >= 0) & ~np.isin(ids, example.hidden)]
                found.append(chain_hits(index, ids, question.concepts, example.concepts, hops))
    return found


def _known(chain: np.ndarray, hops: int) -> Evidence:
    """Turn a known chain into evidence, repeating its last fact in any later hops."""
    steps = [chain[[min(hop, len(chain) - 1)]] for hop in range(hops)]
    return Evidence(steps, np.column_stack([chain[:-1], chain[1:]]))


def chain_hits(
    index: Index, hits: np.ndarray, asked: np.ndarray, answers: Sequence[int], hops: int
) -> Evidence:
    """Join a search's hits into chains that lead from the question to the answer.

    A hit with both a question concept and an answer concept is a chain by itself. A longer chain
    goes from a hit with only the first, through hits with neither, to a hit with only the second. A
    chain that has ended keeps its last fact in the later steps, as self-following would.

    The links obey the index's link rules, but not its cap on followers, so S may lack some.

    Args:
        index: the index that was searched.
        hits: the rows of the facts that were found, with no padding.
        asked: the concepts that the question mentions.
        answers: the concepts that are right answers.
        hops: the most facts in a chain.
    """
    rows = gather_rows(index.mentions.concepts, hits)
    concepts, columns = np.unique(rows.values, return_inverse=True)
    holds = np.zeros((len(hits), len(concepts)), np.float32)
    holds[rows.row_ids, columns] = 1
    is_answer = (concepts[:, None] == np.array(answers)).any(axis=1)
    is_asked = (concepts[:, None] == asked).any(axis=1) & ~is_answer
    has_asked, has_answer = holds @ is_asked > 0, holds @ is_answer > 0
    bridges, sizes = holds[:, concepts >= index.hubs], rows.lengths
    linked = inspect.unwrap(may_follow)(
        bridges @ bridges.T, sizes[:, None], sizes[None, :], index.rules.new_concepts
    )

    steps = np.tile(has_asked & has_answer, (hops, 1))
    used = np.zeros_like(linked)
    for length in range(2, hops + 1):
        layers = [
            has_asked & ~has_answer,
            *[~has_asked & ~has_answer] * (length - 2),
            has_answer & ~has_asked,
        ]
        for at in range(1, length):
            layers[at] = layers[at] & linked[layers[at - 1]].any(axis=0)
        for at in range(length - 2, -1, -1):
            layers[at] = layers[at] & linked[:, layers[at + 1]].any(axis=1)
            used |= linked & layers[at][:, None] & layers[at + 1]
        steps |= np.array(layers + layers[-1:] * (hops - length))
    np.fill_diagonal(used, False)
    return Evidence([hits[step] for step in steps], hits[np.argwhere(used)])


def missing_links(index: Index, evidence: Sequence[Evidence]) -> np.ndarray:
    """Find the links of the evidence that S lacks, because its cap on followers cut them off.

    Returns:
        int64 (links, 2), the hashes of each link's source fact and follower.
    """
    links = np.unique(np.concatenate([e.links for e in evidence]), axis=0)
    sources, starts = np.unique(links[:, 0], return_index=True)
    cut = np.zeros(len(links), bool)
    for source, start, end in zip(sources, starts, [*starts[1:], len(links)], strict=False):
        cut[start:end] = ~(links[start:end, 1:] == index.followers.row(source)).any(axis=1)
    return np.asarray(index.facts.hashes[links[cut]])

"""Find the facts that are about a "neighbour": a thing like the one asked about, but not it.

The transformer mistakes one for the other, so such facts are kept out of what it reads.
"""

import numpy as np
import regex

from drfact.reader.found import Found

Chains = list[tuple[int, ...]]

_ROW = regex.compile(r"[^:;]{1,60}: [^;]*; [^:;]{1,60}: ")  # A table's row: "a: 1; b: 2".


def neighbouring_rows(found: Found, chains: Chains, held: np.ndarray) -> np.ndarray:
    """Mark the rows of a table that match the question less well than another of its rows.

    A row is marked if another holds all the question's words that it holds, and more. A row that a
    longer chain leads to is never marked, since it needs none of those words.

    Args:
        found: what the search found for the question.
        chains: the candidate chains, each as the rows of its facts.
        held: bool (chains, terms), which of the question's words each chain's last fact holds.

    Returns:
        A bool mask of shape (chains,).
    """
    facts, tables = found.index.facts, dict[tuple[int, str, str], int]()

    def table_of(row: int) -> int:
        if not _ROW.match(text := facts.texts[row]):
            return -1
        key = int(facts.origins[row]), facts.titles[row], text.partition(": ")[0]
        return tables.setdefault(key, len(tables))

    table_numbers = np.array([table_of(chain[-1]) for chain in chains])
    siblings = (table_numbers[:, None] == table_numbers) & (table_numbers >= 0)
    covers = np.all(held[:, None] <= held, axis=2)
    return np.any(siblings & covers & ~covers.T, axis=1) & [len(chain) == 1 for chain in chains]


def neighbouring_chains(found: Found, chains: Chains) -> np.ndarray:
    """Mark the chains that say of something else what the question says of its subject.

    Say that the question has "mosquitoes spread", and some chain opens with those words. Then a
    chain that opens with "ticks spread" is marked, unless it has "mosquitoes" elsewhere.

    Returns:
        A bool mask of shape (chains,).
    """
    mentions = found.index.mentions
    words = [mentions.terms.get(word.lemma, -1) for word in mentions.lexicon.split(found.question)]
    content = [word >= 0 and mentions.content[word] for word in words]
    word_pairs = {
        tuple(words[at : at + 2]) for at in range(len(words)) if sum(content[at : at + 2]) == 2
    }
    openings = [tuple(mentions.tokens.row(chain[0])[:2].tolist()) for chain in chains]
    wrong = np.zeros(len(chains), bool)
    for subject, predicate in word_pairs.intersection(openings):
        for at, (chain, opening) in enumerate(zip(chains, openings, strict=True)):
            if opening[1:] == (predicate,):
                wrong[at] |= not any(subject in mentions.tokens.row(fact) for fact in chain)
    return wrong

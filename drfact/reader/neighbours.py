"""Facts about a neighbour of what the question asks about. The transformer takes one for the
other, so they are kept from it."""

import numpy as np
import regex

from drfact.reader.found import Found

Chains = list[tuple[int, ...]]

_ROW = regex.compile(r"[^:;]{1,60}: [^;]*; [^:;]{1,60}: ")  # As a table's row is indexed.


def neighbouring_rows(found: Found, chains: Chains, held: np.ndarray) -> np.ndarray:
    """A mask of the chains that are only a neighbour of the table's row which is asked about.

    That row holds all the question's words that they hold, and more. A row that a chain leads to
    needs none of those words. `held` (chains, terms) has the words of each chain's last fact.
    """
    facts, tables = found.index.facts, dict[tuple[int, str, str], int]()

    def table_of(row: int) -> int:
        if not _ROW.match(text := facts.texts[row]):
            return -1
        key = int(facts.origins[row]), facts.titles[row], text.partition(": ")[0]
        return tables.setdefault(key, len(tables))

    numbers = np.array([table_of(chain[-1]) for chain in chains])
    siblings = (numbers[:, None] == numbers) & (numbers >= 0)
    covers = np.all(held[:, None] <= held, axis=2)
    return np.any(siblings & covers & ~covers.T, axis=1) & [len(chain) == 1 for chain in chains]


def neighbouring_chains(found: Found, chains: Chains) -> np.ndarray:
    """A mask of the chains that say of something else what the question says of its subject.

    The question has "mosquitoes spread", and a fact opens with those words. Then a chain is a
    neighbour's if it opens with "ticks spread", and has no mosquitoes anywhere.
    """
    mentions = found.index.mentions
    words = [mentions.terms.get(word.lemma, -1) for word in mentions.lexicon.split(found.question)]
    content = [word >= 0 and mentions.content[word] for word in words]
    asked = {
        tuple(words[at : at + 2]) for at in range(len(words)) if sum(content[at : at + 2]) == 2
    }
    openings = [tuple(mentions.tokens.row(chain[0])[:2].tolist()) for chain in chains]
    wrong = np.zeros(len(chains), bool)
    for subject, said in asked.intersection(openings):
        for at, (chain, opening) in enumerate(zip(chains, openings, strict=True)):
            if opening[1:] == (said,):
                wrong[at] |= not any(subject in mentions.tokens.row(fact) for fact in chain)
    return wrong

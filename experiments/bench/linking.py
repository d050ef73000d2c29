"""E and S for the largest corpus, beside a blocked SciPy product. As a script, it builds ours."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import Setup, peak_mb, run, seconds
from scipy import sparse

from drfact.compute.cores import in_parallel
from drfact.index.arrays import Ragged, splits_of
from drfact.index.index import Index
from drfact.index.links import LINK_RULES, Linking, bridge_strength, may_follow
from drfact.index.mentions import (
    NESTED,
    SUBJECT,
    Mentions,
    Vocabulary,
    keys_of,
    link_texts,
    write_mentions,
)
from drfact.sources.corpus import read_vocabulary
from drfact.text.words import Lexicon

BLOCK = 512
SAMPLED_BLOCKS = 80  # The product is timed on this many, evenly spaced, and scaled up to all.


def build(texts: list[str], names: list[str], preset: str = "default") -> dict:
    rules, lexicon, start = LINK_RULES[preset], Lexicon.english(), time.perf_counter()
    with tempfile.TemporaryDirectory() as name:
        vocabulary, folder = Vocabulary(names, keys_of(names, lexicon), lexicon, True), Path(name)
        write_mentions(folder, link_texts(texts, [""] * len(texts), vocabulary), vocabulary)
        mentions, linked = Mentions(folder), time.perf_counter()
        linking = Linking(mentions, rules, mentions.rarity, rules.hub_count(mentions))
        linking.write(folder, linking.blocks())
        return {"e_s": linked - start, "s_s": time.perf_counter() - linked, "peak_mb": peak_mb()}


class Product:
    """The default rules for untitled facts, from products of sparse matrices."""

    def __init__(self, index: Index) -> None:
        mentions, self.rules = index.mentions, index.rules
        (concepts, splits), spans = mentions.concepts, mentions.spans
        strength = bridge_strength.py_func(
            mentions.rarity[concepts], spans[:, SUBJECT], spans[:, NESTED]
        )
        # A complex product counts the shared concepts and sums their strengths at once.
        self.left, right = (
            sparse.csr_array((values, concepts, splits))[:, index.hubs :]
            for values in (np.ones(len(concepts), "F"), (strength + 1j).astype("F"))
        )
        self.right, self.sizes = right.T.tocsr(), mentions.concepts.lengths

    def __call__(self, first: int) -> Ragged:
        block, sizes, cap = self.left[first : first + BLOCK] @ self.right, self.sizes, 64
        rows = []
        for row in range(block.shape[0]):
            span = slice(*block.indptr[row : row + 2])
            others, values = block.indices[span], block.data[span]
            allowed = may_follow.py_func(
                values.imag, sizes[first + row], sizes[others], self.rules.new_concepts
            )
            allowed &= others != first + row
            others, scores = others[allowed], values.real[allowed]
            if len(others) > cap:
                leading = scores >= np.partition(scores, -cap)[-cap]
                others, scores = others[leading], scores[leading]
            rows.append(others[np.lexsort((others, -scores))[:cap]])
        return Ragged(np.concatenate(rows), splits_of(map(len, rows)))


def linking(setup: Setup) -> dict:
    index, found = Index(setup.index(setup.sizes[-1])), []
    ours = json.loads(run(sys.executable, __file__, index.stored.folder, setup.vocab))
    product, every = Product(index), np.arange(0, len(index.facts), BLOCK)
    starts = every[:: max(1, len(every) // SAMPLED_BLOCKS)].tolist()
    took = seconds(lambda: found.extend(in_parallel(product, starts))) * len(every) / len(starts)
    same = [
        set(block.row(row).tolist()) == set(index.followers.row(first + row).tolist())
        for first, block in zip(starts, found, strict=True)
        for row in range(len(block.lengths))
    ]
    return {
        "s_s": {"ours": ours["s_s"], "peer": took},
        "e_and_s_s": {"ours": ours["e_s"] + ours["s_s"], "peer": ours["e_s"] + took},
        "peak_mb": ours["peak_mb"],
        "same_rows": np.mean(same),
        "s_with_a_concept_in_a_third_s": _with_hub(index, setup.vocab),
    }


def _with_hub(index: Index, vocab: Path) -> dict:
    """S for 100,000 facts, without and with one more concept in every third."""
    texts = list(index.facts.texts)[:: max(1, len(index.facts) // 100_000)]
    marked = [f"{text} Zzyzx." if n % 3 == 0 else text for n, text in enumerate(texts)]
    names = [*read_vocabulary(vocab), "zzyzx"]
    return {"without": build(texts, names)["s_s"], "with": build(marked, names)["s_s"]}


if __name__ == "__main__":
    print(
        json.dumps(build(list(Index(sys.argv[1]).facts.texts), read_vocabulary(Path(sys.argv[2]))))
    )

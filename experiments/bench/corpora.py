"""Corpora of each size, and the time to index them."""

import json
import shutil
from pathlib import Path

import numpy as np
from measure import DRFACT, Setup, run, seconds

from drfact.sources.corpus import read_corpus


def real_texts(corpus: list[Path]) -> list[str]:
    return [f.text for facts in read_corpus(corpus, split=False).facts.values() for f in facts]


def resized(texts: list[str], size: int) -> list[str]:
    """A sample of the texts, or all of them and then synthetic ones.

    A synthetic sentence is one's first half and another's second. Each half is used as often as
    any other, so words, and the concepts that no cut runs through, keep their frequencies.
    """
    generator = np.random.default_rng(0)
    if size <= len(texts):
        return [texts[row] for row in np.sort(generator.permutation(len(texts))[:size])]
    words, count = [text.split() for text in texts], size - len(texts)
    heads = np.resize(generator.permutation(len(texts)), count)
    pairs = ((words[a], words[b]) for a, b in zip(heads, generator.permutation(heads), strict=True))
    return texts + [" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in pairs]


def build(setup: Setup) -> dict:
    """Index each corpus from nothing. One that is already indexed keeps its time."""
    texts, figures = real_texts(setup.corpus), {}
    for size in setup.sizes:
        record = setup.work / f"{size}.build.json"
        if not record.exists():
            rows = ({"id": str(n), "text": text} for n, text in enumerate(resized(texts, size)))
            setup.facts(size).write_text("".join(json.dumps(row) + "\n" for row in rows))
            shutil.rmtree(setup.index(size), ignore_errors=True)
            options = "--no-split", "--vocab", setup.vocab, "--out", setup.index(size)
            took = seconds(run, *DRFACT, "index", setup.facts(size), *options)
            record.write_text(json.dumps({"seconds": took, "synthetic": size > len(texts)}))
        figures[size] = json.loads(record.read_text())
    return figures

"""For each folder, the seconds to read it and to build its index, and the sizes of its passages."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import drfact
from drfact.sources.corpus import read_corpus

TURNS = 3


def row_for(folder: Path, work: Path) -> str:
    turns = []
    for turn in range(TURNS):
        start = time.perf_counter()
        drfact.build_index(folder, work / str(turn))
        built = time.perf_counter()
        facts = [fact for own in read_corpus(folder).facts.values() for fact in own]
        turns.append((time.perf_counter() - built, built - start))
    reading, building = np.median(turns, axis=0)
    characters, words = Counter[str](), Counter[str]()
    for fact in facts:
        characters[fact.passage or fact.id] += len(fact.gap + fact.text)
        words[fact.passage or fact.id] += len(fact.text.split())
    sizes, tiny = list(characters.values()), np.mean([count <= 3 for count in words.values()])
    times = f"{reading:.2f} | {building:.1f} | {100 * reading / building:.1f}"
    passages = f"{np.median(sizes):.0f} | {max(sizes):,} | {100 * tiny:.1f}"
    return f"| {folder.name} | {len(facts):,} | {times} | {passages} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        drfact.build_index([drfact.Fact("warm", "Otters eat urchins.")], Path(scratch) / "warm")
        for number, given in enumerate(parser.parse_args().folders):
            print(row_for(given, Path(scratch) / str(number)), flush=True)

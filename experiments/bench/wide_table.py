"""Processor seconds to mine, find concepts in and link tables of 60 columns, at two lengths.

Usage: python experiments/bench/wide_table.py [--unbounded] [KIND ...]
Each kind takes about a minute. A row with two-word column names is long enough to be two facts.
"""

import argparse
import csv
import random
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from drfact.index.links import LINK_RULES, Linking, LinkRules
from drfact.index.mentions import Mentions, Vocabulary, keys_of, link_texts, write_mentions
from drfact.sources.corpus import read_corpus
from drfact.text.mining import mine
from drfact.text.words import Lexicon

COLUMNS, LENGTHS, TURNS = 60, (2_000, 20_000), 3
SYLLABLES = [a + b for a, b in product("bdfgklmnprtvz", "aeiou")]
WORDS = random.Random(0).sample(["".join(parts) for parts in product(SYLLABLES, repeat=3)], 50_000)
SHORT = WORDS[-COLUMNS:]
LONG = [f"{word} {WORDS[-COLUMNS - 1 - at]}" for at, word in enumerate(SHORT)]

type Cell = Callable[[random.Random, int], object]


def words(choices: int) -> Cell:
    return lambda chance, column: WORDS[column * choices + chance.randrange(choices)]


def numbers(choices: int) -> Cell:
    return lambda chance, _: chance.randrange(choices)


def name(chance: random.Random, _: int) -> str:
    return "".join(chance.choices(SYLLABLES, k=5)).title()


def mixed(chance: random.Random, column: int) -> object:
    return (name, words(5), numbers(100), words(200), numbers(100_000))[column % 5](chance, column)


KINDS: dict[str, tuple[list[str], Cell]] = {
    "mixed": (LONG, mixed),
    "words-5": (LONG, words(5)),
    "words-100": (LONG, words(100)),
    "numbers-1000": (LONG, numbers(1_000)),
    "numbers-100000": (LONG, numbers(100_000)),
    "names": (LONG, name),
    # The hubs take in all of these column names, so only the values link.
    "short-mixed": (SHORT, mixed),
    "short-words-5": (SHORT, words(5)),
    "short-words-100": (SHORT, words(100)),
    "short-numbers-1000": (SHORT, numbers(1_000)),
}


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def table(kind: str, rows: int, folder: Path) -> tuple[Mentions, dict[str, float]]:
    """E for a new table, and the time of its two stages."""
    (header, cell), chance, lexicon = KINDS[kind], random.Random(0), Lexicon.english()
    folder.mkdir()
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
        cells = ([cell(chance, column) for column in range(COLUMNS)] for _ in range(rows))
        csv.writer(file).writerows([header, *cells])
    texts = [fact.text for fact in read_corpus(folder / "table.csv").facts["table.csv"]]
    titles = [""] * len(texts)
    names, mining = timed(lambda: mine(texts, titles, lexicon, "rules"))

    def find() -> None:
        vocabulary = Vocabulary(names, keys_of(names, lexicon), lexicon, False)
        write_mentions(folder, link_texts(texts, titles, vocabulary), vocabulary)

    finding = timed(find)[1]
    return Mentions(folder), {"mining": mining, "finding": finding}


def link(mentions: Mentions, rules: LinkRules) -> None:
    Linking(mentions, rules, mentions.rarity, rules.hub_count(mentions)).build()


def compare(kind: str, rules: LinkRules, folder: Path) -> str:
    link(table(kind, 20, folder / "warm")[0], rules)
    tables = [table(kind, rows, folder / str(rows)) for rows in LENGTHS]
    for mentions, times in tables:
        times["S"] = min(timed(partial(link, mentions, rules))[1] for _ in range(TURNS))
    (_, short), (_, long) = tables
    return "  ".join(
        f"{stage} {short[stage]:.2f} {long[stage]:5.2f} x{long[stage] / short[stage]:4.1f}"
        for stage in short
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=KINDS)
    parser.add_argument("--unbounded", action="store_true", help="pass over no concept")
    options, default = parser.parse_args(), LINK_RULES["default"]
    chosen = replace(default, reach=None) if options.unbounded else default
    for kind in options.kinds or KINDS:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
            print(f"{kind:18}", compare(kind, chosen, Path(work)), flush=True)

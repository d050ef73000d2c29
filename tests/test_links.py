from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drfact.index import links
from drfact.index.links import LINK_RULES, Linking
from drfact.index.mentions import Mentions, Vocabulary, link_texts, write_mentions
from drfact.text.words import Lexicon


def built(facts, rules):
    """S as lists, for facts given as collections of numbers."""
    texts = [" ".join(f"c{concept}" for concept in fact) for fact in facts]
    names = [f"c{concept}" for concept in sorted(set().union(*facts))]
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        vocabulary = Vocabulary(names, names, Lexicon({}, {}), given=True)
        write_mentions(Path(folder), link_texts(texts, [""] * len(texts), vocabulary), vocabulary)
        mentions = Mentions(Path(folder))
        table = Linking(mentions, rules, mentions.rarity, rules.hub_count(mentions)).build()
    return [table.row(row).tolist() for row in range(len(facts))]


def by_brute_force(facts, hubs, new, cap):
    counts = Counter(concept for fact in facts for concept in fact)
    frequent = set(sorted(counts, key=lambda concept: (-counts[concept], concept))[:hubs])
    rows = []
    for i, first in enumerate(facts):
        found = []
        for j, second in enumerate(facts):
            shared = len((first & second) - frequent)
            if i != j and 1 <= shared < len(first) and len(second) - shared >= new:
                found.append((shared - len(second), j))
        rows.append([j for _, j in sorted(found)[:cap]])
    return rows


FACTS = st.lists(st.frozensets(st.integers(0, 12), max_size=6), min_size=1, max_size=30)


@given(FACTS, st.integers(0, 4), st.integers(1, 8))
def test_paper_rules(facts, hubs, cap):
    rules = replace(LINK_RULES["paper"], hubs=hubs, followers=cap)
    assert built(facts, rules) == by_brute_force(facts, hubs, 2, cap)


@given(FACTS)
def test_default_rules_have_no_hubs_in_a_small_corpus(facts):
    expected = by_brute_force(facts, 0, 1, 64)
    assert list(map(sorted, built(facts, LINK_RULES["default"]))) == list(map(sorted, expected))


def test_paper_rules_at_their_own_settings_across_blocks(monkeypatch):
    monkeypatch.setattr(links, "_BLOCK", 97)
    generator = np.random.default_rng(0)
    facts = [frozenset(generator.zipf(1.2, 7) % 300) for _ in range(500)]
    expected = by_brute_force(facts, 100, 2, 1000)
    assert built(facts, LINK_RULES["paper"]) == expected
    assert sum(map(len, expected)) > 1000


def test_default_keeps_rare_bridges_and_then_facts_about_the_bridge():
    facts = [[1, 2], [3, 1], [1, 4], [5, 1], [6, 1], [7, 1], [8, 1], [9, 1], [10, 1], [2, 11]]
    assert built(facts, replace(LINK_RULES["default"], followers=2))[0] == [9, 2]

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drfact.index import links
from drfact.index.arrays import Ragged, places_of, splits_of
from drfact.index.links import LINK_RULES, Linking, LinkRules
from drfact.index.mentions import TITLE, Mentions, Vocabulary, link_texts, write_mentions
from drfact.index.relinking import updated_links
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


CONCEPTS = 14
PLAIN, TITLED = (0, 0), (0, TITLE)


def ragged(rows):
    return Ragged(np.array([v for row in rows for v in row], np.int32), splits_of(map(len, rows)))


def lists(table):
    return [table.row(row).tolist() for row in range(len(table.lengths))]


def holders_of(facts, allowed=None):
    rows = range(len(facts)) if allowed is None else allowed
    return [[row for row in rows if concept in facts[row]] for concept in range(CONCEPTS)]


def entries(facts, allowed=None):
    """E for facts given as {concept: (nested, subject)}, with postings for the `allowed` rows."""
    spans = [(0, 1, *how) for fact in facts for how in fact.values()]
    return SimpleNamespace(
        concepts=ragged(facts),
        spans=np.array(spans, np.int16).reshape(-1, 4),
        postings=ragged(holders_of(facts, allowed)),
    )


def followers_by_brute_force(facts, row, allowed, rules, rarity, hubs):
    holders, own, left, met = holders_of(facts, allowed), facts[row], rules.reach, {}
    left = left // 16 if len(own) > rules.wide else left
    for concept in sorted((c for c in own if c >= hubs), key=lambda c: -rarity[c]):
        if len(holders[concept]) <= left:
            left, met[concept] = left - len(holders[concept]), holders[concept]
        elif not own[concept][0] and own[concept][1] != TITLE:
            titled = [other for other in holders[concept] if facts[other][concept][1] == TITLE]
            met[concept] = titled[: rules.title_reach]
    found = []
    for other in allowed:
        theirs, score = facts[other], np.float32(0)
        shared = [concept for concept in own if other in met.get(concept, ())]
        for concept in shared:
            nested, subject = theirs[concept]
            leads = subject == TITLE and not own[concept][0] and own[concept][1] != TITLE
            strength = np.float32(float(rarity[concept]) + 0.15 * subject - 0.1 * nested)
            score += strength + np.float32(3 * leads)
        new = len(theirs) - len(shared)
        if other != row and 1 <= len(shared) < len(own) and new >= rules.new_concepts:
            found.append((-score if rules.by_rarity else -new, other))
    return [other for _, other in sorted(found)[: rules.followers]]


def random_case(seed):
    """Facts, and rules and statistics under which many of them pass over a concept."""
    chance = np.random.default_rng(seed)
    facts = [
        {
            int(concept): (int(chance.random() < 0.2), int(chance.integers(TITLE + 1)))
            for concept in chance.permutation(CONCEPTS)[: chance.integers(7)]
        }
        for _ in range(chance.integers(2, 40))
    ]
    rules = replace(
        LINK_RULES["default"],
        followers=int(chance.integers(1, 9)),
        by_rarity=bool(chance.random() < 0.8),
        reach=int(chance.integers(50)),
        wide=int(chance.integers(3, 12)),
        title_reach=int(chance.integers(1, 9)),
    )
    rarity = (chance.integers(1, 9, CONCEPTS) / 9).astype(np.float32)
    return chance, facts, (rules, rarity, int(chance.integers(3)))


@pytest.mark.parametrize("share", [1, 0.5, 0])
def test_some_rows_among_some_facts_within_a_reach(share):
    for seed in range(150):
        chance, facts, (rules, *statistics) = random_case(seed)
        allowed = np.flatnonzero(chance.random(len(facts)) < share).tolist()
        linking = Linking(entries(facts, allowed), rules, *statistics)
        for most in (None, 0, 2, 10**12):
            rows = chance.integers(len(facts), size=chance.integers(13))
            kept = rules if most is None else replace(rules, followers=most)
            assert lists(linking.build(rows, most=most)) == [
                followers_by_brute_force(facts, row, allowed, kept, *statistics) for row in rows
            ]


@pytest.mark.parametrize("bounded", [True, False])
def test_an_update_is_a_build_when_concepts_come_into_reach_and_leave_it(bounded):
    for seed in range(1000):
        chance, facts, (rules, *statistics) = random_case(seed)
        rules = rules if bounded else replace(rules, reach=None)
        was, now = (chance.random(len(facts)) >= chance.choice([0, 0.05, 0.2]) for _ in range(2))
        was[0] = now[0] = True
        old_rows, new_rows = np.flatnonzero(was), np.flatnonzero(now)
        old, new = (
            Linking(entries([facts[row] for row in rows]), rules, *statistics)
            for rows in (old_rows, new_rows)
        )
        before = places_of(old_rows, len(facts))[new_rows]
        after = places_of(new_rows, len(facts))[old_rows]
        assert lists(updated_links(new, old.build(), before, after)) == lists(new.build()), seed


def test_a_rare_value_and_a_named_title_link_a_row_whose_columns_are_out_of_reach():
    facts = [{0: PLAIN, 1: PLAIN, 2: PLAIN} for _ in range(50)]
    facts[0][3] = facts[30][3] = PLAIN
    facts[40] = {1: TITLED, 4: PLAIN}
    rarity = np.linspace(0.1, 0.9, CONCEPTS, dtype=np.float32)
    linking = Linking(entries(facts), replace(LINK_RULES["default"], reach=40), rarity, 0)
    assert lists(linking.build(np.array([0, 1]))) == [[40, 30], [40]]


def test_stored_rules_without_a_reach_have_none():
    stored = {k: v for k, v in asdict(LINK_RULES["default"]).items() if "reach" not in k}
    assert LinkRules(**stored).reach is None
    assert LINK_RULES["paper"].reach is None


def test_threads_share_one_preparation_and_small_calls_need_no_bar(monkeypatch):
    _, facts, how = random_case(0)
    expected, prepare, calls = lists(Linking(entries(facts), *how).build()), links._targets_of, []
    monkeypatch.setattr(links, "_targets_of", lambda tables: calls.append(1) or prepare(tables))
    monkeypatch.setattr(links, "progress", None)
    linking = Linking(entries(facts), *how)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda row: lists(linking.build(np.array([row]))), range(len(facts)))
    assert [row for (row,) in found] == expected
    assert len(calls) == 1


def test_rows_that_do_not_exist_and_a_negative_number_of_followers_are_refused():
    _, facts, how = random_case(0)
    linking = Linking(entries(facts), *how)
    for row in (-1, len(facts)):
        with pytest.raises(IndexError):
            linking.build(np.array([row]))
    with pytest.raises(ValueError, match="negative"):
        linking.build(most=-1)

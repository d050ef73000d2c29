"""What the scorers are passed, and the choice of hits, against plain loops over one question."""

from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
import pytest

from drfact.index.mentions import TITLE
from drfact.layers import FACT_FEATURES, LINK_FEATURES, PAIR_FEATURES
from drfact.layers.features import OFFSETS
from drfact.text.passages import paragraph_of
from tests.helpers import (
    LIBRARY_QUESTIONS,
    as_arrays,
    prepared,
    random_model,
    run_eagerly,
    tensors_of,
)

# Some questions run out of pairs, and others of concepts.
SIZES = {
    "dense_facts": 48,
    "sources": 8,
    "followers": 64,
    "beam": 24,
    "pairs": 640,
    "concepts": 110,
}

assert_close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5)


class Mention(NamedTuple):
    concept: int
    start: int
    end: int
    nested: int
    subject: int
    likeness: float


def mentions_of(index, fact):
    concepts, splits = index.mentions.concepts
    return [
        Mention(int(concepts[at]), *index.mentions.spans[at].tolist(), float(index.likeness[at]))
        for at in range(splits[fact], splits[fact + 1])
    ]


def places_of_terms(index, question, fact):
    """For each word of the fact, its place among the question's terms, or None."""
    terms = question.terms.tolist()
    return [terms.index(w) if w in terms else None for w in index.mentions.tokens.row(fact)]


def terms_in(index, question, fact):
    return set(places_of_terms(index, question, fact)) - {None}


def bonus(index, mention):
    rarity, named = index.mentions.rarity[mention.concept], index.mentions.named[mention.concept]
    return 6 * rarity if mention.subject == TITLE else 4 * rarity * (named and not mention.nested)


def fact_features(index, question, fact):
    """The features in the order of `FACT_FEATURES`, and the prior."""
    weights = index.bm25.rarity[index.mentions.tokens.row(fact)].tolist()
    places, mentions = places_of_terms(index, question, fact), mentions_of(index, fact)
    asked, rarity = [m for m in mentions if m.concept in question.concepts], index.mentions.rarity
    explained = sum(w for w, place in zip(weights, places, strict=True) if place is not None)
    in_order = sum(a is not None and b == a + 1 for a, b in pairwise(places))
    features = {
        "length": sqrt(sum(weights)) / 2,
        "concepts": sqrt(len(mentions)) / 2,
        "explained": explained / (sum(weights) + 1e-6),
        "subject_asked": max([0] + [rarity[m.concept] for m in asked if m.subject]),
        "phrase_asked": max([0] + [rarity[m.concept] for m in asked if m.end - m.start > 1]),
        "word_pairs": min(in_order, 4) / 2,
    }
    prior = max([0] + [bonus(index, m) for m in asked if m.concept in question.phrases])
    return [features[name] for name in FACT_FEATURES], prior


def link_features(index, question, source, fact):
    """The bridge, the features in the order of `LINK_FEATURES`, and the prior."""
    offered, rarity = {m.concept: m for m in mentions_of(index, source)}, index.mentions.rarity
    shared = [(m, offered[m.concept]) for m in mentions_of(index, fact) if m.concept in offered]

    def strength(pair):
        here, there = pair
        own = float(rarity[here.concept]) + 0.15 * here.subject - 0.1 * (here.nested + there.nested)
        return own - (here.concept in question.concepts) - 3 * (here.concept < index.hubs)

    leading = [
        bonus(index, here)
        for here, there in shared
        if not (there.nested or there.subject == TITLE or here.concept in question.concepts)
    ]
    here, there = max(shared, key=strength)
    features = {
        "bridge_rarity": rarity[here.concept],
        "bridge_asked": here.concept in question.concepts,
        "shared": sqrt(len(shared)) - 1,
    }
    for side, mention in (("bridge", here), ("source", there)):
        features[f"{side}_subject"] = mention.subject > 0
        features[f"{side}_nested"] = mention.nested
        features[f"{side}_likeness"] = mention.likeness
    return here.concept, [features[name] for name in LINK_FEATURES], max([0, *leading])


def surroundings(index, question, fact, mention):
    """The question's words as (distance, side, term, rarity): inside a mention, and around it."""
    inside, around = [], []
    words = zip(
        index.mentions.tokens.row(fact), places_of_terms(index, question, fact), strict=True
    )
    for at, (word, term) in enumerate(words):
        side = (at >= mention.end) - (at < mention.start)
        distance = max(mention.start - at, at - mention.end + 1)
        if term is not None and distance <= 24:
            (around if side else inside).append((distance, side, term, index.bm25.rarity[word]))
    return inside, sorted(around)


def neighbours_of(inside, around):
    near = [(term, "inside") for _, _, term, _ in inside[:2]]
    for distance, side, term, rarity in around:
        if rarity or distance < 3:
            far = "far" if distance > 2 else distance
            near.append((term, f"{far}_{'after' if side > 0 else 'before'}"))
    return near[:6]


def pair_features(index, question, chain, bridge, mention):
    """The features in the order of `PAIR_FEATURES`. A chain begins with its last fact."""
    weights = index.bm25.rarity[index.mentions.tokens.row(chain[0])]
    inside, around = surroundings(index, question, chain[0], mention)
    concept, start, end = mention[:3]
    features = {
        "asked": concept in question.concepts,
        "words_asked": len(inside) / (end - start),
        "bridge": concept == bridge,
        "seen_before": any(concept in index.mentions.concepts.row(fact) for fact in chain[1:]),
        "nested": mention.nested,
        "subject": mention.subject > 0,
        "rarity": 2 * index.mentions.rarity[concept] - 1,
        "likeness": 2 * mention.likeness,
        "words": min(end - start - 1, 2),
        "crowd": sqrt(len(index.mentions.concepts.row(chain[0]))) / 2,
        "position": start / len(weights),
        "ends_fact": not weights[end:].any(),
        "function_word": not weights[start:end].all(),
        "second_hop": len(chain) == 2,
        "later_hop": len(chain) > 2,
        "asked_left": min(sum(rarity for _, side, _, rarity in around if side < 0), 2),
        "asked_right": min(sum(rarity for _, side, _, rarity in around if side > 0), 2),
    }
    return [features[name] for name in PAIR_FEATURES]


def present(ids):
    return [own for own in ids.tolist() if own >= 0]


def marked(mask):
    return set(np.flatnonzero(mask).tolist())


def best_first(weights):
    return np.argsort(-weights, kind="stable").tolist()


def assert_varied(rows):
    """Else the corpus would leave a feature untested."""
    assert np.ptp(np.array(rows, float), axis=0).min() > 0


class Case(NamedTuple):
    """One question's row of the model's outputs, and of the inputs of each role's scorer."""

    question: object
    row: int
    found: dict
    passed: dict


def row_of(tree, row):
    if isinstance(tree, dict):
        return {name: row_of(own, row) for name, own in tree.items()}
    return [row_of(own, row) for own in tree] if isinstance(tree, list) else tree[row]


@pytest.fixture(scope="module")
def model(library):
    model, network = random_model(library, hops=3, self_follow=0.02, **SIZES)
    questions = prepared(library, model, LIBRARY_QUESTIONS)
    questions[1] = replace(questions[1], hidden=tuple(range(110, 130, 3)))
    return network, questions


@pytest.fixture(scope="module")
def cases(library, model):
    """All the questions in one batch, and then one alone, since that takes short cuts."""
    (network, questions), passed, cases = model, {}, []

    def spy(role, call, **inputs):
        passed[role] = as_arrays(inputs)
        return call(**inputs)

    with pytest.MonkeyPatch.context() as patch:
        for role, scorer in network.heads.roles().items():
            if role != "query":
                patch.setattr(scorer, "call", partial(spy, role, scorer.call))
        for batch in (questions, questions[:1]):
            found = run_eagerly(network, tensors_of(library), batch)
            cases += [Case(q, n, row_of(found, n), row_of(passed, n)) for n, q in enumerate(batch)]
    return cases


def test_the_first_facts_and_their_features(library, cases):
    rows, copies = [], 0
    for question, _, found, passed in cases:
        ids, first = found["beams"][0]["chains"][:, 0], passed["first"]
        dense = library.search(found["question"]["vector"][None], SIZES["dense_facts"])[0]
        listed = [*dense.tolist(), *present(library.bm25.search(question.terms[None], 64)[0][0])]
        expected = {}
        for fact in (fact for fact in listed if fact not in question.hidden):
            terms = frozenset(terms_in(library, question, fact))
            copies += expected.setdefault((library.facts.texts[fact], terms), fact) != fact
        assert present(ids) == list(expected.values()) and marked(first["mask"]) == marked(ids >= 0)

        for place in marked(ids >= 0):
            features, prior = fact_features(library, question, ids[place])
            rows.append([*features, prior])
            assert_close([*first["features"][place], first["prior"][place]], rows[-1])
            assert marked(first["matches"][place]) == terms_in(library, question, ids[place])
    assert copies
    assert_varied(rows)


@pytest.mark.parametrize("hop", [1, 2])
def test_the_followers_and_their_features(library, cases, hop):
    rows, copies, room = [], 0, SIZES["followers"]
    for question, _, found, passed in cases:
        before, given = found["beams"][hop - 1], passed[f"follow_{hop}"]
        candidates = found["beams"][hop]["candidates"]
        for source, path in enumerate(best_first(before["log_weights"])[: SIZES["sources"]]):
            chain, alike = present(before["chains"][path]), set()
            barred = {*chain, *question.hidden}
            followers = [f for f in library.followers.row(chain[0]).tolist() if f not in barred]
            expected = [-1] * room
            for place, fact in enumerate(followers[:room]):
                bridge, of_link, prior = link_features(library, question, chain[0], fact)
                terms = terms_in(library, question, fact)
                if (key := (library.facts.texts[fact], bridge, frozenset(terms))) in alike:
                    copies += 1
                    continue
                alike.add(key)
                expected[place], at = fact, (source, place)
                of_fact = fact_features(library, question, fact)[0]
                rows.append([*of_link, *of_fact, prior * 0.25 ** (hop - 1)])
                assert_close([*given["features"][at], given["prior"][at]], rows[-1])
                assert marked(given["matches"][at]) == terms
            assert candidates[source * room :][:room].tolist() == expected
            assert given["mask"][source].tolist() == [fact >= 0 for fact in expected]
    assert copies
    assert_varied(rows)


def test_a_chain_carries_its_bridges_terms_start_and_bonus(library, cases):
    stayed = 0
    for question, _, found, _ in cases:
        for hop, beam in enumerate(found["beams"]):
            for path in marked(beam["chains"][:, 0] >= 0):
                chain = present(beam["chains"][path])
                pairs = zip(chain[1:], chain, strict=False)
                links = [link_features(library, question, *pair) for pair in pairs]
                assert present(beam["bridges"][path]) == [bridge for bridge, _, _ in links]
                terms = set().union(*(terms_in(library, question, fact) for fact in chain))
                assert marked(beam["covered"][path]) == terms
                assert found["chains"][beam["starts"][path], 0] == chain[-1]
                earned = sum(link[2] * 0.25**n for n, link in enumerate(links[::-1]))
                if len(chain) == hop + 1:
                    assert_close(beam["bonus"][path], earned)
                else:
                    stayed += 1
    assert stayed


def pairs_of(index, found):
    """Each pair's path and mention, and the distinct concepts."""
    pairs, concepts = [], []
    for path in best_first(found["log_weights"] - np.float32(0.5) * found["bonus"]):
        fact = found["chains"][path, 0]
        for mention in mentions_of(index, fact) if fact >= 0 else ():
            is_new = mention.concept not in concepts
            if len(pairs) < SIZES["pairs"] and len(concepts) + is_new <= SIZES["concepts"]:
                pairs.append((path, mention))
                concepts += [mention.concept] * is_new
    return pairs, concepts


def test_the_pairs_with_their_features_and_neighbours(library, cases):
    rows, full, offsets = [], set(), set()
    for question, row, found, passed in cases:
        (pairs, concepts), given = pairs_of(library, found), passed["read_out"]
        assert present(found["concepts"]) == concepts
        assert present(found["pair_paths"]) == [path for path, _ in pairs]
        slots = [concepts.index(mention.concept) for _, mention in pairs]
        assert found["pair_slots"][: len(pairs)].tolist() == slots
        full.add((len(pairs) == SIZES["pairs"], len(concepts) == SIZES["concepts"]))

        terms = len(given["weights"])
        for pair, (path, mention) in enumerate(pairs):
            chain, bridge = present(found["chains"][path]), found["bridges"][path, 0]
            rows.append(pair_features(library, question, chain, bridge, mention))
            cells = given["neighbours"][pair] - row * (terms + 1) * len(OFFSETS)
            near = [divmod(cell, len(OFFSETS)) for cell in cells.tolist()]
            expected = neighbours_of(*surroundings(library, question, chain[0], mention))
            assert Counter((t, OFFSETS[at]) for t, at in near if t != terms) == Counter(expected)
            offsets.update(offset for _, offset in expected)
        assert_close(given["features"][: len(pairs)], rows[-len(pairs) :])
    assert all(map(any, zip(*full, strict=True))) and offsets == set(OFFSETS)
    assert_varied(rows)


def test_the_support_of_each_concept(library, cases):
    for question, _, found, passed in cases:
        (pairs, concepts), given = pairs_of(library, found), passed["read_out"]
        terms = range(len(given["weights"]))
        for slot, concept in enumerate(concepts):
            chains = [present(found["chains"][p]) for p, m in pairs if m.concept == concept]
            held = [set().union(*(terms_in(library, question, f) for f in c)) for c in chains]
            times = np.array([sum(term in own for own in held) for term in terms])
            rarity = library.mentions.rarity[concept]
            support = times > 0, np.log1p(times), np.log1p(times * exp(13 * (rarity - 0.5)))
            assert_close(given["support"][3 * slot :][:3], support)
            assert_close(given["concept_features"][slot], [4 * rarity - 2, log(1 + len(chains))])


def hits_of(index, found, top, unit):
    """Take one chain at a time. Each hit is a fact, its path, the steps after it, and a score."""
    facts = index.facts

    def group_of(fact):
        passage = facts.passages[fact]
        return (passage if unit == "passage" else passage and paragraph_of(facts.ids[fact])) or fact

    def key_of(fact):
        if unit == "paragraph":
            return group_of(fact)
        return tuple(
            facts.texts[f] for f in (index.shown_with(fact) if unit == "passage" else [fact])
        )

    chains = {path: present(c)[::-1] for path, c in enumerate(found["chains"]) if c[0] >= 0}
    shares = found["log_weights"] - np.logaddexp.reduce(found["log_weights"].astype(float))
    waiting = {path: shares[path] - 4 * max(len(chain) - 2, 0) for path, chain in chains.items()}
    words = {path: marked(found["covered"][found["starts"][path]]) for path in chains}
    hits, seen, opened, claimed = [], set(), set(), set()
    while waiting and len(hits) < top:
        weight = waiting.pop(path := max(waiting, key=waiting.get))
        chain, group, branches = chains[path], group_of(chains[path][0]), 0
        for length, fact in enumerate(chain, 1):
            if key_of(fact) not in seen:
                seen.add(key_of(fact))
                branches += group_of(fact) != group
                hits.append((fact, path, len(chain) - length, exp(weight)))
        taken = set() if group in opened else words[path] - claimed
        opened.add(group)
        claimed |= taken
        for other in waiting:
            if (own := group_of(chains[other][0])) == group:
                waiting[other] -= 0.7 * branches
            elif own not in opened:
                waiting[other] -= 4 * sum(found["question"]["weights"][list(words[other] & taken)])
    return hits[:top]


@pytest.mark.parametrize(
    ("unit", "top"), [("fact", 1), ("fact", 999), ("paragraph", 8), ("passage", 40)]
)
def test_the_choice_of_hits(library, model, unit, top):
    network, questions = model
    batch = run_eagerly(network, tensors_of(library, unit=unit), questions, top=top)
    for row in range(len(questions)):
        found = row_of(batch, row)
        facts, paths, steps, scores = zip(*hits_of(library, found, top, unit), strict=True)
        assert present(found["hit_facts"]) == list(facts)
        assert found["hit_paths"][: len(facts)].tolist() == list(paths)
        assert found["hit_steps"][: len(facts)].tolist() == list(steps)
        np.testing.assert_allclose(found["hit_scores"][: len(facts)], scores, rtol=1e-3)

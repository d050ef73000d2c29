"""Filters hide all that they exclude and cost nothing else. Repeated text takes one place."""

from dataclasses import asdict

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine, Fact, Passage
from drfact.index.host import Host

FOOTER = "Contact support about our refund policy."


def followers(host, fact):
    """A row of S as a hop reads it, whether the graph pauses for it or not."""
    values, (start,), (end,) = host.followers(np.array([fact], np.int32))
    mended = Host(host.index, may_pause=False).arrays
    row = mended["links"][slice(*mended["links_splits"][fact : fact + 2])]
    assert row.tolist() == values[start:end].tolist()
    return row.tolist()


@pytest.fixture
def engine(write, tmp_path, encoder):
    write("docs/a.txt", "Odalys Brenwick is a clerk. She met Zorvath. Tea is free.")
    write("docs/hr/pay.md", "---\nstatus: Draft\n---\nPay is secret.")
    write("docs/hrm.md", "---\ndraft: True\n---\n# Plans\n\n## Old\n\nPlans are secret.")
    write("docs/toml.md", "+++\ndraft = true\n+++\nToml is secret.\n\nOne. Two.")
    drfact.build_index(tmp_path / "docs", tmp_path / "index", encoder=encoder)
    return Engine(tmp_path / "index", reader=False)


def test_an_excluded_sentence_is_in_no_field(engine):
    question, second = "Did the clerk meet zorvath for tea?", {"id": "a.txt:1#2"}
    hits = engine.search(question, passages=True, exclude=second)
    assert "Odalys Brenwick is a clerk. Tea is free." in [hit.text for hit in hits]
    assert "Zorvath" in engine.ask(question).concepts
    assert "Zorvath" not in repr([hits, asdict(engine.ask(question, exclude=second))])
    first = {"id": "a.txt:1#1"}
    assert "Brenwick" not in repr([f(question, exclude=first) for f in (engine.ask, engine.search)])


@pytest.mark.parametrize(
    ("exclude", "hidden"),
    [
        ({"status": "draft"}, {"hr/pay.md"}),
        ({"draft": True}, {"hrm.md", "toml.md"}),
        ({"Draft": "yes"}, {"hrm.md", "toml.md"}),
        *(({"source": s}, {"hr/pay.md"}) for s in ("hr", "HR/", "./hr", "docs/hr", "hr\\pay.md")),
        ({"title": "plans"}, {"hrm.md"}),
        ({"title": "Old"}, {"hrm.md"}),
        ({"source": "pay.md"}, {"hr/pay.md"}),
        ({"id": ["toml.md:4", "toml.md:6"]}, {"toml.md"}),
    ],
)
def test_exclusions_as_people_write_them(engine, exclude, hidden):
    sources = {hit.source for hit in engine.search("What is secret?", top=99, exclude=exclude)}
    assert sources == {"a.txt", "hr/pay.md", "hrm.md", "toml.md"} - hidden


def test_where_lets_through_no_other_spelling(engine):
    assert not engine.search("What is secret?", where={"status": "draft"})
    assert {hit.source for hit in engine.search("Why?", where={"source": "hr"})} == {"hr/pay.md"}


def test_a_field_outlives_its_last_fact(engine, tmp_path, encoder):
    index = tmp_path / "index"
    (tmp_path / "docs/hr/pay.md").unlink()
    drfact.add_to_index(None, index)
    assert Engine(index).search("Why?", exclude={"status": "draft"})
    drfact.build_index(tmp_path / "docs", index, encoder=encoder)
    assert Engine(index).search("Why?", exclude={"status": "draft"})
    with pytest.raises(DrFactError, match="No fact has a field 'staus'"):
        Engine(index).search("Why?", exclude={"staus": "draft"})


@pytest.mark.parametrize("pages", [30, 1000])
def test_a_footer_takes_one_place_and_keeps_its_sources(tmp_path, pages):
    facts = [Fact(f"f{n}", FOOTER, f"{n}.md", {"n": n}, f"Page {n % 40}") for n in range(pages)]
    facts.append(Fact("own", "Money is paid back within thirty days under the policy.", "own.md"))
    drfact.build_index(facts, tmp_path)
    engine, question = Engine(tmp_path), "What is the refund policy?"
    for passages in (False, True):
        hits = {hit.text: hit for hit in engine.search(question, passages=passages)}
        assert len(hits) == 2 == len(engine.search(question, passages=passages))
        assert len({hits[FOOTER].source, *hits[FOOTER].other_sources}) == pages
    (hit,) = engine.search(question, where={"n": [3, 7]})
    assert {hit.source, *hit.other_sources, *hit.chain[0].other_sources} == {"3.md", "7.md"}


def test_the_same_sentence_under_two_titles_answers_for_each(tmp_path):
    names = ["Heron", "Plover", "Curlew", "Dunlin", "Avocet", "Bittern"]
    drfact.build_index([Fact(n, "It is kept by Team Amber.", title=n) for n in names], tmp_path)
    assert [Engine(tmp_path).search(f"Who keeps {name}?")[0].id for name in names] == names


def test_copies_do_not_crowd_out_a_follower(build):
    index = build(
        "Zorblax guards Plimbly.", *["Plimbly has a shop."] * 200, "Rain often falls on Plimbly."
    )
    hits = Engine(index, "untrained").search("Zorblax", hops=2, top=999)
    assert 201 in followers(Engine(index).runtime().host((), ()), 0) and len(hits) == 3


@pytest.mark.parametrize("count", [150, 400])
def test_a_filter_costs_no_chain_that_lies_inside_it(tmp_path, encoder, count):
    texts = "Project p{0} is run by Team Amber.", "Team Amber sits in room r{0}."
    corpus = [
        Passage(f"{n}-{at}", text.format(n), f"s{n}")
        for n in range(count)
        for at, text in enumerate(texts)
    ]
    drfact.build_index(corpus, tmp_path, encoder=encoder)
    engine = Engine(tmp_path)
    for n in (0, count // 2, count - 1):
        host = engine.runtime().host((("source", (f"s{n}",)),), ())
        assert followers(host, 2 * n) == [2 * n + 1]

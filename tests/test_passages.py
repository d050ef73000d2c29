"""Passages out: chains through titles, and filters on every hop."""

import json

import pytest

import drfact
from drfact import DrFactError, Engine, Passage
from drfact.evaluation.questions import read_questions
from tests.helpers import QUESTIONS, SMALL, jsonl

FILMS = ["Ablorn Road", "The Bextiv Hat", "Crandlo Nights", "Dwemmish", "Eskrith Falls", "Fulgarn"]
PEOPLE = ["Gwen Ispen", "Hugo Urvane", "Ida Oskel", "Jon Prawle", "Kit Quenby", "Lev Rastrum"]
TOWNS = ["Selwick", "Tarnby", "Ulmouth", "Vesk", "Wrenlow", "Yarrick"]
BORN = "Where was the director of {} born?"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    passages = []
    for n, (film, person, town) in enumerate(zip(FILMS, PEOPLE, TOWNS, strict=True)):
        about = {"year": 2000 + n, "tags": ["film", f"t{n % 2}"]}
        text = f"It is a drama film. The film was directed by {person}."
        passages.append(Passage(f"film {n}", text, f"films/{n}.md", about, f"{film} (film)"))
        text = f"A poet, too, and a painter. They were born in {town}."
        passages.append(Passage(f"person{n}", text, f"people/{n}.md", {"open": n > 0}, person))
    out = tmp_path_factory.mktemp("films")
    drfact.build_index(passages, out)
    return Engine(out, "untrained")


def test_the_second_hop_finds_the_passage_about_a_name(engine):
    for n, film in enumerate(FILMS):
        first, second = engine.search(BORN.format(film), top=2, passages=True)
        assert (first.id, second.id) == (f"film {n}", f"person{n}")
        assert second.text == f"A poet, too, and a painter. They were born in {TOWNS[n]}."
        assert [step.bridge for step in second.chain] == [None, PEOPLE[n]]
        assert (second.source, second.title) == (f"people/{n}.md", PEOPLE[n])
        assert engine.ask(BORN.format(film)).answers[0].concept == TOWNS[n]


def test_a_question_of_two_parts_gets_both(engine):
    hits = engine.search(
        f"Whose director is older, {FILMS[1]} or {FILMS[2]}?", top=9, passages=True
    )
    assert {hit.id for hit in hits[:5]} > {"film 1", "person1", "film 2", "person2"}
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize(
    ("filters", "sources"),
    [
        ({"where": {"source": "films/*"}}, {f"films/{n}.md" for n in range(6)}),
        ({"where": {"Year": ["2000", 2001, 2002.0], "tags": "t0"}}, {"films/0.md", "films/2.md"}),
        ({"where": {"source": "*/0.md"}, "exclude": {"open": False}}, {"films/0.md"}),
        ({"where": {"id": ["film 0", "person0"]}}, {"films/0.md", "people/0.md"}),
        ({"where": {"title": PEOPLE[0]}}, {"people/0.md"}),
        ({"where": {"year": 1900}}, set()),
    ],
)
def test_filters_hold_on_every_hop(engine, filters, sources):
    question = BORN.format(FILMS[0])
    hits = engine.search(question, top=99, **filters)
    answers = engine.ask(question, top=99, chains=9, **filters).answers
    chains = [found.chain for found in (*hits, *answers, *(c for a in answers for c in a.others))]
    assert {step.source for chain in chains for step in chain} == sources
    assert (TOWNS[0] in [answer.concept for answer in answers]) == ("people/0.md" in sources)


def test_the_paper_preset_is_filtered_too(indices):
    engine, barred = Engine(indices["paper"]), {"id": ["1*", "2*"]}
    hits = engine.search(QUESTIONS[0], top=999, exclude=barred)
    assert max(len(hit.chain) for hit in hits) > 1
    assert not [step for hit in hits for step in hit.chain if step.id[0] in "12"]


def test_filters_on_the_command_line(engine, cli):
    command = ("search", BORN.format(FILMS[0]), "--index", engine.index.stored.folder, "--json")
    _, out, _ = cli(*command, "--passages", "--where", "year=2000", "--where", "year=2003")
    assert [hit["id"] for hit in json.loads(out)["hits"]] == ["film 0", "film 3"]
    assert "No fact has a field 'yaer'" in cli(*command, "--exclude", "yaer=2000")[2]
    assert "FIELD=VALUE" in cli(*command, "--where", "year")[2]
    with pytest.raises(DrFactError, match="a value or a list"):
        engine.search("Why?", where={"year": {"above": 2000}})


def test_an_answers_chains_and_weights(engine):
    question = BORN.format(FILMS[0])
    for answer in engine.ask(question, chains=999).answers:
        shares = [answer.share, *(other.share for other in answer.others)]
        assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1, abs=1e-4)
    first_facts = engine.search(question, top=99, hops=1)
    assert sum(hit.chain[0].weight for hit in first_facts) == pytest.approx(1, abs=1e-4)
    assert FILMS[0] in first_facts[0].chain[0].asked


def test_training_on_a_table_of_questions_and_answers_in_words(indices, write, tmp_path):
    index = indices["default"]
    rows = [
        "What do sea otters eat?;Sea otters eat urchins, mostly",
        "What do pandas eat?;Bamboo",
        "Why?;42",
    ]
    table = write("mine.csv", "\ufeffMy questions\r\n\r\nQuestion;ANSWER\r\n" + "\r\n".join(rows))
    questions = read_questions(table)
    assert [q.concepts(index.mentions) for q in questions] == [
        [index.mentions.find(name)] for name in ("urchin", "bamboo", "42")
    ]
    records = jsonl(
        {"question": q.text, "answer": 42 if q.answer == "42" else q.answer} for q in questions
    )
    assert [q.answer for q in read_questions(write("q.jsonl", records))] == [
        q.answer for q in questions
    ]
    drfact.train_model(index.stored.folder, table, tmp_path / "model", **SMALL, hops=1, epochs=9)
    report = drfact.evaluate(Engine(index, tmp_path / "model"), table)
    assert [row["ranks"] for row in report["questions"]] == [[1], [1], [None]]

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from itertools import pairwise

import pytest

from drfact import BM25Baseline, DrFactError, Engine
from drfact.evaluation.questions import read_questions
from tests.helpers import DEMO_QUESTIONS, QUESTIONS

LABELLED = {question.id: question for question in read_questions(DEMO_QUESTIONS)}


@pytest.fixture(scope="module")
def engine(demo):
    return Engine(demo, "untrained")


@pytest.mark.parametrize("name", LABELLED)
def test_the_untrained_model_answers_the_demo(engine, name):
    length, question = ("one", "two", "three").index(name.partition("-")[0]) + 1, LABELLED[name]
    find = engine.index.mentions.find
    answers = engine.ask(question.text, top=3 if length == 3 else 1).answers
    right = [a for a in answers if find(a.concept) in map(find, question.answers)]
    assert [len(answer.chain) for answer in right[:1]] == [length]


def test_two_hops_over_names_that_no_encoder_has_seen(build):
    names = ["Ablorn", "Bextiv", "Crandlo", "Dwemmish", "Eskrith", "Fulgarn", "Gwispen", "Hurvane"]
    chains = [
        (f"{a}ix", f"{b}ia", f"{c}ite")
        for a, b, c in zip(names, names[3:] + names[:3], names[5:] + names[:5], strict=True)
    ]
    facts = [f for a, b, c in chains for f in (f"{a} was founded in {b}.", f"{b} exports {c}.")]
    engine = Engine(build(*facts, encoder="sentence-transformers/all-MiniLM-L6-v2"), "untrained")
    for firm, town, ore in chains:
        question = f"What does the town where {firm} was founded export?"
        best = engine.ask(question).answers[0]
        assert (best.concept, [step.bridge for step in best.chain]) == (ore, [None, town])
        assert engine.ask(question, hops=1).answers[0].concept != ore
        assert engine.ask(f"Where was {firm} founded?").answers[0].concept == town


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_every_chain_follows_links_and_ends_in_its_answer(indices, preset):
    index, longest = indices[preset], 0
    row_of = {index.facts.ids[row]: row for row in range(len(index.facts))}

    def concepts(step):
        return {index.mentions.names[c] for c in index.mentions.concepts.row(row_of[step.id])}

    for result in Engine(index, reader=False).ask(QUESTIONS, top=1000):
        scores = [answer.score for answer in result.answers]
        assert scores == sorted(scores, reverse=True)
        assert sum(scores) == pytest.approx(1, abs=1e-4)
        for answer in result.answers:
            assert answer.concept in concepts(answer.chain[-1])
            longest = max(longest, len(answer.chain))
            for before, after in pairwise(answer.chain):
                assert row_of[after.id] in index.followers.row(row_of[before.id])
                assert after.bridge in concepts(before) & concepts(after)
    assert longest >= 3


def test_a_chain_is_the_reason_for_its_answer(build):
    facts = [
        "Otters eat urchins.",
        "Urchins have spines.",
        "Crabs pinch urchins.",
        "Owls eat voles.",
    ]

    def urchins(*texts):
        answers = Engine(build(*texts), "untrained").ask("What do otters eat?", top=99).answers
        return next(answer for answer in answers if answer.concept == "urchins")

    answer = urchins(*facts)
    assert [step.text for step in answer.chain] == facts[:1]
    assert 0.5 < answer.share <= 1
    assert urchins(*facts[1:]).score < 0.2 * answer.score
    assert urchins(facts[0], *facts[2:]).score > 0.9 * answer.score


def test_a_batch_and_threads_give_what_single_questions_give(engine):
    questions = ["what is it?", "zorblax", "???", "What do otters eat?", *QUESTIONS]
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(engine.ask, questions))
    batch = engine.ask(questions)
    assert [result.question for result in batch] == questions
    assert batch[1].concepts == []
    for ours, theirs in zip(batch, alone, strict=True):
        assert [(a.concept, a.chain) for a in ours.answers] == [
            (a.concept, a.chain) for a in theirs.answers
        ]
        assert [a.score for a in ours.answers] == pytest.approx(
            [a.score for a in theirs.answers], abs=1e-5
        )
    assert engine.ask([]) == []


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_top_above_the_number_of_facts(build, preset):
    out = build("Otters eat urchins.", "Otters groom fur.", preset=preset, miner="rules")
    engine = Engine(out, reader=False)
    assert sorted(hit.id for hit in engine.search("What do otters eat?", top=50)) == ["f0", "f1"]
    for method in (engine, BM25Baseline(out)):
        found = [answer.concept for answer in method.ask("What do otters eat?", top=50).answers]
        assert len(found) == len(set(found))
        assert {"urchins"} <= set(found) <= set(engine.index.mentions.names)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_corpus_with_no_concept(build, cli, preset):
    out = build("It is so.", preset=preset, miner="rules")
    for method in (Engine(out, reader=False), BM25Baseline(out)):
        assert method.ask("Is it so?").answers == []
    assert cli("ask", "Is it so?", "--index", out, "--no-reader")[1].startswith("Not found")
    hits = Engine(out).search("Is it so?")
    assert [hit.text for hit in hits] == ["It is so."] * (preset == "default")
    json.dumps([asdict(hit) for hit in hits], allow_nan=False)


def test_search_finds_both_facts_of_a_chain(engine):
    hits = engine.search("What treats the disease that mosquitoes spread?", top=2)
    assert [hit.text for hit in hits] == [
        "Mosquitoes spread malaria.",
        "Malaria is treated with quinine.",
    ]
    assert [step.id for step in hits[1].chain] == [hit.id for hit in hits]


def test_text_beyond_the_encoder_is_reported_and_still_found(build, caplog):
    engine = Engine(build("Kelp " + "sways and " * 60 + "feeds urchins.", "Owls hunt voles."))
    assert "1 of the facts ran past the encoder's 64 tokens" in caplog.text
    assert engine.search("urchins " + "sway " * 99)[0].id == "f0"
    assert "reads only the first 64 tokens" in caplog.text


def test_another_language_works_with_a_message(build, caplog):
    out = build("Выдры едят ежей.", "Совы ловят полёвок.")
    assert "paraphrase-multilingual" in caplog.text
    assert Engine(out, "untrained").ask("Кого ловят совы?").answers[0].concept == "полёвок"


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        (" ", {}, "expected some text"),
        (["Why?", None], {}, "question 2"),
        ("a" * 10_001, {}, "at most 10,000"),
        ("Why?", {"top": 0}, "top to be a whole number"),
        ("Why?", {"hops": 0}, "hops to be a whole number"),
        ("Why?", {"hops": 7}, "hops to be a whole number from 1 to 6"),
    ],
    ids=range(6),
)
def test_bad_arguments(engine, question, options, message):
    with pytest.raises(DrFactError, match=message):
        engine.ask(question, **options)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_graph_for_many_questions_gives_what_each_gives_alone(indices, preset):
    engine, times = Engine(indices[preset], reader=False), 32 // len(QUESTIONS) + 1
    barred = {"id": ["demo.txt:22", "21"]}
    for work in (engine.ask, partial(engine.search, exclude=barred)):
        for many, question in zip(work(QUESTIONS * times), QUESTIONS, strict=False):
            ours, alone = (getattr(found, "answers", found) for found in (many, work(question)))
            assert [own.score for own in ours] == pytest.approx([o.score for o in alone], abs=1e-4)
            assert [own.chain for own in ours[:1]] == [own.chain for own in alone[:1]]

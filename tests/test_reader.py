"""Answers under default settings: the default encoder, the shipped weights and the reader."""

import json
import shutil

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine, Fact
from drfact.reader.network import SKIMMING_BLOCKS
from drfact.reader.reader import MIN_SCORE
from tests.helpers import DEMO, STATION, jsonl

VALUES = {
    "At what temperature are vaccines stored?": ("Vaccines are stored at {}.", "-70 degrees"),
    "What voltage does the sensor need?": ("The sensor needs {}.", ".5 volts"),
    "When does the standup start?": ("The standup starts at {}.", "14:30"),
    "How much is the late fee?": ("The late fee is {}.", "5%"),
    "What is the support address?": ("The support address is {}.", "help@acme.com"),
    "Which flag previews a change?": ("The {} flag previews a change.", "--dry-run"),
    "How many days of leave do staff get?": ("Staff get {} of leave.", "27 days"),
}
FREEZER, WIFI = "How cold is the freezer for tissue?", "What is the wifi password?"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("station")
    drfact.build_index([STATION, DEMO], out)
    facts = [Fact(value, form.format(value)) for form, value in VALUES.values()]
    drfact.add_to_index(facts, out)
    return out


@pytest.fixture(scope="module")
def engine(folder):
    return Engine(folder)


@pytest.mark.parametrize("question", VALUES)
def test_a_value_is_given_as_it_is_written_with_its_place(engine, question):
    best = engine.ask(question).answers[0]
    assert best.concept == best.chain[-1].text[best.start : best.end] == VALUES[question][1]


def test_a_paraphrased_question_gets_both_facts_of_its_chain(engine):
    best = engine.ask("Which medicine cures the illness that mosquitoes transmit?").answers[0]
    assert (best.concept, [step.bridge for step in best.chain]) == ("quinine", [None, "malaria"])


def test_why_gets_a_clause_and_how_gets_the_steps(engine):
    why = engine.ask("Why are crossings sometimes cancelled?").answers[0]
    assert "makes the jetty unsafe" in why.concept
    how = engine.ask("How do I order a chemical?").answers[0]
    assert all(step in how.concept for step in ("stock list", "blue order form", "tray"))


def test_a_row_of_a_table_is_not_taken_for_its_neighbour(write, tmp_path):
    ports = {"search": "9200", "mail": "2525", "queue": "5672", "cache": "6379"}
    rows = "".join(f"| {name} | {port} |\n" for name, port in ports.items())
    drfact.build_index(write("a.md", f"| Service | Port |\n|---|---|\n{rows}"), tmp_path / "index")
    results = Engine(tmp_path / "index").ask([f"Which port does {name} use?" for name in ports])
    assert [result.answers[0].concept for result in results] == list(ports.values())


def test_a_chain_about_a_neighbour_is_not_read(tmp_path):
    teams = {"Plumbers": ("Unit North", "Leeds"), "Welders": ("Depot Nine", "Hull")}
    texts = [f"{team} use {place}." for team, (place, _) in teams.items()]
    texts += [f"{place} is in {city}." for place, city in teams.values()]
    drfact.build_index([Fact(str(n), text) for n, text in enumerate(texts)], tmp_path)
    engine, question = Engine(tmp_path), "In which city is the depot that plumbers use?"
    assert "Welders" not in engine.reader.context(engine.find(question))[0].text


def test_yes_and_no(engine):
    questions = [
        "Does the laboratory have seawater?",
        "Can I work alone in the laboratory after dark?",
    ]
    yes, no = (result.answers[0] for result in engine.ask(questions))
    assert (yes.concept, no.concept) == ("yes", "no")
    assert "seawater" in yes.chain[-1].text and "alone" in no.chain[-1].text


def test_a_comparison_is_worked_out_from_both_values(engine):
    for word, boat in (("first", "the Kittiwake"), ("later", "the Petrel")):
        (best,) = engine.ask(f"Which was built {word}, the Petrel or the Kittiwake?").answers
        assert best.concept == boat
        assert all(any(year in step.text for step in best.chain) for year in ("1987", "2011"))


@pytest.mark.parametrize(
    "question",
    [
        WIFI,
        "What treats the disease that rats spread?",
        "When was the Fulmar built?",
        "What does the --dry-walk flag do?",
        "What does the --dry flag do?",
        "Which was built first, the Petrel or the Fulmar?",
        "Which is heavier, the Petrel or the Kittiwake?",
    ],
)
def test_what_the_documents_do_not_say_is_not_found(engine, question):
    result = engine.ask(question)
    assert result.answers == [] and len(result.nearest) == 3
    assert 0 < engine.ask(question, min_score=0).answers[0].score < MIN_SCORE


def test_an_open_question_gets_several_answers_each_in_its_own_chain(engine):
    answers = engine.ask("What do bees collect?", min_score=0, top=20).answers
    assert len({answer.concept for answer in answers}) == len(answers) > 5
    assert [a.score for a in answers] == sorted((a.score for a in answers), reverse=True)
    for answer in answers:
        if answer.start is not None:
            spelt = answer.chain[-1].text[answer.start : answer.end]
            find = engine.index.mentions.find
            assert spelt == answer.concept or find(spelt) == find(answer.concept) is not None


def test_a_filter_hides_a_fact_from_the_reader_and_from_the_nearest_passages(engine):
    hidden = engine.ask(FREEZER).answers[0].chain[-1].id
    for min_score in (0, 1):
        assert "-70 °C" not in repr(
            engine.ask(FREEZER, exclude={"id": hidden}, min_score=min_score)
        )


def test_a_batch_gives_what_single_questions_give(engine):
    questions = [FREEZER, WIFI, "???", "zorblax", "Is it?", "kelp " * 400]
    assert engine.ask(questions, min_score=0) == [engine.ask(q, min_score=0) for q in questions]


def test_where_concepts_are_ranked_by_default(build, write, indices, engine):
    facts = ("Otters eat urchins.", "Owls hunt voles.")
    assert Engine(build(*facts)).reads
    without = [
        Engine(indices["paper"]),
        Engine(indices["default"], "untrained"),
        Engine(build(*facts, name="given", vocab=write("vocab.txt", "otter\nurchin\n"))),
        Engine(build("Выдры едят ежей.", "Совы ловят полёвок.", name="russian")),
    ]
    assert [(e.reads, e.min_score) for e in without] == [(False, 0)] * 4
    concepts = engine.ask(WIFI, reader=False).answers
    assert concepts and {a.concept for a in concepts} <= set(engine.index.mentions.names)
    with pytest.raises(DrFactError, match="needs the default preset"):
        without[0].ask(WIFI, reader=True)


@pytest.mark.parametrize("value", [-0.1, 2, float("nan"), "0.5", True])
def test_a_bad_threshold(engine, value):
    with pytest.raises(DrFactError, match="min_score to be a number from 0 to 1"):
        engine.ask(FREEZER, min_score=value)


def test_the_command_line_says_not_found_and_shows_passages(folder, cli):
    status, text, _ = cli("ask", WIFI, "--index", folder)
    assert status == 0 and text.startswith("Not found") and text.count("\n  - ") == 3
    for flags in (("--min-score", 0), ("--no-reader",)):
        assert cli("ask", WIFI, "--index", folder, *flags)[1].count("\n 2. ") == 1


def test_evaluate_scores_text_and_silence_and_ranks_without_the_threshold(folder, cli, write):
    records = [
        {"question": "What do sea otters eat?", "answers": ["urchins"]},
        {"question": "How much is the late fee?", "answer": "5% monthly"},
        {"question": WIFI, "answers": []},
    ]
    command = ("evaluate", "--index", folder, "--data", write("q.jsonl", jsonl(records)))
    usual, never = (
        json.loads(cli(*command, "--json", *more)[1])["sets"][0]
        for more in ((), ("--min-score", 1))
    )
    assert usual["metrics"] == never["metrics"]
    assert usual["metrics"]["em"]["mean"] == 50
    assert usual["metrics"]["f1"]["mean"] == pytest.approx(100 * (1 + 2 / 3) / 2)
    names = ("unanswerable", "answered", "precision", "rightly_silent")
    assert [[found[name] for name in names] for found in (usual, never)] == [
        [1, 100, 100, 100],
        [1, 0, None, 100],
    ]
    assert "rightly silent 100.0" in " ".join(cli(*command)[1].split())
    write("q.jsonl", jsonl(records[2:]))
    assert "rightly silent 100.0" in " ".join(cli(*command)[1].split())


def test_without_the_readers_files_the_rest_works_and_ask_says_what_to_do(
    engine, cli, write, tmp_path, monkeypatch
):
    published, own = engine.reader.checkpoint.folder, tmp_path / "reader"
    monkeypatch.setenv("DRFACT_READER", str(own))
    status, _, error = cli("index", write("a.txt", "Otters eat urchins."), "--out", tmp_path / "i")
    assert status == 0 and "--no-reader" in error
    command = ("ask", "What do otters eat?", "--index", tmp_path / "i")
    status, _, error = cli(*command)
    assert status == 2 and "set DRFACT_READER to that folder" in error
    assert cli(*command, "--no-reader")[1].startswith(" 1. urchins")
    shutil.copytree(published, own)
    assert cli(*command)[1].startswith(" 1. urchins")


def test_the_int8_reader_matches_transformers_with_the_adapter_added(engine):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    reader, layers = engine.reader, {"mix": "attention.output", "widen": "intermediate"}
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(reader.checkpoint.folder)
    weights, adapter = model.state_dict(), reader.weights.adapter
    for name in {name.rpartition(".")[0] for name in adapter if "." in name}:
        block, product = name.split(".")
        change = adapter[f"{name}.down"].astype("f") @ adapter[f"{name}.up"].astype("f")
        own = [f"attention.self.{part}" for part in ("query", "key", "value")]
        own = own if product == "attention" else [f"{layers.get(product, 'output')}.dense"]
        for layer, part in zip(own, np.split(change, len(own), axis=1), strict=True):
            weights[f"roberta.encoder.layer.{block}.{layer}.weight"] += torch.tensor(part.T)
    context, encoding = reader.context(engine.find("What is kept where?"))
    ours = reader.scores(context, encoding).logits
    kept = np.flatnonzero(np.isfinite(ours[:, 0]))
    assert len(kept) < len(ours)
    with torch.no_grad():
        states = model.roberta.embeddings(torch.tensor([encoding.ids]))
        for number, block in enumerate(model.roberta.encoder.layer):
            states = block(states[:, kept] if number == SKIMMING_BLOCKS else states)
        exact = model.qa_outputs(states[0]).numpy()
    assert (ours[kept].argmax(axis=0) == exact.argmax(axis=0)).all()
    assert np.abs(ours[kept] - exact).mean() < 0.1 * exact.std()


def test_reading_on_the_device_gives_the_same_answers(build, monkeypatch):
    """The CPU's transformer is int8, so its scores are only close."""
    texts = [form.format(value) for form, value in VALUES.values()]
    engine, questions = Engine(build(*texts), reader=True), [*VALUES][:3]
    expected = engine.ask(questions, min_score=0)
    monkeypatch.setattr("drfact.engine.wants_gpu", lambda _: True)
    monkeypatch.setattr("drfact.runtime.on_cpu.CpuRuntime.map", None)
    monkeypatch.setattr("drfact.reader.reader.Reader.scores", None)
    for ours, theirs in zip(engine.ask(questions, min_score=0), expected, strict=True):
        own, best = ours.answers[0], theirs.answers[0]
        assert own.concept == best.concept and own.concept in VALUES[ours.question][1]
        assert [step.id for step in own.chain] == [step.id for step in best.chain]
        assert own.score == pytest.approx(best.score, abs=0.1)

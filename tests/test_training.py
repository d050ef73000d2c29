import json
from dataclasses import replace

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine
from drfact.backends.tensorflow import tf
from drfact.index.index import Index
from drfact.index.links import LINK_RULES
from drfact.training.biencoder import find_triples
from drfact.training.cloze import make_cloze
from drfact.training.composed import compose
from drfact.training.data import load_examples
from drfact.training.evidence import chain_hits, missing_links
from drfact.training.tensorflow_optimiser import TensorFlowOptimiser
from tests.helpers import DEMO, DEMO_QUESTIONS, QUESTIONS, SMALL, jsonl, long_run, make_encoder


def test_three_hops_learn_a_planted_task_that_one_hop_cannot(build, write, tmp_path):
    """The question names only a chain's start, and decoys are as near as the answer."""
    generator = np.random.default_rng(0)
    names = iter(
        {"".join(generator.choice(list("bcdfgklmnprtvz"), 7)) + "o": 0 for _ in range(999)}
    )
    facts, questions = [], []
    for _ in range(120):
        start, middle, last, answer, decoy, other = (next(names) for _ in range(6))
        facts += [
            f"{start} is with {middle}.",
            f"{middle} is with {last}.",
            f"{last} is with {answer}.",
        ]
        facts += [f"{decoy} is with {middle}.", f"{other} is with {last}."]
        questions.append({"question": f"Where does {start} end?", "answers": [answer]})
    index = build(*generator.permutation(facts).tolist())
    train, test = (
        write("train.jsonl", jsonl(questions[:90])),
        write("test.jsonl", jsonl(questions[90:])),
    )

    def hit_at_1(model):
        return drfact.evaluate(Engine(index, model), test)["mean"]["hit@1"]["mean"]

    for hops in (1, 3):
        options = SMALL | {"hops": hops, "epochs": 10, "learning_rate": 0.02, "validation": 0.1}
        drfact.train_model(index, train, tmp_path / str(hops), **options)
    assert hit_at_1("untrained") <= 10
    assert hit_at_1(tmp_path / "1") <= 10
    assert hit_at_1(tmp_path / "3") >= 90


@pytest.fixture(scope="module")
def trained(indices, tmp_path_factory):
    """A model, and the call that made it."""
    out = tmp_path_factory.mktemp("model")
    config = tmp_path_factory.mktemp("config") / "train.toml"
    config.write_text("epochs = 9\nhops = 2\nsearch-weight = 0.5\nvalidation = 0.2")

    def train(out, **settings):
        index = indices["default"].stored.folder
        return drfact.train_model(
            index, DEMO_QUESTIONS, out, config=config, epochs=3, **SMALL, **settings
        )

    train(out)
    return out, train


def test_flags_override_the_config_file(trained):
    settings = json.loads((trained[0] / "manifest.json").read_text())["settings"]
    assert (settings["model"]["hops"], settings["training"]["epochs"]) == (2, 3)


def test_an_interrupted_run_resumes_to_the_same_weights(indices, trained, tmp_path, monkeypatch):
    real, calls = TensorFlowOptimiser.step, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(TensorFlowOptimiser, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trained[1](tmp_path, checkpoint_seconds=0)
    trained[1](tmp_path)
    assert len(calls) == 6 + 1
    resumed, unbroken = (
        Engine(indices["default"], out).model.network() for out in (tmp_path, trained[0])
    )
    for ours, theirs in zip(resumed.weights, unbroken.weights, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())
    assert not list((tmp_path / "checkpoints").iterdir())


def test_tensorboard_logs_hold_losses_and_validation(trained):
    (path,) = trained[0].glob("logs/*/events.*")
    values = [
        v for event in tf.compat.v1.train.summary_iterator(str(path)) for v in event.summary.value
    ]
    assert {value.tag for value in values} >= {"loss/answer", "validation/mrr"}
    assert {value.metadata.plugin_data.plugin_name for value in values} == {"scalars"}


def test_a_model_serves_another_corpus_but_not_another_encoder(trained, build, tmp_path):
    facts = ("Yetis eat lichen.", "Owls hunt voles.")
    engine = Engine(build(*facts), trained[0])
    assert engine.ask("What do yetis eat?").answers[0].concept == "lichen"
    with pytest.raises(DrFactError, match="trained for 2 hop"):
        engine.ask("What do yetis eat?", hops=3)
    other = build(*facts, name="other", encoder=make_encoder(tmp_path / "encoder", seed=1))
    with pytest.raises(DrFactError, match="Rebuild the index with the model's encoder"):
        Engine(other, trained[0])


def test_held_out_questions_are_never_learned(indices, write):
    records = [{"question": text, "answers": ["kelp"]} for text in QUESTIONS * 2]
    train = write("QASC/linked_train.jsonl", jsonl(records))
    write("QASC/linked_dev.jsonl", jsonl([{"question": QUESTIONS[0].upper() + " ( a ___ )"}]))
    other = write("test.jsonl", jsonl([{"question": QUESTIONS[1]}]))
    taught, checked = (
        {e.text for e in part} for part in load_examples(indices["default"], [train], [other], 0.2)
    )
    assert taught | checked == set(QUESTIONS[2:])
    assert checked and not taught & checked


CHAINS = (
    "Ablo has zeph.",  # the question's concept and the answer
    "Ablo has brin.",
    "Brin has zeph.",
    "Brin has crod.",
    "Crod has zeph.",
    "Ablo has dulm.",  # leads nowhere
    "Esk has zeph.",  # is reached from nowhere
)


def test_evidence_and_the_links_that_the_cap_cut(build, monkeypatch):
    monkeypatch.setitem(LINK_RULES, "default", replace(LINK_RULES["default"], followers=1))
    index = Index(build(*CHAINS))
    asked, answer = (index.mentions.find(name) for name in ("ablo", "zeph"))
    evidence = chain_hits(index, np.arange(7, dtype=np.int32), np.array([asked]), [answer], 3)
    assert [step.tolist() for step in evidence.steps] == [[0, 1], [0, 2, 3], [0, 2, 4]]
    assert evidence.links.tolist() == [[1, 2], [1, 3], [3, 2], [3, 4]]
    cut = [link for link in evidence.links if link[1] not in index.followers.row(link[0])]
    assert len(cut) >= 2
    np.testing.assert_array_equal(
        missing_links(index, [evidence]), index.facts.hashes[np.array(cut)]
    )


def test_a_cloze_question_blanks_a_concept_that_other_facts_mention(indices):
    index = indices["default"]
    examples = make_cloze(index, 50, np.random.default_rng(0))
    assert len({(e.hidden, e.concepts) for e in examples}) == 50
    for example in examples:
        assert example.text.count(example.answer) < index.facts.texts[example.hidden[0]].count(
            example.answer
        )
        facts = index.mentions.postings.row(example.concepts[0])
        assert example.hidden[0] in facts and len(facts) > 1


def test_a_composed_question_hides_its_bridge_and_needs_its_chain(build):
    index = Index(build("Mosquitoes spread malaria.", "Malaria is treated with quinine."))
    examples = compose(index, 20, 3, np.random.default_rng(0))
    forward = [example for example in examples if example.chain == (0, 1)]
    assert len(forward) > 3
    for example in forward:
        assert "Mosquitoes spread is treated with" in example.text
        assert (example.answer, example.concepts) == ("quinine", (index.mentions.find("quinine"),))
    assert not any("alaria" in e.text or e.answer in e.text for e in examples)
    assert compose(index, 20, 1, np.random.default_rng(0)) == []
    assert compose(Index(build("It is so.")), 20, 3, np.random.default_rng(0)) == []


def test_the_paper_preset_trains_without_labels(indices, tmp_path):
    index = indices["paper"]
    figures = drfact.train_model(
        index.stored.folder, [], tmp_path, **SMALL, hops=2, cloze_questions=40
    )
    assert 0 < figures["mrr"] <= 100
    trained, untrained = (
        Engine(index, model).ask(QUESTIONS[0], hops=2) for model in (tmp_path, None)
    )
    assert trained.answers and trained != untrained


def test_pretraining_writes_an_encoder_that_finds_the_positives(indices, tmp_path):
    index, out = indices["default"], tmp_path / "encoder"
    triples = find_triples(index, load_examples(index, [DEMO_QUESTIONS], [], 0)[0])
    for triple in triples:
        assert set(triple.example.concepts) & set(index.mentions.concepts.row(triple.positive))
        assert not set(triple.example.concepts) & set(index.mentions.concepts.row(triple.negative))

    def found(index):
        encoder = Engine(index).model.encoder()
        queries = encoder.vectors(encoder.tokenise([t.example.text for t in triples], "query"))
        pairs = (
            index.vectors[[t.positive for t in triples]]
            - index.vectors[[t.negative for t in triples]]
        )
        return np.mean((queries * pairs).sum(axis=1) > 0)

    settings = {"epochs": 30, "encoder_learning_rate": 0.01, "validation": 0, "batch_size": 16}
    drfact.pretrain_encoder(index.stored.folder, DEMO_QUESTIONS, out, **settings)
    drfact.build_index(DEMO, tmp_path / "index", encoder=out)
    assert found(index) < 0.8 < found(Index(tmp_path / "index"))


@long_run
def test_training_can_start_from_a_model_with_fewer_hops(indices, trained, tmp_path):
    index, settings = indices["default"], {"learning_rate": 1e-9, "encoder_learning_rate": 0}
    folder = index.stored.folder
    drfact.train_model(
        folder, DEMO_QUESTIONS, tmp_path, init=trained[0], hops=3, epochs=1, **settings
    )
    before, after = (
        Engine(index, m).ask(QUESTIONS[6], hops=2).answers for m in (trained[0], tmp_path)
    )
    assert [a.score for a in after] == pytest.approx([a.score for a in before], abs=1e-4)
    assert Engine(index, tmp_path).model.config == replace(
        Engine(index, trained[0]).model.config, hops=3
    )
    with pytest.raises(DrFactError, match="fixes hidden"):
        drfact.train_model(folder, DEMO_QUESTIONS, tmp_path, init=trained[0], hidden=5)


@pytest.fixture(autouse=True)
def exporting_only_on_demand(monkeypatch):
    monkeypatch.setattr("drfact.Engine.warm", lambda _: None)

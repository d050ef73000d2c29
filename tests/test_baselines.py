"""Each baseline against dense NumPy or a peer, and through training and the command line."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine
from drfact.baselines.reranker import PairScorer
from drfact.encoding.encoder import Encoder
from drfact.encoding.tokens import pad
from drfact.index.index import Index
from drfact.model.config import BASELINES, METHODS
from drfact.model.saved import SavedModel
from drfact.runtime.on_cpu import ExportedHeads
from tests.helpers import (
    DEMO,
    DEMO_QUESTIONS,
    QUESTIONS,
    dense_matrix,
    dense_scores,
    jsonl,
    mlp,
    prepared,
    random_model,
    run_eagerly,
    scaled,
    tensors_of,
    top,
)


@pytest.fixture(scope="module")
def index(tmp_path_factory, encoder):
    out = tmp_path_factory.mktemp("mentions")
    drfact.build_index(DEMO, out, encoder=encoder, mention_vectors=True)
    return Index(out)


def mrr(method):
    return drfact.evaluate(method, DEMO_QUESTIONS)["mean"]["mrr"]["mean"]


def test_dpr_gives_a_concept_its_best_facts_inner_product(index):
    encoder = Encoder(index.checkpoint)
    (vector,) = encoder.vectors(encoder.tokenise(QUESTIONS[:1], "query"))
    holds = dense_matrix(index.mentions.concepts, len(index.mentions.names)).T
    expected = np.where(holds, index.vectors[:] @ vector, -9).max(axis=1)
    answers = drfact.DPRBaseline(index).ask(QUESTIONS[0], top=30).answers
    assert [a.score for a in answers] == pytest.approx(np.sort(expected)[::-1][:30], abs=1e-5)
    for answer in answers:
        assert answer.score == pytest.approx(
            expected[index.mentions.find(answer.concept)], abs=1e-5
        )


def test_a_mention_vector_comes_from_its_tokens_states_in_transformers(index, encoder):
    transformers = pytest.importorskip("transformers")
    peer = transformers.AutoModel.from_pretrained(encoder)
    tokeniser = transformers.PreTrainedTokenizerFast(tokenizer_file=str(encoder / "tokenizer.json"))
    fact = next(row for row in range(99) if index.facts.texts[row].startswith("Sea otters eat"))
    states = peer(**tokeniser(index.facts.texts[fact], return_tensors="pt")).last_hidden_state[0]
    for name, tokens in (("sea otter", slice(1, 3)), ("otter", slice(2, 3))):
        place = index.mentions.concepts.row(fact).tolist().index(index.mentions.find(name))
        ours = index.mention_vectors[index.mentions.concepts.row_splits[fact] + place]
        whole, span = (part.mean(0).detach().numpy() for part in (states, states[tokens]))
        theirs = whole / np.linalg.norm(whole) + 0.4 * span / np.linalg.norm(span)
        assert ours @ theirs / np.linalg.norm(theirs) > 0.9995


def test_drkit_is_its_equations(index):
    config = replace(BASELINES["drkit"], beam=300, temperature=0.2)
    model, network = random_model(index, **vars(config))
    questions = prepared(index, model, QUESTIONS[6:10])
    found = run_eagerly(network, tensors_of(index), questions)

    entries, count = index.mentions.concepts, len(index.mentions.names)
    names = np.eye(count)[entries.values].T  # (concepts, mentions)
    beside = dense_matrix(entries, count)[entries.row_ids].T - names
    m, c = index.mention_vectors[:].astype(float), index.concept_vectors[:].astype(float)
    scale, heads = np.sqrt(m.shape[1]), network.heads
    for row, q in enumerate(found["question"]["vector"]):
        z = scaled(np.isin(np.arange(count), questions[row].concepts) * index.mentions.rarity)
        alpha, total = np.exp(heads.query.scorer.hops(q[None]).numpy()[0]), 0
        for hop, step in enumerate(layer.scorer for layer in (heads.first, *heads.follows)):
            q_t = q + mlp(step.question, q * scale) / scale
            h = q_t + mlp(step.translate, np.concatenate([z @ c, q_t]) * scale) / scale
            z = (names * scaled((z @ beside) * np.exp(m @ h / 0.2) * top(m @ h, 300))).max(axis=1)
            total = total + alpha[hop] * z
        assert np.count_nonzero(total) > 1
        np.testing.assert_allclose(dense_scores(index, found)[row], scaled(total), atol=1e-5)


@pytest.mark.parametrize("method", ["drkit", "no-facts"])
def test_a_trained_baseline_learns_its_questions(index, tmp_path, method):
    small = {"beam": 1024, "pairs": 512, "concepts": 256, "sources": 32, "batch_size": 15}
    options = {"epochs": 25, "encoder_learning_rate": 0.01, "learning_rate": 0.01, "validation": 0}
    folder = index.stored.folder
    drfact.train_model(folder, DEMO_QUESTIONS, tmp_path, method=method, **small, **options)
    trained = drfact.open_method(index, model=tmp_path)
    assert mrr(trained) > 50 > mrr(drfact.open_method(index, method))
    for answer in trained.ask(QUESTIONS[0]).answers:
        assert bool(answer.chain) == (method == "drkit")
    with pytest.raises(DrFactError, match=f"use it with --method {method}"):
        Engine(index, tmp_path)


def test_frequency_counts_the_training_answers(index, write, tmp_path):
    answers = (["kelp"], ["barn", "kelp"], ["Barns"], ["kelp"], ["yeti"])
    records = [{"question": f"Why {n}?", "answers": names} for n, names in enumerate(answers)]
    out = tmp_path / "model"
    drfact.train_model(
        index.stored.folder, write("q.jsonl", jsonl(records)), out, method="frequency"
    )
    found = drfact.open_method(index, model=out).ask("Who?", top=3).answers
    assert [index.mentions.find(a.concept) for a in found[:2]] == [
        index.mentions.find(name) for name in ("kelp", "barn")
    ]
    assert [a.score for a in found] == [0.6, 0.4, 0]
    assert drfact.FrequencyBaseline(index).ask("Who?").answers[0].concept == index.mentions.names[0]


@pytest.fixture(scope="module")
def reranker(index, tmp_path_factory):
    out = tmp_path_factory.mktemp("reranker")
    options = {"epochs": 80, "encoder_learning_rate": 0.01, "learning_rate": 0.01, "validation": 0}
    drfact.train_model(index.stored.folder, DEMO_QUESTIONS, out, method="reranker", **options)
    return out


def test_a_reranker_learns_and_keeps_the_answers_past_its_depth(index, reranker):
    base = drfact.BM25Baseline(index)
    assert mrr(drfact.Reranker(base, reranker)) > mrr(base) + 5
    shallow = drfact.Reranker(base, reranker, candidates=4)
    results = zip(base.ask(QUESTIONS), shallow.ask(QUESTIONS), strict=True)
    for before, after in ((b.answers, a.answers) for b, a in results):
        assert {(a.concept, a.chain) for a in after[:4]} == {
            (a.concept, a.chain) for a in before[:4]
        }
        assert [a.concept for a in after[4:]] == [a.concept for a in before[4:]]
        assert sum(a.score for a in after) == pytest.approx(1, abs=1e-5)


def test_a_pair_is_read_as_transformers_reads_it(index, reranker):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    stored = SavedModel.open(reranker, index, "reranker")
    saved = replace(stored, config=replace(stored.config, read_chains=True))
    network, encoder = saved.network(), saved.encoder()
    answer = drfact.Answer("kelp", 1.0, (drfact.Step("1", "Urchins graze on kelp.", ""),), 1.0)
    options = [("What do urchins eat?", answer, 3), ("Why?", replace(answer, chain=()), 1)]

    def encode(tokens, picks, segments):
        return network.encoder(**pad(tokens, segments), picks=picks.astype(np.int32))

    heads = partial(ExportedHeads(stored).run, outputs=("scores",))
    exact = PairScorer(saved, encoder, encode, network.heads)(options)
    exported = PairScorer(saved, encoder, encoder.run, heads)(options)
    np.testing.assert_allclose(exported["scores"], exact["logits"] - np.log([3, 1]), atol=0.3)

    network.encoder.types.assign(np.random.default_rng(0).normal(size=(2, 32)).astype("float32"))
    peer = transformers.AutoModel.from_pretrained(saved.checkpoint.folder)
    peer.embeddings.token_type_embeddings.weight.data = torch.tensor(network.encoder.types.numpy())
    (pair,) = encoder.tokenise_pairs([("What do urchins eat?", "kelp")])
    assert [t for t, kind in zip(pair.tokens, pair.type_ids, strict=True) if kind] == [
        "kelp",
        "[SEP]",
    ]
    ours = encode([pair.ids], np.arange(len(pair))[None], [pair.type_ids])["states"]
    theirs = peer(torch.tensor([pair.ids]), token_type_ids=torch.tensor([pair.type_ids]))
    np.testing.assert_allclose(ours, theirs.last_hidden_state.detach().numpy(), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_on_tiny_corpora_and_odd_questions(build, cli, reranker, method):
    odd = ["what is it?", "zorblax", "What do otters eat?"]
    two = build("Otters eat urchins.", "Otters groom fur.", mention_vectors=True)
    none = build("It is so.", name="none", mention_vectors=True)
    for rerank in (None, reranker):
        system = drfact.open_method(two, method, rerank=rerank)
        batch, alone = system.ask(odd, top=50), system.ask(odd[2], top=50)
        found = [answer.concept for answer in batch[2].answers]
        assert sorted(found) == sorted({answer.concept for answer in alone.answers})
        assert "urchins" in found
        assert np.isfinite([a.score for result in batch for a in result.answers]).all()
        system = drfact.open_method(none, method, rerank=rerank, reader=False)
        assert system.ask("Is it so?").answers == []
    command = ("evaluate", "--index", two, "--method", method, "--data", DEMO_QUESTIONS, "--json")
    assert json.loads(cli(*command, "--rerank", reranker)[1])["mean"]["hit@10"]["mean"] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ask Why --method drkit", "with --mention-vectors"),
        ("ask Why --method dpr --model {model}", "DPR has no model"),
        ("ask Why --model {model}", "pass it as --rerank"),
        ("ask Why --rerank-top 5", "Pass --rerank too"),
        ("ask Why --rerank {model} --rerank-top 0", "1 or more answers"),
        ("ask Why --method frequency --hops 2", "Leave out --hops"),
        ("train --out {out} --method reranker", "Pass --data"),
        ("train --out {out} --method no-facts --hops 2", "no use for --hops"),
        ("train --out {out} --base {model}", "no use for --base"),
        ("train --out {out} --method drkit", "with --mention-vectors"),
    ],
)
def test_options_that_do_not_go_together(indices, reranker, cli, tmp_path, arguments, message):
    words = [word.format(model=reranker, out=tmp_path / "new") for word in arguments.split()]
    status, _, error = cli(*words, "--index", indices["default"].stored.folder)
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in error

import json
import pickle
import selectors
import shutil
import socket
from functools import partial

import numpy as np
import pytest
from huggingface_hub import constants

import drfact
from drfact import DrFactError
from drfact.backends.tensorflow import tf
from drfact.encoding import trainable
from drfact.encoding.checkpoint import DEFAULT_ENCODER, FAMILIES, Checkpoint
from drfact.encoding.encoder import Encoder
from drfact.encoding.settings import (
    MODULES_FILE,
    POOLING_FILE,
    PROMPTS_FILE,
    SETTINGS_FILE,
    TOKENIZER_FILE,
    TRANSFORMER_FILE,
)
from drfact.encoding.tokens import pad
from drfact.encoding.transformer import Transformer
from drfact.index.index import Index
from drfact.layers import encode_questions
from drfact.model.saved import SavedModel
from drfact.model.shipped import shipped
from drfact.storage.files import digest, file_digest, write_json
from tests.helpers import DEMO, DEMO_QUESTIONS, ROOT, WIDTH, make_tokenizer

TEXTS = DEMO.read_text(encoding="utf-8").splitlines()[:60]
MIXED = ["Sea Urchins eat KELP.", "kélp café 海藻", "", " otters  eat\turchins ", "kelp " * 99]
PROMPTS = {"query": "what eats: ", "document": "the sea has kelp: "}
MODULES = [
    {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
    {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
]


def vectors(checkpoint, texts):
    encoder = Encoder(checkpoint)
    return encoder.vectors(encoder.tokenise(texts, "document"))


def changed(source, target, files):
    """A copy of a folder in which these files are changed, or are gone if given as None."""
    folder = shutil.copytree(source, target)
    for name, content in files.items():
        if content is None:
            (folder / name).unlink(missing_ok=True)
            continue
        if isinstance(content, dict) and (folder / name).exists():
            content = json.loads((folder / name).read_bytes()) | content
        write_json(folder / name, content)
    return folder


def pooled(**settings):
    pooling = {"word_embedding_dimension": WIDTH} | settings
    return {MODULES_FILE: MODULES, POOLING_FILE: pooling}


def oracle(folder, **options):
    peer = pytest.importorskip("sentence_transformers").SentenceTransformer
    return peer(str(folder), device="cpu", model_kwargs={"dtype": "float32"}, **options)


def exact(checkpoint, role):
    """Vectors of `MIXED` in float32, as training makes them."""
    tokens = [encoding.ids for encoding in Encoder(checkpoint).tokenise(MIXED, role)]
    encode = trainable.TrainableEncoder(Transformer(checkpoint))
    return encode(tokens, np.zeros((len(tokens), 1), np.int32))["vector"].numpy()


def assert_matches(checkpoint, peer, query="encode_query", document="encode_document"):
    for role, method in (("query", query), ("document", document)):
        expected = getattr(peer, method)(MIXED, normalize_embeddings=True)
        np.testing.assert_allclose(exact(checkpoint, role), expected, atol=1e-5)


@pytest.fixture(scope="module")
def bare(encoder, tmp_path_factory):
    """A cased BERT, as transformers saves it."""
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("bare")
    transformers.AutoModel.from_pretrained(encoder).save_pretrained(folder)
    vocab = make_tokenizer().get_vocab()
    vocab["[MASK]"] = vocab.pop("9")
    transformers.BertTokenizer(vocab, do_lower_case=False).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_transformers(tmp_path, family):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    torch.manual_seed(0)
    inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 48}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=99,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=200,
        **inner,
    )
    peer = transformers.AutoModel.from_config(config).eval()
    for weight in peer.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    peer.save_pretrained(tmp_path)
    make_tokenizer().save(str(tmp_path / "tokenizer.json"))
    tokens = [np.random.default_rng(0).integers(4, 99, length).tolist() for length in (5, 150)]
    checkpoint = Checkpoint.find(tmp_path, pooling="cls")
    picks = np.tile(np.arange(5, dtype=np.int32), (2, 1))

    ours = Transformer(checkpoint)(**pad(tokens), picks=picks)
    exported = Encoder(checkpoint).run(tokens, picks)
    for row, ids in enumerate(tokens):
        states = peer(torch.tensor([ids])).last_hidden_state[0, :5].detach().numpy()
        np.testing.assert_allclose(ours["states"][row], states, atol=2e-5)
        assert exported["vector"][row] @ states[0] / np.linalg.norm(states[0]) > 0.999


def test_default_encoder_matches_sentence_transformers(tmp_path):
    peer = pytest.importorskip("sentence_transformers").SentenceTransformer
    checkpoint = Checkpoint.find(DEFAULT_ENCODER)
    expected = peer(str(checkpoint.folder), device="cpu").encode(TEXTS)
    assert (vectors(checkpoint, TEXTS) * expected).sum(axis=1).min() > 0.99
    Transformer(checkpoint).save_to(tmp_path)
    np.testing.assert_allclose(peer(str(tmp_path), device="cpu").encode(TEXTS), expected, atol=1e-6)


def test_a_vector_does_not_depend_on_its_batch():
    checkpoint = Checkpoint.find(DEFAULT_ENCODER)
    together, encoder = vectors(checkpoint, TEXTS), Encoder(checkpoint)
    alone = [encoder.vectors(encoder.tokenise([text], "document"))[0] for text in TEXTS]
    np.testing.assert_allclose(together, alone, atol=1e-6)


LAYOUTS = {
    "bare": {},
    "cls": pooled(pooling_mode_cls_token=True),
    "no mode": pooled(pooling_mode_cls_token=False),
    "a list of one mode": pooled(pooling_mode=["cls"]),
    "root of the length": pooled(pooling_mode="mean_sqrt_len_tokens"),
    "pooling elsewhere": {
        MODULES_FILE: [MODULES[0], MODULES[1] | {"path": "pool"}],
        "pool/config.json": {"embedding_dimension": WIDTH, "pooling_mode": "cls"},
    },
    "lower case": pooled() | {TRANSFORMER_FILE: {"do_lower_case": True, "max_seq_length": 20}},
    "an early file name": pooled() | {"sentence_roberta_config.json": {"max_seq_length": 9}},
    "tokeniser's arguments": pooled()
    | {TRANSFORMER_FILE: {"tokenizer_args": {"model_max_length": 9, "do_lower_case": True}}},
    "tokeniser's lower case": {TOKENIZER_FILE: {"do_lower_case": True}},
    "tokeniser's accents": {
        TOKENIZER_FILE: {"strip_accents": True, "tokenize_chinese_chars": False}
    },
    "no tokeniser's settings": {TOKENIZER_FILE: None},
    "a generic tokeniser": {
        TOKENIZER_FILE: {"do_lower_case": True, "tokenizer_class": "PreTrainedTokenizerFast"}
    },
    "prompts": pooled() | {PROMPTS_FILE: {"prompts": PROMPTS, "default_prompt_name": "query"}},
    "prompts not pooled": pooled(include_prompt=False) | {PROMPTS_FILE: {"prompts": PROMPTS}},
    "one prompt, not pooled by cls": pooled(include_prompt=False, pooling_mode="cls")
    | {PROMPTS_FILE: {"prompts": {"query": "kelp: "}}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_and_its_copy_match_sentence_transformers(bare, tmp_path, layout):
    checkpoint = Checkpoint.find(changed(bare, tmp_path / "source", LAYOUTS[layout]))
    assert_matches(checkpoint, oracle(checkpoint.folder))
    checkpoint.copy_to(copy := tmp_path / "copy")
    assert Checkpoint(copy).settings == Checkpoint.find(copy).settings == checkpoint.settings
    assert Checkpoint(copy).fingerprint == checkpoint.fingerprint
    assert_matches(checkpoint, oracle(copy))


def test_a_folder_that_sentence_transformers_saved_matches_it(bare, tmp_path):
    files = LAYOUTS["prompts not pooled"] | {TRANSFORMER_FILE: {"do_lower_case": True}}
    oracle(changed(bare, tmp_path / "source", files)).save(str(tmp_path / "saved"))
    assert_matches(Checkpoint.find(tmp_path / "saved"), oracle(tmp_path / "saved"))


def test_a_saved_cross_encoder_can_start_a_reranker(bare, tmp_path):
    pytest.importorskip("sentence_transformers").CrossEncoder(str(bare)).save(str(tmp_path))
    assert_matches(Checkpoint.find(tmp_path), oracle(tmp_path))
    assert Checkpoint.find_for_pairs(tmp_path).pooling == "cls"


def test_a_reranker_pools_a_bare_checkpoint_by_cls(bare, encoder, indices, tmp_path):
    index, settings = indices["default"], {"epochs": 1, "validation": 0}
    drfact.train_model(
        index.stored.folder, DEMO_QUESTIONS, tmp_path, method="reranker", encoder=bare, **settings
    )
    assert SavedModel.open(tmp_path, index, "reranker").checkpoint.pooling == "cls"
    assert Checkpoint.find_for_pairs(encoder).pooling == "mean"


def test_a_default_prompt_serves_a_model_without_prompts_for_search(bare, tmp_path):
    stated = {"prompts": {"any": "kelp: ", "other": "sea: "}, "default_prompt_name": "any"}
    folder = changed(bare, tmp_path / "source", pooled() | {PROMPTS_FILE: stated})
    assert_matches(Checkpoint.find(folder), oracle(folder), "encode", "encode")


@pytest.mark.parametrize("name", ["passage", "corpus"])
def test_a_passages_prompt_has_other_names(encoder, tmp_path, name):
    folder = changed(encoder, tmp_path / "source", {PROMPTS_FILE: {"prompts": {name: "sea: "}}})
    assert Checkpoint.find(folder).prompts == {"query": "", "document": "sea: "}


@pytest.mark.parametrize("kind", ["bfloat16", "float16"])
def test_narrow_weights_match(bare, tmp_path, kind):
    folder = changed(bare, tmp_path / "source", {})
    model = pytest.importorskip("transformers").AutoModel.from_pretrained(bare, dtype=kind)
    model.save_pretrained(folder)
    assert_matches(Checkpoint.find(folder), oracle(folder))


@pytest.mark.parametrize("layout", ["prompts not pooled", "one prompt, not pooled by cls"])
def test_the_exported_encoder_leaves_the_prefix_out_too(bare, tmp_path, layout):
    checkpoint = Checkpoint.find(changed(bare, tmp_path / "source", LAYOUTS[layout]))
    encoder = pickle.loads(pickle.dumps(Encoder(checkpoint)))
    for role in ("document", "query"):
        found = encoder.vectors(encoder.tokenise(MIXED, role))
        assert (found * exact(checkpoint, role)).sum(axis=1).min() > 0.999


def test_an_index_keeps_its_settings_for_questions_and_new_facts(bare, build, tmp_path):
    files = LAYOUTS["prompts not pooled"] | {TRANSFORMER_FILE: {"do_lower_case": True}}
    source, texts = changed(bare, tmp_path / "source", files), [*TEXTS[:9], "Otters eat KELP."]
    peer = oracle(source)
    build(*texts[:-1], encoder=bare)  # Whose vectors must not be taken over.
    folder = build(*texts[:-1], encoder=source, mention_vectors=True)
    shutil.rmtree(source)
    drfact.add_to_index([drfact.Fact("new", texts[-1])], folder)
    engine = drfact.Engine(folder, "untrained")
    expected = peer.encode_document(texts, normalize_embeddings=True)
    assert (engine.index.vectors[np.arange(10)] * expected).sum(axis=1).min() > 0.999

    (found,) = encode_questions(engine.index, MIXED[:1])["vector"]
    assert found @ peer.encode_query(MIXED[0], normalize_embeddings=True) > 0.999


def test_given_settings_replace_the_encoders_own(bare, tmp_path):
    files = pooled(pooling_mode="max") | {PROMPTS_FILE: {"prompts": PROMPTS}}
    folder = changed(bare, tmp_path / "source", files)
    checkpoint = Checkpoint.find(folder, pooling="cls", query_prefix="")
    same = pooled(pooling_mode="cls") | {PROMPTS_FILE: {"prompts": PROMPTS | {"query": ""}}}
    assert_matches(checkpoint, oracle(changed(bare, tmp_path / "same", same)))
    assert checkpoint.fingerprint == Checkpoint.find(tmp_path / "same").fingerprint


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"pooling": "max"}, "one of mean, cls; found 'max'"),
        ({"query_prefix": 1}, "query_prefix: expected text"),
        ({"passage_prefix": "\udc80"}, "passage_prefix: expected UTF-8"),
        ({"passage_prefix": "kelp " * 62}, "leaves room for text"),
    ],
)
def test_bad_settings_are_refused(encoder, given, message):
    with pytest.raises(DrFactError, match=message):
        Checkpoint.find(encoder, **given)


def test_e5_gets_its_prefixes_by_name_and_a_warning_in_a_folder(encoder, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr("drfact.encoding.checkpoint.from_hub", lambda *_: encoder)
    monkeypatch.setattr("drfact.encoding.checkpoint.log.warning", lambda *a: warnings.append(a))
    named, folder = Checkpoint.find("intfloat/e5-small-v2"), changed(encoder, tmp_path / "e5", {})
    given = Checkpoint.find(folder, query_prefix="query: ", passage_prefix="passage: ")
    assert named.fingerprint == given.fingerprint
    assert not warnings
    assert Checkpoint.find(folder).fingerprint != named.fingerprint
    assert "--query-prefix" in warnings[0][0]


def test_a_fingerprint_changes_only_with_the_vectors(encoder, bare, tmp_path):
    assert Checkpoint.find(DEFAULT_ENCODER).fingerprint == shipped().encoder_fingerprint
    idle = {TRANSFORMER_FILE: {"do_lower_case": True}, POOLING_FILE: {"include_prompt": False}}
    same = Checkpoint.find(changed(encoder, tmp_path / "idle", idle))
    assert same.fingerprint == Checkpoint.find(encoder).fingerprint
    layouts = ("bare", "cls", "tokeniser's lower case", "prompts", "prompts not pooled")
    folders = [changed(bare, tmp_path / str(n), LAYOUTS[name]) for n, name in enumerate(layouts)]
    folders.append(changed(bare, tmp_path / "lower", {TRANSFORMER_FILE: {"do_lower_case": True}}))
    assert len({Checkpoint.find(folder).fingerprint for folder in folders}) == len(folders)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_released_index_keeps_its_fingerprint(version, tmp_path):
    index = Index(ROOT / "tests" / "formats" / version / "index")
    index.checkpoint.copy_to(tmp_path)
    for checkpoint in (
        index.checkpoint,
        *map(Checkpoint.find, (index.checkpoint.folder, tmp_path)),
    ):
        assert checkpoint.fingerprint == index.encoder_fingerprint


def test_copies_that_state_no_settings_keep_those_that_made_their_vectors(
    bare, build, tmp_path, monkeypatch
):
    ignored = {
        POOLING_FILE: {"include_prompt": False},
        TRANSFORMER_FILE: {"do_lower_case": True},
        TOKENIZER_FILE: {"do_lower_case": True},
        PROMPTS_FILE: {"prompts": PROMPTS},
    }
    source = changed(bare, tmp_path / "source", ignored)
    files = [
        file_digest(source / f) for f in ("config.json", "tokenizer.json", "model.safetensors")
    ]
    fingerprint, quick = digest(files, "cls", 64, PROMPTS), {"epochs": 1, "validation": 0}

    def unstated(_, *, weights=True):
        paths = [p for p in source.rglob("*.*") if weights or p.suffix == ".json"]
        return {str(path.relative_to(source)): path.read_bytes() for path in paths}

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "packed", unstated)
        patch.setattr(Checkpoint, "find", lambda name, **_: Checkpoint(name))
        folder = build(*TEXTS, encoder=source)
        drfact.pretrain_encoder(folder, DEMO_QUESTIONS, tmp_path / "old", **quick)
    assert not list(tmp_path.rglob(SETTINGS_FILE))

    drfact.add_to_index([drfact.Fact("new", MIXED[0])], folder)
    drfact.compact_index(folder)
    drfact.pretrain_encoder(folder, DEMO_QUESTIONS, tmp_path / "new", **quick)
    index = Index(folder)
    assert index.checkpoint.fingerprint == index.encoder_fingerprint == fingerprint
    peer = oracle(changed(bare, tmp_path / "peer", pooled(pooling_mode="cls")), prompts=PROMPTS)
    assert_matches(index.checkpoint, peer)
    for name in (tmp_path / "old", tmp_path / "new", index.checkpoint.folder):
        assert Checkpoint.find(name).settings == index.checkpoint.settings
    assert Checkpoint.find(source).fingerprint != fingerprint


def test_a_model_names_the_settings_that_its_index_lacks(build, tmp_path):
    old = ROOT / "tests" / "formats" / "2"
    Checkpoint.find(Index(old / "index").checkpoint.folder, pooling="cls").copy_to(tmp_path / "cls")
    index = Index(build(*TEXTS[:5], encoder=tmp_path / "cls"))
    with pytest.raises(DrFactError, match=r"mean pooling, no prefixes.*cls pooling"):
        SavedModel.open(old / "default", index)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"model.safetensors": None}, "lacks model.safetensors"),
        ({"model.safetensors": None, "model.safetensors.index.json": {}}, "sharded weights"),
        ({"adapter_config.json": {}}, "uses an adapter"),
        ({"config.json": {"model_type": "gpt2"}}, "of type 'gpt2'"),
        ({"config.json": {"is_decoder": True}}, "uses is_decoder"),
        ({"config.json": {"architectures": ["BertForCausalLM"]}, POOLING_FILE: None}, "lasttoken"),
        ({POOLING_FILE: {"pooling_mode": "max"}}, "uses max pooling"),
        ({POOLING_FILE: {"pooling_mode_cls_token": True}}, r"uses cls\+mean"),
        ({POOLING_FILE: {"pooling_mode": ["mean", "max"]}}, r"uses mean\+max"),
        ({POOLING_FILE: []}, "expected a dict"),
        ({MODULES_FILE: [{"type": "sentence_transformers.models.Dense"}]}, "uses Dense"),
        ({MODULES_FILE: [{"type": "custom.Transformer"}]}, "uses custom.Transformer"),
        ({MODULES_FILE: [MODULES[0] | {"path": "0_BERT"}]}, "a transformer in 0_BERT"),
        ({MODULES_FILE: MODULES, POOLING_FILE: None}, "found no such file"),
        ({MODULES_FILE: [{}]}, "as sentence-transformers writes them"),
        ({PROMPTS_FILE: {"truncate_dim": 8}}, "uses truncate_dim 8"),
        ({PROMPTS_FILE: {"default_prompt_name": "any"}}, "found 'any'"),
        ({TRANSFORMER_FILE: {"query_length": 8}}, "uses query_length 8"),
        ({TRANSFORMER_FILE: {"config_args": {"num_hidden_layers": 1}}}, "uses config_args"),
        ({TOKENIZER_FILE: {"truncation_side": "left"}}, "uses truncation_side"),
        ({"tokenizer.json": []}, "expected a tokeniser"),
        ({SETTINGS_FILE: {"pooling": "cls", "max_tokens": 9, "later": 1}}, "Upgrade drfact"),
    ],
)
def test_an_encoder_that_would_give_wrong_vectors_is_refused(encoder, tmp_path, files, message):
    with pytest.raises(DrFactError, match=message):
        Checkpoint.find(changed(encoder, tmp_path / "copy", files))


def test_groups_and_recomputation_change_no_gradient(encoder, monkeypatch):
    transformer, generator = Transformer(Checkpoint.find(encoder)), np.random.default_rng(0)
    tokens = [generator.integers(4, 99, length).tolist() for length in (9, 3, 30, 12, 5)]
    picks, weights = np.ones((5, 1), np.int32), [v.value for v in transformer.trainable_variables]

    def gradients(encode):
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            found = encode()
            loss = tf.reduce_sum((found["vector"] + found["states"][:, 0])[:, 0] * [1, 2, 3, 4, 5])
        return np.concatenate([np.ravel(g) for g in tape.gradient(loss, weights)])

    expected = gradients(lambda: transformer(**pad(tokens), picks=picks))
    monkeypatch.setattr(trainable, "_ON_CPU", (32, 20))
    for mixed, tolerance in ((False, 1e-5), (True, 0.03)):
        ours = gradients(
            partial(trainable.TrainableEncoder(transformer, mixed=mixed), tokens, picks)
        )
        assert np.linalg.norm(ours - expected) < tolerance * np.linalg.norm(expected)


def test_a_time_out_of_years_is_cut_to_one_that_a_socket_takes(encoder, monkeypatch):
    def download(*_, **__):
        with selectors.DefaultSelector() as selector:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                selector.register(ours, selectors.EVENT_WRITE)
                selector.select(constants.HF_HUB_ETAG_TIMEOUT)
        return encoder

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert Checkpoint.find("someone/uncached").folder == encoder

import json
import shutil

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine
from drfact.encoding.encoder import Encoder
from drfact.index import vectors
from drfact.index.index import Index
from drfact.storage.drafts import drafting
from tests.helpers import DEMO, make_encoder


def test_an_interrupted_build_leaves_the_old_index_and_resumes(
    build, encoder, indices, monkeypatch
):
    out = build("Otters eat urchins.")
    encode, calls = Encoder.vectors, []

    def counted(self, encodings):
        calls.append(len(encodings))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return encode(self, encodings)

    monkeypatch.setattr(vectors, "SHARD", 100)
    monkeypatch.setattr(Encoder, "vectors", counted)
    with pytest.raises(KeyboardInterrupt):
        drfact.build_index(DEMO, out, encoder=encoder)
    assert Engine(out, reader=False).ask("What do otters eat?").answers[0].concept == "urchins"

    drfact.build_index(DEMO, out, encoder=encoder)
    resumed, unbroken = Index(out), indices["default"]
    assert sum(calls[2:]) == len(resumed.facts) - 100 + len(resumed.mentions.names)
    np.testing.assert_allclose(resumed.vectors[:], unbroken.vectors[:], atol=1e-3)
    kept = {path for path in (out / "index-parts").iterdir() if path.is_dir()}
    assert kept == {resumed.stored.path(name) for name in resumed.stored.parts}


def test_a_new_encoder_reuses_e_and_s(indices, tmp_path, caplog):
    caplog.set_level("INFO", "drfact")
    first, other = indices["default"], make_encoder(tmp_path / "encoder", seed=1)
    drfact.build_index(DEMO, tmp_path / "new", encoder=other, reuse=first.stored.folder)
    taken = {line.partition(":")[0] for line in caplog.messages if "taken from" in line}
    assert taken == {"facts", "mentions", "bm25", "links"}
    assert not np.allclose(Index(tmp_path / "new").vectors[:], first.vectors[:], atol=0.01)


def test_a_folder_that_is_not_ours_is_left_alone(build, write):
    notes = write("index/manifest.json", "mine")
    with pytest.raises(DrFactError, match="is not a drfact index"):
        build("Otters eat urchins.")
    assert list(notes.parent.iterdir()) == [notes]
    assert notes.read_text() == "mine"


def test_a_model_cannot_replace_an_index(build):
    out = build("Otters eat urchins.")
    with pytest.raises(DrFactError, match="is not a drfact model"):
        drfact.train_model(out, [], out)
    with pytest.raises(DrFactError, match="found a drfact index"):
        Engine(out, out)


def test_a_second_writer_is_refused(build, tmp_path):
    with drafting(tmp_path / "index", "index"), pytest.raises(DrFactError, match="Another process"):
        build("Otters eat urchins.")


def test_a_truncated_file_is_named_and_a_rebuild_mends_it(build):
    out = build("Otters eat urchins.")
    (path,) = out.rglob("facts.faiss")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DrFactError, match=r"facts\.faiss is damaged"):
        Index(out)
    assert len(Index(build("Otters eat urchins.")).facts) == 1


def test_a_newer_format_is_refused(build):
    manifest = build("Otters eat urchins.") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(DrFactError, match="has format 99"):
        Index(manifest.parent)


def test_a_copy_needs_no_encoder_folder_and_no_cache(build, tmp_path, monkeypatch):
    encoder = make_encoder(tmp_path / "encoder")
    out = build("Otters eat urchins.", "Urchins graze on kelp.", encoder=encoder)
    expected = Engine(out, reader=False).ask("What do otters eat?")
    copy = shutil.copytree(out, tmp_path / "Équipe 資料" / "idx")
    shutil.rmtree(encoder)
    monkeypatch.setenv("DRFACT_CACHE", str(tmp_path / "empty"))
    assert Engine(copy, reader=False).ask("What do otters eat?") == expected
    suffixes = {path.suffix for path in copy.rglob("*.*")}
    assert suffixes == {".json", ".npy", ".faiss", ".safetensors"}


def test_a_folder_with_only_our_names_in_it_is_left_alone(build, write):
    notes = (
        write("index/index-parts/chapter-1/notes.txt", "mine"),
        write("index/manifest.json", "{}"),
    )
    with pytest.raises(DrFactError, match="is not a drfact index"):
        build("Otters eat urchins.")
    assert [path.read_text() for path in notes] == ["mine", "{}"]

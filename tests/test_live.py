"""A served index and model, while their files are overwritten, cut short and deleted."""

import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import httpx
import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine, Fact
from drfact.index import arrays
from drfact.server import live as module
from drfact.server.live import Copies, LiveEngine
from drfact.storage.stored import MANIFEST, Stored
from tests.helpers import SMALL, jsonl, make_encoder

OLD = ("Otters eat urchins.", "Urchins eat kelp.", "Kelp needs sunlight.", "Bees gather nectar.")
NEW = ("Otters eat crabs.", "Crabs eat algae.")
QUESTION = "What do otters eat?"


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def truncate(folder):
    for path in files_in(folder):
        os.truncate(path, 0)


def overwrite(folder):
    for path in files_in(folder):
        with path.open("r+b") as file:
            file.write(b"\xff" * path.stat().st_size)


def copy_over(source, target):
    """In place, as `cp -r` does."""
    shutil.copytree(source, target, dirs_exist_ok=True)


def best(live):
    return live.engine.search(QUESTION, top=1)[0].text


@pytest.fixture
def old(build):
    return build(*OLD, name="old")


@pytest.fixture
def new(build):
    return build(*NEW, name="new")


@pytest.fixture
def live(old):
    return LiveEngine(old, None, None, reader=False)


@pytest.mark.parametrize(
    "array", [np.arange(6, dtype=np.int16).reshape(2, 3), np.zeros((0, 2)), np.array([True])]
)
def test_arrays_in_memory_are_aligned_and_outlive_their_files(tmp_path, array):
    arrays.save(tmp_path, a=array)
    with arrays.in_memory():
        found = arrays.load(tmp_path, "a")
    truncate(tmp_path)
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable and (found.ctypes.data % 64 == 0 or not found.size)


def test_arrays_are_otherwise_mapped_and_a_short_one_is_refused(tmp_path):
    arrays.save(tmp_path, whole=np.arange(9), short=np.arange(9))
    os.truncate(tmp_path / "short.npy", 140)
    with pytest.raises(OSError, match="expected 72 bytes"), arrays.in_memory():
        arrays.load(tmp_path, "short")
    assert isinstance(arrays.load(tmp_path, "whole").base, np.memmap)


def test_the_server_lives_through_any_harm_and_still_exports(old, tmp_path, request):
    intact = Engine(shutil.copytree(old, tmp_path / "intact"))
    intact.search(QUESTION)
    cache = request.getfixturevalue("own_cache")
    command = [sys.executable, "-m", "drfact", "serve", "--index", old, "--port=0", "--no-reader"]
    environment = os.environ | {"DRFACT_TOKEN": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")

            def texts(**options):
                body = {"question": QUESTION, **options}
                reply = httpx.post(f"{address}search", json=body, trust_env=False, timeout=None)
                return [hit["text"] for hit in reply.raise_for_status().json()["hits"]]

            before = texts()
            for harm in (overwrite, truncate, shutil.rmtree):
                harm(old)
                assert texts() == before
            graphs = len(files_in(cache / "stages"))
            more = {"hops": intact.model.config.hops + 1, "exclude": {"id": "f3"}}
            assert texts(**more) == [hit.text for hit in intact.search(QUESTION, **more)]
            assert len(files_in(cache / "stages")) > graphs
        finally:
            process.terminate()
    assert not [path for path in files_in(cache) if OLD[0].encode() in path.read_bytes()]


@pytest.mark.parametrize("manifest_first", [True, False])
def test_a_copied_index_is_taken_once_it_is_whole(live, old, new, manifest_first):
    parts = list(Stored.read(new, "index").files)
    order = [new / MANIFEST, *parts] if manifest_first else [*parts, new / MANIFEST]
    order.sort(key=lambda path: path.name == "texts.values.npy" and manifest_first)
    for source in order:
        target, content = old / source.relative_to(new), source.read_bytes()
        target.parent.mkdir(parents=True, exist_ok=True)
        for unfinished in (content[: len(content) // 2], bytes(len(content))):
            target.write_bytes(unfinished)
            live.refresh()
            assert best(live) == OLD[0]
        target.write_bytes(content)
    assert live.stale
    live.refresh()
    assert (best(live), live.stale) == (NEW[0], False)


def test_a_late_file_is_noticed_after_all_else_has_settled(live, old, new, monkeypatch, caplog):
    monkeypatch.setattr(module, "SETTLED_SECONDS", -1)
    copy_over(new, old)
    (late := Stored.read(old, "index").path("facts") / "hashes.npy").unlink()
    live.refresh()
    live.refresh()
    assert live.stale and caplog.text.count("Still answering") == 1
    shutil.copyfile(new / late.relative_to(old), late)
    live.refresh()
    assert (best(live), live.stale) == (NEW[0], False)


def test_the_same_index_is_not_opened_again(live, old, tmp_path):
    engine, same = live.engine, shutil.copytree(old, tmp_path / "same")
    truncate(old)
    live.refresh()
    assert live.stale
    copy_over(same, old)
    live.refresh()
    assert live.engine is engine and not live.stale


def test_a_file_that_changes_between_its_check_and_its_use(live, old, new, monkeypatch):
    def spoiling(path):
        if path.name == "texts.values.npy":
            path.write_bytes(path.read_bytes().replace(b"crabs", b"XXXXX"))
            os.utime(path, (0, 0))
        return read(path)

    read = arrays._read
    copy_over(new, old)
    monkeypatch.setattr(arrays, "_read", spoiling)
    live.refresh()
    assert (best(live), live.stale) == (OLD[0], True)


def test_the_earlier_version_is_freed(live, old):
    followers = weakref.ref(live.engine.index.followers.values)
    drfact.add_to_index([Fact("yeti", "Yetis eat lichen.")], old)
    live.refresh()
    live.refresh()
    assert len(live.engine.index.facts) == len(OLD) + 1 and followers() is None


def test_a_model_outlives_its_files(old, build, write, tmp_path):
    data = write("train.jsonl", jsonl([{"question": QUESTION, "answer": "urchins"}]))
    drfact.train_model(old, data, model := tmp_path / "model", **SMALL, hops=1, epochs=1)
    other = build(*NEW, name="other", encoder=make_encoder(tmp_path / "encoder", seed=1))
    with pytest.raises(DrFactError) as refusal:
        LiveEngine(other, model, None, reader=False)
    assert f"The model {model} was trained over" in str(refusal.value)
    live = LiveEngine(old, model, None, reader=False)
    before, same = live.engine.ask(QUESTION), shutil.copytree(model, tmp_path / "same")
    for harm in (overwrite, truncate, shutil.rmtree):
        harm(model)
        live.refresh()
        assert live.stale and live.engine.ask(QUESTION) == before
    assert live.engine.model.network().heads.weights
    copy_over(same, model)
    live.refresh()
    assert not live.stale


def test_untrained_names_no_folder(old, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    live = LiveEngine(old, Path("untrained"), None, reader=False)
    live.refresh()
    assert not live.stale


def test_copies_in_use_are_kept_or_made_again_and_others_go(own_cache, live):
    copy = live.engine.index.checkpoint.folder
    (unused := copy.with_name("unused")).mkdir()
    for folder in (copy, unused):
        os.utime(folder, (0, 0))
    live.refresh()
    Copies().of(copy, {})
    assert copy.exists() and not unused.exists()
    shutil.rmtree(copy)
    live.refresh()
    assert files_in(copy) and not live.stale


def test_copies_are_checked_and_do_without_a_cache(old, write, tmp_path, monkeypatch):
    stored, copies = Stored.read(old, "index"), Copies()
    folder = stored.path("encoder")
    files = {folder / "config.json": stored.files[folder / "config.json"]}
    monkeypatch.setenv("DRFACT_CACHE", str(write("no-folder", "")))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    copy = copies.of(folder, files)
    assert (copy / "config.json").read_bytes() == (folder / "config.json").read_bytes()
    copies.close()
    assert not copy.exists()
    overwrite(folder)
    with pytest.raises(DrFactError, match="changed as it was read"):
        copies.of(folder, files)
    copies.close()

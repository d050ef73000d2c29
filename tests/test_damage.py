"""Each stored file is cut short, altered and removed in turn."""

import json
import os
import pickle
import random
import shutil

import numpy as np
import pytest

import drfact
from drfact import DrFactError, Engine, got
from drfact.storage import integrity
from drfact.storage.stored import Stored
from tests.helpers import ROOT

QUESTION = "What do sea otters eat?"
OPENERS = {
    "index": lambda root: Engine(root / "index"),
    "default": lambda root: Engine(root / "index", root / "default"),
    "reasoner": lambda root: got.Reasoner(root / "reasoner"),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(integrity, "SETTLED_SECONDS", 0)  # So that files are remembered at once.
    return shutil.copytree(ROOT / "tests" / "formats" / "2", tmp_path / "root")


def flipped(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


@pytest.mark.parametrize("name", OPENERS)
def test_every_damaged_file_is_named(root, name):
    chance, paths = random.Random(0), list(Stored.read(root / name, None).files)
    for path in paths:
        OPENERS[name](root)
        whole, dates = path.read_bytes(), path.stat()
        places = (0, chance.randrange(len(whole)), len(whole) - 1)
        for wrong in (*(flipped(whole, at) for at in places), whole[:-1], b"", whole + b"\0", None):
            path.unlink() if wrong is None else path.write_bytes(wrong)
            if wrong and os.name == "posix":
                os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
            for check in (OPENERS[name], lambda root: drfact.verify(root / name)):
                with pytest.raises(DrFactError, match="is damaged") as raised:
                    check(root)
                assert str(path) in str(raised.value)
        path.write_bytes(whole)
    assert drfact.verify(root / name) == len(paths)


def test_an_altered_manifest_is_named_or_means_the_same(build):
    index, chance = build("Otters eat urchins."), random.Random(0)
    path, before = index / "manifest.json", Stored.read(index, "index")
    whole = path.read_bytes()
    settings = whole.index(b'"parts"')
    places = [*range(settings), *chance.sample(range(settings, len(whole)), 500 - settings)]
    for wrong in [flipped(whole, at, chance.randrange(8)) for at in places] + [b"[" * 10**5]:
        path.write_bytes(wrong)
        try:
            assert Stored.read(index, "index") == before
        except DrFactError as error:
            assert str(path) in str(error)


def test_verify_names_all_that_is_damaged_and_trusts_no_earlier_check(root, cli, monkeypatch):
    both = ("verify", "--index", root / "index", "--model", root / "default")
    status, out, _ = cli(*both)
    assert (status, out.count("files are whole")) == (0, 2)
    real, rotten = integrity.file_digest, ("facts.faiss", "spans.npy")
    monkeypatch.setattr(integrity, "file_digest", lambda p: "" if p.name in rotten else real(p))
    Engine(root / "index")  # The disk has not told of a change, so these are not read again.
    status, _, error = cli(*both)
    assert status == 2 and all(name in error for name in rotten)
    with pytest.raises(DrFactError, match="are damaged"):
        Engine(root / "index")
    assert cli("verify")[0] == 2


def test_a_damaged_export_is_made_again(build, request):
    index = build("Otters eat urchins.", "Urchins graze on kelp.")
    expected = Engine(index, reader=False).ask(QUESTION, hops=1)
    for path in request.getfixturevalue("own_cache").glob("stages/*.onnx"):
        path.write_bytes(bytes(path.stat().st_size))
    assert Engine(index, reader=False).ask(QUESTION, hops=1) == expected


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_opening_runs_no_code_though_the_checksums_agree(root):
    sprung, folder = root / "sprung", root / "default"
    manifest = json.loads((folder / "manifest.json").read_bytes())
    (path,) = folder.rglob("added_links.npy")
    np.save(path, np.array([Trap(sprung)], object))
    manifest["parts"]["weights"]["files"][path.name] = integrity.record_of(path)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="Python objects"):
        Engine(root / "index", folder)
    (folder / "own.py").write_text(f"import os; os.mkdir({str(sprung)!r})")
    manifest["settings"]["layers"] = str(folder / "own.py")
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DrFactError, match="Pass it as --layers"):
        Engine(root / "index", folder)
    assert not sprung.exists()
    pickle.loads(pickle.dumps(Trap(sprung)))
    assert sprung.exists()


def test_a_damaged_checkpoint_is_named_and_not_used(tmp_path, caplog):
    from drfact.backends.keras import keras
    from drfact.training.loop import _resume
    from drfact.training.tensorflow_optimiser import TensorFlowOptimiser

    optimiser = TensorFlowOptimiser([([keras.Variable(np.zeros(999, "f"))], 0.1)], 9, dict)
    np.savez(path := tmp_path / "a.npz", np.ones(999, "f"), progress="[4, {}]")
    whole = path.read_bytes()
    for wrong in (whole[:-9], flipped(whole, 2000)):
        path.write_bytes(wrong)
        assert _resume(path, optimiser) == (0, {}, [])
    assert caplog.text.count("a.npz is damaged") == 2 and not optimiser.weights[0].numpy().any()
    path.write_bytes(whole)
    assert _resume(path, optimiser)[0] == 4 and optimiser.weights[0].numpy().all()

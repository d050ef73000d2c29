import os
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import drfact
from drfact.cli import main
from drfact.index.index import Index
from drfact.storage.files import SCRATCH, cache_folder
from tests.got_helpers import make_dinov2, make_t5
from tests.helpers import DEMO, library_passages, make_encoder

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The tests' tensors are so small that optimising the machine code takes longer than it saves.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


SLOWEST = ("training", "server", "reader_training", "compiled", "faults", "got_training", "device")


def pytest_collection_modifyitems(items):
    """Start with the slowest files, so that the workers end together."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOWEST)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One for all of xdist's workers, so that each graph is exported once."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    os.environ["DRFACT_CACHE"] = str(root / "cache")


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """A cache with the graphs exported so far, for a test that harms or counts its files."""
    graphs, own = cache_folder("stages"), tmp_path / "cache"
    graphs.mkdir(parents=True, exist_ok=True)
    shutil.copytree(graphs, own / "stages", ignore=shutil.ignore_patterns(f"*{SCRATCH}", "*.lock"))
    monkeypatch.setenv("DRFACT_CACHE", str(own))
    return own


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)  # Keras draws the seeds of its initialisers from here.


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def indices(tmp_path_factory, encoder):
    """The demo corpus under a tiny random encoder, by preset."""
    root = tmp_path_factory.mktemp("indices")
    drfact.build_index(DEMO, root / "default", encoder=encoder)
    # The paper's rules need a corpus with more concepts in a fact and with real hubs.
    lines = DEMO.read_text(encoding="utf-8").splitlines()
    facts = [
        drfact.Fact(str(n), f"{lines[n]} {lines[(n * 7 + 3) % len(lines)]}")
        for n in range(len(lines))
    ]
    drfact.build_index(facts, root / "paper", encoder=encoder, preset="paper", miner="rules")
    return {preset: Index(root / preset) for preset in ("default", "paper")}


@pytest.fixture(scope="session")
def library(tmp_path_factory, encoder):
    """A corpus with titles, names, passages, hubs and repeated texts, under the tiny encoder."""
    out = tmp_path_factory.mktemp("library")
    drfact.build_index(library_passages(), out, encoder=encoder)
    return Index(out)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo corpus under the default encoder."""
    out = tmp_path_factory.mktemp("demo")
    drfact.build_index(DEMO, out)
    return out


@pytest.fixture
def build(tmp_path, encoder):
    def build(*texts, name="index", **options):
        facts = [drfact.Fact(f"f{number}", text) for number, text in enumerate(texts)]
        drfact.build_index(facts, tmp_path / name, **{"encoder": encoder} | options)
        return tmp_path / name

    return build


@pytest.fixture
def write(tmp_path):
    def write(name, content) -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def cli(capsys):
    def cli(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return cli


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    return make_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="session")
def dinov2(tmp_path_factory):
    return make_dinov2(tmp_path_factory.mktemp("dinov2"))

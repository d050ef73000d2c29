"""A build on a Ray cluster, whose nodes are processes on this machine's loopback address."""

import os
import signal
import socket
import threading
from contextlib import suppress

import pytest

import drfact
from drfact import DrFactError
from drfact.compute import workers
from drfact.index import links, vectors
from tests.faults import content
from tests.helpers import DEMO

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Which keeps every node on loopback.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
ray = pytest.importorskip("ray")

from ray.cluster_utils import Cluster  # noqa: E402

from drfact.index import cluster  # noqa: E402

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Ray has no such cluster on Windows.")


def start_cluster(patch):
    """The head has no core, so that the work is done away from the driver's node."""
    # The dashboard's process asks cloud metadata services where it runs, even with no usage stats.
    patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    nodes = Cluster()
    for cores in (0, 1, 1):
        nodes.add_node(num_cpus=cores, node_ip_address="127.0.0.1", object_store_memory=1 << 29)
    return nodes


@pytest.fixture(scope="module")
def nodes(cache):
    with pytest.MonkeyPatch.context() as patch:
        yield (nodes := start_cluster(patch))
        nodes.shutdown()


@pytest.fixture
def small_shards(monkeypatch):
    for module, name in ((workers, "SHARD"), (vectors, "SHARD"), (links, "_BLOCK")):
        monkeypatch.setattr(module, name, 16)


def test_shards_do_not_change_concepts_or_links(indices, encoder, small_shards, tmp_path):
    drfact.build_index(DEMO, tmp_path, encoder=encoder)
    ours, whole = (content(f)[1] for f in (tmp_path, indices["default"].stored.folder))
    assert all(ours[part] == whole[part] for part in ("mentions", "bm25", "links"))


def test_a_node_with_other_code_is_named(nodes, encoder, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "source_digest", lambda _: "older")
    given = ("--encoder", encoder, "--ray", nodes.address)
    status, _, error = cli("index", DEMO, "--out", tmp_path, *given)
    assert (status, "has another version of drfact" in error) == (2, True)


def test_the_same_index_though_a_worker_and_then_a_node_die(
    nodes, encoder, small_shards, tmp_path, monkeypatch
):
    options = {"encoder": encoder, "mention_vectors": True}
    drfact.build_index(DEMO, tmp_path / "here", **options)
    real, stages, struck = cluster.Cluster.map, [], []

    def workers_of(node):
        import psutil  # Ray brings its own.

        with suppress(psutil.Error):  # A process may end while it is looked at.
            children = psutil.Process(node.all_processes["raylet"][0].process.pid).children(True)
            return [child.pid for child in children if child.cmdline()[:1] == ["ray::_run"]]
        return []

    def kill_a_worker(stop):
        while not struck and not stop.wait(0.002):
            for pid in workers_of(next(iter(nodes.worker_nodes)))[:1]:
                os.kill(pid, signal.SIGKILL)
                struck.append("worker")

    def spied(self, work, *given, **more):
        stages.append(work.__name__)
        for number, result in enumerate(real(self, work, *given, **more)):
            if (stages[-1], number) == ("_encode_mentions", 1):
                nodes.remove_node(next(iter(nodes.worker_nodes)), allow_graceful=False)
                struck.append("node")
            yield result

    monkeypatch.setattr(cluster.Cluster, "map", spied)
    killer = threading.Thread(target=kill_a_worker, args=[stop := threading.Event()])
    killer.start()
    try:
        drfact.build_index(DEMO, tmp_path / "there", ray=nodes.address, **options)
    finally:
        stop.set()
    assert struck == ["worker", "node"]
    assert set(stages) == {"_phrases", "_link", "_block", "_encode", "_encode_mentions"}
    assert content(tmp_path / "there") == content(tmp_path / "here")
    assert not ray.is_initialized()


def test_it_never_starts_a_cluster_or_waits_for_one(encoder, tmp_path):
    with socket.socket() as closed:  # Bound but not listening, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for wrong, message in ((address, "Cannot join"), ("local", "HOST:PORT"), ("", "HOST:PORT")):
            with pytest.raises(DrFactError, match=message):
                drfact.build_index(DEMO, tmp_path / "out", encoder=encoder, ray=wrong)
    assert not (tmp_path / "out").exists()

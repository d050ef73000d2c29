"""Questions through Python, a cold command and HTTP, beside the peer."""

import http.client
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import faiss
import numpy as np
import peer
from measure import DRFACT, Setup, in_turns, peak_mb, run, seconds

from drfact import Engine
from drfact.compute.cores import spare_cores
from drfact.encoding.encoder import Encoder
from drfact.index.index import Index

HOPS = 3
BATCH = 1000
ROUNDS = 3


def _graph(index: Index, path: Path) -> faiss.Index:
    """The peer's index, over the same vectors in float32."""
    if path.exists():
        return faiss.read_index(str(path))
    graph = faiss.IndexHNSWFlat(index.vectors.shape[1], peer.LINKS, faiss.METRIC_INNER_PRODUCT)
    graph.add(index.vectors[:])
    faiss.write_index(graph, str(path))
    return graph


def _recall(found: np.ndarray, exact: np.ndarray) -> float:
    return float(np.mean([np.isin(e, f).mean() for f, e in zip(found, exact, strict=True)]))


def _match_recall(engine: Engine, graph: faiss.Index, queries: np.ndarray) -> dict:
    """Give the peer the quickest search that finds as many of the exact first ten as ours."""
    depth = engine.model.config.dense_facts
    _, exact = faiss.downcast_index(graph.storage).search(queries, depth)
    ours = engine.index.search(queries, depth)
    faiss.omp_set_num_threads(spare_cores())
    wanted = _recall(ours, exact[:, : peer.TOP])
    for graph.hnsw.efSearch in (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512):
        theirs = _recall(graph.search(queries, peer.TOP)[1], exact[:, : peer.TOP])
        if theirs >= min(wanted, 0.99):
            break
    searching = seconds(engine.index.search, queries, depth) / len(queries)
    return {
        "ours_at_10": wanted,
        "ours_at_depth": _recall(ours, exact),
        "depth": depth,
        "our_search_ms": 1000 * searching,
        "peer_at_10": theirs,
        "ef_search": graph.hnsw.efSearch,
    }


def _threaded(retriever: peer.Retriever, questions: list[str]) -> object:
    faiss.omp_set_num_threads(spare_cores())  # Our search sets its own thread's to 1.
    return retriever(questions)


def _served(index: Path, setup: Setup) -> dict:
    """One client's median, a batch, and the server's peak memory after all the questions."""
    command = [*DRFACT, "serve", "--index", index, "--model", setup.model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = http.client.HTTPConnection(urlsplit(server.stdout.readline()).netloc)

            def ask(question: object) -> None:
                body = json.dumps({"question": question, "hops": HOPS})
                connection.request("POST", "/ask", body, {"Content-Type": "application/json"})
                reply = connection.getresponse()
                assert reply.read() and reply.status == 200

            batches = [setup.questions[:BATCH], setup.questions[-BATCH:]] * 2
            batch = min(seconds(ask, questions) for questions in batches)
            single = [seconds(ask, question) for question in setup.questions[:300]]
            figures = {"median_ms": 1000 * np.median(single), "batch_s": batch}
            return figures | {"resident_mb": peak_mb(server.pid)}
        finally:
            server.terminate()


def _one_size(setup: Setup, size: int) -> dict:
    engine = Engine(setup.index(size), setup.model)
    checkpoint, texts = engine.model.checkpoint, list(engine.index.facts.texts)
    model, encoder = peer.load_encoder(checkpoint.folder), Encoder(checkpoint)
    stored, listed = (setup.work / f"{size}.{name}" for name in ("hnsw", "texts.json"))
    faiss.omp_set_num_threads(spare_cores())
    graph = _graph(engine.index, stored)

    def in_int8(questions: list[str]) -> np.ndarray:
        return encoder.vectors(encoder.tokenise(questions, "query"))

    questions = setup.questions[:BATCH]
    recall = _match_recall(engine, graph, in_int8(questions))
    systems = {
        "ours": partial(engine.ask, hops=HOPS),
        "ours_untrained": partial(Engine(engine.index, "untrained").ask, hops=HOPS),
        "peer": partial(_threaded, peer.Retriever(model.encode, graph, texts)),
        "peer_on_our_runtime": partial(_threaded, peer.Retriever(in_int8, graph, texts)),
    }
    for system in systems.values():  # Warmed on other questions than the timed ones.
        system(setup.questions[BATCH:])
        system(setup.questions[-1:])
    single = in_turns(systems, [[question] for question in questions], turn=50)
    batch = in_turns(systems, [questions] * ROUNDS)

    faiss.write_index(graph, str(stored))  # With its efSearch.
    listed.write_text(json.dumps(texts))
    ours = "ask", "--index", setup.index(size), "--model", setup.model, "--hops", HOPS
    script = sys.executable, peer.__file__, checkpoint.folder, stored, listed
    commands = {"ours": partial(run, *DRFACT, *ours), "peer": partial(run, *script)}
    cold = in_turns(commands, questions[:ROUNDS])
    return {
        "recall": recall,
        "median_ms": {name: 1000 * np.median(times) for name, times in single.items()},
        "p99_ms": {name: 1000 * np.quantile(times, 0.99) for name, times in single.items()},
        "batch_s": {name: np.median(times) for name, times in batch.items()},
        "cold_s": {name: np.median(times) for name, times in cold.items()},
        "http": _served(setup.index(size), setup),
    }


def answering(setup: Setup) -> dict:
    return {size: _one_size(setup, size) for size in setup.sizes}

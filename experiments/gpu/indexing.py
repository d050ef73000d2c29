"""Build an index with drfact's own stages, but on every core and with no FAISS part."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from stage import Stage
from tokenizers import Encoding

from drfact import Fact
from drfact.compute.cores import spare_cores
from drfact.compute.workers import Workers
from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.encoder import Encoder
from drfact.index import build
from drfact.index.facts import Facts
from drfact.index.links import LINK_RULES
from drfact.index.vectors import SHARD
from drfact.sources.ledger import Ledger
from drfact.storage.drafts import drafting

_forked: list[Callable[[Any], Any]] = []  # Forked workers inherit this, which saves pickling it.


class _BatchEncoder(Encoder):
    """Tokenises on all cores. The packed encoder has no prefix."""

    def tokenise(self, texts: Sequence[str], role: str) -> list[Encoding]:
        return self._tokenizer.encode_batch_fast(texts)


class _AllCores(Workers):
    """Links in processes, and keeps the device fed from several threads."""

    def __init__(self, stage: Stage, facts: int) -> None:
        self._stage, self._facts, self._encoding = stage, facts, False

    def map(
        self, work: Callable, shared: Any, shards: Iterable, *, threads: bool = False
    ) -> Iterator:
        if isinstance(shared, Encoder):
            if not self._encoding:
                self._start(shared)
            yield from self._stage.side_by_side(partial(work, shared), shards, 4)
        elif threads or self._encoding or self._stage.options.serial or self._facts < SHARD:
            yield from super().map(work, shared, shards, threads=threads)
        else:  # Forking is safe, since the device has not been opened yet.
            _forked[:] = [partial(work, shared)]
            with ProcessPoolExecutor(spare_cores(), multiprocessing.get_context("fork")) as pool:
                yield from pool.map(_in_fork, shards)

    def _start(self, encoder: Encoder) -> None:
        """Open the device and, for a large corpus, compile for every length at once."""
        self._encoding = True
        self._stage.load_keras()
        from drfact.encoding.on_gpu import _TOKENS

        encoder._on_gpu  # noqa: B018 (so that threads do not each load it)

        def compile_for(length: int) -> None:
            count = _TOKENS // length
            encoder.run([[0] * length] * count, np.zeros((count, 0), np.int32))

        if self._facts >= SHARD:
            with self._stage.timed("compiling the encoder"):
                list(self._stage.side_by_side(compile_for, (32, 64, 128, 256)))


def _in_fork(shard: object) -> object:
    return _forked[0](shard)


def build_without_faiss(stage: Stage, texts: list[str], out: Path) -> None:
    """Index `texts` as `drfact index --no-split --vocab` does, and time each part."""
    identity = stage.inputs.read("encoder")
    settings = {
        "preset": "default",
        "link_rules": asdict(LINK_RULES["default"]),
        "miner": "rules",
        "split": False,
        "fields": [],
        "encoder": identity["name"],
        # That of the weights before rounding, so that all of the shipped heads are used.
        "encoder_fingerprint": identity["fingerprint"],
    }
    checkpoint = Checkpoint(stage.inputs.encoder, identity["name"])
    recipe = build.Recipe(checkpoint, stage.inputs.read("concepts"), False, settings)
    with stage.timed("table of facts"):
        facts = Facts.of({"": [Fact(str(number), text) for number, text in enumerate(texts)]})
    with drafting(out, "index") as draft:
        untimed = draft.part

        def part(name: str, *arguments: Any) -> Path:
            with stage.timed(name):
                return untimed(name, *arguments)

        build.write_ledger(draft, Ledger())
        draft.part = part
        with patch.multiple(build, Encoder=_BatchEncoder, write_search=lambda *_: None):
            build.write_index(draft, facts, recipe, None, workers=_AllCores(stage, len(texts)))
    stage.record("facts", len(texts))


def index(stage: Stage) -> None:
    """Build the index that the other stages use."""
    with stage.timed("corpus"):
        texts = stage.inputs.facts(stage.options.facts)
    build_without_faiss(stage, texts, stage.index)

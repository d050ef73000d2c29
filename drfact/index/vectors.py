"""The parts that come from the encoder: D, and the vectors of concepts and of mentions."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding

from drfact.common.progress import log, progress
from drfact.compute.workers import HERE, Workers
from drfact.encoding.encoder import Encoder
from drfact.index.arrays import rows_of, save, write_header
from drfact.index.codes import Vectors, codes_of
from drfact.index.mentions import Mentions
from drfact.storage.files import sync, write_json

SHARD = 8192
SPAN_WEIGHT = 0.4


class Known(NamedTuple):
    """Vectors that need no encoding: text i has `vectors[rows[i]]`, unless that row is -1."""

    vectors: Vectors
    rows: np.ndarray

    @classmethod
    def by_hash(cls, vectors: Vectors, have: np.ndarray, want: np.ndarray) -> Known:
        if not len(have):
            return cls(vectors, np.full(len(want), -1))
        order = np.argsort(have)
        rows = order[np.searchsorted(have[order], want, side="right") - 1]
        return cls(vectors, np.where(have[rows] == want, rows, -1))


class Encoded(NamedTuple):
    """A shard's codes, how many texts were encoded for them, and how many of those were cut."""

    codes: np.ndarray
    texts: int
    cut: int

    @classmethod
    def of(cls, vectors: np.ndarray, encodings: Sequence[Encoding]) -> Encoded:
        return cls(codes_of(vectors), len(encodings), sum(bool(e.overflowing) for e in encodings))


def _encode(encoder: Encoder, texts: list[str]) -> Encoded:
    encodings = encoder.tokenise(texts, "document")
    return Encoded.of(encoder.vectors(encodings) if texts else np.zeros((0, 1)), encodings)


def write_vectors(
    folder: Path,
    text: Callable[[int], str],
    known: Known,
    encoder: Encoder,
    name: str,
    workers: Workers = HERE,
) -> None:
    """Write a vector for each of `known.rows`. `text` gives the text of those to encode."""

    def shards(firsts: range) -> Iterator[Encoded]:
        missing = (first + np.flatnonzero(known.rows[first:][:SHARD] < 0) for first in firsts)
        texts = (list(map(text, rows.tolist())) for rows in missing)
        for first, new in zip(firsts, workers.map(_encode, encoder, texts), strict=True):
            rows = known.rows[first : first + SHARD]
            codes = rows_of(known.vectors.codes, rows)
            codes[rows < 0] = new.codes
            yield new._replace(codes=codes)

    count = len(known.rows)
    cut = _write_shards(folder, name, count, (count, encoder.checkpoint.width), shards)
    if cut and name == "facts":
        log.warning(
            "%d of the facts ran past the encoder's %d tokens. Their words are all indexed, but "
            "their vectors cover only the start. Split them into sentences.",
            cut,
            encoder.checkpoint.max_tokens,
        )


def _write_shards(
    folder: Path,
    name: str,
    count: int,
    shape: tuple[int, int],
    shards: Callable[[range], Iterator[Encoded]],
) -> int:
    """Write `vectors.npy` for `count` texts, going on from where an earlier run stopped.

    `shards` takes the number of each shard's first text. Returns how many texts were cut.
    """
    path, ledger = folder / "vectors.npy", folder / "encoded.json"
    begun = ledger.exists() and path.exists()
    state = json.loads(ledger.read_bytes()) if begun else {"done": 0, "cut": 0}
    if not begun:
        ledger.unlink(missing_ok=True)
        with path.open("wb") as file:
            write_header(file, np.int8, shape)
            state["bytes"] = file.tell()
    with progress(None, f"encoding {name}", "texts", total=count, initial=state["done"]) as bar:
        firsts = range(state["done"], count, SHARD)
        for first, (codes, encoded, cut) in zip(firsts, shards(firsts), strict=True):
            with path.open("rb+") as file:
                file.seek(state["bytes"])
                file.write(codes.data)
                state["bytes"] = file.tell()
            state["done"] = min(first + SHARD, count)
            state["cut"] += cut
            if encoded > SHARD // 8:  # Less is quicker to redo than to record.
                sync(path)
                write_json(ledger, state)
            bar.update(state["done"] - first)
    ledger.unlink(missing_ok=True)
    return int(state["cut"])


def write_mention_vectors(
    folder: Path, texts: Sequence[str], mentions: Mentions, encoder: Encoder, workers: Workers
) -> None:
    """Write a vector for each entry of E: its fact's, plus the mean state of its own tokens.

    Those states alone say mostly which word it is, so a search would find the question's words.
    """

    def shard(first: int) -> tuple[Sequence[str], list[np.ndarray]]:
        own = texts[first : first + SHARD]
        return own, [mentions.characters(fact, text) for fact, text in enumerate(own, first)]

    def shards(firsts: range) -> Iterator[Encoded]:
        return workers.map(_encode_mentions, encoder, map(shard, firsts))

    shape = len(mentions.spans), encoder.checkpoint.width
    _write_shards(folder, "mentions", len(texts), shape, shards)


def _encode_mentions(encoder: Encoder, shard: tuple[Sequence[str], list[np.ndarray]]) -> Encoded:
    texts, characters = shard
    encodings, prefix = encoder.tokenise(texts, "document"), len(encoder.prompts["document"])

    def pooled(row: int, vector: np.ndarray, states: np.ndarray) -> np.ndarray:
        spans, (starts, ends) = characters[row] + prefix, np.array(encodings[row].offsets).T
        inside = (ends > spans[:, :1]) & (starts < spans[:, 1:])
        inside[~inside.any(axis=1)] = True  # A mention past the encoder's limit gets the whole.
        return np.asarray(vector + SPAN_WEIGHT * unit_rows(inside.astype(np.float32) @ states))

    found, lengths = {}, np.array([len(encoding) for encoding in encodings])
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        every = np.tile(np.arange(length, dtype=np.int32), (len(rows), 1))
        run = encoder.run([encodings[row].ids for row in rows], every)
        for row, *own in zip(rows.tolist(), run["vector"], run["states"], strict=True):
            found[row] = pooled(row, *own)
    return Encoded.of(np.concatenate([found[row] for row in range(len(texts))]), encodings)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def write_likeness(
    folder: Path, mentions: Mentions, facts: Path, concepts: Path, known: np.ndarray | None = None
) -> None:
    """For each entry of E, the cosine of the concept and the fact. `known` is NaN where unknown."""
    fact_vectors, concept_vectors = Vectors.load(facts), Vectors.load(concepts)
    rows, columns = mentions.concepts.row_ids, mentions.concepts.values
    likeness = np.full(len(rows), np.nan, np.float32) if known is None else known
    missing = np.flatnonzero(np.isnan(likeness))
    for first in range(0, len(missing), SHARD):
        block = missing[first : first + SHARD]
        pair = fact_vectors[rows[block]], concept_vectors[columns[block]]
        likeness[block] = np.einsum("nd,nd->n", *pair)
    save(folder, likeness=likeness)

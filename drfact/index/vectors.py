"""The parts that come from the encoder: D, and the vectors of concepts and of mentions."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Encoding

from drfact.encoding.encoder import Encoder
from drfact.files import sync, write_json
from drfact.index.arrays import load, save
from drfact.index.mentions import Mentions
from drfact.progress import log, progress

SHARD = 8192
SPAN_WEIGHT = 0.4


def write_vectors(folder: Path, texts: Sequence[str], encoder: Encoder, name: str) -> None:
    """Write a vector for each text."""
    cut = _write_shards(folder, texts, encoder, name, len(texts), lambda _, e: encoder.vectors(e))
    if cut and name == "facts":
        log.warning(
            "%d of the facts ran past the encoder's %d tokens. Their words are all indexed, but "
            "their vectors cover only the start. Split them into sentences.",
            cut,
            encoder.checkpoint.max_tokens,
        )


def _write_shards(
    folder: Path,
    texts: Sequence[str],
    encoder: Encoder,
    name: str,
    rows: int,
    encode: Callable[[int, list[Encoding]], np.ndarray],
) -> int:
    """Write float16 `vectors.npy`, going on from the last shard of an interrupted run.

    `encode` takes the number of a shard's first text, and its tokens. Returns how many were cut.
    """
    path, ledger = folder / "vectors.npy", folder / "encoded.json"
    state = json.loads(ledger.read_bytes()) if ledger.exists() else {"done": 0, "cut": 0}
    if not state["done"]:
        with path.open("wb") as file:
            shape = (rows, encoder.checkpoint.width)
            header = {"descr": "<f2", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            state["bytes"] = file.tell()
    with progress(
        None, f"encoding {name}", "texts", total=len(texts), initial=state["done"]
    ) as bar:
        for first in range(state["done"], len(texts), SHARD):
            encodings = encoder.tokenise(texts[first : first + SHARD], "document")
            with path.open("rb+") as file:
                file.seek(state["bytes"])
                file.write(encode(first, encodings).astype("<f2").tobytes())
                state["bytes"] = file.tell()
            sync(path)
            state["done"] += len(encodings)
            state["cut"] += sum(bool(encoding.overflowing) for encoding in encodings)
            write_json(ledger, state)
            bar.update(len(encodings))
    return int(state["cut"])


def write_mention_vectors(
    folder: Path, texts: Sequence[str], mentions: Mentions, encoder: Encoder
) -> None:
    """Write a vector for each entry of E: its fact's, plus the mean state of its own tokens.

    Those states alone say mostly which word it is, so a search would find the question's words.
    """
    splits, prefix = mentions.concepts.row_splits, len(encoder.prompts["document"])

    def pooled(fact: int, encoding: Encoding, vector: np.ndarray, states: np.ndarray) -> np.ndarray:
        spans = mentions.characters(fact, texts[fact]) + prefix
        starts, ends = np.array(encoding.offsets).T
        inside = (ends > spans[:, :1]) & (starts < spans[:, 1:])
        inside[~inside.any(axis=1)] = True  # A mention past the encoder's limit gets the whole.
        return unit_rows(vector + SPAN_WEIGHT * unit_rows(inside.astype(np.float32) @ states))

    def encode(first: int, encodings: list[Encoding]) -> np.ndarray:
        found, lengths = {}, np.array([len(encoding) for encoding in encodings])
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            every = np.tile(np.arange(length, dtype=np.int32), (len(rows), 1))
            run = encoder.run([encodings[row].ids for row in rows], every)
            for row, *own in zip(rows.tolist(), run["vector"], run["states"], strict=True):
                found[row] = pooled(first + row, encodings[row], *own)
        return np.concatenate([found[row] for row in range(len(encodings))])

    _write_shards(folder, texts, encoder, "mentions", int(splits[-1]), encode)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def write_likeness(folder: Path, mentions: Mentions, facts: Path, concepts: Path) -> None:
    """For each entry of E, the cosine between the concept and the fact."""
    fact_vectors, concept_vectors = load(facts, "vectors"), load(concepts, "vectors")
    rows, columns = mentions.concepts.row_ids, mentions.concepts.values
    likeness = np.empty(len(rows), np.float32)
    for first in range(0, len(rows), SHARD):
        block = slice(first, first + SHARD)
        pair = fact_vectors[rows[block]], concept_vectors[columns[block]]
        likeness[block] = np.einsum("nd,nd->n", *pair, dtype=np.float32)
    save(folder, likeness=likeness)

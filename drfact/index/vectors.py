"""The parts that come from the encoder: D, and the concepts' vectors."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drfact.encoding.encoder import Encoder
from drfact.files import sync, write_json
from drfact.index.arrays import load, save
from drfact.index.mentions import Mentions
from drfact.progress import log, progress

SHARD = 8192


def write_vectors(folder: Path, texts: Sequence[str], encoder: Encoder, name: str) -> None:
    """Write float16 `vectors.npy`, going on from the last shard of an interrupted run."""
    path, ledger = folder / "vectors.npy", folder / "encoded.json"
    state = json.loads(ledger.read_bytes()) if ledger.exists() else {"done": 0, "cut": 0}
    if not state["done"]:
        with path.open("wb") as file:
            shape = (len(texts), encoder.checkpoint.width)
            header = {"descr": "<f2", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            state["bytes"] = file.tell()
    with progress(None, f"encoding {name}", name, total=len(texts), initial=state["done"]) as bar:
        for first in range(state["done"], len(texts), SHARD):
            encodings = encoder.tokenise(texts[first : first + SHARD], "document")
            with path.open("rb+") as file:
                file.seek(state["bytes"])
                file.write(encoder.vectors(encodings).astype("<f2").tobytes())
                state["bytes"] = file.tell()
            sync(path)
            state["done"] += len(encodings)
            state["cut"] += sum(bool(encoding.overflowing) for encoding in encodings)
            write_json(ledger, state)
            bar.update(len(encodings))
    if state["cut"] and name == "facts":
        log.warning(
            "%d of the facts ran past the encoder's %d tokens. Their words are all indexed, but "
            "their vectors cover only the start. Split them into sentences.",
            state["cut"],
            encoder.checkpoint.max_tokens,
        )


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

"""Encode and write an index's vectors: those of its facts (D), its concepts and its mentions."""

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

SHARD = 8192  # How many texts are encoded and written at a time.
SPAN_WEIGHT = 0.4  # The weight of a mention's own tokens in its vector. Its fact's vector has 1.


class Known(NamedTuple):
    """Vectors that already exist, so that their texts need not be encoded again.

    Attributes:
        vectors: the existing vectors.
        rows: (texts,), each text's row in `vectors`, or -1 if it has to be encoded.
    """

    vectors: Vectors
    rows: np.ndarray

    @classmethod
    def by_hash(cls, vectors: Vectors, have: np.ndarray, want: np.ndarray) -> Known:
        """Match texts to existing vectors by the hashes of the texts.

        Args:
            vectors: the existing vectors.
            have: the hash of the text behind each of those vectors.
            want: the hash of each text that needs a vector.
        """
        if not len(have):
            return cls(vectors, np.full(len(want), -1))
        order = np.argsort(have)
        rows = order[np.searchsorted(have[order], want, side="right") - 1]
        return cls(vectors, np.where(have[rows] == want, rows, -1))


class Encoded(NamedTuple):
    """The result of encoding one shard of texts.

    Attributes:
        codes: int8 (vectors, width), the shard's vectors as they are stored.
        texts: how many texts were encoded for them.
        cut: how many of those were cut short at the encoder's limit.
    """

    codes: np.ndarray
    texts: int
    cut: int

    @classmethod
    def of(cls, vectors: np.ndarray, encodings: Sequence[Encoding]) -> Encoded:
        """Convert float vectors to codes, and count the tokenised texts that they came from."""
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
    """Write a vector for each text to `vectors.npy`, encoding only those that are not known.

    Args:
        folder: the folder to write to. An interrupted run there goes on where it stopped.
        text: returns the text with a given number. It is called only for texts to be encoded.
        known: the existing vectors, with one of its `rows` for each text.
        encoder: encodes the other texts.
        name: what the texts are, for the progress bar. For "facts", cut texts give a warning.
        workers: where the work runs, on the local machine or on a cluster.
    """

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

    `shards` is called with the number of each shard's first text, and yields those shards encoded.

    Returns:
        How many texts were cut short at the encoder's limit.
    """
    path, state_file = folder / "vectors.npy", folder / "encoded.json"
    begun = state_file.exists() and path.exists()
    state = json.loads(state_file.read_bytes()) if begun else {"done": 0, "cut": 0}
    if not begun:
        state_file.unlink(missing_ok=True)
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
            if encoded > SHARD // 8:  # Fewer texts are quicker to encode again than to record.
                sync(path)
                write_json(state_file, state)
            bar.update(state["done"] - first)
    state_file.unlink(missing_ok=True)
    return int(state["cut"])


def write_mention_vectors(
    folder: Path, texts: Sequence[str], mentions: Mentions, encoder: Encoder, workers: Workers
) -> None:
    """Write a vector for each entry of E, that is, for each concept in each fact.

    It is the fact's vector plus `SPAN_WEIGHT` times the mean state of the mention's own tokens,
    taken at unit length. Those states alone mostly say which word it is, so a search over them
    would find only the question's own words.

    Args:
        folder: the folder to write `vectors.npy` to.
        texts: the indexed text of every fact.
        mentions: E for those facts.
        encoder: encodes the facts.
        workers: where the work runs, on the local machine or on a cluster.
    """

    def shard(first: int) -> tuple[Sequence[str], list[np.ndarray]]:
        shard_texts = texts[first : first + SHARD]
        return shard_texts, [
            mentions.characters(fact, text) for fact, text in enumerate(shard_texts, first)
        ]

    def shards(firsts: range) -> Iterator[Encoded]:
        return workers.map(_encode_mentions, encoder, map(shard, firsts))

    shape = len(mentions.spans), encoder.checkpoint.width
    _write_shards(folder, "mentions", len(texts), shape, shards)


def _encode_mentions(encoder: Encoder, shard: tuple[Sequence[str], list[np.ndarray]]) -> Encoded:
    """Encode the mentions of one shard, given its texts and the mentions' character bounds."""
    texts, characters = shard
    encodings, prefix_length = encoder.tokenise(texts, "document"), len(encoder.prompts["document"])

    def pooled(row: int, vector: np.ndarray, states: np.ndarray) -> np.ndarray:
        spans, (starts, ends) = characters[row] + prefix_length, np.array(encodings[row].offsets).T
        inside = (ends > spans[:, :1]) & (starts < spans[:, 1:])
        inside[~inside.any(axis=1)] = True  # A mention past the encoder's limit gets all tokens.
        return np.asarray(vector + SPAN_WEIGHT * unit_rows(inside.astype(np.float32) @ states))

    found, lengths = {}, np.array([len(encoding) for encoding in encodings])
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        all_tokens = np.tile(np.arange(length, dtype=np.int32), (len(rows), 1))
        run = encoder.run([encodings[row].ids for row in rows], all_tokens)
        for row, *outputs in zip(rows.tolist(), run["vector"], run["states"], strict=True):
            found[row] = pooled(row, *outputs)
    return Encoded.of(np.concatenate([found[row] for row in range(len(texts))]), encodings)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to a length of 1."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def write_likeness(
    folder: Path, mentions: Mentions, facts: Path, concepts: Path, known: np.ndarray | None = None
) -> None:
    """Write, for each entry of E, the cosine between the concept's vector and the fact's.

    Args:
        folder: the folder to write `likeness.npy` to.
        mentions: E.
        facts: the folder with the vectors of the facts.
        concepts: the folder with the vectors of the concepts.
        known: float32 (entries,), the cosines that are already known, with NaN for the others. It
            is filled in place.
    """
    fact_vectors, concept_vectors = Vectors.load(facts), Vectors.load(concepts)
    rows, columns = mentions.concepts.row_ids, mentions.concepts.values
    likeness = np.full(len(rows), np.nan, np.float32) if known is None else known
    missing = np.flatnonzero(np.isnan(likeness))
    for first in range(0, len(missing), SHARD):
        block = missing[first : first + SHARD]
        pair = fact_vectors[rows[block]], concept_vectors[columns[block]]
        likeness[block] = np.einsum("nd,nd->n", *pair)
    save(folder, likeness=likeness)

"""Text to vectors, on the exported int8 encoder."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import Encoding, Tokenizer

from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.runtime import Arrays, ExportedStage, in_parallel

_BATCH_TOKENS = 384


class Encoder:
    """A checkpoint's tokeniser and exported transformer.

    Args:
        fingerprint: the checkpoint's, if known, which saves reading its weights.
    """

    def __init__(self, checkpoint: Checkpoint, fingerprint: str | None = None) -> None:
        self.checkpoint = checkpoint
        self.prompts = checkpoint.prompts
        self._tokenizer = Tokenizer.from_str(
            (checkpoint.folder / "tokenizer.json").read_text(encoding="utf-8")
        )
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(checkpoint.max_tokens)
        self._stage = ExportedStage(fingerprint or checkpoint.fingerprint, self._export)

    def _export(self, example: Arrays) -> Any:
        from drfact.encoding.export import export, quantise
        from drfact.encoding.transformer import Transformer

        transformer = Transformer(self.checkpoint)
        return quantise(export(transformer, transformer.weights, example))

    def tokenise(self, texts: Sequence[str], role: str) -> list[Encoding]:
        """Tokens after the prefix for `role`, "query" or "document", cut at the encoder's limit."""
        return [self._tokenizer.encode(self.prompts[role] + text) for text in texts]

    def run(self, tokens: Sequence[Sequence[int]], picks: np.ndarray) -> Arrays:
        """The encode stage. Texts of equal length share a batch, so there is no padding."""
        by_length = defaultdict(list)
        for row, ids in enumerate(tokens):
            by_length[len(ids)].append(row)
        batches = [
            rows[start : start + size]
            for length, rows in by_length.items()
            for size in [max(1, _BATCH_TOKENS // length)]
            for start in range(0, len(rows), size)
        ]

        def encode(rows: list[int]) -> Arrays:
            ids = np.array([tokens[row] for row in rows], np.int32)
            return self._stage(tokens=ids, attend=np.ones(ids.shape, np.float32), picks=picks[rows])

        results = in_parallel(encode, batches)
        order = np.argsort(np.concatenate(batches))
        return {key: np.concatenate([r[key] for r in results])[order] for key in results[0]}

    def vectors(self, encodings: Sequence[Encoding]) -> np.ndarray:
        """float32 (texts, width), of unit length."""
        no_picks = np.zeros((len(encodings), 0), np.int32)
        return self.run([encoding.ids for encoding in encodings], no_picks)["vector"]


def pad(tokens: Sequence[Sequence[int]], limit: int) -> Arrays:
    """Pad to one of a few lengths, since XLA compiles once for each."""
    longest = max(map(len, tokens))
    length = min(next((n for n in (16, 24, 32, 48, 64, 96, 128) if n >= longest), limit), limit)
    ids = np.zeros((len(tokens), length), np.int32)
    attend = np.zeros(ids.shape, np.float32)
    for row, text in enumerate(tokens):
        ids[row, : len(text)], attend[row, : len(text)] = text, 1
    return {"tokens": ids, "attend": attend}

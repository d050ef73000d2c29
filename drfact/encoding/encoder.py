"""Text to vectors, on the exported int8 encoder or, for many texts, on a GPU."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from tokenizers import Encoding

from drfact.backends.device import wants_gpu
from drfact.backends.onnx_runtime import Arrays, ExportedStage
from drfact.compute.cores import in_parallel
from drfact.encoding.checkpoint import Checkpoint
from drfact.encoding.tokens import PrefixedEncoding, Tokens, pad, skipped_tokens

_BATCH_TOKENS = 320


class Encoder:
    """A checkpoint's tokeniser and exported transformer.

    Args:
        fingerprint: the checkpoint's, if known, which saves reading its weights.
    """

    def __init__(self, checkpoint: Checkpoint, fingerprint: str | None = None) -> None:
        self.checkpoint = checkpoint
        self.prompts = checkpoint.prompts
        self._tokenizer = checkpoint.tokenizer()
        self._skips_prefix = checkpoint.settings.skips_prefix
        self._key = key = fingerprint or checkpoint.fingerprint
        self._stage = ExportedStage(key, self._export)
        self._pair_stage = ExportedStage(f"{key} pairs", self._export)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy for another machine brings its files."""
        return _unpacked, (self.checkpoint.packed(), self._key)

    def _export(self, example: Arrays) -> Any:
        from drfact.backends.onnx_export import export, quantise
        from drfact.encoding.transformer import Transformer

        transformer = Transformer(self.checkpoint)
        return quantise(export(transformer, transformer.weights, example))

    @cached_property
    def _on_gpu(self) -> Any:
        from drfact.encoding.on_gpu import CompiledTransformer
        from drfact.encoding.transformer import Transformer

        transformer = Transformer(self.checkpoint)
        transformer.use_mixed_precision(True)
        return CompiledTransformer(transformer)

    def tokenise(self, texts: Sequence[str], role: str) -> list[Encoding]:
        """Tokens after the prefix for `role`, "query" or "document", cut at the encoder's limit."""
        prefix = self.prompts[role]
        encodings = [self._tokenizer.encode(prefix + text) for text in texts]
        if not (prefix and self._skips_prefix):
            return encodings
        alone = self._tokenizer.encode(prefix)
        skipped = len(alone) - alone.special_tokens_mask[-1]
        return [cast(Encoding, PrefixedEncoding(encoding, skipped)) for encoding in encodings]

    def tokenise_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[Encoding]:
        """Tokens of two texts that are read together. The longer is cut first."""
        return [self._tokenizer.encode(*pair) for pair in pairs]

    def run(self, tokens: Tokens, picks: np.ndarray, segments: Tokens | None = None) -> Arrays:
        """Encode texts. On the CPU those of equal length share a batch, so there is no padding.

        Args:
            tokens: each text's ids.
            picks: int32 (texts, some), the tokens whose states are wanted.
            segments: for pairs of texts, 1 at each token of the second.

        Returns:
            `vector` (texts, width), of unit length, and `states` (texts, some, width).
        """

        def inputs_of(rows: Sequence[int]) -> Arrays:
            inputs = pad([tokens[r] for r in rows], segments and [segments[r] for r in rows])
            if self._skips_prefix:
                inputs["skipped"] = skipped_tokens([tokens[r] for r in rows])
            return inputs | {"picks": picks[rows]}

        if wants_gpu(len(tokens)):
            found = _in_order(*zip(*self._on_gpu(inputs_of(range(len(tokens)))), strict=True))
            return found | {"states": found["states"][:, : picks.shape[1]]}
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
            return (self._pair_stage if segments else self._stage)(**inputs_of(rows))

        if len(batches) == 1:
            return encode(batches[0])
        return _in_order(batches, in_parallel(encode, batches))

    def vectors(self, encodings: Sequence[Encoding]) -> np.ndarray:
        """float32 (texts, width), of unit length."""
        no_picks = np.zeros((len(encodings), 0), np.int32)
        return self.run([encoding.ids for encoding in encodings], no_picks)["vector"]


def _in_order(batches: Sequence[Any], results: Sequence[Arrays]) -> Arrays:
    """Join the results of batches, each a list of rows, in the order of the rows."""
    order = np.argsort(np.concatenate(batches))
    return {key: np.concatenate([r[key] for r in results])[order] for key in results[0]}


def _unpacked(files: dict[str, bytes], fingerprint: str) -> Encoder:
    return Encoder(Checkpoint.unpacked(files, fingerprint), fingerprint)

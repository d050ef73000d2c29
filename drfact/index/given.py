"""Take the fact vectors, D, from a file that the user supplies instead of from the encoder."""

from pathlib import Path

import numpy as np

from drfact.common.progress import log
from drfact.encoding.encoder import Encoder
from drfact.errors import DrFactError
from drfact.index.arrays import save
from drfact.index.codes import codes_of
from drfact.index.facts import Facts
from drfact.index.vectors import SHARD, unit_rows
from drfact.storage.files import file_digest

_SAMPLE = 64  # How many facts are encoded, to compare the given vectors with the encoder's.
_ALIKE = 0.95  # From this mean cosine on, the given vectors count as the encoder's own.


class GivenVectors:
    """The user's own fact vectors, checked against the facts and the encoder.

    Args:
        path: an .npy file of floats with shape (facts, the encoder's width).
        facts: the facts that its rows stand for, in the same order.
        encoder: the index's encoder, which encodes a sample of the facts for comparison.

    Attributes:
        digest: identifies the content of the file.
        foreign: whether the vectors differ from those that the encoder makes of the same facts.

    Raises:
        DrFactError: the file has the wrong shape or type, or a row is all zeros or not finite.
    """

    def __init__(self, path: Path, facts: Facts, encoder: Encoder) -> None:
        try:
            self._array = array = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise DrFactError(
                f"{path}: expected one array of numbers ({error}). Write it with numpy.save."
            ) from None
        shape = (len(facts), encoder.checkpoint.width)
        if array.shape != shape or array.dtype.kind != "f":
            raise DrFactError(
                f"{path}: expected floats of shape {shape}, found {array.dtype} of shape "
                f"{array.shape}. Give a row for each fact, in the corpus's order and without "
                "blanks or repeats; --no-split keeps a record one fact. The width is the encoder's."
            )
        for first in range(0, len(array), SHARD):
            norms = np.linalg.norm(array[first : first + SHARD].astype(np.float32), axis=1)
            if len(bad := np.flatnonzero(~np.isfinite(norms) | (norms == 0))):
                raise DrFactError(
                    f"{path}: expected finite numbers that are not all zero in row "
                    f"{first + bad[0]}, counted from 0. Encode that fact again."
                )
        self.digest = file_digest(path)[:16]
        rows = np.linspace(0, len(facts) - 1, min(_SAMPLE, len(facts))).astype(int)
        encoded = encoder.vectors(
            encoder.tokenise([facts.indexed(row) for row in rows], "document")
        )
        cosine = (encoded * unit_rows(array[rows].astype(np.float32))).sum(axis=1).mean()
        self.foreign = bool(cosine < _ALIKE)
        if self.foreign:
            log.warning(
                "%s has a mean cosine of %.2f with the encoder's own vectors. Unless it comes from "
                "another fact encoder, check the order of its rows.",
                *(path, cosine),
            )

    def write(self, folder: Path) -> None:
        """Write the vectors to `folder` as int8 codes."""
        save(folder, vectors=codes_of(self._array))

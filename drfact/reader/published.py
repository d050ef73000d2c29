"""Locate the published checkpoint that the reader's adapter is applied to.

The checkpoint is downloaded, and never shipped with the package.
"""

import os
from pathlib import Path

from drfact.encoding.checkpoint import WEIGHTS, Checkpoint, from_hub
from drfact.errors import DrFactError, ReaderMissingError
from drfact.storage.integrity import damaged

NAME = "deepset/tinyroberta-squad2"
REVISION = "12b287c9df677e28b07f0a023850dba68c997dbf"
VARIABLE = "DRFACT_READER"

# Each file's size and SHA-256. An adapter fits only the very weights that it was trained on.
_FILES = {
    "config.json": (835, "7ce4cd7a367750fda5a31ac623632463a07f853fc65b1079c27ff4e8bb52ad67"),
    "tokenizer.json": (1355881, "33465117406b9007673e8ba283f7f1383d9b5094df947481af60eec94ed7d7bd"),
    WEIGHTS: (326133904, "39955cbf5f636762a2ef642b718c8c6e172d153c94a13de40b37efd00822cd80"),
}
_ADVICE = (
    f"Download {', '.join(_FILES)} from https://huggingface.co/{NAME}/tree/{REVISION} to a folder, "
    f"and set {VARIABLE} to that folder. Or rank concepts without the reader: --no-reader, or "
    "reader=False."
)


def published_checkpoint() -> Checkpoint:
    """Find the reader's checkpoint, and check that its files are the expected ones.

    It comes from the folder that the environment variable `DRFACT_READER` names, or else from the
    Hugging Face Hub or its cache.

    Raises:
        ReaderMissingError: the files cannot be obtained, or are not the expected ones.
    """
    try:
        folder = Path(
            os.environ.get(VARIABLE) or from_hub(NAME, "", list(_FILES), revision=REVISION)
        )
    except DrFactError as error:
        raise ReaderMissingError(
            f"The reader, {NAME}, is not on this machine, and the Hugging Face Hub did not supply "
            f"it ({type(error.__cause__).__name__}). {_ADVICE}"
        ) from error
    files = {folder / name: {"bytes": size, "sha256": sha} for name, (size, sha) in _FILES.items()}
    if wrong := damaged(files, folder):
        raise ReaderMissingError(
            f"{wrong[0]} is missing, or is not the reader's own file. {_ADVICE}"
        )
    return Checkpoint(folder, NAME)

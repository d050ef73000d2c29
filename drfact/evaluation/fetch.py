"""Download GenericsKB-Best and OpenCSR's questions from their publishers."""

import gzip
import hashlib
import os
import urllib.request
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from drfact.common.progress import log, progress
from drfact.errors import DrFactError, choose
from drfact.storage.files import cache_folder, replacing


@dataclass(frozen=True)
class Download:
    """A published file to download.

    Attributes:
        path: where to keep it, relative to the data folder.
        sha256: the checksum of its content, after decompression if it is a .gz file.
    """

    path: str
    url: str
    sha256: str


_HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
_OPENCSR = (
    "https://raw.githubusercontent.com/yuchenlin/OpenCSR/"
    "fd2175bf82fa29888710209cc0266207f885c1a5/drfact_data"
)
_QUESTIONS = {
    "ARC/linked_dev": "9d5116d344b120e21f3770c62b1a6c7efd4b0fdcd3be0fbc2f42900501843113",
    "OBQA/linked_dev": "c409a89cc36f258701e1e6df7773b8197513cee50945e328bc079b4ae8681f1f",
    "OBQA/linked_train": "a1f14cecc75218237ab45effa7e0be24d639a6fcaece32e4c942a5188af5a0d2",
    "QASC/linked_dev": "f419bbd72177508e6481739a01d933a79a0676e529a2ded4701a1d93d691c006",
    "QASC/linked_train": "d93a87992c8370bad515fc2c8c0d077bdc235330ba414209edbf669fe6f7a267",
}
DOWNLOADS = {
    "genericskb": [
        Download(
            "GenericsKB-Best.tsv.gz",
            # The last revision with AI2's own file. Later ones hold Parquet.
            f"{_HUB}/datasets/allenai/generics_kb/resolve/"
            "32a04d2f4369c26541fe5875af5a5d6fe1c221aa/data/GenericsKB-Best.tsv.gz",
            "0668b23c8b1579b6a76fcf48e04f3c9ea039ca9048a26848151d689deabb75e2",
        )
    ],
    "opencsr": [
        Download(
            "opencsr/gkb_best.vocab.txt",
            f"{_OPENCSR}/knowledge_corpus/gkb_best.vocab.txt",
            "d3043448a2029a6bce595a69c4e39dd45d1f40f047501bd6a2c840c289cafe24",
        ),
        *(
            Download(f"opencsr/{name}.jsonl", f"{_OPENCSR}/datasets/{name}.jsonl", sha256)
            for name, sha256 in _QUESTIONS.items()
        ),
    ],
}


def fetch(names: Sequence[str] = (), out: Path | None = None) -> Path:
    """Download public data sets, skipping the files that are already there and sound.

    Args:
        names: any of "genericskb" and "opencsr". The default is both.
        out: the folder to download into. The default is `data` in the cache.

    Returns:
        The folder that holds the files.

    Raises:
        DrFactError: if a name is unknown, a download fails, or a file has the wrong checksum.
    """
    folder = out or cache_folder("data")
    wanted = [DOWNLOADS[choose("a data set", name, DOWNLOADS)] for name in names or DOWNLOADS]
    for download in (download for downloads in wanted for download in downloads):
        path = folder / download.path
        if not path.exists():
            _download_to(download, path)
        elif _checksum(path, download) != download.sha256:
            raise DrFactError(f"{path} is not the published file. Move it away and fetch again.")
    return folder


def _checksum(path: Path, download: Download) -> str:
    try:
        with gzip.open(path) if download.path.endswith(".gz") else path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except EOFError, zlib.error, gzip.BadGzipFile:
        return "none, as it is not a whole gzip file"


def _download_to(download: Download, path: Path) -> None:
    """Download one file, and keep it only if its checksum is right."""
    log.info("Downloading %s", download.url)
    by_hand = f"Try again, or download it yourself and pass it in place of {path}."
    with replacing(path) as scratch:
        try:
            with (
                urllib.request.urlopen(download.url, timeout=30) as response,
                scratch.open("wb") as file,
                progress(None, path.name, "B", total=response.length, unit_scale=True) as bar,
            ):
                while block := response.read(1 << 20):
                    bar.update(file.write(block))
        except (OSError, HTTPException) as error:
            raise DrFactError(f"Could not download {download.url} ({error}). {by_hand}") from None
        if (found := _checksum(scratch, download)) != download.sha256:
            raise DrFactError(
                f"{download.url}: expected the SHA-256 {download.sha256}, found {found}. {by_hand}"
            )

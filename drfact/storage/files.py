"""Helpers for digests, atomic writes and the cache folder."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

SCRATCH = ".drfact-scratch"


def digest(*values: object) -> str:
    """Return a stable digest of JSON-like values, as 16 hexadecimal digits."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def source_digest(package: Path) -> str:
    """Return a digest of the Python files directly in a package's folder.

    It goes into cache keys, so that cached results are made again when the code changes.
    """
    return digest([file_digest(path) for path in sorted(package.glob("*.py"))])


def sync(path: Path) -> None:
    """Flush a file to the disk, or a folder's entries if the system supports that."""
    if not path.is_dir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network disks cannot flush a folder.
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write a file atomically, by yielding a scratch path to write in its place.

    If the block succeeds, the scratch file replaces `path`. Otherwise it is deleted and `path` is
    left as it was. Missing parent folders are created.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{SCRATCH}")
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    """Write `value` to a JSON file atomically. NaN and infinity are refused."""
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, allow_nan=False), encoding="utf-8")


def as_utf8(name: str | Path) -> str:
    """Decode a path or command-line argument as UTF-8, whatever the locale.

    In an ASCII locale Python escapes the bytes that it cannot decode, and this restores their
    characters. Bytes that are not valid UTF-8 stay escaped.
    """
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def cache_folder(name: str) -> Path:
    """Return the path of a cache subfolder, for files that can be made or downloaded again.

    The cache is `DRFACT_CACHE` if that is set, and otherwise the user's cache folder. The subfolder
    is not created.
    """
    return Path(os.environ.get("DRFACT_CACHE") or platformdirs.user_cache_dir("drfact")) / name

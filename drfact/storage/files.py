"""Digests, atomic writes and the cache folder."""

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
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def source_digest(package: Path) -> str:
    """Changes when the code of one of our packages does."""
    return digest([file_digest(path) for path in sorted(package.glob("*.py"))])


def sync(path: Path) -> None:
    """Flush a file to the disk, or a folder's entries where the system can."""
    if not path.is_dir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        return
    with suppress(OSError):  # Windows and some network disks cannot.
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{SCRATCH}")
    try:
        yield scratch
        sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(value, allow_nan=False), encoding="utf-8")


def as_utf8(name: str | Path) -> str:
    """A path or argument whose bytes Python had to escape, as it does in an ASCII locale."""
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def cache_folder(name: str) -> Path:
    """A folder for things that can be made or downloaded again."""
    return Path(os.environ.get("DRFACT_CACHE") or platformdirs.user_cache_dir("drfact")) / name

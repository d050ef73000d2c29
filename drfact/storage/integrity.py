"""Record the checksums of stored files, and find the files that no longer match them."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from drfact.compute.cores import in_parallel
from drfact.storage.files import cache_folder, digest, file_digest, replacing, sync

# A file's times are trusted only once they are this old. A newer file could be written again
# within one tick of the file system's clock, and its times would not change.
SETTLED_SECONDS = 2.0


def record_of(path: Path) -> dict[str, Any]:
    """Return a file's size and checksum, as `{"bytes": ..., "sha256": ...}`."""
    return {"bytes": path.stat().st_size, "sha256": file_digest(path)}


def listing(folder: Path) -> dict[str, Any]:
    """Flush a folder's files to the disk, and return the `record_of` each by its relative path."""
    files = {}
    for path in [*sorted(folder.rglob("*")), folder]:
        sync(path)
        if path.is_file():
            files[path.relative_to(folder).as_posix()] = record_of(path)
    return files


def damaged(
    files: Mapping[Path, Mapping[str, Any]], owner: Path | None = None, *, thorough: bool = False
) -> list[Path]:
    """Return the files that are missing, or whose size or checksum is not as recorded.

    Args:
        files: the expected `bytes` and `sha256` of each path.
        owner: the path that the files belong to. If it is given, the cache remembers under that
            name which files were sound. They are then read again only when their inode,
            modification time or change time differs.
        thorough: read every file, even those that the cache remembers as sound.
    """
    receipt = owner and cache_folder("checked") / digest(str(owner.resolve()))
    known_marks, sound_marks, settled_before = set[str](), set[str](), time.time() - SETTLED_SECONDS
    with suppress(OSError):
        known_marks = set(receipt.read_text("ascii", "ignore").split()) if receipt else known_marks

    def is_sound(path: Path) -> bool:
        if not path.is_file() or (status := path.stat()).st_size != files[path]["bytes"]:
            return False
        wanted = files[path]["sha256"]
        mark = digest(wanted, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        if (thorough or mark not in known_marks) and file_digest(path) != wanted:
            return False
        if max(status.st_mtime, status.st_ctime) < settled_before:
            sound_marks.add(mark)
        return True

    found = [
        path for path, good in zip(files, in_parallel(is_sound, files), strict=True) if not good
    ]
    if receipt and sound_marks != known_marks:
        with suppress(OSError), replacing(receipt) as scratch:  # The cache may be read-only.
            scratch.write_text("\n".join(sound_marks), "ascii")
    return found

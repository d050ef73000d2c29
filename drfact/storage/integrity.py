"""Find stored files that are not as they were written."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from drfact.compute.cores import in_parallel
from drfact.storage.files import cache_folder, digest, file_digest, replacing, sync

# A file that was written more recently could be written again within one tick of its clock.
SETTLED_SECONDS = 2.0


def record_of(path: Path) -> dict[str, Any]:
    return {"bytes": path.stat().st_size, "sha256": file_digest(path)}


def listing(folder: Path) -> dict[str, Any]:
    """Flush a folder's files to the disk, and give the size and checksum of each by its name."""
    files = {}
    for path in [*sorted(folder.rglob("*")), folder]:
        sync(path)
        if path.is_file():
            files[path.relative_to(folder).as_posix()] = record_of(path)
    return files


def damaged(
    files: Mapping[Path, Mapping[str, Any]], owner: Path | None = None, *, thorough: bool = False
) -> list[Path]:
    """Those of `files` that lack their size and checksum.

    With an `owner`, the cache remembers the sound ones under that name. They are read again only
    when their inode or one of its dates has changed, or if the check is `thorough`.
    """
    receipt = owner and cache_folder("checked") / digest(str(owner.resolve()))
    known, sound, settled = set[str](), set[str](), time.time() - SETTLED_SECONDS
    with suppress(OSError):
        known = set(receipt.read_text("ascii", "ignore").split()) if receipt else known

    def is_sound(path: Path) -> bool:
        if not path.is_file() or (status := path.stat()).st_size != files[path]["bytes"]:
            return False
        wanted = files[path]["sha256"]
        mark = digest(wanted, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        if (thorough or mark not in known) and file_digest(path) != wanted:
            return False
        if max(status.st_mtime, status.st_ctime) < settled:
            sound.add(mark)
        return True

    found = [
        path for path, good in zip(files, in_parallel(is_sound, files), strict=True) if not good
    ]
    if receipt and sound != known:
        with suppress(OSError), replacing(receipt) as scratch:  # The cache may be read-only.
            scratch.write_text("\n".join(sound), "ascii")
    return found

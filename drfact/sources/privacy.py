"""Who may read an index: nobody who may not read all of its sources."""

import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def closed_to(sources: Iterable[Path], index: Path) -> int:
    """The permission bits that the index must not have, of its group's and of the others'."""
    group, closed = index.stat().st_gid, 0
    files = {path.resolve() for path in sources}
    # The folders that hold the index too guard it just as well.
    folders = {p for own in {file.parent for file in files} for p in (own, *own.parents)}
    folders -= {index.resolve(), *index.resolve().parents}
    for paths, needed in ((files, stat.S_IROTH), (folders, stat.S_IXOTH)):
        for path in paths:
            with suppress(OSError):
                status = path.stat()
                open_to_all = status.st_mode & needed
                open_to_group = (
                    status.st_mode >> 3 & needed if status.st_gid == group else open_to_all
                )
                closed |= stat.S_IRWXO * (not open_to_all) | stat.S_IRWXG * (not open_to_group)
    return closed

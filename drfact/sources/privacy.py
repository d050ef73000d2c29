"""Work out an index's permissions, so that only those who may read all its sources can read it."""

import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def forbidden_permissions(sources: Iterable[Path], index: Path) -> int:
    """Return the permission bits that an index must not have.

    The group, or others, lose all access if they cannot read one of the sources, or cannot enter a
    folder on the way to one.

    Args:
        sources: The files whose text the index holds.
        index: The index's folder, which must exist.

    Returns:
        `stat.S_IRWXG`, `stat.S_IRWXO`, both together, or 0.
    """
    group, closed = index.stat().st_gid, 0
    files = {path.resolve() for path in sources}
    # A folder that also holds the index protects it as well as the sources, so it is not checked.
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

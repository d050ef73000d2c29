"""Write the next version of a stored folder, such as an index or a model.

A stored folder consists of parts. Each part is a subfolder named after a digest of everything that
went into it, so a rerun recognises finished parts and skips them. Readers see no change until the
manifest, which lists the parts in use, is replaced.
"""

import errno
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.storage.files import SCRATCH, digest, sync, write_json
from drfact.storage.integrity import damaged, listing
from drfact.storage.stored import FORMAT, LOCK, MANIFEST, Stored, parts_folder

_RECORD, _REQUEST = "part.json", "request"
_PART_NAME = re.compile(r"\w+-[0-9a-f]{16}(\.partial|\.copy)?")


def _files_if_whole(part: Path) -> dict[str, Any] | None:
    """Return the sizes and checksums of a part's files, or None if it is missing or damaged."""
    try:
        files = json.loads((part / _RECORD).read_bytes())["files"]
        return None if damaged({part / name: file for name, file in files.items()}) else files
    except OSError, ValueError, LookupError, TypeError:
        return None


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


class Draft:
    """The next version of a stored folder, while it is being written.

    Get one from `drafting`, add each part with `part` or `keep`, and then call `publish`.
    """

    def __init__(self, folder: Path, kind: str, donors: Sequence[Path]) -> None:
        self.folder, self.kind = folder, kind
        self._root = parts_folder(folder, kind)
        self._donors = [parts_folder(donor, kind) for donor in donors]
        self._parts: dict[str, Any] = {}
        self._cleared_bits = 0

    def remove_permissions(self, bits: int) -> None:
        """Remove permissions from the folder and its contents, now and again when it is published.

        Symbolic links, files that are hard-linked into another index, and paths that belong to
        another user are left as they are.

        Args:
            bits: the permission bits to clear, such as 0o007 to shut out other users.
        """
        self._cleared_bits |= bits
        if bits & self._root.stat().st_mode:
            log.info("Not everyone may read the sources, so not everyone may read %s.", self.folder)
        for path in (self.folder, *self.folder.rglob("*")) if bits else ():
            with suppress(PermissionError):  # Only a path's owner may change its mode.
                status = path.lstat()
                shared = path.is_file() and status.st_nlink > 1  # Hard-linked into another index.
                if status.st_mode & bits and not shared and not path.is_symlink():
                    path.chmod(status.st_mode & ~bits)

    def part(self, name: str, inputs: object, build: Callable[[Path], object]) -> Path:
        """Add a part to the draft, building it only if no finished copy exists.

        Args:
            name: the part's name in the manifest, such as "links".
            inputs: JSON-like values that determine the part's content.
            build: writes the part's files into the folder that it is given. After an interruption
                it finds that folder as it left it, and may go on from there.

        Returns:
            The finished part's folder.
        """
        target = self._root / f"{name}-{digest(FORMAT, inputs)}"
        if files := _files_if_whole(target):
            log.info("%s: already built", name)
        else:
            partial = target.with_suffix(".partial")
            if donor := next((d for d in self._donors if _files_if_whole(d / target.name)), None):
                log.info("%s: taken from %s", name, donor.parent)
                partial = target.with_suffix(".copy")
                shutil.rmtree(partial, ignore_errors=True)
                shutil.copytree(donor / target.name, partial, copy_function=_link_or_copy)
                files = json.loads((partial / _RECORD).read_bytes())["files"]
            else:
                partial.mkdir(exist_ok=True)
                (partial / _RECORD).unlink(missing_ok=True)
                build(partial)
                write_json(partial / _RECORD, {"files": (files := listing(partial))})
            shutil.rmtree(target, ignore_errors=True)
            partial.rename(target)
        self._parts[name] = {"folder": target.name, "files": files}
        return target

    def files(self, name: str) -> dict[str, Any]:
        """Return the size and checksum of each file in a part of this draft, by file name."""
        return dict(self._parts[name]["files"])

    def keep(self, stored: Stored, name: str) -> None:
        """Carry over a part of this folder's published version, if that version has the part."""
        if name in stored.parts:
            self._parts[name] = stored.parts[name]

    def begin(self, request: object) -> None:
        """Record that a request has started, so that a rerun can recognise it with `has_begun`.

        This is for requests whose outcome cannot be seen in the folder. After a removal, for
        example, an id that was removed looks the same as one that never existed.
        """
        write_json(self._root / _REQUEST, digest(request))

    def has_begun(self, request: object) -> bool:
        """Return whether `request` is the last one that was passed to `begin` for this folder."""
        path = self._root / _REQUEST
        return path.exists() and digest(request).encode() in path.read_bytes()

    def publish(self, settings: dict[str, Any]) -> None:
        """Switch to the new version with one rename, then delete the parts that it does not use.

        Args:
            settings: JSON-like values to store in the manifest.
        """
        parts, path = dict(sorted(self._parts.items())), self.folder / MANIFEST
        manifest = Stored(self.folder, self.kind, settings, parts, FORMAT).manifest
        # An unchanged folder keeps its date, so that make does not redo what depends on it.
        if not path.exists() or path.read_bytes() != json.dumps(manifest).encode():
            sync(self._root)
            write_json(path, manifest)
            sync(self.folder)
        self.drop_all_but(parts)
        self.remove_permissions(self._cleared_bits)

    def drop_all_but(self, parts: Mapping[str, Any]) -> None:
        """Delete every part, finished or not, except those in the given manifest entries."""
        used = {part["folder"] for part in parts.values()}
        for path in self._root.iterdir():
            if _PART_NAME.fullmatch(path.name) and path.name not in used:
                shutil.rmtree(path, ignore_errors=True)


def check_writable(folder: Path, kind: str) -> None:
    """Check that a stored folder can be written here without mixing with other files.

    The folder may be missing or empty, or hold an earlier or unfinished version of the same kind.

    Raises:
        DrFactError: if it holds anything else.
    """
    with suppress(DrFactError):
        Stored.read(folder, kind)
        return
    root = parts_folder(folder, kind)
    inside, beside = ([p for p in f.glob("*") if p.name[0] != "."] for f in (root, folder))
    if any(_PART_NAME.fullmatch(path.name) for path in inside):
        return
    # A writer that stopped before its first part has made only the lock and these folders.
    begun = root.is_dir() and all(path.name == LOCK for path in inside)
    allowed = (root.name, "checkpoints", "logs") if begun else ()
    if folder.is_file() or any(path.name not in allowed for path in beside):
        raise DrFactError(
            f"{folder} exists and is not a drfact {kind}. Choose a new or empty folder."
        )


@contextmanager
def drafting(folder: Path, kind: str, donors: Sequence[Path] = ()) -> Iterator[Draft]:
    """Lock a stored folder against other writers, and yield a draft of its next version.

    Args:
        folder: the folder to write. It is created if necessary.
        kind: "index", "model", "encoder" or "reasoner".
        donors: other folders of this kind, whose finished parts may be reused.

    Raises:
        DrFactError: if the folder holds something else, or another process is writing it.
        OSError: if the disk is full, with a message that says how to resume.
    """
    import filelock

    check_writable(folder, kind)
    try:
        (root := parts_folder(folder, kind)).mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / LOCK, timeout=0):
            for scratch in list(folder.rglob(f".*{SCRATCH}")):  # Left by a writer that was killed.
                scratch.unlink()
            yield Draft(folder, kind, donors)
    except filelock.Timeout:
        raise DrFactError(f"Another process is writing {folder}. Wait for it to end.") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"{os.strerror(error.errno)}, so {folder} keeps the version that it had. Make room, "
            "and the same command will go on from where it stopped.",
        ) from error

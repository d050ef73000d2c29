"""Write the next version of a stored folder.

A part is a folder named after a digest of everything that went into it. So a rerun finds finished
parts and skips them, and nothing that others can see changes until the manifest is replaced.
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
_PART = re.compile(r"\w+-[0-9a-f]{16}(\.partial|\.copy)?")


def _files_if_whole(part: Path) -> dict[str, Any] | None:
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
    """The next version of a folder. Get one from `drafting`."""

    def __init__(self, folder: Path, kind: str, donors: Sequence[Path]) -> None:
        self.folder, self.kind = folder, kind
        self._root = parts_folder(folder, kind)
        self._donors = [parts_folder(donor, kind) for donor in donors]
        self._parts: dict[str, Any] = {}
        self._closed = 0

    def close_to(self, bits: int) -> None:
        """Take these permission bits from the folder and from all that is or will be in it."""
        self._closed |= bits
        if bits & self._root.stat().st_mode:
            log.info("Not everyone may read the sources, so not everyone may read %s.", self.folder)
        for path in (self.folder, *self.folder.rglob("*")) if bits else ():
            with suppress(PermissionError):  # A folder of someone else's holds only our own.
                status = path.lstat()
                shared = path.is_file() and status.st_nlink > 1  # With another index.
                if status.st_mode & bits and not shared and not path.is_symlink():
                    path.chmod(status.st_mode & ~bits)

    def part(self, name: str, inputs: object, build: Callable[[Path], object]) -> Path:
        """Return the part for these inputs, calling `build(folder)` if none exists yet.

        An interrupted `build` finds its folder as it left it, and may go on from there.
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
        """The sizes and checksums of a part that has been drafted."""
        return dict(self._parts[name]["files"])

    def keep(self, stored: Stored, name: str) -> None:
        """Carry over a part of this folder's published version, if it has that part."""
        if name in stored.parts:
            self._parts[name] = stored.parts[name]

    def begin(self, request: object) -> None:
        """Note a request that cannot tell from the folder whether it has been carried out."""
        write_json(self._root / _REQUEST, digest(request))

    def has_begun(self, request: object) -> bool:
        path = self._root / _REQUEST
        return path.exists() and digest(request).encode() in path.read_bytes()

    def publish(self, settings: dict[str, Any]) -> None:
        """Switch to the new version with one rename, then drop the parts that it does not use."""
        parts, path = dict(sorted(self._parts.items())), self.folder / MANIFEST
        manifest = Stored(self.folder, self.kind, settings, parts, FORMAT).manifest
        # An unchanged folder keeps its date, so that make does not redo what depends on it.
        if not path.exists() or path.read_bytes() != json.dumps(manifest).encode():
            sync(self._root)
            write_json(path, manifest)
            sync(self.folder)
        self.drop_all_but(parts)
        self.close_to(self._closed)

    def drop_all_but(self, parts: Mapping[str, Any]) -> None:
        used = {part["folder"] for part in parts.values()}
        for path in self._root.iterdir():
            if _PART.fullmatch(path.name) and path.name not in used:
                shutil.rmtree(path, ignore_errors=True)


def check_writable(folder: Path, kind: str) -> None:
    """Refuse a folder that holds anything but an earlier version of the same kind."""
    with suppress(DrFactError):
        Stored.read(folder, kind)
        return
    root = parts_folder(folder, kind)
    inside, beside = ([p for p in f.glob("*") if p.name[0] != "."] for f in (root, folder))
    if any(_PART.fullmatch(path.name) for path in inside):
        return
    # Before its first part, a writer has made only these.
    begun = root.is_dir() and all(path.name == LOCK for path in inside)
    own = (root.name, "checkpoints", "logs") if begun else ()
    if folder.is_file() or any(path.name not in own for path in beside):
        raise DrFactError(
            f"{folder} exists and is not a drfact {kind}. Choose a new or empty folder."
        )


@contextmanager
def drafting(folder: Path, kind: str, donors: Sequence[Path] = ()) -> Iterator[Draft]:
    """Be the one writer of a folder. Finished parts are also looked for in `donors`."""
    import filelock

    check_writable(folder, kind)
    try:
        (root := parts_folder(folder, kind)).mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / LOCK, timeout=0):
            for scratch in list(folder.rglob(f".*{SCRATCH}")):  # Of a writer that was killed.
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

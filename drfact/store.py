"""The folder format of all that is stored: a manifest that names immutable parts.

A part is a folder named after a digest of everything that went into it. So a rerun finds finished
parts and skips them, and nothing that a reader can see changes until the manifest is replaced.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.files import digest, file_digest, sync, write_json
from drfact.progress import log

FORMAT = 2
MANIFEST = "manifest.json"
_RECORD = "part.json"
_MAKERS = {"index": "index", "model": "train", "encoder": "pretrain", "reasoner": "got train"}


@dataclass(frozen=True)
class Stored:
    """A published folder."""

    folder: Path
    kind: str
    settings: dict[str, Any]
    parts: dict[str, Any]
    version: int

    @classmethod
    def open(cls, folder: str | Path, kind: str) -> "Stored":
        path = Path(folder) / MANIFEST
        command = f"`drfact {_MAKERS[kind]}`"
        if not path.is_file():
            raise DrFactError(f"{folder} holds no finished {kind}. Make one with {command}.")
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] > FORMAT:
                raise DrFactError(
                    f"{path} has format {manifest['format']}, and this drfact reads up to "
                    f"{FORMAT}. Upgrade drfact."
                )
            if manifest["kind"] != kind:
                raise DrFactError(
                    f"{folder}: expected the {kind} made by {command}, "
                    f"found a drfact {manifest['kind']}."
                )
            stored = cls(
                Path(folder), kind, *(manifest[key] for key in ("settings", "parts", "format"))
            )
            for name, part in stored.parts.items():
                if damaged := _damaged(stored.path(name), part):
                    raise DrFactError(
                        f"{damaged} is missing or has the wrong size. "
                        f"Copy the {kind} again, or rerun {command}."
                    )
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise DrFactError(f"{path} is not a drfact manifest ({error!r}).") from None
        return stored

    def is_whole(self, *parts: str) -> bool:
        """Whether these parts' files have their checksums."""
        return not any(_damaged(self.path(p), self.parts[p], checksums=True) for p in parts)

    def path(self, part: str) -> Path:
        return _parts_folder(self.folder, self.kind) / self.parts[part]["folder"]


def stamp(folder: str | Path) -> tuple[int, int] | None:
    """Changes whenever a new version of the folder is published."""
    try:
        status = (Path(folder) / MANIFEST).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _parts_folder(folder: Path, kind: str) -> Path:
    return folder / f"{kind}-parts"


def is_stored(folder: Path) -> bool:
    """Whether drfact has begun to write this folder."""
    return any(os.path.isdir(_parts_folder(folder, kind)) for kind in _MAKERS)  # noqa: PTH112


def _damaged(folder: Path, part: dict[str, Any], *, checksums: bool = False) -> Path | None:
    for name, file in part["files"].items():
        path = folder / name
        if not path.is_file() or path.stat().st_size != file["bytes"]:
            return path
        if checksums and file_digest(path) != file["sha256"]:
            return path
    return None


def _whole(folder: Path) -> bool:
    try:
        return not _damaged(folder, json.loads((folder / _RECORD).read_bytes()), checksums=True)
    except (OSError, ValueError):
        return False


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


class Draft:
    """The next version of a folder. Get one from `drafting`."""

    def __init__(self, folder: Path, kind: str, donors: Sequence[Path]) -> None:
        self.folder, self.kind = folder, kind
        self._root = _parts_folder(folder, kind)
        self._donors = [_parts_folder(donor, kind) for donor in donors]
        self._parts: dict[str, Any] = {}

    def part(self, name: str, inputs: object, build: Callable[[Path], object]) -> Path:
        """Return the part for these inputs, calling `build(folder)` if none exists yet.

        An interrupted `build` finds its folder as it left it, and may go on from there.
        """
        target = self._root / f"{name}-{digest(FORMAT, inputs)}"
        if _whole(target):
            log.info("%s: already built", name)
        else:
            partial = target.with_suffix(".partial")
            if donor := next((d for d in self._donors if _whole(d / target.name)), None):
                log.info("%s: taken from %s", name, donor.parent)
                partial = target.with_suffix(".copy")
                shutil.rmtree(partial, ignore_errors=True)
                shutil.copytree(donor / target.name, partial, copy_function=_link_or_copy)
            else:
                partial.mkdir(exist_ok=True)
                (partial / _RECORD).unlink(missing_ok=True)
                build(partial)
                write_json(partial / _RECORD, {"folder": target.name, "files": _listing(partial)})
            shutil.rmtree(target, ignore_errors=True)
            partial.rename(target)
        self._parts[name] = json.loads((target / _RECORD).read_bytes())
        return target

    def files(self, name: str) -> dict[str, Any]:
        """The sizes and checksums of a part that has been drafted."""
        return dict(self._parts[name]["files"])

    def keep(self, stored: Stored, name: str) -> None:
        """Carry over a part of this folder's published version, if it has that part."""
        if name in stored.parts:
            self._parts[name] = stored.parts[name]

    def publish(self, settings: dict[str, Any]) -> None:
        """Switch to the new version with one rename, then drop the parts that it does not use."""
        parts = dict(sorted(self._parts.items()))
        manifest = {"format": FORMAT, "kind": self.kind, "settings": settings, "parts": parts}
        path = self.folder / MANIFEST
        # An unchanged folder keeps its date, so that make does not redo what depends on it.
        if not path.exists() or path.read_bytes() != json.dumps(manifest).encode():
            write_json(path, manifest)
        used = {part["folder"] for part in self._parts.values()}
        for path in self._root.iterdir():
            if path.is_dir() and path.name not in used:
                shutil.rmtree(path, ignore_errors=True)


def _listing(folder: Path) -> dict[str, Any]:
    files = {}
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            sync(path)
            name = path.relative_to(folder).as_posix()
            files[name] = {"bytes": path.stat().st_size, "sha256": file_digest(path)}
    return files


def check_writable(folder: Path, kind: str) -> None:
    """Refuse a folder that holds anything but an earlier version of the same kind."""
    occupied = folder.is_file() or any(not p.name.startswith(".") for p in folder.glob("*"))
    if occupied and not _parts_folder(folder, kind).is_dir():
        raise DrFactError(
            f"{folder} exists and is not a drfact {kind}. Choose a new or empty folder."
        )


@contextmanager
def drafting(folder: Path, kind: str, donors: Sequence[Path] = ()) -> Iterator[Draft]:
    """Be the one writer of a folder. Finished parts are also looked for in `donors`."""
    import filelock

    check_writable(folder, kind)
    _parts_folder(folder, kind).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(_parts_folder(folder, kind) / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise DrFactError(f"Another process is writing {folder}. Wait for it to end.") from None
    with lock:
        yield Draft(folder, kind, donors)

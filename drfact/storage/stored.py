"""The folder format of all that is stored: a manifest that names immutable parts."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.storage.files import digest
from drfact.storage.integrity import damaged

FORMAT = 3
MANIFEST, LOCK = "manifest.json", "lock"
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
    def read(cls, folder: str | Path, kind: str | None) -> Stored:
        """The manifest alone, of a folder of this kind or of any."""
        path, thing = Path(folder) / MANIFEST, kind or "index or model"
        command = f"`drfact {_MAKERS[kind or 'index']}`"
        if not path.is_file():
            raise DrFactError(
                f"{folder} holds no finished {thing}: it has no {MANIFEST}. "
                f"Make one with {command}."
            )
        try:
            manifest = json.loads(path.read_bytes())
            if manifest["format"] > FORMAT:
                raise DrFactError(
                    f"{path} has format {manifest['format']}, and this drfact reads up to "
                    f"{FORMAT}. Upgrade drfact."
                )
            keys = ("kind", "settings", "parts", "format")
            stored = cls(Path(folder), *(manifest[key] for key in keys))
            if manifest.get("digest", own := stored.manifest["digest"]) != own:
                raise ValueError("it differs from its digest")
            if stored.kind not in _MAKERS or not stored.files:
                raise ValueError("it names nothing that drfact makes")
        except DrFactError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise DrFactError(
                f"{path} is damaged, or is not a drfact manifest ({error!r}). "
                f"Copy the {thing} again, or make it anew."
            ) from None
        if kind not in (stored.kind, None):
            raise DrFactError(
                f"{folder}: expected the {kind} made by {command}, found a drfact {stored.kind}."
            )
        return stored

    @classmethod
    def open(cls, folder: str | Path, kind: str | None, *, thorough: bool = False) -> Stored:
        """Check the files too. `thorough` reads even those that are unchanged since a check."""

        def checked() -> Stored:
            stored = cls.read(folder, kind)
            if found := damaged(stored.files, stored.folder, thorough=thorough):
                raise DrFactError(
                    f"{', '.join(map(str, found))} {'are' if found[1:] else 'is'} damaged: "
                    f"missing, cut short or altered. Copy the {stored.kind} again, or rerun "
                    f"`drfact {_MAKERS[stored.kind]}`."
                )
            return stored

        return of_one_version(folder, checked)

    @property
    def manifest(self) -> dict[str, Any]:
        own = {"format": self.version, "kind": self.kind}
        content = own | {"settings": self.settings, "parts": self.parts}
        return content | {"digest": digest(content)}

    @property
    def files(self) -> dict[Path, dict[str, Any]]:
        return {
            self.path(name) / file: {key: record[key] for key in ("bytes", "sha256")}
            for name, part in self.parts.items()
            for file, record in part["files"].items()
        }

    def path(self, part: str) -> Path:
        return parts_folder(self.folder, self.kind) / self.parts[part]["folder"]


def verify(folder: str | Path) -> int:
    """Read every file of an index, model, encoder or reasoner, and return how many there are.

    Raises:
        DrFactError: it names each file that lacks its checksum.
    """
    return len(Stored.open(folder, None, thorough=True).files)


def stamp(folder: str | Path) -> tuple[int, int] | None:
    """Changes whenever a new version of the folder is published."""
    try:
        status = (Path(folder) / MANIFEST).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def of_one_version[Result](folder: str | Path, read: Callable[[], Result]) -> Result:
    """Call `read` again if it failed because a writer replaced the folder's version meanwhile."""
    while True:
        before = stamp(folder)
        try:
            return read()
        except DrFactError, OSError:
            if stamp(folder) == before:
                raise


def parts_folder(folder: Path, kind: str) -> Path:
    return folder / f"{kind}-parts"


def is_stored(folder: Path) -> bool:
    """Whether drfact has begun to write this folder."""
    parts = filter(Path.is_dir, (parts_folder(folder, kind) for kind in _MAKERS))
    return any((own / LOCK).exists() or any(own.glob("*/part.json")) for own in parts)

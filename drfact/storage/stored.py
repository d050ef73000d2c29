"""Open stored folders: indices, models, encoders and reasoners.

All share one format, a manifest that lists parts. A part is a subfolder that never changes once it
is written. See docs/storage.md.
"""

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
# The command that makes each kind of folder.
_COMMANDS = {"index": "index", "model": "train", "encoder": "pretrain", "reasoner": "got train"}


@dataclass(frozen=True)
class Stored:
    """The published version of a stored folder, as its manifest describes it.

    Attributes:
        kind: "index", "model", "encoder" or "reasoner".
        settings: the values that its writer passed to `Draft.publish`.
        parts: for each part's name, its `folder` and the sizes and checksums of its `files`.
        version: the number of the format that it was written in.
    """

    folder: Path
    kind: str
    settings: dict[str, Any]
    parts: dict[str, Any]
    version: int

    @classmethod
    def read(cls, folder: str | Path, kind: str | None) -> Stored:
        """Read a folder's manifest, without checking the files that it lists.

        Args:
            folder: the stored folder.
            kind: the kind that it must be, or None to accept any.

        Raises:
            DrFactError: if the manifest is missing, damaged, of a newer format or of another kind.
        """
        path, thing = Path(folder) / MANIFEST, kind or "index or model"
        command = f"`drfact {_COMMANDS[kind or 'index']}`"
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
            if manifest.get("digest", expected := stored.manifest["digest"]) != expected:
                raise ValueError("it differs from its digest")
            if stored.kind not in _COMMANDS or not stored.files:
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
        """Read a folder's manifest, and check its files against their checksums.

        Args:
            folder: the stored folder.
            kind: the kind that it must be, or None to accept any.
            thorough: also read the files that have not changed since they were last checked.

        Raises:
            DrFactError: if `read` refuses the manifest, or a file is missing or altered.
        """

        def checked() -> Stored:
            stored = cls.read(folder, kind)
            if found := damaged(stored.files, stored.folder, thorough=thorough):
                raise DrFactError(
                    f"{', '.join(map(str, found))} {'are' if found[1:] else 'is'} damaged: "
                    f"missing, cut short or altered. Copy the {stored.kind} again, or rerun "
                    f"`drfact {_COMMANDS[stored.kind]}`."
                )
            return stored

        return retry_if_republished(folder, checked)

    @property
    def manifest(self) -> dict[str, Any]:
        """The content of manifest.json, including its own digest."""
        header = {"format": self.version, "kind": self.kind}
        content = header | {"settings": self.settings, "parts": self.parts}
        return content | {"digest": digest(content)}

    @property
    def files(self) -> dict[Path, dict[str, Any]]:
        """The recorded `bytes` and `sha256` of every file of every part, by path."""
        return {
            self.path(name) / file: {key: record[key] for key in ("bytes", "sha256")}
            for name, part in self.parts.items()
            for file, record in part["files"].items()
        }

    def path(self, part: str) -> Path:
        """Return the folder of the part with this name."""
        return parts_folder(self.folder, self.kind) / self.parts[part]["folder"]


def verify(folder: str | Path) -> int:
    """Check every file of an index, model, encoder or reasoner against its checksum.

    Returns:
        The number of files.

    Raises:
        DrFactError: if any files are missing or altered. The message names each of them.
    """
    return len(Stored.open(folder, None, thorough=True).files)


def stamp(folder: str | Path) -> tuple[int, int] | None:
    """Return a value that changes whenever a new version of the folder is published.

    It is the manifest's inode and modification time, or None if there is no manifest.
    """
    try:
        status = (Path(folder) / MANIFEST).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def retry_if_republished[Result](folder: str | Path, read: Callable[[], Result]) -> Result:
    """Return `read()`, retrying if it fails while a new version of the folder is published.

    Publishing deletes the old version's parts, which `read` may be in the middle of opening.
    """
    while True:
        before = stamp(folder)
        try:
            return read()
        except DrFactError, OSError:
            if stamp(folder) == before:
                raise


def parts_folder(folder: Path, kind: str) -> Path:
    """Return the subfolder that holds a stored folder's parts, such as `index-parts`."""
    return folder / f"{kind}-parts"


def is_stored(folder: Path) -> bool:
    """Return whether this is a stored folder, finished or not."""
    roots = filter(Path.is_dir, (parts_folder(folder, kind) for kind in _COMMANDS))
    return any((root / LOCK).exists() or any(root.glob("*/part.json")) for root in roots)

"""What an index remembers of its sources: the paths it was given, and the files it read."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from drfact.files import write_json

LEDGER = "ledger.json"


@dataclass(frozen=True)
class Root:
    """A file or a folder that `add` keeps the index true to.

    Attributes:
        name: a file's name in the index, or what the names of a folder's files start with.
        kind: "folder" or "file"; "mount", another disk in a folder; or "found", a file that may
            have been found in a folder that is not known.
    """

    name: str
    kind: str


@dataclass(frozen=True)
class Entry:
    """A file that was read.

    Attributes:
        digest, read_by: those of its bytes and of the code that read them. While neither changes,
            it is not read again.
        dropped: the `text_mark` of each fact of it that was removed.
        qualified: whether its records' ids start with its name, since another file has them too.
    """

    path: Path
    digest: str = ""
    read_by: str = ""
    dropped: tuple[str, ...] = ()
    qualified: bool = False


@dataclass
class Ledger:
    """All paths are absolute.

    Attributes:
        files: by their names in the index.
        removed: the files and folders that stay out, with each file's digest.
    """

    roots: dict[Path, Root] = field(default_factory=dict)
    files: dict[str, Entry] = field(default_factory=dict)
    removed: dict[Path, str] = field(default_factory=dict)

    def as_json(self, index: Path) -> dict[str, Any]:
        return {
            "beside": str(index.resolve().parent),
            "roots": [[str(path), root.name, root.kind] for path, root in self.roots.items()],
            "files": {
                name: asdict(entry) | {"path": str(entry.path)}
                for name, entry in sorted(self.files.items())
            },
            "removed": {str(path): digest for path, digest in sorted(self.removed.items())},
        }

    def save(self, folder: Path, index: Path) -> None:
        write_json(folder / LEDGER, self.as_json(index))

    @classmethod
    def of(cls, content: bytes, index: Path) -> Ledger:
        stored = json.loads(content)
        ledger = cls(
            {Path(path): Root(name, kind) for path, name, kind in stored["roots"]},
            {
                name: Entry(**own | {"path": Path(own["path"]), "dropped": tuple(own["dropped"])})
                for name, own in stored["files"].items()
            },
            {Path(path): digest for path, digest in stored["removed"].items()},
        )
        return ledger._moved_along(Path(stored["beside"]), index.resolve().parent)

    def _moved_along(self, before: Path, now: Path) -> Ledger:
        """If the index has moved, so has each root most of whose files lie beside it as before."""
        if before == now:
            return self

        def shifted(path: Path) -> Path:
            if path.anchor != before.anchor:
                return path
            return Path(os.path.normpath(now / os.path.relpath(path, before)))

        there = defaultdict(list)
        for entry in self.files.values():
            for root in around(entry.path, self.roots):
                there[root].append(os.path.lexists(shifted(entry.path)))
        moved = {root for root, found in there.items() if 2 * sum(found) >= len(found)}

        def placed(path: Path) -> Path:
            return shifted(path) if any(around(path, moved)) else path

        return Ledger(
            {placed(path): root for path, root in self.roots.items()},
            {name: replace(entry, path=placed(entry.path)) for name, entry in self.files.items()},
            {placed(path): digest for path, digest in self.removed.items()},
        )

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """For each file's name, its whole path, and its path from its root with the root's name."""
        spellings = {}
        for name, entry in self.files.items():
            above = (root.parent for root in around(entry.path, self.roots) if root != entry.path)
            paths = (entry.path, *(entry.path.relative_to(folder) for folder in above))
            spellings[name] = [path.as_posix() for path in paths]
        return spellings

    def remove(self, path: Path, names: list[str]) -> None:
        """Keep out a file or a folder, which holds the files with these `names`."""
        entries = [self.files.pop(name) for name in names]
        self.removed |= {path: ""} | {entry.path: entry.digest for entry in entries}
        for inner in (
            [root for root in self.roots if root.is_relative_to(path)] if path.is_dir() else [path]
        ):
            self.roots.pop(inner, None)

    def drop(self, name: str, texts: list[str]) -> None:
        """Keep out some of a file's facts, even when it changes."""
        if entry := self.files.get(name):
            marks = sorted({*entry.dropped, *map(text_mark, texts)})
            self.files[name] = replace(entry, dropped=tuple(marks))


def around(path: Path, places: Container[Path]) -> Iterator[Path]:
    """Those of `places` that are this path or hold it, the innermost first."""
    return (place for place in (path, *path.parents) if place in places)


def text_mark(text: str) -> str:
    """Knows a text again, however it is wrapped, without keeping it."""
    return hashlib.blake2b(" ".join(text.split()).encode(), digest_size=8).hexdigest()

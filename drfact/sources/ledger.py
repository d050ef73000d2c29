"""What an index remembers of its sources: the paths it was given, and the files it read."""

import json
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from drfact.storage.files import file_digest, write_json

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
        dropped: the `mark_in_file` of each fact of it that was removed.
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
        dropped: the `mark_anywhere` of each text that was removed, and that no fact has any more,
            and the earlier digests of removed files.
    """

    roots: dict[Path, Root] = field(default_factory=dict)
    files: dict[str, Entry] = field(default_factory=dict)
    removed: dict[Path, str] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)

    def as_json(self, index: Path) -> dict[str, Any]:
        return {
            "beside": str(index.resolve().parent),
            "roots": [[str(path), root.name, root.kind] for path, root in self.roots.items()],
            "files": {
                name: asdict(entry) | {"path": str(entry.path)}
                for name, entry in sorted(self.files.items())
            },
            "removed": {str(path): digest for path, digest in sorted(self.removed.items())},
            "dropped": sorted(self.dropped),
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
            set(stored["dropped"]),
        )
        return ledger._moved_along(Path(stored["beside"]), index.resolve().parent)

    def _moved_along(self, before: Path, now: Path) -> Ledger:
        """If the index has moved, so has each root most of whose files lie beside it as before. If
        the root is also still in its old place, one of them must be unchanged."""
        if before == now:
            return self

        def shifted(path: Path) -> Path:
            if path.anchor != before.anchor:
                return path
            return Path(os.path.normpath(now / os.path.relpath(path, before)))

        def has_moved(root: Path, entries: list[Entry]) -> bool:
            there = [entry for entry in entries if shifted(entry.path).is_file()]
            same = (e.digest in ("", file_digest(shifted(e.path))) for e in there)
            return 2 * len(there) >= len(entries) and (not root.exists() or any(same))

        by_root = defaultdict(list)
        for entry in self.files.values():
            for root in around(entry.path, self.roots):
                by_root[root].append(entry)
        moved = {root for root, entries in by_root.items() if has_moved(root, entries)}

        def placed(path: Path) -> Path:
            return shifted(path) if any(around(path, moved)) else path

        return Ledger(
            {placed(path): root for path, root in self.roots.items()},
            {name: replace(entry, path=placed(entry.path)) for name, entry in self.files.items()},
            {placed(path): digest for path, digest in self.removed.items()},
            self.dropped,
        )

    @cached_property
    def real_paths(self) -> dict[str, str]:
        """For each file's name, its path with all links followed."""
        return {name: entry.path.resolve().as_posix() for name, entry in self.files.items()}

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """For each file's name, its whole paths, and the name with one more of its folders."""
        spellings = {}
        for name, entry in self.files.items():
            longer = "/".join(entry.path.parts[1:][-name.count("/") - 2 :])
            spellings[name] = [entry.path.as_posix(), self.real_paths[name], longer]
        return spellings

    def remove(self, path: Path, names: list[str]) -> None:
        """Keep out a file or a folder, which holds the files with these `names`."""
        entries = [self.files.pop(name) for name in names]
        self.removed |= {path: ""} | {entry.path: entry.digest for entry in entries}
        for inner in (
            [root for root in self.roots if root.is_relative_to(path)] if path.is_dir() else [path]
        ):
            self.roots.pop(inner, None)

    def keep_out(self, path: Path, digest: str) -> None:
        """Note what a removed file holds now. What it held may have moved."""
        if self.removed.get(path) not in (digest, "", None):
            self.dropped.add(self.removed[path])
        self.removed[path] = digest

    def drop(self, name: str, marks: Iterable[str]) -> None:
        """Keep out some of a file's facts, even when it changes."""
        if entry := self.files.get(name):
            self.files[name] = replace(entry, dropped=tuple(sorted({*entry.dropped, *marks})))


def around(path: Path, places: Container[Path]) -> Iterator[Path]:
    """Those of `places` that are this path or hold it, the innermost first."""
    return (place for place in (path, *path.parents) if place in places)

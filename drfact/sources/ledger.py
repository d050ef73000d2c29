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
    """A file or a folder that the index follows, so that `add` picks up its changes.

    Attributes:
        name: For a file, its name in the index. For a folder, what its files' names start with.
        kind: "folder", "file", "mount" or "found". A "mount" is another disk inside a folder. A
            "found" root is a file of an older index, which did not record whether the file was
            given by name or found in a folder.
    """

    name: str
    kind: str


@dataclass(frozen=True)
class Entry:
    """What the index remembers of one file that it has read.

    Attributes:
        path: Where the file is.
        digest: The digest of its bytes.
        read_by: The digest of the code that read it. The file is not read again while both digests
            stay the same.
        dropped: The `mark_in_file` of each fact that was removed from it.
        qualified: Whether its records' ids start with its name, because another file has them too.
    """

    path: Path
    digest: str = ""
    read_by: str = ""
    dropped: tuple[str, ...] = ()
    qualified: bool = False


@dataclass
class Ledger:
    """An index's record of its sources and of what was removed. All paths are absolute.

    Attributes:
        roots: The files and folders that the index follows.
        files: The files that were read, by their names in the index.
        removed: The files and folders that must stay out, with each file's digest.
        dropped: Hashes of what must stay out wherever it turns up. They are the `mark_anywhere` of
            each removed text that no fact has any more, and the earlier digests of removed files.
    """

    roots: dict[Path, Root] = field(default_factory=dict)
    files: dict[str, Entry] = field(default_factory=dict)
    removed: dict[Path, str] = field(default_factory=dict)
    dropped: set[str] = field(default_factory=set)

    def as_json(self, index: Path) -> dict[str, Any]:
        """Return the ledger as JSON data. It notes where the `index` is, to detect a move."""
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
        """Write the ledger of the index at `index` to a file in `folder`."""
        write_json(folder / LEDGER, self.as_json(index))

    @classmethod
    def of(cls, content: bytes, index: Path) -> Ledger:
        """Load a ledger, and adjust its paths if the sources have moved along with the index.

        Args:
            content: The bytes of the file that `save` wrote.
            index: Where the index is now.
        """
        stored = json.loads(content)
        ledger = cls(
            {Path(path): Root(name, kind) for path, name, kind in stored["roots"]},
            {
                name: Entry(
                    **fields | {"path": Path(fields["path"]), "dropped": tuple(fields["dropped"])}
                )
                for name, fields in stored["files"].items()
            },
            {Path(path): digest for path, digest in stored["removed"].items()},
            set(stored["dropped"]),
        )
        return ledger._moved_along(Path(stored["beside"]), index.resolve().parent)

    def _moved_along(self, before: Path, now: Path) -> Ledger:
        """Return the ledger with new paths for the roots that have moved along with the index.

        A root has moved if at least half of its files are found at the same path relative to the
        index. If the root is also still in its old place, one of those files must be unchanged.

        Args:
            before: The folder that held the index when the ledger was saved.
            now: The folder that holds it now.
        """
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
        """Each file's path with all links followed, by the file's name."""
        return {name: entry.path.resolve().as_posix() for name, entry in self.files.items()}

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """The other ways in which a user may refer to each file, by the file's name.

        They are its absolute path, that path with all links followed, and its name with one more
        parent folder in front.
        """
        spellings = {}
        for name, entry in self.files.items():
            longer = "/".join(entry.path.parts[1:][-name.count("/") - 2 :])
            spellings[name] = [entry.path.as_posix(), self.real_paths[name], longer]
        return spellings

    def remove(self, path: Path, names: list[str]) -> None:
        """Forget a file or a folder, and record that it must stay out of the index.

        Args:
            path: The file or folder.
            names: The names in the index of that file, or of the files in that folder.
        """
        entries = [self.files.pop(name) for name in names]
        self.removed |= {path: ""} | {entry.path: entry.digest for entry in entries}
        for inner in (
            [root for root in self.roots if root.is_relative_to(path)] if path.is_dir() else [path]
        ):
            self.roots.pop(inner, None)

    def keep_out(self, path: Path, digest: str) -> None:
        """Record the present digest of a removed file.

        Its earlier digest stays out too, since that content may have moved to another file.
        """
        if self.removed.get(path) not in (digest, "", None):
            self.dropped.add(self.removed[path])
        self.removed[path] = digest

    def drop(self, name: str, marks: Iterable[str]) -> None:
        """Keep some of a file's facts out of the index, even when the file changes.

        Args:
            name: The file's name in the index. An unknown name is ignored.
            marks: The `mark_in_file` of each of those facts.
        """
        if entry := self.files.get(name):
            self.files[name] = replace(entry, dropped=tuple(sorted({*entry.dropped, *marks})))


def around(path: Path, places: Container[Path]) -> Iterator[Path]:
    """Yield those of `places` that are this path or a folder above it, innermost first."""
    return (place for place in (path, *path.parents) if place in places)

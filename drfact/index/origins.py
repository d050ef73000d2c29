"""Know an index's files again when they are added once more."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from drfact.errors import DrFactError
from drfact.files import as_utf8
from drfact.index.facts import Facts
from drfact.text.corpus import Reading, file_facts
from drfact.text.sources import whole_path


class Origins:
    """The files behind `facts`, of the index at `folder`."""

    def __init__(self, facts: Facts, folder: Path) -> None:
        self._facts = facts
        self._paths: dict[str, Path] = {}
        for name, stored in facts.files.items():
            paths = [Path(os.path.normpath(folder.resolve() / path)) for path in stored or ()]
            # A copied project has both. Its own file is then the one beside the index.
            if paths:
                self._paths[name] = next((p for p in reversed(paths) if p.exists()), paths[0])
        self._known = {
            Path(os.path.normpath(folder.resolve() / path)): name
            for name, stored in facts.files.items()
            for path in stored or ()
        }

    def layout(self) -> dict[str, np.ndarray]:
        """The rows of each file."""
        order = np.argsort(self._facts.origins, kind="stable").astype(np.int32)
        ends = np.cumsum(np.bincount(self._facts.origins, minlength=len(self._facts.files)))
        return dict(zip(self._facts.files, np.split(order, ends[:-1]), strict=True))

    def rename(self, found: dict[Path, str], *, split: bool) -> dict[Path, str]:
        """Give a known file its old name, and a new one a name that no other file has."""
        roots = {
            path.parents[depth]
            for path, name in self._known.items()
            if (depth := name.count("/")) < len(path.parents)
        }
        names = {path: self._known[path] for path in found if path in self._known}
        if len(set(names.values())) < len(names):  # The file and its copy are both there.
            names = {path: name for path, name in names.items() if path == self._paths[name]}
        used, rows = set(names.values()), self.layout()
        for path, plain in found.items():
            if path not in names:
                for name in _choices(path, plain, roots):
                    old = self._paths.get(name)
                    vacant = old is not None and not old.exists()
                    if name not in used and (
                        name not in rows or (vacant and self._moved(path, rows[name], split))
                    ):
                        used.add(names.setdefault(path, name))
                        break
        return {path: names[path] for path in found}

    def _moved(self, path: Path, rows: np.ndarray, split: bool) -> bool:
        """A file that has gone is taken to be this one if they share a sentence."""
        texts = {self._facts.texts[row] for row in rows.tolist()}
        with suppress(DrFactError, OSError):
            return any(fact.text in texts for _, fact in file_facts(path, "", split))
        return False

    def vanished(self, reading: Reading) -> list[str]:
        """The files that were in one of the folders just read, and are no longer there."""
        places = {name: [path] for name, path in self._paths.items()}
        folders = set(reading.folders)
        for name, path in reading.paths.items():  # A folder that moved brings its lost files along.
            if name in self._paths and self._paths[name] != path:
                folders |= {
                    self._paths[name].parents[depth]
                    for depth, parent in enumerate(path.parents)
                    if parent in reading.folders and depth <= name.count("/")
                }
        for path, name in self._known.items():
            places[name].append(path)
        return [
            name
            for name, paths in places.items()
            if name not in reading.paths
            and any(folders.intersection(p.parents) and not os.path.lexists(p) for p in paths)
            and not f"{name}/".startswith(tuple(f"{skipped}/" for skipped in reading.skipped))
        ]

    def under(self, given: str) -> np.ndarray:
        """A mask of the facts of the file with this path, or of the folder so named."""
        path, prefix = whole_path(Path(given)), given.rstrip("/") + "/"
        names = {n for n in self._facts.files if n.startswith(prefix)}
        if given and not names:
            names = {n for p, n in self._known.items() if p == path or path in p.parents}
        return np.array([name in names for name in self._facts.files])[self._facts.origins]


def _choices(path: Path, plain: str, roots: set[Path]) -> Iterator[str]:
    """Its path from a folder that was indexed, or else `plain`; then with more of its folders."""
    root = next((parent for parent in path.parents if parent in roots), None)
    first = len(path.relative_to(root).parts) if root else plain.count("/") + 1
    for count in range(first, len(path.parts)):
        yield as_utf8("/".join(path.parts[-count:]))
    yield as_utf8(path.as_posix())

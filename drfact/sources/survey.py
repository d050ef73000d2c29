"""Compare a ledger with the disk: which files there are now, under which names, and which went."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from drfact.errors import DrFactError
from drfact.sources.ledger import Entry, Ledger, Root, around
from drfact.sources.moves import (
    Moves,
    Texts,
    digests_of,
    folder_moves,
    same_bytes,
    same_folder,
    same_text,
)
from drfact.sources.walk import Listing, walk, whole_path
from drfact.storage.files import as_utf8

_REMOVED = "removed"


class Survey:
    """Looks at all roots of `known`, and at the `given` paths, which become roots.

    A file that is absent from a folder which is still there has been deleted. If its whole root is
    absent or empty, that may be a disk that is not mounted, so it is kept unless it turns up
    elsewhere or `prune` is set.

    Attributes:
        ledger: the next one. Its entries are still those of the files as they were last read.
        present: each file to index, by name, in order.
        digests: of those files, by path.
        named: the given paths.
        gone: the names of the known files whose facts go.
        moved: for a file that is in another place, by its new name, the old one.
        missing: the names of the known files that are absent, and are kept.
        left_out, unreadable: as in a `Listing`.
    """

    def __init__(self, known: Ledger, given: Sequence[Path], texts: Texts, prune: bool) -> None:
        for path in given:
            if not path.exists():
                raise DrFactError(f"{path} does not exist. Give the path of a file or a folder.")
        self.named = dict.fromkeys(map(whole_path, given))
        real = {path.resolve() for path in self.named}
        wanted = {path for path in known.removed if path.resolve() in real}
        back = {p: digest for p, digest in known.removed.items() if any(around(p, wanted))}
        digests = set(back.values()) - {""}
        removed = {p: d for p, d in known.removed.items() if p not in back and d not in digests}
        self.ledger = Ledger(dict(known.roots), {}, removed, set(known.dropped))
        self.left_out: dict[Path, str] = {}
        self.unreadable: dict[Path, str] = {}
        self.moved: dict[str, str] = {}
        self._add_roots()
        found = self._find(known)
        filled = (path for path in found if path.exists() and path.stat().st_size)
        self._alive = {root for path in filled for root in around(path, self.ledger.roots)}
        self.digests = digests_of(found)
        absent = self._recognise(known, found)
        kept = {name: entry for name, entry in absent.items() if self._may_return(entry.path)}
        taken = {entry.path for entry in self.ledger.files.values()}
        new = {path: digest for path, digest in self.digests.items() if path not in taken}
        moves = self._moves(absent, kept, new, texts)
        self._keep_out(
            found, new, [(absent[name].path, path) for name, path in moves.items()], known
        )
        kept = {} if prune else kept
        self.ledger.files |= kept
        self.missing = list(kept)
        self._name(found, {path: (name, absent[name]) for name, path in moves.items()})
        self.gone = [name for name in known.files if name in absent and name not in kept]
        self._forget_roots()

    def _add_roots(self) -> None:
        """A new root is named from the folder that earlier ones were, if it lies in that."""
        folders = [path if path.is_dir() else path.parent for path in self.named]
        if len({folder.anchor for folder in folders}) > 1:
            raise DrFactError(
                "Expected files on one drive. Index those of one, and `add` the others."
            )
        roots, shared = self.ledger.roots, Path(os.path.commonpath(folders or [Path()]))
        bases = {_base(path, root.name) for path, root in roots.items()}
        for path in self.named:
            name = as_utf8("/".join(path.relative_to(next(around(path, bases), shared)).parts))
            kind = "folder" if path.is_dir() else "file"
            roots[path] = Root(roots[path].name if path in roots else name, kind)
        real = {path.resolve() for path, root in roots.items() if root.kind == "folder"}
        for path, root in list(roots.items()):
            if root.kind == "found" and any(around(path.resolve(), real)):
                del roots[path]

    def _find(self, known: Ledger) -> dict[Path, Path]:
        """Each file once, whatever links lead to it, with its root."""
        roots, found = self.ledger.roots, dict[Path, Path]()
        seen: set[Path] = set()
        covered: set[Path] = set()
        removed = {path.resolve(): path for path in self.ledger.removed}
        for path, root in list(roots.items()):
            if root.kind == "mount" or not path.exists():
                continue
            real, count = path.resolve(), len(found)
            listing = walk(path) if path.is_dir() else Listing([path])
            for file in listing.files:
                own = real.joinpath(*file.parts[len(path.parts) :])
                barred = (p for p in around(own, removed) if p != real and p.is_relative_to(real))
                if removed and (places := list(barred)):
                    self.left_out[removed[places[-1]]] = _REMOVED
                    self.ledger.keep_out(removed.get(own, file), digests_of([file]).get(file, ""))
                elif own not in seen:
                    seen.add(own)
                    found[file] = path
            if len(found) == count and path not in known.roots and any(around(real, covered)):
                del roots[path]
            covered.add(real)
            self.left_out |= listing.left_out
            self.unreadable |= listing.unreadable
            for mount in listing.mounts:
                roots.setdefault(mount, Root(_joined(root, path, mount), "mount"))
        self.left_out = {p: why for p, why in self.left_out.items() if p not in roots}
        return found

    def _recognise(self, known: Ledger, found: dict[Path, Path]) -> dict[str, Entry]:
        """Enter the known files that are still there, and return the others."""
        files, absent = self.ledger.files, {}
        for name, entry in known.files.items():
            if entry.path in found or any(around(entry.path, self.unreadable)):
                files[name] = entry
            else:
                absent[name] = entry
        taken = {entry.path for entry in files.values()}
        by_target = {path.resolve(): path for path in found if absent and path not in taken}
        for name, entry in list(absent.items()):
            # One that has left only a link behind has moved.
            if not entry.path.is_symlink() and (path := by_target.pop(entry.path.resolve(), None)):
                files[name] = replace(absent.pop(name), path=path)
        return absent

    def _may_return(self, path: Path) -> bool:
        """Whether an absent file may only be out of reach. One that is now left out is not."""
        if path.exists():
            return False
        for root in around(path, self.ledger.roots):
            if root in self._alive:
                return False
            if self.ledger.roots[root].kind == "mount" or root.is_dir():
                return True
        return True

    def _moves(
        self, absent: dict[str, Entry], kept: dict[str, Entry], new: dict[Path, str], texts: Texts
    ) -> Moves:
        """Those that have moved leave `kept`, and their places leave `new`. When a whole folder
        has moved, the rest of its files were deleted, and leave `kept` too."""
        moves = same_bytes(absent, new)
        places = new.keys() - set(moves.values())
        # Only where it changes the outcome, since this reads the new files twice.
        edited = {n: e for n, e in absent.items() if n not in moves and (n in kept or e.dropped)}
        moves |= same_text(edited, [path for path in new if path in places], texts)
        for path in moves.values():
            del new[path]
        by_folder: dict[Path, dict[str, Entry]] = defaultdict(dict)
        for name, entry in kept.items():
            root = next(around(entry.path, self.ledger.roots), entry.path)
            by_folder[_base(root, name) if root == entry.path else root][name] = entry
        for folder, files in by_folder.items():
            paired = same_folder(files, folder, moves, new)
            moves |= paired or {}
            for name in files:
                new.pop(moves.get(name, folder), None)
                if name in moves or paired is not None:
                    del kept[name]
        return moves

    def _keep_out(
        self,
        found: dict[Path, Path],
        new: dict[Path, str],
        moves: list[tuple[Path, Path]],
        known: Ledger,
    ) -> None:
        """What was removed stays out in its new place too, and so does a copy of it."""
        removed, wanted = self.ledger.removed, {entry.digest for entry in known.files.values()}
        digests = {
            digest: path for path, digest in removed.items() if digest and digest not in wanted
        }
        places = {p: d for p, d in new.items() if d in digests and p not in self.named}
        places |= {p: d for p, d in new.items() if d in self.ledger.dropped and p not in self.named}
        if lost := [path for path in removed if not os.path.lexists(path)]:
            moves = [
                *moves,
                *((digests[digest], path) for path, digest in places.items() if digest in digests),
            ]
            folders = dict(pair for move in moves for pair in folder_moves(*move))
            for path in lost:
                for folder in around(path, folders):
                    place = folders[folder] / path.relative_to(folder)
                    if place.exists() and place not in self.named:
                        places.setdefault(place, removed[path])
        removed |= places
        for path in new if places else ():
            if path not in self.named and (outer := list(around(path, places))):
                self.left_out[outer[-1]] = _REMOVED
                del found[path]

    def _name(self, found: dict[Path, Path], earlier: dict[Path, tuple[str, Entry]]) -> None:
        """A known file keeps its name, and a new one gets the first that no other file has."""
        files = self.ledger.files
        names = {entry.path: name for name, entry in files.items()}
        for path, root in found.items():
            if path not in names:
                plain = _joined(self.ledger.roots[root], root, path)
                names[path] = name = next(n for n in _choices(path, plain) if n not in files)
                old, entry = earlier.get(path, ("", Entry(path)))
                files[name] = replace(entry, path=path, digest="")
                self.moved |= {name: old} if old else {}
        self.present = {names[path]: path for path in found}

    def _forget_roots(self) -> None:
        """Those that no longer exist, and hold no file that is kept."""
        roots = self.ledger.roots
        needed = {r for name in self.missing for r in around(self.ledger.files[name].path, roots)}
        self.ledger.roots = {p: r for p, r in roots.items() if p in needed or p.exists()}


def _base(path: Path, name: str) -> Path:
    """The folder from which a name is this path."""
    with suppress(IndexError):
        return path.parents[name.count("/")] if name else path
    return path


def _joined(root: Root, place: Path, path: Path) -> str:
    return "/".join(filter(None, (root.name, *map(as_utf8, path.parts[len(place.parts) :]))))


def _choices(path: Path, plain: str) -> Iterator[str]:
    """Its plain name, and then with more and more of its folders."""
    yield plain
    for count in range(plain.count("/") + 2, len(path.parts)):
        yield as_utf8("/".join(path.parts[-count:]))
    yield as_utf8(path.as_posix())

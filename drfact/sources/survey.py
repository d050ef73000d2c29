"""Compare an index's ledger with the disk, to find which files are new, moved or gone."""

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

_REMOVED_REASON = "removed"


class Survey:
    """A comparison of the files that an index knows with those on the disk now.

    A file that is absent from a folder which is still there has been deleted. If its whole root is
    absent or empty, that may just be a disk that is not mounted. The file is then kept, unless it
    turns up elsewhere or `prune` is set.

    Args:
        known: The index's ledger. All of its roots are looked at, and it is not changed.
        given: The files and folders that the user named, which become roots too.
        texts: Gives the texts of files, to recognise those that were both moved and edited.
        prune: Whether to count files as deleted even when their whole root is absent or empty.

    Attributes:
        ledger: The updated ledger. Its entries still describe the files as they were last read.
        present: The path of each file to index, by name, in order.
        digests: The digest of each of those files, by path.
        named: The given paths, made absolute.
        gone: The names of the known files whose facts must leave the index.
        moved: The old name of each file that has moved, by its new name.
        missing: The names of the known files that are absent but are kept.
        left_out: The files and folders that are not to be read, each with the reason.
        unreadable: The folders that could not be listed, each with the cause.

    Raises:
        DrFactError: If a given path does not exist, or they are not all on one drive.
    """

    def __init__(self, known: Ledger, given: Sequence[Path], texts: Texts, prune: bool) -> None:
        for path in given:
            if not path.exists():
                raise DrFactError(f"{path} does not exist. Give the path of a file or a folder.")
        self.named = dict.fromkeys(map(whole_path, given))
        # Naming a removed file or folder brings it back, with all that is inside it.
        real = {path.resolve() for path in self.named}
        wanted = {path for path in known.removed if path.resolve() in real}
        restored = {p: digest for p, digest in known.removed.items() if any(around(p, wanted))}
        digests = set(restored.values()) - {""}
        removed = {p: d for p, d in known.removed.items() if p not in restored and d not in digests}
        self.ledger = Ledger(dict(known.roots), {}, removed, set(known.dropped))
        self.left_out: dict[Path, str] = {}
        self.unreadable: dict[Path, str] = {}
        self.moved: dict[str, str] = {}
        self._add_roots()
        found = self._find(known)
        non_empty = (path for path in found if path.exists() and path.stat().st_size)
        self._roots_with_content = {
            root for path in non_empty for root in around(path, self.ledger.roots)
        }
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
        """Make each given path a root.

        A new root is named by its path from the folder that earlier roots were named from, if it
        lies in that folder. Otherwise it is named from the folder that all the given paths share.
        """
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
        """Return each file under the roots, with its root, once however many links it has."""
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
                    self.left_out[removed[places[-1]]] = _REMOVED_REASON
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
                roots.setdefault(mount, Root(_name_under_root(root, path, mount), "mount"))
        self.left_out = {p: why for p, why in self.left_out.items() if p not in roots}
        return found

    def _recognise(self, known: Ledger, found: dict[Path, Path]) -> dict[str, Entry]:
        """Add the known files that are still there to the new ledger, and return the others."""
        files, absent = self.ledger.files, {}
        for name, entry in known.files.items():
            if entry.path in found or any(around(entry.path, self.unreadable)):
                files[name] = entry
            else:
                absent[name] = entry
        taken = {entry.path for entry in files.values()}
        by_target = {path.resolve(): path for path in found if absent and path not in taken}
        for name, entry in list(absent.items()):
            # A file that has left only a link behind counts as moved, so it stays absent here.
            if not entry.path.is_symlink() and (path := by_target.pop(entry.path.resolve(), None)):
                files[name] = replace(absent.pop(name), path=path)
        return absent

    def _may_return(self, path: Path) -> bool:
        """Return whether an absent file may just be out of reach, as on an unmounted disk.

        That is not so for a file that still exists and is now left out.
        """
        if path.exists():
            return False
        for root in around(path, self.ledger.roots):
            if root in self._roots_with_content:
                return False
            if self.ledger.roots[root].kind == "mount" or root.is_dir():
                return True
        return True

    def _moves(
        self, absent: dict[str, Entry], kept: dict[str, Entry], new: dict[Path, str], texts: Texts
    ) -> Moves:
        """Find where the absent files have moved to, and update `kept` and `new` in place.

        A moved file is taken out of `kept`, and its new path out of `new`. When a whole folder has
        moved, its files that did not go with it were deleted, so they are taken out of `kept` too.
        """
        moves = same_bytes(absent, new)
        places = new.keys() - set(moves.values())
        # Comparing texts reads the new files twice, so it is done only where it matters.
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
        """Keep removed files out even if they were moved or copied, by taking them from `found`."""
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
                self.left_out[outer[-1]] = _REMOVED_REASON
                del found[path]

    def _name(self, found: dict[Path, Path], earlier: dict[Path, tuple[str, Entry]]) -> None:
        """Give each file that was found a name in the index.

        A known file keeps its name, and a new one gets the first candidate that no other file has.
        `earlier` has the old name and entry of each moved file, by its new path.
        """
        files = self.ledger.files
        names = {entry.path: name for name, entry in files.items()}
        for path, root in found.items():
            if path not in names:
                plain = _name_under_root(self.ledger.roots[root], root, path)
                names[path] = name = next(
                    n for n in _candidate_names(path, plain) if n not in files
                )
                old, entry = earlier.get(path, ("", Entry(path)))
                files[name] = replace(entry, path=path, digest="")
                self.moved |= {name: old} if old else {}
        self.present = {names[path]: path for path in found}

    def _forget_roots(self) -> None:
        """Drop the roots that no longer exist, unless they hold a missing file that is kept."""
        roots = self.ledger.roots
        needed = {r for name in self.missing for r in around(self.ledger.files[name].path, roots)}
        self.ledger.roots = {p: r for p, r in roots.items() if p in needed or p.exists()}


def _base(path: Path, name: str) -> Path:
    """Return the folder that `name` is relative to: "/a/b/c.md" named "b/c.md" gives "/a"."""
    with suppress(IndexError):
        return path.parents[name.count("/")] if name else path
    return path


def _name_under_root(root: Root, place: Path, path: Path) -> str:
    """Return the usual name in the index of `path`, which lies in the `root` at `place`."""
    return "/".join(filter(None, (root.name, *map(as_utf8, path.parts[len(place.parts) :]))))


def _candidate_names(path: Path, plain: str) -> Iterator[str]:
    """Yield the names that a file could have: `plain`, then with more and more of its folders."""
    yield plain
    for count in range(plain.count("/") + 2, len(path.parts)):
        yield as_utf8("/".join(path.parts[-count:]))
    yield as_utf8(path.as_posix())

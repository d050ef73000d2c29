"""Recognise by their content which new files are really known files that have moved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from drfact.sources.ledger import Entry
from drfact.storage.files import file_digest
from drfact.text.lines import file_kind
from drfact.text.records import RECORD_KINDS

Moves = dict[str, Path]  # For a known file's name, its new place.


@dataclass(frozen=True)
class Texts:
    """Two ways to get the texts of a file's facts, so that old and new files can be compared.

    Attributes:
        indexed: Given a file's name, returns the texts that the index has for it.
        on_disk: Given a path, returns the texts that the file there holds now.
    """

    indexed: Callable[[str], set[str]]
    on_disk: Callable[[Path], set[str]]


def digests_of(paths: Iterable[Path]) -> dict[Path, str]:
    """Return the digest of each file, leaving out those that cannot be read."""
    digests = {}
    for path in paths:
        with suppress(OSError):
            digests[path] = file_digest(path)
    return digests


def same_bytes(absent: Mapping[str, Entry], new: Mapping[Path, str]) -> Moves:
    """Find the absent files that have moved without changing.

    Args:
        absent: The known files that are no longer in their place, by name.
        new: The digest of each new file. Among identical copies, one with the same file name is
            preferred.
    """
    places = defaultdict(list)
    for path, digest in new.items():
        places[digest].append(path)
    moves = {}
    for name, entry in absent.items():
        if copies := places.get(entry.digest):
            moves[name] = next((path for path in copies if path.name == entry.path.name), copies[0])
            copies.remove(moves[name])
    return moves


def same_text(absent: Mapping[str, Entry], new: Collection[Path], texts: Texts) -> Moves:
    """Find the absent files that have moved and been edited, by the facts that new files hold.

    A new file with the same file name needs half of the absent file's facts. Under another name, a
    document needs more than half. A file of records then needs all of them, because batches of
    records often overlap. A text that several absent files had is not counted.

    Args:
        absent: The known files that are no longer in their place, by name.
        new: The paths of the new files.
        texts: Gives the texts of both.
    """
    owners, moves = defaultdict(list), Moves()
    for name in absent if new else ():
        for text in texts.indexed(name):
            owners[text].append(name)
    owner = {text: names[0] for text, names in owners.items() if len(names) == 1}
    sizes = Counter(owner.values())
    for path in new if owner else ():
        shared = Counter(owner[text] for text in texts.on_disk(path) if text in owner)
        for name, count in shared.most_common():
            if path.name == absent[name].path.name:
                enough = 2 * count >= sizes[name]
            else:
                is_document = file_kind(path) not in RECORD_KINDS
                enough = count == sizes[name] or (is_document and 2 * count > sizes[name])
            if enough and name not in moves:
                moves[name] = path
                break
    return moves


def same_folder(
    files: Mapping[str, Entry], folder: Path, moves: Moves, new: Collection[Path]
) -> Moves | None:
    """Decide whether the files of an absent folder have moved together, and place the rest.

    They have if at least half were recognised by their content, and more than half either by their
    content or by having the same path in the new folder.

    Args:
        files: The known files of the folder, by name.
        folder: Where the folder used to be.
        moves: The moves that were recognised by content.
        new: The new files that are not yet paired with a known one.

    Returns:
        The new places of the files that are not in `moves`, or None if the folder has not moved.
    """
    found = [name for name in files if name in moves]
    targets = Counter(
        dict(folder_moves(files[name].path, moves[name])).get(folder) for name in found
    )
    del targets[None]
    if not targets or 2 * len(found) < len(files):
        return None
    target = targets.most_common(1)[0][0]
    assert target
    places = {n: target / e.path.relative_to(folder) for n, e in files.items() if n not in moves}
    paired = {name: place for name, place in places.items() if place in new}
    return paired if 2 * (len(found) + len(paired)) > len(files) else None


def folder_moves(old: Path, new: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each move of a folder that would take a file from `old` to `new`, innermost first.

    Example:
        >>> moves = folder_moves(Path("a/docs/x.md"), Path("b/docs/x.md"))
        >>> [(old.as_posix(), new.as_posix()) for old, new in moves]
        [('a/docs', 'b/docs'), ('a', 'b')]
    """
    while old.name == new.name and old.parent != old and new.parent != new:
        old, new = old.parent, new.parent
        yield old, new

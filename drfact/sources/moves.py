"""Tell which new files are known ones in another place, by what they hold."""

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
    """The texts of the facts that the index has for a name, and that a file gives now."""

    indexed: Callable[[str], set[str]]
    on_disk: Callable[[Path], set[str]]


def digests_of(paths: Iterable[Path]) -> dict[Path, str]:
    """Of those that can be read."""
    digests = {}
    for path in paths:
        with suppress(OSError):
            digests[path] = file_digest(path)
    return digests


def same_bytes(absent: Mapping[str, Entry], new: Mapping[Path, str]) -> Moves:
    """The absent files whose digest a new one has. Copies are paired by their names."""
    places = defaultdict(list)
    for path, digest in new.items():
        places[digest].append(path)
    moves = {}
    for name, entry in absent.items():
        if own := places.get(entry.digest):
            moves[name] = next((path for path in own if path.name == entry.path.name), own[0])
            own.remove(moves[name])
    return moves


def same_text(absent: Mapping[str, Entry], new: Collection[Path], texts: Texts) -> Moves:
    """The absent files whose facts a new one holds. A text that several had is no evidence.

    Half are enough for a file of the same name. Under another, a document needs most, and two at
    least. Batches of records often overlap, so they need all.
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
    """If the `files` of an absent folder have moved together, the places of those not in `moves`.

    Half of them must be known by their content, and most by that or by their paths in the new
    folder. Else this gives None.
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
    """The moves of folders that would take a file from `old` to `new`."""
    while old.name == new.name and old.parent != old and new.parent != new:
        old, new = old.parent, new.parent
        yield old, new

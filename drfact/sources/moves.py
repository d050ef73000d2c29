"""Tell which new files are known ones in another place, by what they hold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from drfact.files import file_digest
from drfact.sources.ledger import Entry
from drfact.text.lines import file_kind
from drfact.text.records import RECORD_KINDS


@dataclass(frozen=True)
class Texts:
    """The texts of the facts that the index has for a name, and that a file gives now."""

    indexed: Callable[[str], set[str]]
    on_disk: Callable[[Path], set[str]]


def digests_of(paths: Sequence[Path]) -> dict[Path, str]:
    """Of those that can be read."""
    digests = {}
    for path in paths:
        with suppress(OSError):
            digests[path] = file_digest(path)
    return digests


def same_bytes(absent: Mapping[str, Entry], new: Mapping[Path, str]) -> dict[str, Path]:
    """The new place of each absent file whose digest one has. Copies are paired by their names."""
    places = defaultdict(list)
    for path, digest in new.items():
        places[digest].append(path)
    moves = {}
    for name, entry in absent.items():
        if own := places.get(entry.digest):
            moves[name] = next((path for path in own if path.name == entry.path.name), own[0])
            own.remove(moves[name])
    return moves


def same_text(absent: Mapping[str, Entry], new: Sequence[Path], texts: Texts) -> dict[str, Path]:
    """The new place of each absent file of whose facts a new one holds at least half.

    Batches of records often overlap, so a file of records must also have kept its name.
    """
    sizes, owners, moves = {}, defaultdict(list), dict[str, Path]()
    for name in absent if new else ():
        sizes[name] = len(own := texts.indexed(name))
        for text in own:
            owners[text].append(name)
    for path in new if owners else ():
        shared = Counter(name for text in texts.on_disk(path) for name in owners.get(text, ()))
        for name in sorted(shared, key=lambda name: -shared[name] / sizes[name]):
            fits = file_kind(path) not in RECORD_KINDS or path.name == absent[name].path.name
            if name not in moves and fits and 2 * shared[name] >= sizes[name]:
                moves[name] = path
                break
    return moves


def folder_moves(old: Path, new: Path) -> Iterator[tuple[Path, Path]]:
    """The moves of folders that would take a file from `old` to `new`."""
    while old.name == new.name and old.parent != old and new.parent != new:
        old, new = old.parent, new.parent
        yield old, new

"""Work out which facts a removal refers to, and record them so that later updates keep them out."""

import fnmatch
import os
from pathlib import Path

import numpy as np

from drfact.errors import DrFactError
from drfact.index.facts import Facts
from drfact.index.filters import pattern_of
from drfact.index.index import Index
from drfact.sources.ledger import Ledger, around
from drfact.sources.marks import mark_anywhere, mark_in_file
from drfact.sources.walk import whole_path


def facts_from(source: str, index: Index, ledger: Ledger) -> np.ndarray:
    """Find the facts that come from a source, and take its files out of the ledger.

    Args:
        source: a fact's `source`, or the name or path of a file or folder that was indexed. A * in
            a source or a name stands for any text.
        index: the index to remove from.
        ledger: the record of the index's files, which is changed in place.

    Returns:
        A bool mask of shape (facts,).

    Raises:
        DrFactError: `source` is the name of one file and the path of another.
    """
    files, prefix = ledger.files, source.rstrip("/") + "/"
    typed = whole_path(Path(source))
    real = typed.resolve()
    paths, inside = ledger.real_paths, real.as_posix().rstrip("/") + "/"
    by_path = {name for name in files if source and f"{paths[name]}/".startswith(inside)}
    by_name = {
        *fnmatch.filter(files, pattern_of(source)),
        *(n for n in files if n.startswith(prefix)),
    }

    def is_in_a_root() -> bool:
        return os.path.lexists(typed) and any(around(real, {*map(Path.resolve, ledger.roots)}))

    if by_name and by_name != by_path and (by_path or is_in_a_root()):
        other = files[min(by_name - by_path or by_name)].path
        raise DrFactError(
            f"{source!r} is both the name of {other} in the index "
            f"and the path of {typed} here, so nothing was removed. Give the whole path."
        )
    names = by_name or by_path
    for place, place_files in _places(names, ledger, prefix, real).items():
        ledger.remove(place, place_files)
    of_files = np.array([name in names for name in index.facts.files])[index.facts.origins]
    return of_files | index.fields.with_source(source)


def note_removed(facts: Facts, gone: np.ndarray, ledger: Ledger) -> None:
    """Record removed facts in the ledger, so that reading their files again does not restore them.

    Each is recorded by a hash, called a mark. A mark that also fits a remaining fact is not
    recorded. Facts whose whole file has left the ledger need none.

    Args:
        facts: the facts before the removal.
        gone: bool (facts,), true for the facts that are removed.
        ledger: the record of the index's files, which is changed in place.
    """
    kept_originals = set(facts.originals[~gone].tolist()) - {-1}
    for name, rows in facts.layout().items():
        if name in ledger.files and gone[rows].any():
            removed = rows[gone[rows]].tolist()
            twins = rows[~gone[rows] & (facts.originals[rows] >= 0)].tolist()
            marks, staying = (
                {mark_in_file(facts[r], name) for r in group} for group in (removed, twins)
            )
            ledger.drop(name, marks - staying)
            last_copies = (
                facts.texts[row] for row in removed if facts.originals[row] not in kept_originals
            )
            ledger.dropped.update(filter(None, map(mark_anywhere, last_copies)))


def _places(names: set[str], ledger: Ledger, prefix: str, real: Path) -> dict[Path, list[str]]:
    """Group files under the folder that the removal named, or else each under its own path."""
    places: dict[Path, list[str]] = {}
    for name in sorted(names):
        place = path = ledger.files[name].path
        if name.startswith(prefix):
            place = path.parents[name.count("/") - prefix.count("/")]
        else:
            place = next((folder for folder in path.parents if folder.resolve() == real), path)
        places.setdefault(place, []).append(name)
    return places

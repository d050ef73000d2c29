"""Work out which facts a removal means."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from drfact.errors import DrFactError
from drfact.index.filters import pattern_of
from drfact.index.index import Index
from drfact.sources.ledger import Ledger, around
from drfact.sources.walk import whole_path


def facts_from(source: str, index: Index, ledger: Ledger) -> np.ndarray:
    """A mask of the facts of a source. The files and folders that it names leave the `ledger`."""
    files, prefix = ledger.files, source.rstrip("/") + "/"
    typed = whole_path(Path(source))
    real = typed.resolve()
    by_path = {n for n, e in files.items() if source and e.path.resolve().is_relative_to(real)}
    by_name = {n for n in files if fnmatchcase(n, pattern_of(source)) or n.startswith(prefix)}
    in_root = any(around(real, {root.resolve() for root in ledger.roots}))
    if by_name and by_name != by_path and (by_path or (in_root and os.path.lexists(typed))):
        other = files[min(by_name - by_path or by_name)].path
        raise DrFactError(
            f"{source!r} is both the name of {other} in the index "
            f"and the path of {typed} here, so nothing was removed. Give the whole path."
        )
    names = by_name or by_path
    for place, own in _places(names, ledger, prefix, real).items():
        ledger.remove(place, own)
    of_files = np.array([name in names for name in index.facts.files])[index.facts.origins]
    return of_files | index.fields.with_source(source)


def _places(names: set[str], ledger: Ledger, prefix: str, real: Path) -> dict[Path, list[str]]:
    """These files by the folder that was named, or else each by itself."""
    places: dict[Path, list[str]] = {}
    for name in sorted(names):
        place = path = ledger.files[name].path
        if name.startswith(prefix):
            place = path.parents[name.count("/") - prefix.count("/")]
        else:
            place = next((folder for folder in path.parents if folder.resolve() == real), path)
        places.setdefault(place, []).append(name)
    return places

"""Read an index that is stored in format 1 or 2 as if it had the present format.

No other code knows how those formats lay out an index. docs/storage.md lists what each lacks.
"""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drfact.index.arrays import Ragged, Strings, load, splits_of
from drfact.index.codes import Vectors, codes_of
from drfact.index.facts import BORROWS, Facts
from drfact.index.repeats import originals_of
from drfact.sources.ledger import Entry, Ledger, Root
from drfact.storage.stored import Stored
from drfact.text.passages import subject_of


def old_settings(stored: Stored) -> Stored:
    """Fill in the settings that an older manifest may lack."""
    return replace(stored, settings={"miner": "rules", "split": False} | stored.settings)


def old_vectors(folder: Path) -> Vectors:
    """Load a table of vectors, converting the float16 of format 1 to int8 codes."""
    table = load(folder, "vectors")
    return Vectors(table if table.dtype == np.int8 else codes_of(table))


def old_facts(stored: Stored) -> Facts:
    """Load the facts of an older index, and fill in the columns that it lacks.

    Format 1 lacks titles, passages and files. Both formats lack gaps, forms and originals.
    """
    folder = stored.path("facts")
    hashes = load(folder, "hashes")
    blank = Strings(Ragged(np.zeros(0, np.uint8), np.zeros(len(hashes) + 1, np.int64)))
    ids, texts, details = (Strings(Ragged.load(folder, n)) for n in ("ids", "texts", "details"))
    titles, passages, gaps, forms = blank, blank, blank, blank
    origins, files = np.zeros(len(hashes), np.int32), [""]
    if stored.version == 2:
        titles, passages = (Strings(Ragged.load(folder, n)) for n in ("titles", "passages"))
        origins, files = load(folder, "origins"), list(_paths(stored))
    facts = Facts(
        ids,
        texts,
        titles,
        passages,
        details,
        gaps,
        forms,
        hashes,
        origins,
        files,
        originals_of(texts),
    )
    if len(passages.table.values):
        follows, borrows = _within_passages(facts)
        facts.gaps = Strings(Ragged(np.full(follows.sum(), ord(" "), np.uint8), splits_of(follows)))
        facts.forms = Strings.of(BORROWS * borrowed for borrowed in borrows.tolist())
    return facts


def _within_passages(facts: Facts) -> tuple[np.ndarray, np.ndarray]:
    """Infer from the passages what is needed to fill in the gaps and forms.

    Returns:
        Two masks: the facts that are not the first of their passage, and the facts whose title was
        taken from that first fact.
    """
    follows, borrows = np.zeros((2, len(facts)), bool)
    passage, subject = "", ""
    for row in np.flatnonzero(facts.passages.table.lengths).tolist():
        if facts.passages[row] == passage:
            follows[row], borrows[row] = True, subject and facts.titles[row] == subject
            continue
        passage, title = facts.passages[row], facts.titles[row]
        given = not title or '"title":' in facts.details[row].lower()
        subject = title if not given and title == subject_of(facts.texts[row]) else ""
    return follows, borrows


def old_ledger(stored: Stored) -> Callable[[], Ledger]:
    """Return a function that rebuilds the record of an older index's source files.

    Format 2 has each file's path, both absolute and relative to the index, but does not say which
    files and folders the user named. Format 1 has no paths, so its record is empty.
    """
    return partial(_ledger, _paths(stored) if stored.version == 2 else {}, stored.folder.resolve())


def _ledger(files: dict[str, Any], index: Path) -> Ledger:
    """Make a ledger from the stored paths, taking the relative ones if half or more exist."""
    places = {
        name: [Path(os.path.normpath(index / path)) for path in paths]
        for name, paths in files.items()
        if paths
    }
    use_relative = 2 * sum(candidates[-1].exists() for candidates in places.values()) >= len(places)
    ledger = Ledger()
    for name, candidates in places.items():
        path = candidates[-1] if use_relative else candidates[0]
        ledger.roots[path], ledger.files[name] = Root(name, "found"), Entry(path)
    return ledger


def _paths(stored: Stored) -> dict[str, Any]:
    return json.loads((stored.path("facts") / "files.json").read_bytes())

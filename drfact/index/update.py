"""Add to an index and remove from it: work out which facts come and go."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from drfact.drafts import Draft, drafting
from drfact.errors import DrFactError
from drfact.index.build import Change, Recipe, located, write_index
from drfact.index.facts import COLUMNS, Facts, Files, cells_of
from drfact.index.index import Index
from drfact.index.origins import Origins
from drfact.index.search import is_exact
from drfact.index.splice import splice_index
from drfact.store import FORMAT, Stored
from drfact.text.corpus import Corpus, Reading, read_corpus
from drfact.text.passages import Fact

MAX_DRIFT = 0.2  # The share of the facts that may change before the statistics are refreshed.

# The rows of each file's facts, in order. New facts are numbered after the old.
Layout = dict[str, np.ndarray]

_NONE = np.zeros(0, np.int32)


@contextmanager
def _changing(folder: str | Path) -> Iterator[tuple[Draft, Index]]:
    Stored.read(folder, "index")
    with drafting(Path(folder), "index") as draft:
        yield draft, Index(folder, thorough=True)


def add_to_index(corpus: Corpus, index: str | Path, *, replace: bool = False) -> Change:
    """Add files, folders, passages or facts. Only new text is encoded.

    A file that the index has already is brought up to date, and so is a folder: the facts of its
    deleted files go. A `Passage` or `Fact` replaces one with its id that came from Python too.

    Args:
        replace: let an id replace the same id from any other file, which is otherwise an error.
    """
    with _changing(index) as (draft, old):
        origins, split = Origins(old.facts, Path(index)), Recipe.of(old).settings["split"]
        reading = read_corpus(corpus, split=split, rename=partial(origins.rename, split=split))
        layout = origins.layout()
        vanished = origins.vanished(reading)
        if not vanished and not reading.facts:
            reading.require_facts()
        for name in vanished:
            del layout[name]
        earlier = _settle_ids(old.facts, reading, layout, replace)
        new: list[Fact] = []
        for name, facts in reading.facts.items():
            if name:
                layout[name] = _matched(old.facts, layout.get(name, _NONE), facts, new)
            else:
                rows = _matched(old.facts, earlier, facts, new)
                layout[""] = _merged(layout.get("", _NONE), earlier, rows, len(old.facts))
        files = old.facts.files | located(reading, Path(index))
        layout = _in_order(layout, reading, old.facts.files)
        return Change(*_publish(draft, old, layout, new, files), reading.skipped)


def remove_from_index(
    index: str | Path, *, ids: str | Iterable[str] = (), sources: str | Iterable[str] = ()
) -> Change:
    """Remove facts or passages by id, and all facts of some sources. Their text leaves the disk.

    A source is a fact's `source`, or the name or path of a file or folder that was indexed.
    Nothing is removed unless each id and source is found, or this repeats the last removal.
    """
    ids, sources = (
        [given] if isinstance(given, str) else [*map(str, given)] for given in (ids, sources)
    )
    if not ids and not sources:
        raise DrFactError("Expected something to remove. Pass --id or --source.")
    with _changing(index) as (draft, old):
        origins, wanted = Origins(old.facts, Path(index)), set(ids)
        gone, found = np.zeros(len(old.facts), bool), set()
        for column in (old.facts.ids, old.facts.passages) if ids else ():
            rows = column.rows_of(wanted)
            gone[rows] = True
            found |= {column[row] for row in rows}
        unknown = [f"the id {key!r}" for key in ids if key not in found]
        for source in sources:
            mask = old.fields.matching("source", (source,))
            mask = mask if mask.any() else origins.under(source)
            unknown += [f"the source {source!r}"] * (not mask.any())
            gone |= mask
        if unknown and (gone.any() or not draft.has_begun([ids, sources])):
            raise DrFactError(
                f"{index} has no fact with {unknown[0]}, so nothing was removed. "
                "`drfact search --json` shows ids and sources."
            )
        draft.begin([ids, sources])
        layout = {name: rows[~gone[rows]] for name, rows in origins.layout().items()}
        return Change(*_publish(draft, old, layout, [], old.facts.files), {})


def compact_index(index: str | Path) -> None:
    """Refresh the concepts and statistics, which gives what a new build of the same facts gives."""
    with _changing(index) as (draft, old):
        write_index(draft, old.facts, Recipe.of(old), old)


def _settle_ids(old: Facts, reading: Reading, layout: Layout, replace: bool) -> np.ndarray:
    """Deal with ids that the index has under another file: a repeat is dropped from `reading`, and
    what is replaced from `layout`. Returns the rows, from Python, that new ones from it replace."""
    incoming = {f.passage or f.id: name for name, facts in reading.facts.items() for f in facts}
    incoming |= {f.id: name for name, facts in reading.facts.items() for f in facts}
    names, own, clashes = list(old.files), [], defaultdict(list)
    for row in sorted({*old.ids.rows_of(incoming), *old.passages.rows_of(incoming)}):
        key = passage if (passage := old.passages[row]) and passage in incoming else old.ids[row]
        if (name := names[old.origins[row]]) in layout:
            if name == "" == incoming[key]:
                own.append(row)
            elif not name or name not in reading.facts:
                clashes[key].append(row)
    texts = defaultdict(list)
    for fact in (fact for facts in reading.facts.values() for fact in facts) if clashes else ():
        texts[fact.passage or fact.id].append(fact.text)
    repeats = {key for key, rows in clashes.items() if texts[key] == [old.texts[r] for r in rows]}
    for key, rows in clashes.items():
        if not replace and key not in repeats:
            raise DrFactError(
                f"The id {key!r} already names {old.texts[rows[0]][:60]!r}, from "
                f"{names[old.origins[rows[0]]] or 'another call'}. Pass --replace to put the new "
                "text in its place, or give it another id."
            )
    if replace:
        gone = [row for rows in clashes.values() for row in rows]
        layout.update({name: rows[~np.isin(rows, gone)] for name, rows in layout.items()})
    elif repeats:
        for facts in reading.facts.values():
            facts[:] = [fact for fact in facts if (fact.passage or fact.id) not in repeats]
    return np.array(own, np.int32)


def _matched(old: Facts, rows: np.ndarray, facts: list[Fact], new: list[Fact]) -> np.ndarray:
    """For each fact, the one of `rows` that holds it unchanged, or else its number in `new`."""
    row_of = {tuple(getattr(old, c)[row] for c in COLUMNS): row for row in rows.tolist()}
    found = []
    for fact in facts:
        if (row := row_of.get(cells_of(fact))) is None:
            row = len(old) + len(new)
            new.append(fact)
        found.append(row)
    return np.array(found, np.int32)


def _merged(own: np.ndarray, earlier: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The facts from Python, with `rows` in place of `earlier` ones. A change goes to the end."""
    if (rows < count).all() and len(rows) == len(earlier):
        return own
    return np.concatenate([own[~np.isin(own, earlier)], rows])


def _in_order(layout: Layout, reading: Reading, known: Collection[str]) -> Layout:
    """Put a new file next to the known one that it was read beside, as a new build would."""
    places = {name: (at, 0) for at, name in enumerate(layout)}
    anchors = [name for name in reading.paths if name in known]
    anchor, step = (places[anchors[0]][0], -len(reading.paths)) if anchors else (len(layout), 0)
    for name in reading.paths:
        anchor, step = (places[name][0], 0) if name in known else (anchor, step + 1)
        places[name] = (anchor, step)
    return {name: layout[name] for name in sorted(layout, key=places.__getitem__)}


def _publish(
    draft: Draft, old: Index, layout: Layout, new: list[Fact], files: Files
) -> tuple[int, int]:
    """Returns how many facts came and went."""
    layout, count = {name: rows for name, rows in layout.items() if len(rows)}, len(old.facts)
    if not layout:
        raise DrFactError(
            f"That would leave {draft.folder} with no fact. Delete the folder instead."
        )
    rows, files = np.concatenate(list(layout.values())), {name: files.get(name) for name in layout}
    origins = np.repeat(np.arange(len(layout), dtype=np.int32), [*map(len, layout.values())])
    added, removed = len(new), count + len(new) - len(rows)
    if not added and not removed and files == old.facts.files and (np.diff(rows) > 0).all():
        draft.drop_all_but(old.stored.parts)  # A run may have been killed just before that.
        return 0, 0
    facts = old.facts.spliced(Facts.of({"": new}, {}), rows, origins, files)
    if old.space != old.encoder_fingerprint and not np.isin(facts.hashes, old.facts.hashes).all():
        raise DrFactError(
            f"{draft.folder} was built from --vectors that its encoder cannot make. "
            "Build it again, with vectors for the new facts too."
        )
    # A fact that moved ahead of another counts as new, since ties go by the facts' order.
    rows = np.where(rows < count, rows, -1)
    rows[rows < np.maximum.accumulate(rows)] = -1
    changed = old.stored.settings.get("changed", 0) + removed + int(np.count_nonzero(rows < 0))
    small = is_exact(min(count, len(facts)), old.vectors.shape[1])
    special = old.stored.version < FORMAT or old.mention_vectors is not None
    if small or special or changed > MAX_DRIFT * len(facts):
        write_index(draft, facts, Recipe.of(old), old)
    else:
        counts = splice_index(draft, old, facts, rows)
        draft.publish(old.stored.settings | counts | {"changed": changed})
    return added, removed

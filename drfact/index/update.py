"""Add facts to an index and remove facts from it. See docs/updating.md.

This module works out which facts come and go. It then has the index rebuilt by `build`, or spliced
by `splice` if the index is large and the change is small.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.index.build import Change, Recipe, known_fields, write_index, write_ledger
from drfact.index.facts import COLUMNS, Facts, Layout, cells_of
from drfact.index.index import Index
from drfact.index.removal import facts_from, note_removed
from drfact.index.search import is_exact
from drfact.index.splice import splice_index
from drfact.sources.corpus import Corpus, Reading, read_changes, shown, some_of
from drfact.sources.ids import Meanings, clashes, texts_by_id
from drfact.sources.ledger import Ledger, around
from drfact.sources.marks import mark_in_file
from drfact.storage.drafts import Draft, drafting
from drfact.storage.stored import FORMAT, Stored
from drfact.text.passages import Fact, Passage, without_title

# The share of the facts that may change before a full rebuild refreshes the statistics.
MAX_DRIFT = 0.2

_NONE = np.zeros(0, np.int32)


@contextmanager
def _open_for_change(folder: str | Path) -> Iterator[tuple[Draft, Index]]:
    """Open an existing index for a change, yielding a draft of its next version and the index."""
    Stored.read(folder, "index")
    with drafting(Path(folder), "index") as draft:
        yield draft, Index(folder, thorough=True)


def add_to_index(
    corpus: Corpus | None,
    index: str | Path,
    *,
    replace: bool = False,
    strict: bool = False,
    prune: bool = False,
    dry_run: bool = False,
) -> Change:
    """Add to an index, and bring it up to date with all files and folders that it was ever given.

    Only new text is encoded. A `Passage` or a `Fact` replaces one with the same id that also came
    from Python. If the corpus holds nothing but those, no file is looked at.

    Args:
        corpus: the files, folders, `Passage`s or `Fact`s to add, or None only to update.
        index: the folder of the index.
        replace: whether an id may replace the same id from any other file.
        strict: whether a file that cannot be read, or is out of reach, is an error.
        prune: whether to remove the facts of files and folders that are out of reach.
        dry_run: whether only to work out the change, and leave the index as it is.

    Returns:
        The numbers of facts added and removed, and what became of each file that changed.

    Raises:
        DrFactError: the corpus has no fact, or an id already names other text and `replace` is
            false.
    """
    items = [corpus] if isinstance(corpus, str | Path) else list(corpus or ())
    if corpus is not None and not items:
        raise DrFactError("Found no fact in the corpus. Expected files with text, or facts.")
    if dry_run:
        return _Addition(Index(index), items, replace, strict, prune).change
    with _open_for_change(index) as (draft, old):
        plan = _Addition(old, items, replace, strict, prune)
        _publish(draft, old, plan.layout, plan.new, plan.ledger, known_fields(old, plan.reading))
        return plan.change


class _Addition:
    """The plan for an addition, worked out without changing the index.

    Attributes:
        new: the facts that the index does not have yet.
        layout: the rows of each file afterwards. The `new` facts are numbered after the old ones.
        reading: what was read from the corpus.
        ledger: the record of the index's files afterwards.
        change: the report for the caller.
    """

    def __init__(self, old: Index, items: Corpus, replace: bool, strict: bool, prune: bool) -> None:
        self._old, self.layout, self.new = old.facts, old.facts.layout(), list[Fact]()
        before, items = dict(self.layout), list(items)  # type: ignore[arg-type]
        has_files = not items or not all(isinstance(item, Fact | Passage) for item in items)
        known = old.ledger if has_files else Ledger()

        def indexed(name: str) -> set[str]:
            return {" ".join(old.facts.texts[row].split()) for row in before.get(name, _NONE)}

        split = old.stored.settings["split"]
        self.reading = reading = read_changes(
            items, known, indexed, split=split, strict=strict, prune=prune
        )
        survey = reading.survey
        self.ledger = survey.ledger if has_files else deepcopy(old.ledger)
        _report_missing(reading, strict)
        paths = (
            self.ledger.files[name].path for name in survey.present if name in self.ledger.files
        )
        roots = {path.resolve() for path in survey.named}
        if items and not survey.gone and not any(any(around(p.resolve(), roots)) for p in paths):
            reading.require_facts()
        if any(root.kind == "found" for root in self.ledger.roots.values()) and not items:
            log.warning(
                "This index does not know what it was given. Name each folder or file once."
            )
        for name in survey.gone:
            self.layout.pop(name, None)
        for name, earlier in survey.moved.items():
            if name in reading.skipped and name not in reading.facts and earlier in before:
                self.layout[name] = before[earlier]
        replaced_rows = self._settle_ids(replace)
        for name, facts in reading.facts.items():
            if name:
                self.layout[name] = _match_rows(old.facts, before.get(name, _NONE), facts, self.new)
            else:
                rows = _match_rows(old.facts, replaced_rows, facts, self.new)
                self.layout[""] = _merged(
                    self.layout.get("", _NONE), replaced_rows, rows, len(old.facts)
                )
        self.layout = _order_files(self.layout, survey.present, before)
        removed = len(old.facts) + len(self.new) - sum(map(len, self.layout.values()))
        files = self._changed_files(before)
        self.change = Change(len(self.new), removed, reading.skipped, reading.left_out, files)

    def _settle_ids(self, replace: bool) -> np.ndarray:
        """Resolve the incoming ids that the index already has under another file.

        Returns:
            The rows of the facts from Python that incoming facts from Python replace.
        """
        old, reading, survey = self._old, self.reading, self.reading.survey
        files = self.ledger.files
        given = [name for name in reading.facts if not name or files[name].path in survey.named]
        if replace:  # Named files also win over those that are read only because they changed.
            newest = texts_by_id(fact for name in given for fact in reading.facts[name])
            for name in reading.facts.keys() - given:
                lost = [f for f in reading.facts[name] if f.id in newest or f.passage in newest]
                self.ledger.drop(name, (mark_in_file(fact, name) for fact in lost))
                ids = {fact.id for fact in lost}
                reading.facts[name] = [fact for fact in reading.facts[name] if fact.id not in ids]
        incoming = {name: texts_by_id(facts) for name, facts in reading.facts.items()}
        keys = {key for meanings in incoming.values() for key in meanings}
        rows = sorted({*old.ids.rows_of(keys), *old.passages.rows_of(keys)})
        holders: dict[str, list[int]] = {}
        for row in rows:
            if (name := old.files[old.origins[row]]) in self.layout and not (
                name and name in incoming
            ):
                holders.setdefault(name, []).append(row)
        from_python = incoming.get("", {})
        replaced_rows = [
            row
            for row in holders.get("", ())
            if old.ids[row] in from_python or old.passages[row] in from_python
        ]
        holders[""] = sorted({*holders.get("", ())} - {*replaced_rows})
        taken: Meanings = {}
        for holder, rows in holders.items():
            if replace:
                self.ledger.drop(holder, (mark_in_file(old[row], holder) for row in rows))
                self.layout[holder] = np.setdiff1d(self.layout.get(holder, _NONE), rows).astype(
                    np.int32
                )
            else:
                taken |= texts_by_id(old[row] for row in rows)
        # A clash is no error for a table's rows, or for a file that was only found in a folder.
        # Those get ids of their own.
        for name in given:
            for key in () if name and files[name].qualified else clashes(incoming[name], taken):
                if not name or reading.facts[name][0].form != "row":
                    raise DrFactError(
                        f"The id {key!r}{f' of {name}' * bool(name)} already names "
                        f"{taken[key][0][:60]!r}. Pass --replace to put the new text in its place, "
                        "or give it another id."
                    )
        reading.settle_ids(taken)
        return np.array(replaced_rows, np.int32)

    def _changed_files(self, before: Layout) -> dict[str, str]:
        """Describe what became of each file that changed, for `Change.files`."""
        survey = self.reading.survey
        moved = {new: old for new, old in survey.moved.items() if new != old}
        files = dict.fromkeys(sorted({*survey.gone} - {*survey.moved.values()}), "gone")
        for name, rows in self.layout.items():
            if name and not np.array_equal(rows, before.get(name, _NONE)):
                files[name] = "changed" if name in before else "new"
            else:
                files.pop(name, None)
        files |= {new: f"moved from {old}" for new, old in moved.items()}
        return files | dict.fromkeys(survey.missing, "missing")


def _report_missing(reading: Reading, strict: bool) -> None:
    """Warn of known files that are out of reach.

    Raises:
        DrFactError: they belong in a folder that the user named, or `strict` is set.
    """
    survey = reading.survey
    paths = [survey.ledger.files[name].path for name in survey.missing]
    roots = {next(around(path, survey.ledger.roots), path) for path in paths}
    if not paths:
        return
    message = (
        f"{len(paths):,} known file(s) are gone from {some_of(sorted(map(shown, roots)))}, as when "
        "a disk is not mounted. Their facts are kept. If they have moved, add their new place. To "
        "remove them, run `drfact add --prune`."
    )
    if strict or {root.resolve() for root in roots} & {path.resolve() for path in survey.named}:
        raise DrFactError(message)
    log.warning("%s", message)


def remove_from_index(
    index: str | Path, *, ids: str | Iterable[str] = (), sources: str | Iterable[str] = ()
) -> Change:
    """Remove facts from an index, by id or by source.

    Their text leaves the index's files. No later addition brings it back, unless it names their
    file or the folder that was removed.

    Args:
        index: the folder of the index.
        ids: the ids of facts, paragraphs or passages.
        sources: each is a fact's `source`, or the name or path of a file or folder that was
            indexed. All of its facts are removed.

    Returns:
        A report with the number of facts that were removed.

    Raises:
        DrFactError: an id or a source is not found, or no fact would be left. Nothing is removed
            then. Repeating the last removal is not an error.
    """
    ids, sources = (
        [given] if isinstance(given, str) else [*map(str, given)] for given in (ids, sources)
    )
    if not ids and not sources:
        raise DrFactError("Expected something to remove. Pass --id or --source.")
    with _open_for_change(index) as (draft, old):
        facts, ledger = old.facts, deepcopy(old.ledger)
        gone, found = np.zeros(len(facts), bool), facts.named(set(ids))
        gone[[row for rows in found.values() for row in rows]] = True
        unknown = [f"the id {key!r}" for key in ids if key not in found]
        for source in sources:
            mask = facts_from(source, old, ledger)
            unknown += [f"the source {source!r}"] * (not mask.any())
            gone |= mask
        if unknown and (gone.any() or not draft.has_begun([ids, sources])):
            raise DrFactError(
                f"{index} has no fact with {unknown[0]}, so nothing was removed. "
                "`drfact search --json` shows ids and sources."
            )
        draft.begin([ids, sources])
        renumbered, borrowers = np.arange(len(facts), dtype=np.int32), facts.borrowers(gone)
        renumbered[borrowers] = len(facts) + np.arange(len(borrowers))
        layout = {name: renumbered[rows[~gone[rows]]] for name, rows in facts.layout().items()}
        note_removed(facts, gone, ledger)
        untitled = [without_title(facts[row]) for row in borrowers]
        _publish(draft, old, layout, untitled, ledger, known_fields(old))
        return Change(0, int(gone.sum()), {})


def compact_index(index: str | Path) -> None:
    """Rebuild an index from its own facts, which refreshes its concepts and statistics.

    The result is the same as a new build of those facts.
    """
    with _open_for_change(index) as (draft, old):
        write_ledger(draft, old.ledger)
        write_index(draft, old.facts, Recipe.of(old), old)


def _match_rows(old: Facts, rows: np.ndarray, facts: list[Fact], new: list[Fact]) -> np.ndarray:
    """Find the row of each fact among the old `rows`, or append it to `new` if none is identical.

    Returns:
        A row for each fact, with those in `new` numbered after the old ones.
    """
    row_of = {tuple(getattr(old, c)[row] for c in COLUMNS): row for row in rows.tolist()}
    found = []
    for fact in facts:
        if (row := row_of.get(cells_of(fact))) is None:
            row = len(old) + len(new)
            new.append(fact)
        found.append(row)
    return np.array(found, np.int32)


def _merged(own: np.ndarray, earlier: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """Update `own`, the rows of the facts from Python, with `rows` in place of `earlier`.

    If anything has changed, `rows` go to the end. `count` is the number of facts in the old index.
    """
    if (rows < count).all() and len(rows) == len(earlier):
        return own
    return np.concatenate([own[~np.isin(own, earlier)], rows])


def _order_files(layout: Layout, present: Collection[str], known: Collection[str]) -> Layout:
    """Put each new file next to the known one that it was found beside, as a new build would."""
    before = {name: at for at, name in enumerate(known)}
    places = {name: (before.get(name, len(before) + 1), 0) for name in layout}
    names = [name for name in present if name in layout]
    anchors = [name for name in names if name in before]
    anchor, step = (before[anchors[0]], -len(names)) if anchors else (len(before), 0)
    for name in names:
        anchor, step = (before[name], 0) if name in before else (anchor, step + 1)
        places[name] = (anchor, step)
    return {name: layout[name] for name in sorted(layout, key=places.__getitem__)}


def _publish(
    draft: Draft, old: Index, layout: Layout, new: list[Fact], ledger: Ledger, fields: list[str]
) -> None:
    """Write and publish the new version of the index, by the cheapest way that suits the change.

    The old parts are kept if no fact has changed. Otherwise the index is rebuilt or spliced.
    """
    layout, old_count = {name: rows for name, rows in layout.items() if len(rows)}, len(old.facts)
    if not layout:
        raise DrFactError(
            f"That would leave {draft.folder} with no fact. Delete the folder instead."
        )
    rows, is_current = np.concatenate(list(layout.values())), old.stored.version == FORMAT
    removed = old_count + len(new) - len(rows)
    if (
        is_current
        and list(layout) == old.facts.files
        and np.array_equal(rows, np.arange(old_count))
    ):
        write_ledger(draft, ledger)
        for name in old.stored.parts.keys() - {"sources"}:
            draft.keep(old.stored, name)
        draft.publish(old.stored.settings)
        return
    facts = old.facts.spliced(Facts.of({"": new}), layout)
    if old.space != old.encoder_fingerprint and not np.isin(facts.hashes, old.facts.hashes).all():
        raise DrFactError(
            f"{draft.folder} was built from --vectors that its encoder cannot make. "
            "Build it again, with vectors for the new facts too."
        )
    # A fact that moved ahead of another counts as new, since the facts' order breaks ties.
    rows = np.where(rows < old_count, rows, -1)
    rows[rows < np.maximum.accumulate(rows)] = -1
    changed = old.stored.settings.get("changed", 0) + removed + int(np.count_nonzero(rows < 0))
    small = is_exact(min(old_count, len(facts)), old.vectors.shape[1])
    cannot_splice = not is_current or old.mention_vectors is not None
    recipe = Recipe.of(old)
    recipe.settings["fields"] = fields
    write_ledger(draft, ledger)
    if small or cannot_splice or changed > MAX_DRIFT * len(facts):
        write_index(draft, facts, recipe, old)
    else:
        counts = splice_index(draft, old, facts, rows)
        draft.publish(recipe.settings | counts | {"changed": changed})

"""Store the facts of an index by column: their ids, texts, titles, passages, sources and files."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from drfact.index.arrays import Ragged, Strings, load, save, spliced
from drfact.index.repeats import originals_of
from drfact.storage.files import digest, write_json
from drfact.text.passages import Fact, paragraph_of, with_title

COLUMNS = ("ids", "texts", "titles", "passages", "details", "gaps", "forms")
# In the `forms` column, marks prose whose title was taken from the first sentence of its paragraph.
BORROWS = "borrows"
_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # NaN becomes None: results are JSON.

Layout = dict[str, np.ndarray]  # For each file's name, the rows of its facts in order.


def column_digest(strings: Iterable[str]) -> str:
    """Compute one SHA-256 digest of a whole sequence of strings."""
    return hashlib.sha256("\0".join(strings).encode()).hexdigest()


def hashes_of(texts: Iterable[str]) -> np.ndarray:
    """Compute an int64 hash of each text, which is the same in every process and index."""
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(bytearray().join(hashes), "<i8")


def cells_of(fact: Fact) -> tuple[str, ...]:
    """Return the strings that are stored for a fact, one for each of `COLUMNS`."""
    details = json.dumps([fact.source, fact.metadata, fact.page, fact.line], default=str)
    form = BORROWS * fact.borrows if fact.form == "prose" else fact.form
    return fact.id, fact.text, fact.title, fact.passage, details, fact.gap, form


@dataclass
class Facts:
    """The facts of an index, stored by column. `facts[row]` puts one `Fact` together.

    The facts of a passage are in consecutive rows.

    Attributes:
        ids: each fact's id.
        texts: each fact's text, without its title.
        titles: each fact's title, or "".
        passages: the id of each fact's passage, or "" if it is not one of several facts.
        details: each fact's source, metadata, page and line, as a JSON list.
        gaps: what stands between each fact and the one before it, such as a line break.
        forms: "row", "code", `BORROWS` for prose with a borrowed title, or "" for other prose.
        hashes: int64 (facts,), a hash of each fact's title and text. It identifies the fact in any
            index, whatever its row and id.
        origins: int32 (facts,), the position in `files` of each fact's file.
        files: the names of the files. The name "" stands for facts that were passed from Python.
        originals: int32 (facts,), the first row with each fact's text, or -1 if no other has it.
    """

    ids: Strings
    texts: Strings
    titles: Strings
    passages: Strings
    details: Strings
    gaps: Strings
    forms: Strings
    hashes: np.ndarray
    origins: np.ndarray
    files: list[str]
    originals: np.ndarray

    @classmethod
    def of(cls, by_file: Mapping[str, Sequence[Fact]]) -> Facts:
        """Pack facts into columns, given the facts of each file by the file's name."""
        by_file = {name: group for name, group in by_file.items() if group}
        facts = [fact for group in by_file.values() for fact in group]
        columns: Any = zip(*map(cells_of, facts), strict=True) if facts else [()] * len(COLUMNS)
        hashes = hashes_of(with_title(fact.title, fact.text) for fact in facts)
        return cls._laid_out([*map(Strings.of, columns)], hashes, by_file)

    @classmethod
    def _laid_out(cls, columns: Any, hashes: np.ndarray, by_file: Mapping[str, Sized]) -> Facts:
        """Make the table from its columns, working out each row's file and which texts repeat."""
        origins = np.repeat(np.arange(len(by_file), dtype=np.int32), [*map(len, by_file.values())])
        other_fields: Any = hashes, origins, list(by_file), originals_of(columns[1])
        return cls(*columns, *other_fields)

    @classmethod
    def load(cls, folder: Path) -> Facts:
        """Load the facts that `save` wrote to `folder`."""
        columns: Any = {name: Strings(Ragged.load(folder, name)) for name in COLUMNS}
        columns |= {name: load(folder, name) for name in ("hashes", "origins", "originals")}
        return cls(**columns, files=json.loads((folder / "files.json").read_bytes()))

    def save(self, folder: Path) -> None:
        """Write the facts to `folder`."""
        for name in COLUMNS:
            getattr(self, name).table.save(folder, name)
        save(folder, hashes=self.hashes, origins=self.origins, originals=self.originals)
        write_json(folder / "files.json", self.files)

    @cached_property
    def digest(self) -> str:
        """A digest of all that is stored of the facts, including the files that they came from."""
        content = hashlib.sha256(self.origins.tobytes())
        for name in COLUMNS:
            for array in getattr(self, name).table:
                content.update(array.data)
        return digest(content.hexdigest(), self.files)

    def layout(self) -> Layout:
        """Group the rows by the name of the file that they came from."""
        order = np.argsort(self.origins, kind="stable").astype(np.int32)
        ends = np.cumsum(np.bincount(self.origins, minlength=len(self.files)))
        return dict(zip(self.files, np.split(order, ends[:-1]), strict=True))

    def spliced(self, new: Facts, layout: Layout) -> Facts:
        """Make a table out of some of these facts and some new ones.

        Args:
            new: the new facts, whose rows are numbered on from the last row of this table.
            layout: for each file of the result, the rows to take, in order.
        """
        rows = np.concatenate(list(layout.values()))
        tables = (spliced(getattr(self, c).table, getattr(new, c).table, rows) for c in COLUMNS)
        hashes = np.concatenate([self.hashes, new.hashes])[rows]
        return self._laid_out([*map(Strings, tables)], hashes, layout)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Fact:
        source, metadata, page, line = self.details_of(row)
        labels, form = (self.titles[row], self.passages[row], page, line), self.forms[row]
        shape = self.gaps[row], form.removeprefix(BORROWS) or "prose", form == BORROWS
        rest: Any = *labels, *shape
        return Fact(self.ids[row], self.texts[row], source, metadata, *rest)

    def details_of(self, row: int) -> list[Any]:
        """Return a fact's source, metadata, page and line. The last two are None if not stored."""
        return [*_JSON.raw_decode(self.details[row])[0], None, None][:4]

    def indexed(self, row: int) -> str:
        """Return the text that is indexed for a fact, which is "title: text".

        It is the text alone if there is no title, or if the text already starts with it.
        """
        return with_title(self.titles[row], self.texts[row])

    def passage_rows(self, row: int) -> range:
        """Find all rows of the passage that a fact is part of, or just its own if it has none."""
        first, end, passage, origin = row, row + 1, self.passages[row], self.origins[row]

        def belongs(other: int) -> bool:
            return self.passages[other] == passage and self.origins[other] == origin

        while passage and first and belongs(first - 1):
            first -= 1
        while passage and end < len(self) and belongs(end):
            end += 1
        return range(first, end)

    def joined(self, rows: Iterable[int]) -> str:
        """Join some facts of a passage into one text, with the spaces and bullets between them."""
        text = "".join([self.gaps[row] + self.texts[row] for row in rows])
        opening = text[: len(text) - len(text.lstrip())]
        # The first line keeps its indentation only if other lines follow it.
        return text[opening.rfind("\n") + 1 :] if "\n" in text.lstrip() else text.lstrip()

    def named(self, ids: Collection[str]) -> dict[str, list[int]]:
        """Find the rows that each id stands for.

        Args:
            ids: ids of facts, of paragraphs or of passages.

        Returns:
            The rows for each id. An id that names nothing is left out.
        """
        found = defaultdict(list)
        for column in (self.ids, self.passages):
            for row in column.rows_of(ids):
                found[column[row]].append(row)
        # The paragraph a.md:7 has the facts a.md:7#1 and so on, in a passage such as a.md:3-9.
        if stems := {key for key in ids if ":" in key and key not in found}:
            for row in np.flatnonzero(self.passages.table.lengths).tolist():
                if (stem := paragraph_of(self.ids[row])) in stems:
                    found[stem].append(row)
        return dict(found)

    def borrowers(self, hidden: np.ndarray) -> list[int]:
        """Find the facts whose title was taken from a hidden fact, and so would give it away.

        Args:
            hidden: bool (facts,), true for the facts that are being hidden or removed.

        Returns:
            The rows of those facts, except any that are hidden themselves.
        """
        rows = np.flatnonzero((self.forms.table.lengths == len(BORROWS)) & ~hidden).tolist()
        lenders = {self.ids[row] for row in np.flatnonzero(hidden).tolist()} if rows else set()
        return [row for row in rows if lenders and f"{paragraph_of(self.ids[row])}#1" in lenders]

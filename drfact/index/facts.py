"""The facts part: ids, texts, titles, passages, sources, metadata, and the files behind them."""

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
BORROWS = "borrows"  # In `forms`, for prose with a borrowed title. Other prose has nothing.
_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # Results are JSON, which has no NaN.

Layout = dict[str, np.ndarray]  # The rows of each file's facts, in order.


def column_digest(strings: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(strings).encode()).hexdigest()


def hashes_of(texts: Iterable[str]) -> np.ndarray:
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(bytearray().join(hashes), "<i8")


def cells_of(fact: Fact) -> tuple[str, ...]:
    """The fact's value in each of `COLUMNS`."""
    details = json.dumps([fact.source, fact.metadata, fact.page, fact.line], default=str)
    form = BORROWS * fact.borrows if fact.form == "prose" else fact.form
    return fact.id, fact.text, fact.title, fact.passage, details, fact.gap, form


@dataclass
class Facts:
    """Facts by row. Those of a passage are neighbours.

    Attributes:
        hashes: identifies what is indexed of a fact in any index, whatever its row and id.
        origins: each fact's place in `files`, which has their names, and "" for Python.
        originals: see `originals_of`.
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
        by_file = {name: group for name, group in by_file.items() if group}
        facts = [fact for group in by_file.values() for fact in group]
        columns: Any = zip(*map(cells_of, facts), strict=True) if facts else [()] * len(COLUMNS)
        hashes = hashes_of(with_title(fact.title, fact.text) for fact in facts)
        return cls._laid_out([*map(Strings.of, columns)], hashes, by_file)

    @classmethod
    def _laid_out(cls, columns: Any, hashes: np.ndarray, by_file: Mapping[str, Sized]) -> Facts:
        origins = np.repeat(np.arange(len(by_file), dtype=np.int32), [*map(len, by_file.values())])
        rest: Any = hashes, origins, list(by_file), originals_of(columns[1])
        return cls(*columns, *rest)

    @classmethod
    def load(cls, folder: Path) -> Facts:
        columns: Any = {name: Strings(Ragged.load(folder, name)) for name in COLUMNS}
        columns |= {name: load(folder, name) for name in ("hashes", "origins", "originals")}
        return cls(**columns, files=json.loads((folder / "files.json").read_bytes()))

    def save(self, folder: Path) -> None:
        for name in COLUMNS:
            getattr(self, name).table.save(folder, name)
        save(folder, hashes=self.hashes, origins=self.origins, originals=self.originals)
        write_json(folder / "files.json", self.files)

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(self.origins.tobytes())
        for name in COLUMNS:
            for array in getattr(self, name).table:
                content.update(array.data)
        return digest(content.hexdigest(), self.files)

    def layout(self) -> Layout:
        order = np.argsort(self.origins, kind="stable").astype(np.int32)
        ends = np.cumsum(np.bincount(self.origins, minlength=len(self.files)))
        return dict(zip(self.files, np.split(order, ends[:-1]), strict=True))

    def spliced(self, new: Facts, layout: Layout) -> Facts:
        """The rows of the `layout`, in which those of `new` are numbered after these."""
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
        """Source, metadata, page and line. The last two may not have been stored."""
        return [*_JSON.raw_decode(self.details[row])[0], None, None][:4]

    def indexed(self, row: int) -> str:
        """The text, after its title."""
        return with_title(self.titles[row], self.texts[row])

    def passage_rows(self, row: int) -> range:
        first, end, passage, origin = row, row + 1, self.passages[row], self.origins[row]

        def belongs(other: int) -> bool:
            return self.passages[other] == passage and self.origins[other] == origin

        while passage and first and belongs(first - 1):
            first -= 1
        while passage and end < len(self) and belongs(end):
            end += 1
        return range(first, end)

    def joined(self, rows: Iterable[int]) -> str:
        """The text of these facts of a passage, with what stands between them."""
        text = "".join([self.gaps[row] + self.texts[row] for row in rows])
        opening = text[: len(text) - len(text.lstrip())]
        # The first line keeps its indentation only beside other lines.
        return text[opening.rfind("\n") + 1 :] if "\n" in text.lstrip() else text.lstrip()

    def named(self, ids: Collection[str]) -> dict[str, list[int]]:
        """The rows of the facts, paragraphs and passages with these ids, for each that has some."""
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
        """The rows outside this mask whose title was taken from a fact inside it."""
        rows = np.flatnonzero((self.forms.table.lengths == len(BORROWS)) & ~hidden).tolist()
        lenders = {self.ids[row] for row in np.flatnonzero(hidden).tolist()} if rows else set()
        return [row for row in rows if lenders and f"{paragraph_of(self.ids[row])}#1" in lenders]

"""The facts part: ids, texts, titles, passages, sources, metadata, and the files behind them."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from drfact.files import digest, write_json
from drfact.index.arrays import Ragged, Strings, load, save, spliced
from drfact.text.passages import Fact, with_title

COLUMNS = ("ids", "texts", "titles", "passages", "details")
_JSON = json.JSONDecoder(parse_constant=lambda _: None)  # Results are JSON, which has no NaN.

# For each file's name, its absolute path and its path from the index, or None if unknown.
Files = dict[str, list[str] | None]


def column_digest(strings: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(strings).encode()).hexdigest()


def hashes_of(texts: Iterable[str]) -> np.ndarray:
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(bytearray().join(hashes), "<i8")


def cells_of(fact: Fact) -> tuple[str, ...]:
    """The fact's value in each of `COLUMNS`."""
    details = json.dumps([fact.source, fact.metadata, fact.page, fact.line], default=str)
    return fact.id, fact.text, fact.title, fact.passage, details


@dataclass
class Facts:
    """Facts by row. Those of a passage are neighbours.

    Attributes:
        hashes: identifies what is indexed of a fact in any index, whatever its row and id.
        origins: each fact's place in `files`.
    """

    ids: Strings
    texts: Strings
    titles: Strings
    passages: Strings
    details: Strings
    hashes: np.ndarray
    origins: np.ndarray
    files: Files

    @classmethod
    def of(cls, by_file: Mapping[str, Sequence[Fact]], files: Files) -> Facts:
        facts = [fact for group in by_file.values() for fact in group]
        columns: Any = zip(*map(cells_of, facts), strict=True) if facts else [()] * len(COLUMNS)
        ids, texts, titles, passages, details = map(Strings.of, columns)
        hashes = hashes_of(with_title(fact.title, fact.text) for fact in facts)
        origins = np.repeat(np.arange(len(by_file), dtype=np.int32), [*map(len, by_file.values())])
        files = {name: files.get(name) for name in by_file}
        return cls(ids, texts, titles, passages, details, hashes, origins, files)

    @classmethod
    def load(cls, folder: Path, version: int) -> Facts:
        hashes = load(folder, "hashes")
        blank = Ragged(np.zeros(0, np.uint8), np.zeros(len(hashes) + 1, np.int64))
        lacking = ("titles", "passages") if version == 1 else ()
        tables = (blank if name in lacking else Ragged.load(folder, name) for name in COLUMNS)
        ids, texts, titles, passages, details = map(Strings, tables)
        files: Files = {"": None}
        origins = np.zeros(len(hashes), np.int32)
        if version > 1:
            origins, files = (
                load(folder, "origins"),
                json.loads((folder / "files.json").read_bytes()),
            )
        return cls(ids, texts, titles, passages, details, hashes, origins, files)

    def save(self, folder: Path) -> None:
        for name in COLUMNS:
            getattr(self, name).table.save(folder, name)
        save(folder, hashes=self.hashes, origins=self.origins)
        write_json(folder / "files.json", self.files)

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(self.origins.tobytes())
        for name in COLUMNS:
            for array in getattr(self, name).table:
                content.update(array.data)
        return digest(content.hexdigest(), list(self.files.items()))

    def spliced(self, new: Facts, rows: np.ndarray, origins: np.ndarray, files: Files) -> Facts:
        """The `rows` of these facts, with those of `new` numbered after them."""
        tables = (spliced(getattr(self, c).table, getattr(new, c).table, rows) for c in COLUMNS)
        ids, texts, titles, passages, details = map(Strings, tables)
        hashes = np.concatenate([self.hashes, new.hashes])[rows]
        return Facts(ids, texts, titles, passages, details, hashes, origins, files)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Fact:
        source, metadata, *place = self.details_of(row)
        labels = self.titles[row], self.passages[row]
        return Fact(self.ids[row], self.texts[row], source, metadata, *labels, *place)

    def details_of(self, row: int) -> list[Any]:
        """Source, metadata, page and line. Format 1 stored only the first two."""
        return [*_JSON.raw_decode(self.details[row])[0], None, None][:4]

    def indexed(self, row: int) -> str:
        """The text, after its title."""
        return with_title(self.titles[row], self.texts[row])

    def passage_rows(self, row: int) -> range:
        first, end, passage = row, row + 1, self.passages[row]
        while passage and first and self.passages[first - 1] == passage:
            first -= 1
        while passage and end < len(self) and self.passages[end] == passage:
            end += 1
        return range(first, end)

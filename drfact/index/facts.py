"""The facts part: ids, texts, sources and metadata."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from drfact.index.arrays import Strings, load, save
from drfact.text.corpus import Fact


def column_digest(strings: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(strings).encode()).hexdigest()


def columns_of(facts: Sequence[Fact]) -> dict[str, list[str]]:
    return {
        "ids": [fact.id for fact in facts],
        "texts": [fact.text for fact in facts],
        "details": [json.dumps([fact.source, fact.metadata], default=str) for fact in facts],
    }


def write_facts(folder: Path, columns: dict[str, list[str]]) -> None:
    for name, strings in columns.items():
        Strings.save(folder, name, strings)
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in columns["texts"])
    save(folder, hashes=np.frombuffer(b"".join(hashes), "<i8"))


class Facts:
    """Facts by row. `hashes` identifies a text in any index, whatever its row and id."""

    def __init__(self, folder: Path) -> None:
        self.ids, self.texts = Strings(folder, "ids"), Strings(folder, "texts")
        self._details = Strings(folder, "details")
        self.hashes = load(folder, "hashes")

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Fact:
        return Fact(self.ids[row], self.texts[row], *json.loads(self._details[row]))

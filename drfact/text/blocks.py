"""The pieces that every kind of document is read into."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from drfact.text.tables import MAX_NAME, row_text


class Block(NamedTuple):
    """A paragraph or a row, with a `Passage`'s `form`, or a heading of a `level` from 1."""

    text: str
    form: str = "prose"
    line: int | None = None
    page: int | None = None
    level: int = 0
    metadata: dict[str, Any] | None = None  # Of the whole document, from here on.


def table_blocks(
    rows: Iterable[tuple[int | None, list[str]]], *, headed: bool = True
) -> Iterator[Block]:
    """From each row's line and cells. The header is the first row of several different cells."""
    tidy = [(line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows]
    header: list[str] = []
    for number, (line, cells) in enumerate(tidy, 1):
        distinct = list(filter(None, dict.fromkeys(cells)))
        if not header and len(distinct) < 2:
            yield Block("".join(distinct), "prose", line)
        elif headed and not header and number < len(tidy) and max(map(len, cells)) <= MAX_NAME:
            header = cells
        else:
            yield Block(row_text(zip_longest(header, cells, fillvalue="")), "row", line)

"""The pieces that every kind of document is read into."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

from drfact.text.tables import MAX_NAME, may_be_names, row_text

TITLE = 1  # The level of a document's own title. Its first level of headings has 2.
TERM = 100  # The level of a term that is defined, which is below every heading.


class Place(NamedTuple):
    """The page and line of a block's text from the character `start` on."""

    start: int
    page: int | None
    line: int | None


class Block(NamedTuple):
    """A paragraph, an item, a row, some code, or a heading.

    Attributes:
        form: as a `Passage` has it.
        level: of a heading. One with no text only ends the headings at and below its level.
        bullet: what opens an item of a list, such as "- ", or the spaces of its later blocks.
        places: where its parts stand. Without them, its line breaks are those of its file.
        metadata: of the whole document, from here on.
    """

    text: str
    form: str = "lines"
    line: int | None = None
    page: int | None = None
    level: int = 0
    bullet: str = ""
    places: tuple[Place, ...] = ()
    metadata: dict[str, Any] | None = None


def table_blocks(
    rows: Iterable[tuple[int | None, list[str]]], *, headed: bool = True
) -> Iterator[Block]:
    """From each row's line and cells. The header is the first row of several different cells."""
    tidy = [(line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows]
    tidy = [row for row in tidy if any(row[1])]
    header: list[str] | None = None
    for number, (line, cells) in enumerate(tidy, 1):
        distinct = list(filter(None, dict.fromkeys(cells)))
        if len(distinct) < 2 and (header is None or all(cells)):  # A caption, perhaps merged.
            yield Block(distinct[0], "lines", line)
        elif header is None and headed and number < len(tidy) and _is_header(cells):
            header = cells
            if _divides(cells, below := tidy[number][1]) and number + 1 < len(tidy):
                pairs = zip_longest(cells, below, fillvalue="")
                header = [" ".join(filter(None, dict.fromkeys(pair))) for pair in pairs]
                del tidy[number]
            rest = (zip(header, row, strict=False) for _, row in tidy[number:])
            used = {name for own in rest for name, cell in own if cell}
            unused = (name for name in header if name not in used)
            yield Block("; ".join(filter(None, dict.fromkeys(unused))), "row", line)
        else:
            header = header or []
            pairs = zip_longest(header, cells, fillvalue="")
            yield Block(
                row_text(dict.fromkeys(pairs)) if header else _plain_row(cells), "row", line
            )


def _is_header(cells: list[str]) -> bool:
    """Not so in a form, whose rows are labels with their values."""
    labelled = cells[0].endswith(":") and not all(cell.endswith(":") for cell in cells if cell)
    names = may_be_names(cells) or len(cells) > 2
    return names and not labelled and max(map(len, cells)) <= MAX_NAME


def _divides(header: list[str], row: list[str]) -> bool:
    """Whether a row names the columns under a header's merged cells."""
    merged = any(name and name == following for name, following in pairwise(header))
    return merged and row[0] in ("", header[0]) and may_be_names(row)


def _plain_row(cells: list[str]) -> str:
    """Of two cells, the first names the second."""
    filled = list(filter(None, cells))
    return (
        (": " if len(filled) == 2 else "; ").join(filled).replace(":; ", ": ").replace(":: ", ": ")
    )


def numbered(blocks: Iterable[Block], page: int | None = None) -> Iterator[Block]:
    """For a file with no lines: each block's `line` is its number among those with text."""
    for number, block in enumerate((b for b in blocks if b.text.strip() or b.level), 1):
        yield block._replace(page=page, line=number, places=(Place(0, page, number),))

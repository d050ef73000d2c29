"""Turn a table into blocks: find its header, and put each cell after its column's name."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, zip_longest

from drfact.documents.blocks import Block
from drfact.text.delimited import MAX_NAME, may_be_names, row_text

Cells = list[str | None]  # None stands for a cell that is merged with the one to its left.
Row = tuple[int | None, Cells]  # A row's line number, if it is known, and its cells.

# A table of two columns is read as labels and their values, unless it shows signs of a header. One
# such sign is a word from this list at the top of the second column.
_COLUMN_NAME = re.compile(
    r"""(?ix) \b (?: action | address | amount | answer | categor(?:y|ie) | city | code | comment
    | contact | cost | count | country | date | day | default | definition | department | dept
    | description | detail | effect | e-?mail | example | fee | function | level | limit | location
    | manager | meaning | name | note | number | owner | phone | price | purpose | quantity | rate
    | reason | result | role | score | size | status | team | time | title | total | type | unit
    | use | value | version | year ) s? \b"""
)
_DIGIT = re.compile(r"\d")


def table_blocks(rows: Iterable[Row], *, headed: bool | None = None) -> Iterator[Block]:
    """Yield a block for each row of a table, with each cell after its column's name.

    Captions and headings inside the table become paragraphs. Mistaking a row of values for the
    header would garble all the others, so a header is assumed only when there is some sign of one.

    Args:
        rows: The line number and the cells of each row.
        headed: Whether the file says that the table has a header, or None if it does not say.

    Example:
        >>> rows = [(1, ["Plan", "Price"]), (2, ["Basic", "5"])]
        >>> [block.text for block in table_blocks(rows) if block.text]
        ['Plan: Basic; Price: 5']
    """
    tidy = [(line, [cell and " ".join(cell.split()) for cell in cells]) for line, cells in rows]
    header: list[str] = []
    last: Cells = []
    for has_text, group in groupby(tidy, lambda row: any(row[1])):
        part = list(group) if has_text else []
        if part and not (header and _goes_on(part[0][1], header, last)):
            while part and _is_caption(part):
                yield Block(_plain_row(part[0][1]), "lines", part[0][0])
                del part[0]
            header = _header_of(part, headed)
            if header:
                line, _ = part.pop(0)
                if part[1:] and _is_subheader(header, part[0][1]):
                    pairs = zip_longest(header, part.pop(0)[1])
                    header = [" ".join(filter(None, dict.fromkeys(pair))) for pair in pairs]
                yield Block(_empty_column_names(header, part), "row", line)
        for line, last in part:
            if header and (last[1:] and last[1:] == [None] * len(last[1:])):  # A heading row.
                yield Block(last[0] or "", "lines", line)
            else:
                pairs = zip_longest(header, last, fillvalue="")
                yield Block(
                    row_text((n or "", c) for n, c in pairs) if header else _plain_row(last),
                    "row",
                    line,
                )


def _filled(cells: Cells) -> list[str]:
    return [cell for cell in cells if cell]


def _goes_on(first: Cells, header: list[str], last: Cells) -> bool:
    """Return whether the rows after an empty row still belong to the table above it."""
    same_columns = all(name for name, cell in zip_longest(header, first) if cell)
    lost_its_digits = any(
        _DIGIT.search(old or "") and new and not _DIGIT.search(new)
        for old, new in zip(last, first, strict=False)
    )
    return same_columns and not lost_its_digits and len(_filled(first)) > 1


def _is_caption(rows: list[Row]) -> bool:
    """Return whether the first of these rows is a caption rather than part of the table.

    A caption is a lone cell, or a row with gaps above a fuller one that looks like column names.
    """
    first = rows[0][1]
    if len(_filled(first)) < 2:
        return not (rows[1:] and first[0] == "" and len(first) == len(rows[1][1]) == 2)
    below = _filled(rows[1][1]) if rows[2:] else []
    has_holes = None not in first and first[0] and len(_filled(first)) < len(below)
    return (
        bool(has_holes)
        and not any(map(_DIGIT.search, below))
        and any(map(_DIGIT.search, _filled(rows[2][1])))
    )


def _header_of(rows: list[Row], headed: bool | None) -> list[str]:
    """Return the column names in the first row, or an empty list if it is not a header."""
    if headed is False or not rows[1:] or max(map(len, names := _filled(rows[0][1]))) > MAX_NAME:
        return []
    labelled = names[0].endswith(":") and not all(name.endswith(":") for name in names)
    if not headed and (labelled or not may_be_names([cell or "" for cell in rows[0][1]])):
        return []
    if not headed and len(rows[0][1]) == len(names) == 2:
        values = [cells[1] for _, cells in rows[1:] if cells[1:] and cells[1]]
        counted = all(map(_DIGIT.search, values)) and not _DIGIT.search(names[1])
        if not (counted and values[1:]) and not _COLUMN_NAME.search(names[1]):
            return []
    header: list[str] = []
    for cell in rows[0][1]:
        header.append("".join(header[-1:]) if cell is None else cell)
    return header


def _is_subheader(header: list[str], row: Cells) -> bool:
    """Return whether a row is a second header, which names the columns under merged cells."""
    merged = any(name and name == header[at - 1] for at, name in enumerate(header) if at)
    return merged and row[0] in ("", header[0]) and may_be_names([cell or "" for cell in row])


def _empty_column_names(header: list[str], rows: list[Row]) -> str:
    """List the names of the empty columns, which would otherwise appear in no row's text."""
    used = {name for _, cells in rows for name, cell in zip(header, cells, strict=False) if cell}
    return "; ".join(dict.fromkeys(name for name in header if name and name not in used))


def _plain_row(cells: Cells) -> str:
    """Write a row that has no header. If it has two cells, the first is the second's label."""
    first, *others = _filled(cells)
    text = f"{first.rstrip(':')}: {others[0]}" if len(others) == 1 else "; ".join([first, *others])
    return text.replace(":; ", ": ")

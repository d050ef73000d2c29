"""Rows of CSV and TSV files as people save them, by the names in their header."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_high

from drfact.errors import DrFactError
from drfact.text.lines import MAX_LINE, read_lines

Row = tuple[int, list[str]]

MAX_COLUMNS, MAX_NAME = 2000, 1000  # A column's name is repeated for each row.

_HEAD = 10  # Rows in which the header may be.
_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE]-?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
# GenericsKB's columns where it comes with no header, by their number.
_HEADERLESS = {3: ["term", "text", "score"], 5: ["source", "term", "quantifier", "text", "score"]}
_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def read_table(
    path: Path, wanted: Collection[str], *, tabs: bool, any_header: bool = False
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells by column.

    Args:
        wanted: lower-case column names, one of which marks the header.
        tabs: whether this is TSV. A CSV's delimiter is the one that makes the best header.
        any_header: without such a name, take the first full row that looks like names.
    """
    found, lines = [], list(read_lines(path))
    for delimiter in "\t" if tabs else _NAMES:
        head = list(islice(_rows(path, lines, delimiter, tabs, lenient=True), _HEAD))
        if header := _named(head, wanted, tabs) or (any_header and _plausible(head)):
            found.append((header[0], len(header[1]), delimiter, header))
    if not found:
        if first := next(_rows(path, lines, ",", tabs, lenient=True), None):
            kind = "tab-separated columns" if tabs else "columns"
            raise DrFactError(
                f"{path}:{first[0]}: expected {kind} under a header that names them, such as "
                f'"{next(iter(wanted))}". Add the header{", and save the file with tabs" * tabs}.'
            )
        return
    _, width, delimiter, (_, names, skip) = max(found, key=lambda option: option[:2])
    require_columns(width, str(path))
    if max(map(len, names)) > MAX_NAME:
        raise DrFactError(f"{path}: expected at most {MAX_NAME:,} characters in a column's name.")
    if len(set(filter(None, names))) < sum(map(bool, names)):
        raise DrFactError(f"{path}: two columns of {names} have one name. Rename one.")
    for number, cells in islice(_rows(path, lines, delimiter, tabs), skip, None):
        if width == 1 and not tabs:  # The only column's commas separate nothing.
            cells = [f"{delimiter} ".join(_filled(cells))]
        if any(cells[width:]) or (tabs and len(cells) < width):
            raise DrFactError(
                f"{path}:{number}: expected {width} {_NAMES[delimiter]}-separated columns, found "
                f"{len(cells)}. "
                + (
                    "Remove tabs and line breaks from cells."
                    if tabs
                    else "Put such cells in quotes."
                )
            )
        if cells[:width] != names:
            padded = enumerate(zip(names, chain(cells, [""] * width), strict=False), 1)
            yield number, {n or f"column {at}": cell for at, (n, cell) in padded if n or cell}


def require_columns(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise DrFactError(f"{where}: expected at most {MAX_COLUMNS:,} columns. Split the table.")


def _rows(
    path: Path, lines: list[tuple[int, str]], delimiter: str, tabs: bool, *, lenient: bool = False
) -> Iterator[Row]:
    if tabs:  # GenericsKB leaves quotation marks bare, so only a wholly quoted cell is unquoted.
        rows = ((n, list(map(_unquote, line.split("\t")))) for n, line in lines)
        yield from (row for row in rows if any(row[1]))
        return
    numbers: list[int] = []

    def noted() -> Iterator[str]:
        for number, line in lines:
            blank = number - numbers[-1] - 1 if numbers else 0  # Lines inside a quoted cell.
            numbers.append(number)
            yield "\n" * blank + line + "\n"

    try:
        for cells in csv.reader(
            noted(), delimiter=delimiter, strict=not lenient, skipinitialspace=True
        ):
            if any(cells := [cell.strip() for cell in cells]):
                yield numbers[0], cells
            numbers.clear()
    except csv.Error as error:
        raise DrFactError(
            f"{path}:{numbers[0]}: expected a quoted cell to end at its closing quote ({error}). "
            'Close it, and write a quote inside a cell as "".'
        ) from None


Header = tuple[bool, list[str], int]  # Whether it has a wanted name, the names, and its end.


def _named(head: list[Row], wanted: Collection[str], tabs: bool) -> Header | None:
    titles = next((at for at, (_, cells) in enumerate(head) if any(cells[1:])), 0)
    if head and tabs and "text" in wanted:
        first = _filled(head[titles][1])
        if len(first) in _HEADERLESS and _NUMBER.fullmatch(first[-1]):
            return True, _HEADERLESS[len(first)], titles
    named = [at for at, row in enumerate(head) if any(cell.lower() in wanted for cell in row[1])]
    # Under a row that is as full, the name is only a value, as in a column of types.
    widths = [sum(map(bool, cells)) for _, cells in head]
    named = [at for at in named if widths[at] > max(widths[:at], default=0) or max(widths) == 1]
    # A title such as "Question" may stand above the real header.
    at = next((at for at in named if at == titles), named[0] if named else None)
    return None if at is None else (True, _filled(head[at][1]), at + 1)


def _plausible(head: list[Row]) -> Header | None:
    """The first row that is over half as wide as most, if its cells look like names.

    A narrower row that an empty line sets apart is a note above the table.
    """
    widths = [len(_filled(cells)) for _, cells in head]
    usual = median_high([width for width in widths if width > 1] or [2])
    for at, (line, cells) in enumerate(head):
        apart = head[at + 1 :] and head[at + 1][0] > line + 1 and sum(map(bool, cells)) < usual
        apart = (apart and bool(cells[0])) or _groups_columns([row for _, row in head[at : at + 3]])
        if widths[at] > usual / 2 and sum(map(bool, cells)) + (not cells[0]) > 1 and not apart:
            names = _filled(cells)
            wordy = (len(name.split()) > 6 or re.search(r" .*\.$", name) for name in names)
            return (False, names, at + 1) if may_be_names(names) and not any(wordy) else None
    return None


def _groups_columns(rows: list[list[str]]) -> bool:
    """Whether the first of three rows has the holes of merged cells, above names above numbers."""
    if len(rows) < 3 or all(_filled(rows[0])[1:]) or not all(_filled(rows[1])):
        return False
    return may_be_names(rows[1]) and not may_be_names(rows[2])


def may_be_names(cells: list[str]) -> bool:
    """Whether a row may be a header: it has no number, but for years after its first cell."""
    return not any(
        _NUMBER.fullmatch(cell) and not (at and _YEAR.fullmatch(cell))
        for at, cell in enumerate(cells)
    )


def _filled(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell := cell.strip())
    return quoted[1].replace('""', '"').strip() if quoted else cell


def row_text(cells: Iterable[tuple[str, object]]) -> str:
    """A row as one fact, with each cell after its column's name."""
    return "; ".join(
        f"{name}: {value}" if name else str(value)
        for name, value in cells
        if value not in ("", None)
    )

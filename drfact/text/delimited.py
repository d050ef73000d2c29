"""Read CSV and TSV files as people save them, with titles, empty rows or unusual delimiters."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_high

from drfact.errors import DrFactError
from drfact.text.lines import MAX_LINE, read_lines

Row = tuple[int, list[str]]  # A row's line number and its cells.

# The most columns in a table, and the most characters in a column's name, which every row repeats.
MAX_COLUMNS, MAX_NAME = 2000, 1000

_HEAD = 10  # The header is looked for in this many rows at the top.
_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE]-?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
# The column names of a GenericsKB file that has no header, by how many columns it has.
_GENERICSKB_COLUMNS = {
    3: ["term", "text", "score"],
    5: ["source", "term", "quantifier", "text", "score"],
}
_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def read_table(
    path: Path, wanted: Collection[str], *, tabs: bool, any_header: bool = False
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row of a CSV or TSV file as its line number and its cells by column name.

    Rows above the header, empty rows and repeats of the header are skipped. A cell whose column has
    no name is given one by its position, such as "column 3".

    Args:
        path: The file to read.
        wanted: Column names in lower case. A row that has one of them is taken for the header.
        tabs: Whether the file is TSV. Otherwise the delimiter is whichever of comma, semicolon, tab
            and bar gives the best header.
        any_header: If no row has a wanted name, accept the first full row that looks like names.

    Raises:
        DrFactError: If there is no usable header, or a row is malformed or does not fit the header.
    """
    candidates, lines = [], list(read_lines(path))
    for delimiter in "\t" if tabs else _NAMES:
        head = list(islice(_rows(path, lines, delimiter, tabs, lenient=True), _HEAD))
        if header := _named(head, wanted, tabs) or (any_header and _guessed_header(head)):
            candidates.append((header[0], len(header[1]), delimiter, header))
    if not candidates:
        if first := next(_rows(path, lines, ",", tabs, lenient=True), None):
            kind = "tab-separated columns" if tabs else "columns"
            raise DrFactError(
                f"{path}:{first[0]}: expected {kind} under a header that names them, such as "
                f'"{next(iter(wanted))}". Add the header{", and save the file with tabs" * tabs}.'
            )
        return
    _, width, delimiter, (_, names, skip) = max(candidates, key=lambda option: option[:2])
    require_columns(width, str(path))
    if max(map(len, names)) > MAX_NAME:
        raise DrFactError(f"{path}: expected at most {MAX_NAME:,} characters in a column's name.")
    if len(set(filter(None, names))) < sum(map(bool, names)):
        raise DrFactError(f"{path}: two columns of {names} have one name. Rename one.")
    for number, cells in islice(_rows(path, lines, delimiter, tabs), skip, None):
        if width == 1 and not tabs:  # With only one column, commas are part of the text.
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
    """Raise a `DrFactError`, which starts with `where`, if a table has too many columns."""
    if count > MAX_COLUMNS:
        raise DrFactError(f"{where}: expected at most {MAX_COLUMNS:,} columns. Split the table.")


def _rows(
    path: Path, lines: list[tuple[int, str]], delimiter: str, tabs: bool, *, lenient: bool = False
) -> Iterator[Row]:
    """Yield the rows that are not empty. With `lenient`, badly quoted cells are no error."""
    if tabs:  # GenericsKB leaves quotation marks bare, so only a wholly quoted cell is unquoted.
        rows = ((n, list(map(_unquote, line.split("\t")))) for n, line in lines)
        yield from (row for row in rows if any(row[1]))
        return
    numbers: list[int] = []

    def noted() -> Iterator[str]:
        for number, line in lines:
            # Put back the blank lines that were skipped, as they may be inside a quoted cell.
            blank = number - numbers[-1] - 1 if numbers else 0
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


# Whether the header has a wanted name, its column names, and how many rows come before the data.
Header = tuple[bool, list[str], int]


def _named(head: list[Row], wanted: Collection[str], tabs: bool) -> Header | None:
    """Find a header that has one of the `wanted` names, or recognise a GenericsKB file."""
    first_wide_row = next((at for at, (_, cells) in enumerate(head) if any(cells[1:])), 0)
    if head and tabs and "text" in wanted:
        first = _filled(head[first_wide_row][1])
        if len(first) in _GENERICSKB_COLUMNS and _NUMBER.fullmatch(first[-1]):
            return True, _GENERICSKB_COLUMNS[len(first)], first_wide_row
    named = [at for at, row in enumerate(head) if any(cell.lower() in wanted for cell in row[1])]
    # Below a row with as many filled cells, a wanted name is just a value, as in a column of types.
    widths = [sum(map(bool, cells)) for _, cells in head]
    named = [at for at in named if widths[at] > max(widths[:at], default=0) or max(widths) == 1]
    # A title such as "Question" may stand above the real header.
    at = next((at for at in named if at == first_wide_row), named[0] if named else None)
    return None if at is None else (True, _filled(head[at][1]), at + 1)


def _guessed_header(head: list[Row]) -> Header | None:
    """Guess the header: the first row over half the usual width, if its cells look like names.

    A narrower row that an empty line sets apart is a note above the table, and is passed over.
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
    """Return whether the first of three rows only groups the columns that the second names.

    Such a row has the gaps that merged cells leave. A row of names follows it, and then a row with
    numbers.
    """
    if len(rows) < 3 or all(_filled(rows[0])[1:]) or not all(_filled(rows[1])):
        return False
    return may_be_names(rows[1]) and not may_be_names(rows[2])


def may_be_names(cells: list[str]) -> bool:
    """Return whether a row could be a header, because it has no numbers.

    Years are allowed, except in the first cell.

    Example:
        >>> may_be_names(["Country", "2024"]), may_be_names(["Norway", "5.5"])
        (True, False)
    """
    return not any(
        _NUMBER.fullmatch(cell) and not (at and _YEAR.fullmatch(cell))
        for at, cell in enumerate(cells)
    )


def _filled(cells: list[str]) -> list[str]:
    """Drop the empty cells at the end of a row."""
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell := cell.strip())
    return quoted[1].replace('""', '"').strip() if quoted else cell


def row_text(cells: Iterable[tuple[str, object]]) -> str:
    """Write a row's pairs of column name and value as the text of one fact, without empty cells.

    Example:
        >>> row_text([("Plan", "Basic"), ("Price", 5), ("Notes", "")])
        'Plan: Basic; Price: 5'
    """
    return "; ".join(
        f"{name}: {value}" if name else str(value)
        for name, value in cells
        if value not in ("", None)
    )

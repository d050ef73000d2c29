"""Rows of CSV and TSV files as people save them, by the names in their header."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from drfact.errors import DrFactError
from drfact.text.lines import MAX_LINE, read_lines

Row = tuple[int, list[str]]

MAX_COLUMNS, MAX_NAME = 2000, 1000  # A column's name is repeated for each row.

_HEAD = 10  # Rows in which the header may be.
_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE]-?\d+)?")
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
    found = []
    for delimiter in "\t" if tabs else _NAMES:
        head = list(islice(_rows(path, delimiter, tabs, lenient=True), _HEAD))
        if header := _named(head, wanted, tabs) or (any_header and _plausible(head)):
            found.append((header[0], len(header[1]), delimiter, header))
    if not found:
        if first := next(_rows(path, ",", tabs, lenient=True), None):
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
    for number, cells in islice(_rows(path, delimiter, tabs), skip, None):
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
            padded = chain(cells, [""] * width)
            yield number, {name: cell for name, cell in zip(names, padded, strict=False) if name}


def require_columns(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise DrFactError(f"{where}: expected at most {MAX_COLUMNS:,} columns. Split the table.")


def _rows(path: Path, delimiter: str, tabs: bool, *, lenient: bool = False) -> Iterator[Row]:
    if tabs:  # GenericsKB leaves quotation marks bare, so only a wholly quoted cell is unquoted.
        rows = ((n, list(map(_unquote, line.split("\t")))) for n, line in read_lines(path))
        yield from (row for row in rows if any(row[1]))
        return
    numbers: list[int] = []

    def lines() -> Iterator[str]:
        for number, line in read_lines(path):
            numbers.append(number)
            yield line + "\n"

    try:
        for cells in csv.reader(
            lines(), delimiter=delimiter, strict=not lenient, skipinitialspace=True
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
    """The first of the fullest rows, if its cells are short and none is a number or a sentence."""
    at = max(range(len(head)), key=lambda at: sum(map(bool, head[at][1])), default=None)
    names = [] if at is None else _filled(head[at][1])
    odd = (len(n.split()) > 6 or _NUMBER.fullmatch(n) or re.search(r" .*\.$", n) for n in names)
    return None if at is None or len(names) < 2 or any(odd) else (False, names, at + 1)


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

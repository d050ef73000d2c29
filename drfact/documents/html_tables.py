"""Read the rows of an HTML table, spreading merged cells over the rows and columns they cover."""

from collections.abc import Callable, Iterator
from typing import Any

from drfact.documents.tables import Cells, Row
from drfact.text.delimited import require_columns

_ROWS = "tr | *[not(self::template)]/tr"
_IN_BOLD = "self::th or .//b or .//strong"


def holds_data(table: Any) -> bool:
    """Return whether a table holds data, and does not just lay out a page or numbered code."""
    listing = "count(.//tr) = 1 and .//pre"
    return bool(table.xpath(f"(tr | */tr) and not(.//table | .//h1 | .//h2) and not({listing})"))


def is_headed(table: Any) -> bool | None:
    """Tell from its markup whether a table has a header row.

    Returns:
        True if it has a `thead`, or one of its first rows stands out by being wholly bold or made
        of header cells. False if its rows have header cells of their own, as in an infobox. None if
        the markup does not say.
    """
    plain = [
        row.xpath(f"count(*[normalize-space()][not({_IN_BOLD})])") for row in table.xpath(_ROWS)[:3]
    ]
    wide = [len(row) > 1 for row in table.xpath(_ROWS)[:3]]
    if any(plain) and any(
        is_wide and not count
        for is_wide, count in zip(wide[: plain.index(max(plain))], plain, strict=False)
    ):
        return True
    return (
        True
        if table.xpath("thead/tr[*[2]]")
        else False
        if table.xpath(".//tr[th and td]")
        else None
    )


def rows_of(
    table: Any, text_of: Callable[[Any], str], line_of: Callable[[Any], int], where: str
) -> Iterator[Row]:
    """Yield each row of a table as its line number and its cells.

    A cell that spans rows is repeated in each. One that spans columns is followed by a None for
    each further column.

    Args:
        table: The `table` element.
        text_of: Returns the text of a cell's element.
        line_of: Returns the line number of a row's element.
        where: The file to name in the error if there are too many columns.
    """
    above: dict[int, dict[int, str | None]] = {}  # Cells that reach down into later rows.
    rows = table.xpath(_ROWS)
    for number, row in enumerate(rows):
        cells, column = above.pop(number, {}), 0
        for cell in row.iterchildren("th", "td"):
            while column in cells:
                column += 1
            require_columns(column + 1, f"{where}:{line_of(row)}")
            column_span, row_span = (_span(cell.get(name, "")) for name in ("colspan", "rowspan"))
            spread = dict.fromkeys(range(column, column + column_span)) | {
                column: text_of(cell) or _icon_label(cell)
            }
            cells |= spread
            for later in range(number + 1, min(number + row_span, len(rows))):
                above.setdefault(later, {}).update(spread)
        row_cells: Cells = [cells.get(at, "") for at in range(max(cells, default=-1) + 1)]
        yield line_of(row), row_cells


def _icon_label(cell: Any) -> str:
    """Return the label of an icon, such as a tick, in a cell that has no text."""
    names = (
        ".//img/@alt | .//@aria-label | .//*[@class='sr-only' or @class='visually-hidden']/text()"
    )
    return "".join(cell.xpath(names)[:1]) if len(cell) else ""


def _span(value: str) -> int:
    """Read a `colspan` or a `rowspan` as a number from 1 to 100."""
    return min(max(int(value[:4]), 1), 100) if value.isdecimal() else 1

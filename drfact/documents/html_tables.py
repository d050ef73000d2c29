"""The rows of an HTML table, with its merged cells spread over their columns."""

from collections.abc import Callable, Iterator
from typing import Any

from drfact.documents.tables import Cells, Row
from drfact.text.delimited import require_columns

_ROWS = "tr | *[not(self::template)]/tr"
_IN_BOLD = "self::th or .//b or .//strong"


def holds_data(table: Any) -> bool:
    """As opposed to laying out a page, or code beside its line numbers."""
    listing = "count(.//tr) = 1 and .//pre"
    return bool(table.xpath(f"(tr | */tr) and not(.//table | .//h1 | .//h2) and not({listing})"))


def is_headed(table: Any) -> bool | None:
    """Yes if one of its first rows stands out whole. No if each row has its own header cell, as
    in an infobox. Otherwise the markup does not say."""
    plain = [
        row.xpath(f"count(*[normalize-space()][not({_IN_BOLD})])") for row in table.xpath(_ROWS)[:3]
    ]
    wide = [len(row) > 1 for row in table.xpath(_ROWS)[:3]]
    if any(plain) and any(
        own and not count
        for own, count in zip(wide[: plain.index(max(plain))], plain, strict=False)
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
    above: dict[int, dict[int, str | None]] = {}  # Cells that reach down into later rows.
    rows = table.xpath(_ROWS)
    for number, row in enumerate(rows):
        cells, column = above.pop(number, {}), 0
        for cell in row.iterchildren("th", "td"):
            while column in cells:
                column += 1
            require_columns(column + 1, f"{where}:{line_of(row)}")
            wide, tall = (_span(cell.get(name, "")) for name in ("colspan", "rowspan"))
            spread = dict.fromkeys(range(column, column + wide)) | {
                column: text_of(cell) or _sign(cell)
            }
            cells |= spread
            for later in range(number + 1, min(number + tall, len(rows))):
                above.setdefault(later, {}).update(spread)
        own: Cells = [cells.get(at, "") for at in range(max(cells, default=-1) + 1)]
        yield line_of(row), own


def _sign(cell: Any) -> str:
    """What stands for an icon, such as a tick, in a cell with no text."""
    names = (
        ".//img/@alt | .//@aria-label | .//*[@class='sr-only' or @class='visually-hidden']/text()"
    )
    return "".join(cell.xpath(names)[:1]) if len(cell) else ""


def _span(value: str) -> int:
    return min(max(int(value[:4]), 1), 100) if value.isdecimal() else 1

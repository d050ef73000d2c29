"""The pieces that every kind of document is read into."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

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


def numbered(blocks: Iterable[Block], page: int | None = None) -> Iterator[Block]:
    """For a file with no lines: each block's `line` is its number among those with text."""
    for number, block in enumerate((b for b in blocks if b.text.strip() or b.level), 1):
        yield block._replace(page=page, line=number, places=(Place(0, page, number),))

"""Define the blocks, such as paragraphs and headings, that every document is parsed into."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

TITLE = 1  # The level of a document's own title. Its first level of headings has 2.
TERM = 100  # The level of a term in a list of definitions, which ranks below every heading.


class Place(NamedTuple):
    """The page and line in the file at which a block's text stands, from the offset `start` on."""

    start: int
    page: int | None
    line: int | None


class Block(NamedTuple):
    """One piece of a document: a paragraph, a list item, a table row, some code or a heading.

    Attributes:
        form: How the text is split into facts. See `Passage`.
        line, page: Where the block starts in its file, if that is known.
        level: A heading's level, or 0 for any other block. A heading with no text only closes the
            open headings at its level and deeper.
        bullet: What opens a list item, such as "- ", or the indentation of the item's later blocks.
        places: Where each part of the text stands in the file. If there are none, the text's line
            breaks are taken to be those of the file.
        metadata: The document's metadata, which applies from this block on.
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
    """Number the blocks of a file that has no lines, so that `line` counts blocks from 1.

    Blank blocks are dropped, unless they are headings. Each block is put on the given `page`.
    """
    for number, block in enumerate((b for b in blocks if b.text.strip() or b.level), 1):
        yield block._replace(page=page, line=number, places=(Place(0, page, number),))

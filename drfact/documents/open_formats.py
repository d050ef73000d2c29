"""Parse spreadsheets, OpenDocument files and RTF into blocks, using anydoc.

anydoc's model of a document has italics but no superscripts, so 10³ would come out as 103. To avoid
that, an OpenDocument text or presentation, or an RTF file, is first rewritten to have italics
exactly where it had superscripts.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anydoc

from drfact.common.progress import log
from drfact.documents.archives import changed, malformed, opened_archive
from drfact.documents.blocks import TITLE, Block, numbered
from drfact.documents.scripts import raised
from drfact.documents.tables import Cells, table_blocks
from drfact.errors import DrFactError
from drfact.text.delimited import require_columns
from drfact.text.lines import file_kind, read_bytes

_ITALIC, _RAISED = b'fo:font-style="italic"', rb'style:text-position="(?:super|[1-9])[^"]*"'
# Hidden and deleted text is rewritten as struck-out text, which is then left out.
_STRUCK = b'style:text-line-through-style="solid"'
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_RTF_WORDS = {
    b"i": b"ul",
    b"super": b"i",
    b"nosupersub": b"i0",
    b"v": b"strike",
    b"deleted": b"strike",
}
_RTF_WORD = re.compile(rb"\\(?:\\|(i|super|nosupersub|v|deleted)(?![a-z]))")


def rtf_blocks(path: Path) -> Iterator[Block]:
    """Return the blocks of an RTF file, without its hidden and deleted text."""
    data = _RTF_WORD.sub(lambda m: b"\\" + _RTF_WORDS.get(m[1], b"\\"), read_bytes(path))
    return numbered(_Document(data, "rtf", path).blocks())


def open_document_blocks(path: Path) -> Iterator[Block]:
    """Return the blocks of an OpenDocument text or presentation, without its hidden text."""
    with opened_archive(path) as archive:
        names = (name for name in archive.namelist() if name in ("content.xml", "styles.xml"))
        upright = {n: re.sub(rb'fo:font-style="[^"]*"', b"", archive.read(n)) for n in names}
        shown = {n: part.replace(b'text:display="none"', _STRUCK) for n, part in upright.items()}
        data = changed(archive, {n: re.sub(_RAISED, _ITALIC, part) for n, part in shown.items()})
    return numbered(_Document(data, file_kind(path)[1:], path).blocks())


def sheet_blocks(path: Path) -> Iterator[Block]:
    """Return the rows of a spreadsheet as blocks, under the names of their sheets.

    Values are read as they are shown, and hidden ones are left out. A warning is logged if a
    formula has no saved value.
    """
    kind = "ods" if file_kind(path) == ".ods" else "xlsx"
    document = _Document(data := read_bytes(path), kind, path, italics_are_raised=False)
    if data.startswith(b"PK"):
        with opened_archive(path) as archive:
            sheets = (archive.read(name) for name in archive.namelist() if "worksheets/s" in name)
            if any(map(_UNCALCULATED.search, sheets)):
                log.warning("%s has formulae with no value to read. Open it, and save it.", path)
    return numbered(document.blocks())


class _Document:
    """A file as anydoc has parsed it, which can be turned into blocks."""

    def __init__(self, data: bytes, kind: Any, path: Path, italics_are_raised: bool = True) -> None:
        self._path, self._italics_are_raised = path, italics_are_raised
        try:
            self._document = anydoc.to_document(data, kind)
        except anydoc.EncryptedError:
            raise DrFactError(f"{path} is locked. Save a copy without the password.") from None
        except anydoc.ResourceLimitError as error:
            raise DrFactError(f"{path} is too large to read ({error}). Split it.") from None
        except anydoc.ConvertError as error:
            raise malformed(path, error) from None

    def blocks(self) -> Iterator[Block]:
        """Yield the blocks of the body, and then those of the notes, outside the last heading."""
        yield from self._blocks(self._document.blocks)
        for note in self._document.notes:
            yield Block("", level=TITLE + 1)
            yield from self._blocks(note.blocks)

    def _blocks(self, blocks: list[Any]) -> Iterator[Block]:
        for block in blocks:
            match block.kind:
                case "heading":
                    yield Block(self._text(block.content), level=TITLE + block.level)
                case "paragraph":
                    yield Block(self._text(block.content))
                case "code_block" | "math":
                    yield Block(block.text, "code")
                case "block_quote":
                    yield from self._blocks(block.blocks)
                case "list":
                    yield from self._items(block.list)
                case "table":
                    yield from self._table(block.table)

    def _items(self, listed: Any) -> Iterator[Block]:
        for number, item in enumerate(listed.items, listed.start):
            bullet = item.marker_label or ("-" if listed.marker == "bullet" else f"{number}.")
            for at, block in enumerate(self._blocks(item.blocks)):
                yield block._replace(bullet=f"  {block.bullet}" if at else f"{bullet} ")

    def _table(self, table: Any) -> Iterator[Block]:
        rows: list[Cells] = []
        for slots in table.grid:
            if table.kind == "layout":
                yield from (
                    b for slot in slots if slot.cell for b in self._blocks(slot.cell.blocks)
                )
                continue
            require_columns(len(slots), str(self._path))
            rows.append(row := Cells())
            for slot in slots:
                if cell := slot.cell:
                    row.append(" ".join(block.text for block in self._blocks(cell.blocks)))
                else:
                    is_below = slot.origin_col == len(row)
                    row.append(rows[slot.origin_row][slot.origin_col] if is_below else None)
        yield from table_blocks(
            ((None, row) for row in rows), headed=bool(table.header_rows) or None
        )

    def _text(self, inlines: list[Any]) -> str:
        text = ""
        for inline in inlines:
            style = inline.style
            if inline.kind == "link":
                text += self._text(inline.content)
            elif inline.kind == "line_break":
                text += "\n"
            elif inline.kind == "checkbox":
                text += "☒" if inline.checked else "☐"
            elif style and style.italic and self._italics_are_raised:
                text += "" if style.strike else raised(inline.text, text)
            elif not (style and style.strike):
                text += inline.text or ""
        return text

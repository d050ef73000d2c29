"""Passages from documents: text, Markdown, HTML, DOCX and PDF."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from drfact.errors import DrFactError
from drfact.progress import log
from drfact.text.blocks import Block, table_blocks
from drfact.text.lines import file_kind, read_lines, require_size
from drfact.text.markup import html_blocks, markdown_blocks
from drfact.text.passages import Passage

_ENDS = re.compile(r"""[.!?。！？]["'”’)\]]*$""")
_ITEM = re.compile(r"\s*(?:[-*•▪]|\d{1,3}[.)])\s")


def _runs_on(line: str, following: str, width: int) -> bool:
    """Whether the line is so full that the next one's first word would not have fitted."""
    full = len(line) + 1 + len(following.split()[0]) > 0.8 * width
    return full and width >= 40 and not _ITEM.match(following)


def _text_blocks(path: Path) -> Iterator[Block]:
    """Each line by itself, unless the lines between two blank ones are wrapped sentences."""
    for _, group in groupby(enumerate(read_lines(path)), lambda item: item[1][0] - item[0]):
        numbers, lines = zip(*((number, line.rstrip()) for _, (number, line) in group), strict=True)
        width = max(map(len, lines))
        broken = [pair for pair in pairwise(lines) if not _ENDS.search(pair[0])]
        ended = _ENDS.search(lines[-1]) or lines[-1].endswith(":")
        if broken and ended and all(_runs_on(*pair, width) for pair in broken):
            yield Block("\n".join(lines), "lines", numbers[0])
        else:
            yield from (Block(line, "prose", n) for n, line in zip(numbers, lines, strict=True))


def _pdf_blocks(path: Path) -> Iterator[Block]:
    import pypdfium2 as pdfium

    try:
        with pdfium.PdfDocument(path.read_bytes()) as document:
            pages = [page.get_textpage().get_text_range() for page in document]
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            raise DrFactError(f"{path} is locked. Save a copy without the password.") from None
        raise DrFactError(f"{path}: expected a PDF ({error}). Save it again.") from None
    blank = [number for number, text in enumerate(pages, 1) if not text.strip()]
    if len(blank) == len(pages):
        raise DrFactError(f"{path} has no text, as when it is scanned. Run OCR on it first.")
    if blank:
        log.warning("%s has no text on %d page(s), such as page %d.", path, len(blank), blank[0])
    for page, text in enumerate(pages, 1):
        # PDFium marks a hyphen at a line's end, and leaves out the break.
        lines = [line.strip() for line in re.sub("[\0\x02\ufffe]", "", text).splitlines()]
        lines = [line for line in lines if line]
        width, paragraph = sorted(map(len, lines or [""]))[len(lines) * 3 // 4], []
        for line, following in zip(lines, [*lines[1:], ""], strict=False):
            paragraph.append(line)
            midway = not _ENDS.search(line) and following[:1].islower()
            if not (following and (midway or _runs_on(line, following, width))):
                yield Block(" ".join(paragraph), page=page)
                paragraph = []


def _docx_blocks(path: Path) -> Iterator[Block]:
    import docx
    from docx.table import Table

    try:
        with path.open("rb") as file:
            require_size(path, sum(entry.file_size for entry in ZipFile(file).infolist()))
            items = list(docx.Document(file).iter_inner_content())
    except OSError, DrFactError:
        raise
    except Exception as error:  # The zip, XML and package parsers each raise their own.
        raise DrFactError(
            f"{path}: expected a Word document with no password ({error}). Save it again as .docx."
        ) from None
    for item in items:
        if isinstance(item, Table):
            yield from table_blocks((None, [_cell(c) for c in row.cells]) for row in item.rows)
            continue
        style = (item.style and item.style.name) or ""
        level = re.fullmatch(r"Title|Heading (\d)", style)
        yield Block(item.text, level=int(level[1] or 0) + 1 if level else 0)


def _cell(cell: Any) -> str:
    inner = (_cell(c) for table in cell.tables for row in table.rows for c in row.cells)
    return " ".join([cell.text, *inner])


PARSERS: dict[str, Callable[[Path], Iterable[Block]]] = {
    **dict.fromkeys((".txt", ".text", ""), _text_blocks),
    **dict.fromkeys((".md", ".markdown"), markdown_blocks),
    **dict.fromkeys((".html", ".htm", ".xhtml"), html_blocks),
    ".pdf": _pdf_blocks,
    ".docx": _docx_blocks,
}


def document_passages(path: Path, name: str, *, split: bool = True) -> Iterator[Passage]:
    """A passage for each paragraph, item and row, under the headings that stand over it."""
    read = PARSERS[file_kind(path)]
    if read is _text_blocks and not split:
        yield from (Passage(f"{name}:{n}", text, name, line=n) for n, text in read_lines(path))
        return
    headings: dict[int, str] = {}
    places: Counter[str] = Counter()
    metadata: dict[str, Any] = {}
    for block in read(path):
        metadata = block.metadata or metadata
        if not block.text.strip():
            continue
        if block.level:
            headings = {level: text for level, text in headings.items() if level < block.level}
            headings[block.level] = " ".join(block.text.split())
            continue
        place = f"p{block.page}" if block.page else str(block.line or "")
        places[place] += 1
        if not block.line or places[place] > 1:
            place = f"{place}.{places[place]}".lstrip(".")
        title = _title(list(headings.values()))
        yield Passage(
            f"{name}:{place}", block.text, name, metadata, title, block.page, block.line, block.form
        )


def _title(headings: Sequence[str]) -> str:
    """The outermost heading and the nearest."""
    return ": ".join(dict.fromkeys(text[:200] for text in (*headings[:1], *headings[-1:])))

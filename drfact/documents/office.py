"""Blocks of Word's and PowerPoint's files, by way of office-oxide's HTML."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from lxml import etree
from office_oxide import Document, OfficeOxideError

from drfact.documents.archives import changed, malformed, opened_archive, parsed_xml
from drfact.documents.blocks import TITLE, Block, numbered
from drfact.documents.html import parsed_html, tree_blocks
from drfact.progress import log
from drfact.text.lines import read_bytes

_MOST_COLUMNS = 63  # Word's own limit.
_WORD = re.compile(r"[^\W\d_]{3,}")
_COMMENT = re.compile(r"Comment( \(.*\))?:")
# The text that Word shows, with its changes accepted. The prefix is that of each file's own root.
_SHOWN = (
    ".//w:t[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::w:rt"
    " or ../w:rPr[w:vanish or w:strike or w:dstrike or w:vertAlign]"
    " or ancestor::*[local-name() = 'Fallback'])]"
)
_ON_SLIDE = "//*[local-name() = 't'][not(../*[@strike != 'noStrike' or @baseline != '0'])]"
_FURNITURE = "//*[local-name() = 'ph'][@type = 'ftr' or @type = 'dt' or @type = 'sldNum']/../../.."


def word_blocks(path: Path) -> Iterator[Block]:
    """Without headers, footers and comments. Notes come last, under the document's title alone."""
    with opened_archive(path) as archive:
        parts = _parts(archive, r"document\d*")
        body, notes = parts.values(), _parts(archive, "(?:foot|end)notes").values()
        mended = {name: etree.tostring(part) for name, part in parts.items() if _square(part)}
        root = _converted(changed(archive, mended) if mended else read_bytes(path), "docx", path)
    etree.strip_elements(root, "header", "footer", with_tail=False)
    _leave_out_comments(root, path)
    titles = {
        _text(p) for part in body for p in _find(part, "//w:p[w:pPr/w:pStyle/@w:val='Title']")
    }
    noted = {_text(p) for part in notes for p in _find(part, "//w:p")} - {""}
    blocks = list(numbered(tree_blocks(root, path)))
    for block in blocks:
        if block.text.strip() in noted:
            yield Block("", level=TITLE + 1)
            noted.clear()
        yield block._replace(level=TITLE) if block.text.strip() in titles else block
    shown = (text for part in (*body, *notes) for text in _find(part, _SHOWN))
    report_unread(path, (text.text or "" for text in shown), blocks)


def slide_blocks(path: Path) -> Iterator[Block]:
    """With the speaker's notes, and without footers. A block's `page` is its slide."""
    with opened_archive(path) as archive:
        slides = _parts(archive, r"slides/slide\d+").values()
        root = _converted(read_bytes(path), "pptx", path)
    _leave_out_comments(root, path)
    shapes = (shape for slide in slides for shape in slide.xpath(_FURNITURE))
    footers = {"".join(t.text or "" for t in shape.iter("{*}t")).strip() for shape in shapes}
    body, breaks, blocks = root.find("body"), Counter[str](), list[Block]()

    def slide_of(element: Any) -> int:
        breaks[element.tag] += 1
        return breaks["hr"] + 1

    for number, elements in groupby(list(body), slide_of):
        slide = etree.Element("div")
        slide.extend(list(elements))
        found = (b for b in tree_blocks(slide, path) if b.level or b.text.strip() not in footers)
        blocks += [Block("", level=TITLE), *numbered(found, number)]
    yield from blocks
    shown = (text.text or "" for slide in slides for text in slide.xpath(_ON_SLIDE))
    report_unread(path, shown, [*blocks, *map(Block, footers)])


def report_unread(path: Path, shown: Iterable[str], blocks: list[Block]) -> None:
    """Warn of words that the file's own XML has, and that were not read."""
    read = " ".join(block.text for block in blocks).lower()
    words = {word for text in shown for word in _WORD.findall(text.lower())}
    unread = (word for word in sorted(words - {*_WORD.findall(read)}) if word not in read)
    if word := next(unread, None):
        log.warning("%s has text that could not be read, such as %r. Save it as a PDF.", path, word)


def _converted(data: bytes, kind: Any, path: Path) -> Any:
    try:
        return parsed_html(Document.from_bytes(data, kind).to_html(), path)
    except OfficeOxideError as error:
        raise malformed(path, error) from None


def _square(document: Any) -> bool:
    """Mend the tables whose cells would slide into other columns, and say if there were any.

    Those have a row that starts late, or a cell that goes on with a merger which nothing began.
    """
    w, mended = f"{{{etree.QName(document).namespace}}}", False
    for table in _find(document, "//w:tbl[.//w:gridBefore or .//w:vMerge]"):
        begun: set[tuple[int, int]] = set()
        for row in table.iterchildren(f"{w}tr"):
            if (late := row.find(f"{w}trPr/{w}gridBefore")) is not None:
                for _ in range(min(int(late.get(f"{w}val", 0)), _MOST_COLUMNS)):
                    late.getparent().addnext(cell := etree.Element(f"{w}tc"))
                    etree.SubElement(cell, f"{w}p")
                late.getparent().remove(late)
                mended = True
            column, merging = 0, set()
            for cell in row.iterchildren(f"{w}tc"):
                span, merger = (cell.find(f"{w}tcPr/{w}{name}") for name in ("gridSpan", "vMerge"))
                place = (
                    column,
                    (column := column + (1 if span is None else int(span.get(f"{w}val")))),
                )
                if merger is not None and (merger.get(f"{w}val") == "restart" or place in begun):
                    merging.add(place)
                elif merger is not None:
                    merger.getparent().remove(merger)
                    mended = True
            begun = merging
    return mended


def _leave_out_comments(root: Any, path: Path) -> None:
    """A reviewer's remark is not what the document says. They follow its text, or a slide's."""
    openings = [
        e.getparent() for e in root.iterfind("body/p/strong") if _COMMENT.fullmatch(e.text or "")
    ]
    inside = False
    for element in list(root.find("body")) if openings else ():
        inside = element.tag != "hr" and (inside or element in openings)
        element.tag = "template" if inside else element.tag
    if openings:
        log.info("%s: its %d comment(s) are left out.", path, len(openings))


def _parts(archive: ZipFile, name: str) -> dict[str, Any]:
    names = (n for n in archive.namelist() if re.fullmatch(rf"(?:word|ppt)/{name}\.xml", n))
    return {own: parsed_xml(archive.read(own)) for own in names}


def _find(element: Any, query: str) -> list[Any]:
    return element.xpath(query, namespaces={"w": etree.QName(element).namespace})


def _text(paragraph: Any) -> str:
    return " ".join("".join(text.text or "" for text in paragraph.iter("{*}t")).split())

"""Parse Word and PowerPoint files into blocks, using office-oxide to convert them to HTML."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from lxml import etree
from office_oxide import Document, OfficeOxideError

from drfact.common.progress import log
from drfact.documents.archives import changed, malformed, opened_archive, parsed_xml
from drfact.documents.blocks import TITLE, Block, numbered
from drfact.documents.html import parsed_html, tree_blocks
from drfact.documents.word_markup import find, mend
from drfact.text.lines import read_bytes

_WORD = re.compile(r"[^\W\d_]{3,}")
_COMMENT = re.compile(r"Comment( \(.*\))?:")
# The text that Word shows once changes are accepted. `find` binds "w" to each file's own namespace.
_SHOWN = (
    ".//w:t[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::w:rt"
    " or ../w:rPr[w:vanish or w:strike or w:dstrike or w:vertAlign]"
    " or ancestor::*[local-name() = 'Fallback'])]"
)
# Private-use characters that are put on a slide, to tell after conversion whether it is shown.
_VISIBLE, _HIDDEN = "\ue000", "\ue001"
_SHAPE = (
    '<p:sp xmlns:p="{}" xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main">'
    "<p:txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></p:txBody></p:sp>"
)
_FOOTERS = ("ftr", "dt", "sldNum")


def word_blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of a Word file, without its headers, footers and comments.

    Footnotes and endnotes come last, under the document's title and no other heading.
    """
    with opened_archive(path) as archive:
        main, note_parts = _parts(archive, r"document\d*"), _parts(archive, "(?:foot|end)notes")
        body, notes = main.values(), note_parts.values()
        mended = {name: etree.tostring(p) for name, p in (main | note_parts).items() if mend(p)}
        root = _converted(changed(archive, mended) if mended else read_bytes(path), "docx", path)
    etree.strip_elements(root, "header", "footer", with_tail=False)
    _leave_out_comments(root, path)
    titles = {_text(p) for part in body for p in find(part, "//w:p[w:pPr/w:pStyle/@w:val='Title']")}
    note_texts = {_text(p) for part in notes for p in find(part, "//w:p")} - {""}
    blocks = list(numbered(tree_blocks(root, path)))
    first_note = len(blocks)
    while first_note and blocks[first_note - 1].text.strip() in note_texts:
        first_note -= 1
    for at, block in enumerate(blocks):
        yield from [Block("", level=TITLE + 1)] * (at == first_note)
        yield block._replace(level=TITLE) if block.text.strip() in titles else block
        titles.discard(block.text.strip())
    shown = (text for part in (*body, *notes) for text in find(part, _SHOWN))
    _report_unread(path, (text.text or "" for text in shown), blocks)


def slide_blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of a PowerPoint file, including the speaker's notes.

    Footers, comments and hidden slides are left out. A block's `page` is the number of its slide.
    """
    with opened_archive(path) as archive:
        parts = _parts(archive, r"slides/slide\d+")
        marked = {
            name: _with_visibility_marker(slide)
            for name, slide in parts.items()
            if not _is_shown(slide) or not _text(slide)
        }
        root = _converted(changed(archive, marked) if marked else read_bytes(path), "pptx", path)
    slides = list(filter(_is_shown, parts.values()))
    _leave_out_comments(root, path)
    placeholders = (kind for slide in slides for kind in slide.iter("{*}ph"))
    shapes = (
        next(kind.iterancestors("{*}sp"), kind)
        for kind in placeholders
        if kind.get("type") in _FOOTERS
    )
    footers = {"".join(t.text or "" for t in shape.iter("{*}t")).strip() for shape in shapes}
    body, breaks, blocks = root.find("body"), Counter[str](), list[Block]()

    def slide_of(element: Any) -> int:
        breaks[element.tag] += 1
        return breaks["hr"] + 1

    for number, elements in groupby(list(body), slide_of):
        slide = etree.Element("div")
        slide.extend(list(elements))
        on_slide = tree_blocks(slide, path)
        if all(block.text != _HIDDEN for block in on_slide):
            found = (
                b for b in on_slide if b.text != _VISIBLE and (b.level or b.text not in footers)
            )
            blocks += [Block("", level=TITLE), *numbered(found, number)]
    yield from blocks
    shown = (t.text or "" for slide in slides for t in slide.iter("{*}t") if _is_plain(t))
    _report_unread(path, shown, [*blocks, *map(Block, footers)])


def _is_plain(text: Any) -> bool:
    """Return whether a slide's run of text is neither struck out, raised nor lowered."""
    style = text.getprevious()
    return style is None or (style.get("strike", "noStrike"), style.get("baseline", "0")) == (
        "noStrike",
        "0",
    )


def _is_shown(slide: Any) -> bool:
    return slide.get("show") not in ("0", "false")


def _with_visibility_marker(slide: Any) -> bytes:
    """Return a slide's XML with a marker added that says whether the slide is shown.

    The marker also gives a slide with no text something to convert, so that it is still counted.
    """
    sign = _VISIBLE if _is_shown(slide) else _HIDDEN
    for shapes in slide.iterfind("{*}cSld/{*}spTree"):
        shapes.append(parsed_xml(_SHAPE.format(etree.QName(slide).namespace, sign).encode()))
    return etree.tostring(slide)


def _report_unread(path: Path, shown: Iterable[str], blocks: list[Block]) -> None:
    """Warn if the file's own XML has words that are in none of the blocks."""
    read = " ".join(block.text for block in blocks).lower()
    words = {word for text in shown for word in _WORD.findall(text.lower())}
    unread = (word for word in sorted(words - {*_WORD.findall(read)}) if word not in read)
    if word := next(unread, None):
        log.warning("%s has text that could not be read, such as %r. Save it as a PDF.", path, word)


def _converted(data: bytes, kind: Any, path: Path) -> Any:
    """Convert the bytes of a "docx" or "pptx" file to an HTML tree."""
    try:
        return parsed_html(Document.from_bytes(data, kind).to_html(), path)
    except OfficeOxideError as error:
        raise malformed(path, error) from None


def _leave_out_comments(root: Any, path: Path) -> None:
    """Hide the reviewers' comments, since they are not what the document says.

    In the HTML they come after the text of the document, or of their slide.
    """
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
    """Parse the XML parts whose names match the regular expression `name`."""
    names = (n for n in archive.namelist() if re.fullmatch(rf"(?:word|ppt)/{name}\.xml", n))
    return {part_name: parsed_xml(archive.read(part_name)) for part_name in names}


def _text(element: Any) -> str:
    return " ".join("".join(text.text or "" for text in element.iter("{*}t")).split())

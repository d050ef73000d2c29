"""Parse a PDF into blocks, using the layout that LiteParse finds."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from liteparse import LiteParse, ParseError

from drfact.common.progress import log
from drfact.documents.blocks import TITLE, Block, Place
from drfact.documents.plain import ENDS
from drfact.documents.scripts import raised
from drfact.documents.tables import Cells, table_blocks
from drfact.errors import DrFactError
from drfact.text.lines import read_bytes
from drfact.text.words import FUNCTION_WORDS, english_table

_MARGIN = 0.15  # The share of a page's height, at top and bottom, where headers and footers lie.
_STYLE = re.compile(r"\\([\\*_`\[\]<>#|~])|</?(?:u|sub)>|\*+|~~")
_PRINTED = re.compile(r"[^\s\x00-\x1f]")
_RAISED = re.compile(r"<sup>(.*?)</sup>")
_PAGE_NUMBER = re.compile(r"(?i)[ -]{0,3}(?:page \d{1,5}(?: ?(?:of|/) ?\d{1,5})?)[ -]{0,3}")
_BROKEN_WORD, _WORD = re.compile(r"([^\W\d_]+)[-\x02]$"), re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")


def pdf_blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of a PDF, without its running headers and footers.

    A sentence that continues in the next column or on the next page is joined up. A warning is
    logged if some pages have no text.

    Raises:
        DrFactError: If the file is not a PDF, is locked, or has no text at all, as when scanned.
    """
    pages = _parsed(path)
    blank = [page.page_num for page in pages if not any(i.text.strip() for i in page.text_items)]
    if len(blank) == len(pages):
        raise DrFactError(f"{path} has no text, as when it is scanned. Run OCR on it first.")
    if blank:
        log.warning("%s has no text on %d page(s), such as page %d.", path, len(blank), blank[0])
    layout, pending = _Layout(pages), None
    for page in pages:
        for at, block in enumerate(b for b in layout.blocks(page) if _PRINTED.search(b.text)):
            if pending and _goes_on(pending, block, new_page=not at):
                later = Place(len(pending.text) + 1, block.page, None)
                places = (*(pending.places or [Place(0, pending.page, None)]), later)
                pending = pending._replace(text=f"{pending.text} {block.text}", places=places)
            else:
                yield from [pending] if pending else ()
                pending = block
    yield from [pending] if pending else ()
    yield from (Block("", level=TITLE), *layout.notices.values())


def _parsed(path: Path) -> list[Any]:
    data = read_bytes(path)
    if b"%PDF" not in data[:1024]:  # LiteParse would hand another kind of file to other programs.
        raise DrFactError(f"{path}: expected a PDF, which starts with %PDF. Save it again.")
    parser = LiteParse(
        ocr_enabled=False,
        quiet=True,
        max_pages=10**6,
        extract_blocks=True,
        extract_links=False,
        keep_headers_footers=True,  # Its own rule also drops lines of the body that recur.
        normalize_punctuation=False,
        preserve_very_small_text=True,
    )
    try:
        return parser.parse(data[data.index(b"%PDF") :]).pages
    except ParseError as error:
        if "password" in str(error).lower():
            raise DrFactError(f"{path} is locked. Save a copy without the password.") from None
        raise DrFactError(f"{path}: expected a PDF ({error}). Save it again.") from None


def _goes_on(block: Block, following: Block, *, new_page: bool) -> bool:
    """Return whether `following` continues a sentence or a heading that `block` left unfinished.

    That happens at the end of a line, a column or a page.
    """
    if block.form != "lines" or following.form != "lines" or following.bullet:
        return False
    if block.level != following.level or ENDS.search(end := block.text[-40:]):
        return False
    unfinished = end.endswith(",") or end.rpartition(" ")[2] in FUNCTION_WORDS
    long = new_page and not block.level and len(block.text) > 100
    return following.text[0].islower() or unfinished or long


class _Layout:
    """Reads each page with what the whole document shows: its running headers and its spellings.

    Attributes:
        notices: One copy of each running header or footer that is a sentence or is long. These are
            kept because they may state something, such as terms and conditions.
    """

    def __init__(self, pages: list[Any]) -> None:
        self._recurring = Counter(
            key
            for page in pages
            for key in {key for item in page.text_items for key in _margin_keys(item, page)}
        )
        self._least_repeats, self._heading = 2 if len(pages) <= 4 else 3, ""
        self.notices: dict[str, Block] = {}
        self._header: Cells = []  # The header of the table that the text so far ends in, if any.
        text = " ".join(item.text for page in pages for item in page.text_items)
        self._words = set(_WORD.findall(text.lower()))

    def _running_items(self, page: Any) -> set[int]:
        """Return the positions of a page's running headers and footers among its text items.

        They lie in the margins, and either are page numbers, or recur and stand clear of the body.
        """
        items, marked = page.text_items, set()
        for at, item in enumerate(items):
            keys = _margin_keys(item, page)
            recurs = any(self._recurring[key] >= self._least_repeats for key in keys)
            if recurs or (keys and _PAGE_NUMBER.fullmatch(item.text)):
                marked.add(at)
        body = [item for at, item in enumerate(items) if at not in marked and item.text.strip()]

        def is_clear(item: Any) -> bool:
            return not any(0.5 < abs(other.y - item.y) / (item.height or 1) < 1.6 for other in body)

        return {
            at for at in marked if is_clear(items[at]) or _PAGE_NUMBER.fullmatch(items[at].text)
        }

    def blocks(self, page: Any) -> Iterator[Block]:
        """Yield a page's blocks, without running headers and footers. Pages must come in order."""
        items, running, used = page.text_items, self._running_items(page), set[int]()
        for text in (items[at].text.strip() for at in sorted(running)):
            if len(text.split()) > (4 if text.endswith(".") else 9):
                self.notices.setdefault(text, Block(text, page=page.page_num))
        is_first_block = True
        for found in page.blocks or ():
            used.update(item_indices := found.text_item_indices)
            is_new_heading = found.kind == "heading" and found.text != self._heading
            if running.issuperset(item_indices) and not is_new_heading:
                continue
            if found.kind == "heading" and running.issuperset(item_indices):
                self._heading = found.text
            edges = [
                items[at].text.strip()
                for at in item_indices
                if at in running and not is_new_heading
            ]
            self._header, is_first_block = self._header if is_first_block else [], False
            for block in self._converted(found, [items[at] for at in item_indices]):
                text = block.text
                for edge in edges if block.form == "lines" else ():
                    text = text.removeprefix(edge).removesuffix(edge).strip()
                yield block._replace(text=text, page=page.page_num)
        for at, item in enumerate(items):  # Add the items that are in none of the layout's blocks.
            if at not in used and at not in running:
                yield Block(item.text.strip(), page=page.page_num)

    def _converted(self, found: Any, items: list[Any]) -> Iterator[Block]:
        """Convert one of LiteParse's blocks, which is made of these text items, into ours."""
        above, self._header = self._header, []
        if found.rows:
            rows: list[Cells] = [
                [
                    cell_text
                    for cell in row
                    for cell_text in (_plain(cell.text), *[None] * ((cell.colspan or 1) - 1))
                ]
                for row in ([found.header, *found.rows] if found.header else found.rows)
            ]
            if len(above) == len(rows[0]) and above != rows[0]:  # The table began a page earlier.
                rows.insert(0, above)
            self._header = rows[0]
            yield from table_blocks((None, row) for row in rows)
        elif found.lines:
            yield Block("\n".join(found.lines), "code")
        elif found.text:
            text = self._with_hyphens(_plain(found.text), items)
            text = text if found.kind == "heading" or not items else _with_breaks(text, items)
            marker = found.marker if found.ordered else "-"
            bullet = f"{marker} " if found.kind == "list_item" else ""
            level = 1 + (found.level or 1) if found.kind == "heading" else 0
            yield Block(text, level=level, bullet=bullet)

    def _with_hyphens(self, text: str, items: list[Any]) -> str:
        """Put back the hyphens at line ends that are part of a word, as in "X-ray"."""
        for line, following in pairwise(items):
            head, tail = _BROKEN_WORD.search(line.text[-60:].rstrip()), _WORD.match(following.text)
            if head and tail and self._is_compound(head[1].lower(), tail[0].lower()):
                text = re.sub(rf"\b{head[1]}{tail[0]}\b", f"{head[1]}-{tail[0]}", text, count=1)
        return text

    def _is_compound(self, head: str, tail: str) -> bool:
        """Return whether a word that was broken over two lines has a hyphen of its own."""
        if f"{head}-{tail}" in self._words or len(head) == 1:
            return True
        known = _dictionary()
        if head + tail in self._words or head + tail in known:
            return False
        return head in known and tail.partition("-")[0] in known and min(len(head), len(tail)) > 2


def _with_breaks(text: str, items: list[Any]) -> str:
    """End the sentence at a line that is much shorter than the rest, if a capital follows it."""
    left, right, at = min(i.x for i in items), max(i.x + i.width for i in items), 0
    for line, following in pairwise(items):
        is_short = (
            line.x + line.width - left < 0.45 * (right - left)
            and following.y > line.y + line.height / 2
        )
        last = line.text.rstrip()[-20:]
        stops = is_short and following.text[:1].isupper() and not ENDS.search(last)
        if stops and (found := text.find(f"{last} {following.text[:8]}", at)) >= 0:
            at = found + len(last)
            text = f"{text[:at]}\n\n{text[at + 1 :]}"
    return text


def _margin_keys(item: Any, page: Any) -> list[tuple[object, ...]]:
    """Return the keys by which a running header or footer is recognised on other pages.

    One key is its text. The others have one of its numbers replaced by the difference from the page
    number, so that "Page 3" and "Page 4" match. An item outside the margins has no keys.
    """
    height = (item.y + item.height / 2) / (page.height or 1)
    if _MARGIN < height < 1 - _MARGIN:
        return []
    text, at_top = " ".join(item.text.split()), height < 0.5
    found = islice(re.finditer(r"\d{1,6}", text), 8)
    # A number that is far from the page number may be something else, such as an invoice number.
    numbers = (n for n in found if abs(int(n[0]) - page.page_num) < 100 or n[0] == text)
    counting = ((text[: n.start()], int(n[0]) - page.page_num, text[n.end() :]) for n in numbers)
    return [(at_top, text), *((at_top, *parts) for parts in counting)]


def _plain(text: str) -> str:
    """Remove LiteParse's markup for bold text and the like, and write out superscripts."""
    text = _STYLE.sub(lambda match: match[1] or "", text.replace("<br>", " "))
    return html.unescape(
        _RAISED.sub(lambda m: raised(m[1], text[max(m.start() - 24, 0) : m.start()]), text)
    )


@cache
def _dictionary() -> set[str]:
    return {*english_table("lookup"), *(w for own in english_table("index").values() for w in own)}

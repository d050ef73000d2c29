"""Blocks of an HTML tree. Most kinds of document are read by way of one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from drfact.documents.blocks import TERM, Block, Place, table_blocks
from drfact.documents.scripts import raised
from drfact.errors import DrFactError
from drfact.text.tables import require_columns

LINE = "data-drfact-line"  # On an element that was made from another kind of file.
# The parser reads all up to their closing tags as their own text.
RAW_TAGS = "script style title textarea xmp iframe noembed noframes plaintext".split()
INLINE = frozenset(
    """a abbr b bdi bdo big br button cite code data del dfn em font i img input ins kbd label mark
    math nobr q rp rt ruby s samp small span strike strong sub sup time tt u var wbr""".split()
)

_UNSEEN = frozenset(
    """script style title iframe noembed noframes noscript template svg select rp annotation
    del s strike""".split()
)
_LEVELS = {f"h{number}": number + 1 for number in range(1, 7)}
_HIDING = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_HIDING_CLASSES = frozenset(("hidden", "d-none", "is-hidden", "sr-only", "visually-hidden"))
_SHOWN_SOMETIMES = re.compile(r"\bd-(?:sm|md|lg|xl)-|\b(?:sm|md|lg|xl):")
_EMPTY_TAG = re.compile(r"<([a-zA-Z][\w:-]*)(\s[^<>]*)?/>")
_LAST_TAGS = re.compile(r"(?i)</(?:body|html)\s*>")  # Browsers show what follows these too.
_SPACES, _SPACES_AND_BREAKS = re.compile(r"[ \t\f]+"), re.compile(r"[ \t\f\r\n]+")


def parsed_html(text: str, path: Path) -> Any:
    parser = etree.HTMLParser(encoding="utf-8", remove_pis=True, huge_tree=True)
    text = _EMPTY_TAG.sub(lambda m: m[0] if m[1] == "br" else f"{m[0][:-2]}></{m[1]}>", text)
    root = etree.fromstring(f"{_LAST_TAGS.sub('', text)}<p>".encode(), parser)
    if any(error.level == etree.ErrorLevels.FATAL for error in parser.error_log):
        raise DrFactError(f"{path}: expected HTML ({parser.error_log.last_error.message.strip()}).")
    return etree.Element("html") if root is None else root


def is_hidden(element: Any) -> bool:
    classes = element.get("class", "")
    return bool(
        element.get("hidden", "until-found") != "until-found"
        or _HIDING.search(element.get("style", ""))
        or (_HIDING_CLASSES.intersection(classes.split()) and not _SHOWN_SOMETIMES.search(classes))
    )


def tree_blocks(root: Any, path: Path, *, breaks: bool = False) -> list[Block]:
    """With `breaks`, the line breaks in the text are the author's, and are kept."""
    return _Walk(path, breaks).over(root)


def _is_unseen(element: Any) -> bool:
    """Also a sign that links to a heading, and a button that does not open an answer."""
    if element.tag == "button":
        opens = element.get("aria-expanded") or element.get("aria-controls")
        return not opens and element.getparent().tag not in (*_LEVELS, "dt")
    if element.tag == "a" and element.get("href", "")[:1] == "#":
        return "".join(element.itertext()).strip("\u200b \n") in (
            "¶",
            "#",
            "§",
            "↩",
            "↩\ufe0e",
            "🔗",
        )
    return element.tag in _UNSEEN or "headerlink" in element.get("class", "")


class _Walk:
    """Gathers text until a block ends. It has no recursion, since unclosed tags nest deeply."""

    def __init__(self, path: Path, breaks: bool) -> None:
        self._path, self._breaks = path, breaks
        self._blocks: list[Block] = []
        self._pieces: list[str] = []
        self._places: list[Place] = []
        self._size, self._line, self._code = 0, 1, 0
        self._counts: list[int | None] = []  # For each open list, the next item's number.
        self._bullet, self._depth = "", 0
        self._terms: list[Block] = []

    def over(self, root: Any, *, inside: bool = False) -> list[Block]:
        """`inside` reads only what the root holds, as if it were a plain element."""
        walker = etree.iterwalk(root, events=("start", "end", "comment"))
        for event, element in walker:
            own = inside and element is root
            if event == "start":
                given = element.get(LINE, "")
                known = element.sourceline if not self._breaks else 0
                self._line = int(given) if given.isdecimal() else max(self._line, known or 0)
                if own or self._start(element):
                    self._add(element.text)
                else:
                    walker.skip_subtree()
            elif not own:
                if event == "comment":
                    self._line += (element.text or "").count("\n")
                elif element.tag not in INLINE:
                    self._end(element)
                self._add(element.tail)
        self._flush()
        self._leave_terms()
        return self._blocks

    def _start(self, element: Any) -> bool:
        """Whether the element's content is still to be read."""
        tag = element.tag
        if _is_unseen(element):
            self._line += sum(text.count("\n") for text in element.itertext())
            return False
        if tag == "br":
            self._put("\n")
        elif tag == "sup" and not self._code:
            if element.find("a") is None and element.getparent().tag != "a":
                self._put(raised(self._text_of(element), "".join(self._pieces[-3:])))
            return False
        if tag in INLINE or (self._code and tag != "pre"):
            return True
        self._flush()
        if tag in _LEVELS:
            self._leave_terms()
            self._blocks.append(Block(self._text_of(element), line=self._line, level=_LEVELS[tag]))
        elif tag in ("dt", "summary"):
            self._terms.append(Block(self._text_of(element), line=self._line))
        elif tag == "table" and _holds_data(element):
            self._emit(*self._table(element))
        else:
            self._open(element)
            return True
        return False

    def _open(self, element: Any) -> None:
        tag = element.tag
        self._code += tag == "pre"
        self._depth += tag in ("dl", "details")
        if tag in ("ul", "ol"):
            first = element.get("start", "")[:9]
            self._counts.append(None if tag == "ul" else int(first) if first.isdecimal() else 1)
        elif tag == "li" and self._counts:
            count = self._counts[-1]
            self._bullet = "  " * min(len(self._counts) - 1, 9) + (
                "- " if count is None else f"{count}. "
            )
            self._counts[-1] = None if count is None else count + 1

    def _end(self, element: Any) -> None:
        tag = element.tag
        if _is_unseen(element):
            return
        if self._code and tag != "pre":
            self._put("\n" * (tag in ("div", "p") and self._pieces[-1:] != ["\n"]))
            return
        self._flush()
        self._code -= tag == "pre"
        if tag in ("ul", "ol"):
            self._counts.pop()
            self._bullet = ""
        elif tag in ("dd", "dl", "details"):
            following = element.getnext()
            if tag != "dd" or following is None or following.tag != "dd":
                self._leave_terms()
                self._blocks.append(Block("", level=TERM + self._depth))
            self._depth -= tag != "dd"

    def _add(self, text: str | None) -> None:
        """Note on which line of the file each stretch of it begins."""
        for number, line in enumerate(text.split("\n") if text else ()):
            self._line += number > 0
            if self._code:
                self._put("\n" * (number > 0) + line)
                continue
            if number and self._pieces and not self._pieces[-1].endswith("\n"):
                self._put("\n" if self._breaks else " " * (self._pieces[-1][-1] != " "))
            line = _SPACES.sub(" ", line.replace("\r", ""))
            self._put(
                line.lstrip(" ") if not self._pieces or self._pieces[-1][-1] in " \n" else line
            )

    def _put(self, text: str) -> None:
        if not text:
            return
        if not self._places or self._places[-1].line != self._line:
            self._places.append(Place(self._size, None, self._line))
        self._pieces.append(text)
        self._size += len(text)

    def _flush(self) -> None:
        text, places = "".join(self._pieces).rstrip(), tuple(self._places)
        self._pieces, self._places, self._size = [], [], 0
        if text:
            form = "code" if self._code else "lines"
            self._emit(Block(text, form, places[0].line, places=places))

    def _emit(self, *blocks: Block) -> None:
        """A term becomes a heading, and also opens the first sentence that defines it."""
        for block in blocks:
            if term := ", ".join(filter(None, (term.text for term in self._terms))):
                self._blocks.append(self._terms[0]._replace(text=term, level=TERM + self._depth))
                opening = f"{term.rstrip(':')}: "
                if block.form == "lines" and term[-1] not in "?.":
                    places = tuple(p._replace(start=p.start + len(opening)) for p in block.places)
                    block = block._replace(text=opening + block.text, places=places)
            self._terms = []
            bullet, self._bullet = self._bullet or "  " * min(len(self._counts), 9), ""
            self._blocks.append(block._replace(bullet=bullet) if bullet else block)

    def _leave_terms(self) -> None:
        """Those that nothing defined are paragraphs."""
        self._blocks += self._terms
        self._terms = []

    def _text_of(self, element: Any) -> str:
        if len(element) == 1 and element[0].tag in ("p", "span") and not element.text:
            return self._text_of(element[0]) + (element[0].tail or "").rstrip()
        if not len(element):
            return _SPACES_AND_BREAKS.sub(" ", element.text or "")
        blocks = _Walk(self._path, self._breaks).over(element, inside=True)
        texts = [" ".join(block.text.split()) for block in blocks if block.text.strip()]
        return " ".join([*(text + "," * text[-1].isalnum() for text in texts[:-1]), *texts[-1:]])

    def _table(self, table: Any) -> Iterator[Block]:
        for caption in table.iterfind("caption"):
            yield Block(self._text_of(caption), line=self._line)
        rows: list[tuple[int | None, list[str]]] = []
        above: dict[int, dict[int, str]] = {}  # Cells that reach down into later rows.
        found = table.xpath("tr | *[not(self::template)]/tr")
        for number, row in enumerate(found):
            given, cells, column = row.get(LINE, ""), above.pop(number, {}), 0
            counted = table.sourceline and row.sourceline - table.sourceline
            line = int(given) if given.isdecimal() else self._line + (counted or 0)
            for cell in row.iterchildren("th", "td"):
                while column in cells:
                    column += 1
                require_columns(column + 1, f"{self._path}:{line}")
                wide, tall = (_span(cell.get(name, "")) for name in ("colspan", "rowspan"))
                spread = dict.fromkeys(range(column, column + wide), self._text_of(cell))
                cells |= spread
                for later in range(number + 1, min(number + tall, len(found))):
                    above.setdefault(later, {}).update(spread)
            rows.append((line, [cells.get(at, "") for at in range(max(cells, default=-1) + 1)]))
        # With header cells but no row of them, as in an infobox, each row names itself.
        headed = table.xpath("not(.//th) or boolean(.//tr[count(th) > 1])")
        yield from table_blocks(rows, headed=headed)


def _holds_data(table: Any) -> bool:
    """As opposed to laying out a page, or code beside its line numbers."""
    listing = "count(.//tr) = 1 and .//pre"
    return bool(table.xpath(f"(tr | */tr) and not(.//table | .//h1 | .//h2) and not({listing})"))


def _span(value: str) -> int:
    return min(max(int(value[:4]), 1), 100) if value.isdecimal() else 1

"""Turn an HTML tree into blocks. Several other kinds of document are converted to HTML first."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from lxml import etree

from drfact.documents.blocks import TERM, Block, Place
from drfact.documents.html_tables import holds_data, is_headed, rows_of
from drfact.documents.scripts import exponent, lowered, raised
from drfact.documents.tables import table_blocks
from drfact.errors import DrFactError

# The attribute that gives an element's original line, if it was made from another kind of file.
LINE = "data-drfact-line"
# The HTML parser reads everything inside these elements as text, up to their closing tags.
RAW_TAGS = "script style title textarea xmp iframe noembed noframes plaintext".split()
BLOCKS = frozenset(
    """address article aside blockquote body caption center dd details dialog div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li main menu
    nav ol option p pre section summary table tbody td textarea tfoot th thead tr ul xmp""".split()
)

_UNSEEN = frozenset(
    """script style title iframe noembed noframes noscript template svg select rp annotation
    del s strike""".split()
)
_LEVELS = {f"h{number}": number + 1 for number in range(1, 7)}
# A term or a heading inside one of these elements applies only until the element ends.
_TERM_SCOPES = ("dl", "details", "blockquote", "aside")
_ANCHOR_SIGNS = ("¶", "#", "§", "↩", "↩\ufe0e", "🔗")
_NO_CONTENT = re.compile("headerlink|lineno")
_HIDING = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_HIDING_CLASSES = frozenset(("hidden", "d-none", "is-hidden", "sr-only", "visually-hidden"))
_SHOWN_SOMETIMES = re.compile(r"\bd-(?:sm|md|lg|xl)-|\b(?:sm|md|lg|xl):")
_EMPTY_TAG = re.compile(r"<([a-zA-Z][\w:-]*)(\s[^<>]*)?/>")
_DOCUMENT_END_TAGS = re.compile(r"(?i)</(?:body|html)\s*>")  # Browsers show what follows these too.
_SPACES, _SPACES_AND_BREAKS = re.compile(r"[ \t\f]+"), re.compile(r"[ \t\f\r\n]+")


def parsed_html(text: str, path: Path) -> Any:
    """Parse HTML leniently, as a browser would, and return the root element.

    Raises:
        DrFactError: If the text cannot be parsed at all. The message names `path`.
    """
    parser = etree.HTMLParser(encoding="utf-8", remove_pis=True, huge_tree=True)
    text = _EMPTY_TAG.sub(lambda m: m[0] if m[1] == "br" else f"{m[0][:-2]}></{m[1]}>", text)
    root = etree.fromstring(f"{_DOCUMENT_END_TAGS.sub('', text)}<p>".encode(), parser)
    if any(error.level == etree.ErrorLevels.FATAL for error in parser.error_log):
        raise DrFactError(f"{path}: expected HTML ({parser.error_log.last_error.message.strip()}).")
    return etree.Element("html") if root is None else root


def is_hidden(element: Any) -> bool:
    """Return whether an element's own attribute, inline style or class hides it.

    An element that its classes show at some screen sizes does not count as hidden by them.
    """
    classes = element.get("class", "")
    return bool(
        element.get("hidden", "until-found") != "until-found"
        or _HIDING.search(element.get("style", ""))
        or (_HIDING_CLASSES.intersection(classes.split()) and not _SHOWN_SOMETIMES.search(classes))
    )


def tree_blocks(root: Any, path: Path, *, breaks: bool = False) -> list[Block]:
    """Return the blocks of an HTML tree, in reading order.

    Args:
        root: The lxml element to read.
        path: The file that it came from, for error messages.
        breaks: Whether to keep the line breaks in the text. Set this if the HTML was made from a
            file such as Markdown, where they are the author's.
    """
    return _TreeWalker(path, breaks).over(root)


def _is_unseen(element: Any) -> bool:
    """Return whether an element's text should be left out.

    That goes for scripts, struck-out text and the like, for the line numbers of code, and for a
    button or a link symbol such as "¶" that is not part of a sentence.
    """
    tag = element.tag
    if tag == "button" or (tag == "a" and element.get("href", "")[:1] == "#"):
        if (element.tail or "").strip():
            return False
        if tag == "a":
            return "".join(element.itertext()).strip("\u200b \n") in _ANCHOR_SIGNS
        opens = element.get("aria-expanded") or element.get("aria-controls")
        return not opens and element.getparent().tag not in (*_LEVELS, "dt")
    return tag in _UNSEEN or bool(_NO_CONTENT.match(element.get("class", "")))


def _bullets(listed: Any) -> Iterator[str]:
    """Yield the label of each item of an ordered list, such as "1. ". Other lists give none."""
    items, kind = listed.findall("li"), listed.get("type", "1")
    step = -1 if listed.get("reversed") is not None else 1
    number = _number(listed.get("start"), len(items) if step < 0 else 1)
    for item in items if listed.tag == "ol" else ():
        number = _number(item.get("value"), number)
        label = ascii_lowercase[(number - 1) % 26] if kind in ("a", "A") else str(number)
        yield f"{label.upper() if kind == 'A' else label}. "
        number += step


def _number(given: str | None, default: int) -> int:
    return int(given[:9]) if given and given.isdecimal() else default


class _TreeWalker:
    """Walks through a tree, and gathers text until each block ends.

    It does not recurse from element to element, because unclosed tags can nest very deeply.
    """

    def __init__(self, path: Path, breaks: bool) -> None:
        self._path, self._breaks = path, breaks
        self._blocks: list[Block] = []
        self._pieces: list[str] = []
        self._places: list[Place] = []
        self._size, self._line, self._code = 0, 1, 0
        self._lists: list[Iterator[str]] = []  # For each open list, its items' bullets.
        self._bullet, self._depth = "", 0
        self._terms: list[Block] = []

    def over(self, root: Any, *, inside: bool = False) -> list[Block]:
        """Return the blocks of a tree. With `inside`, the root's own tag is ignored."""
        walker = etree.iterwalk(root, events=("start", "end", "comment"))
        for event, element in walker:
            is_plain_root = inside and element is root
            if event == "start":
                source_line = element.sourceline if not self._breaks else 0
                self._line = _number(element.get(LINE), max(self._line, source_line or 0))
                if is_plain_root or self._start(element):
                    self._add(element.text)
                else:
                    walker.skip_subtree()
            elif not is_plain_root:
                if event == "comment":
                    self._line += (element.text or "").count("\n")
                elif element.tag in BLOCKS:
                    self._end(element)
                self._add(element.tail)
        self._flush()
        self._terms_to_paragraphs()
        return self._blocks

    def _start(self, element: Any) -> bool:
        """Handle an element's start, and return whether its content is still to be read."""
        tag = element.tag
        if _is_unseen(element):
            self._line += sum(text.count("\n") for text in element.itertext())
            return False
        if tag == "br":
            self._append_text("\n")
        elif tag == "sup" and not self._code:
            if element.find("a") is None and element.getparent().tag != "a":
                self._append_text(raised(self._text_of(element), "".join(self._pieces[-3:])))
            return False
        elif tag == "sub":
            self._append_text(lowered(self._text_of(element), "".join(self._pieces[-1:])))
            return False
        elif tag in ("msup", "mfrac") and len(element) == 2:
            first, second = map(self._text_of, element)
            terms = (term if term.isalnum() else f"({term})" for term in (first, second))
            self._append_text(first + exponent(second) if tag == "msup" else "/".join(terms))
            return False
        if tag not in BLOCKS or (self._code and tag != "pre"):
            return True
        self._flush()
        if tag in _LEVELS:
            self._terms_to_heading()
            level = _LEVELS[tag] + (self._term_level if self._depth else 0)
            self._blocks.append(Block(self._text_of(element), line=self._line, level=level))
        elif tag in ("dt", "summary"):
            self._terms.append(Block(self._text_of(element), line=self._line))
        elif tag == "table" and holds_data(element):
            self._emit(*self._table(element))
        else:
            self._open(element)
            return True
        return False

    def _open(self, element: Any) -> None:
        """Note that a block of code, a scope for terms, a list or a list item has begun."""
        tag = element.tag
        self._code += tag == "pre"
        if tag in _TERM_SCOPES:
            self._terms_to_heading()
            self._depth += 1
        elif tag in ("ul", "ol"):
            self._lists.append(_bullets(element))
        elif tag == "li" and self._lists:
            self._bullet = "  " * min(len(self._lists) - 1, 9) + next(self._lists[-1], "- ")

    @property
    def _term_level(self) -> int:
        return TERM + 10 * self._depth

    def _end(self, element: Any) -> None:
        """Handle the end of a block element, and close whatever it opened."""
        tag = element.tag
        if _is_unseen(element):
            return
        if self._code and tag != "pre":
            self._append_text("\n" * (tag in ("div", "p") and self._pieces[-1:] != ["\n"]))
            return
        self._flush()
        self._code -= tag == "pre"
        if tag in ("ul", "ol"):
            self._lists.pop()
            self._bullet = ""
        elif tag == "dd" or tag in _TERM_SCOPES:
            following = element.getnext()
            if tag != "dd" or following is None or following.tag != "dd":
                self._terms_to_paragraphs()
                self._blocks.append(Block("", level=self._term_level))
            self._depth -= tag != "dd"

    def _add(self, text: str | None) -> None:
        """Add text from the tree, collapsing white space outside code and counting its lines."""
        for number, line in enumerate(text.split("\n") if text else ()):
            self._line += number > 0
            if self._code:
                self._append_text("\n" * (number > 0) + line)
                continue
            if number and self._pieces and not self._pieces[-1].endswith("\n"):
                self._append_text("\n" if self._breaks else " " * (self._pieces[-1][-1] != " "))
            line = _SPACES.sub(" ", line.replace("\r", ""))
            self._append_text(
                line.lstrip(" ") if not self._pieces or self._pieces[-1][-1] in " \n" else line
            )

    def _append_text(self, text: str) -> None:
        """Append text to the current block as it is, and note which line of the file it is on."""
        if not text:
            return
        if not self._places or self._places[-1].line != self._line:
            self._places.append(Place(self._size, None, self._line))
        self._pieces.append(text)
        self._size += len(text)

    def _flush(self) -> None:
        """End the current block, and output it if it has any text."""
        text, places = "".join(self._pieces).rstrip(), tuple(self._places)
        self._pieces, self._places, self._size = [], [], 0
        if text:
            form = "code" if self._code else "lines"
            self._emit(Block(text, form, places[0].line, places=places))

    def _emit(self, *blocks: Block) -> None:
        """Output blocks, each with its bullet.

        A waiting term becomes a heading, and also opens the first sentence that defines it.
        """
        for block in blocks:
            if term := self._terms_to_heading():
                opening = f"{term.rstrip(':')}: "
                if block.form == "lines" and term[-1] not in "?.":
                    places = tuple(p._replace(start=p.start + len(opening)) for p in block.places)
                    block = block._replace(text=opening + block.text, places=places)
            bullet, self._bullet = self._bullet or "  " * min(len(self._lists), 9), ""
            self._blocks.append(block._replace(bullet=bullet) if bullet else block)

    def _terms_to_heading(self) -> str:
        """Make one heading of the terms that await their definition, and return its text."""
        if term := ", ".join(filter(None, (term.text for term in self._terms))):
            self._blocks.append(self._terms[0]._replace(text=term, level=self._term_level))
        self._terms = []
        return term

    def _terms_to_paragraphs(self) -> None:
        """Output the terms that got no definition as ordinary paragraphs."""
        self._blocks += self._terms
        self._terms = []

    def _text_of(self, element: Any) -> str:
        """Return all of an element's visible text on one line."""
        if len(element) == 1 and element[0].tag in ("p", "span") and not element.text:
            return self._text_of(element[0]) + (element[0].tail or "").rstrip()
        if not len(element):
            return _SPACES_AND_BREAKS.sub(" ", element.text or "")
        blocks = _TreeWalker(self._path, self._breaks).over(element, inside=True)
        texts = [" ".join(block.text.split()) for block in blocks if block.text.strip()]
        return " ".join([*(text + "," * text[-1].isalnum() for text in texts[:-1]), *texts[-1:]])

    def _table(self, table: Any) -> Iterator[Block]:
        for caption in table.iterfind("caption"):
            yield Block(self._text_of(caption), line=self._line)

        def line_of(row: Any) -> int:
            below = table.sourceline and row.sourceline - table.sourceline
            return _number(row.get(LINE), self._line + (below or 0))

        rows = rows_of(table, self._text_of, line_of, str(self._path))
        yield from table_blocks(rows, headed=is_headed(table))

"""Parse AsciiDoc into blocks, line by line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import batched, pairwise
from pathlib import Path

from drfact.common.progress import log
from drfact.documents.blocks import TERM, TITLE, Block
from drfact.documents.scripts import raised
from drfact.documents.tables import Cells, Row, table_blocks
from drfact.text.delimited import MAX_COLUMNS, require_columns
from drfact.text.lines import MAX_LINE, read_text

Line = tuple[int, str]

_VERBATIM = re.compile(r"(-{4,}|\.{4,}|\+{4,}|/{4,}|[|,:]={3,})$|(```)")
_NO_TEXT = re.compile(r"(?:={4,}|\*{4,}|_{4,}|--|\+|'{3,}|<{3,})$|//|(?:toc|image|video|audio)::")
_ATTRIBUTE = re.compile(r":(!?[\w-]+!?):(?: +(.*))?$")
_CONDITION = re.compile(r"(ifdef|ifndef|ifeval|endif)::([^\[]*)\[(.*)\]$")
_HEADING = re.compile(r"(={1,6}|#{1,6}) +(\S.*)")
_UNDERLINES = {"=": "=", "-": "==", "~": "===", "^": "===="}  # The older way to mark a heading.
_ITEM = re.compile(r"\s*(\*{1,5}|-|\.{1,5}|\d{1,3}\.|<\d{1,2}>) +(.*)")
_TERM = re.compile(r"\s*(\S.{0,200}?)(?::{2,4}|;;)(?: +(.*))?$")
_CELL = re.compile(
    r"(?:(?<!\S)(\d{0,2})(?:\.(\d{1,2}))?([+*]))?(?:(?<![^\s+*])[<^>.adehlms]{1,4})?(?<!\\)\|"
)
_MARKUP = [  # Inline markup. Each match is replaced by the last of its groups that matched.
    re.compile(pattern)
    for pattern in (
        r"\[\[[^\[\]]*\]\]|\(\(\([^()]*\)\)\)|\bimage:[^\s\[]+\[[^\[\]]*\]|(?m: \+$)",
        r"\[\.?line-through\]#+[^#]*#+",
        r"\b(?:link:|xref:|mailto:|(?=https?:))([^\s\[]{1,500}+)\[(?:([^\[\]^]+)\^?)?\]",
        r"\b(?:kbd|btn|pass|stem):\w*\[([^\[\]]*)\]",
        r"<<([^\s,<>][^,<>]*)(?:, *([^<>]+))?>>",
        r"(\*\*|__|##)([^*_#]+)\1",
        r"(?:\[\.[\w.-]+\])?(?<![\w*])([*_#+])(?=\S)((?:(?!\1).){1,500})(?<=\S)\1(?!\w)",
        r"(?<=\w)~([^\s~]+)~",
    )
]
_CODE = re.compile(r"`([^`]+)`")
_NOTICES = ("NOTE", "TIP", "IMPORTANT", "WARNING", "CAUTION")
_NOTE, _RAISED = re.compile(r"footnote:[\w-]*\[([^\[\]]*)\]"), re.compile(r"\^([^\s^]+)\^")


def asciidoc_blocks(path: Path) -> Iterator[Block]:
    """Parse an AsciiDoc file into blocks, applying its attributes and conditions.

    The files that it includes are not read, and a warning says so.
    """
    return _Reader(path).blocks()


class _Reader:
    """Parses one file, keeping track of the attributes that it defines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = {"nbsp": " ", "sp": " ", "empty": "", "plus": "+", "vbar": "|"}
        self._lines = self._shown(read_text(path))

    def _shown(self, text: str) -> Iterator[Line]:
        """Yield the numbered lines that the document's conditions, such as `ifdef`, let through."""
        shown, includes = list[bool](), list[int]()
        for number, line in enumerate(_with_headings_marked(text), 1):
            if found := _CONDITION.match(line):
                needed = all if "+" in found[2] else any
                known = needed(name in self._values for name in re.split("[,+]", found[2]))
                holds = found[1] == "ifeval" or known == (found[1] == "ifdef")
                if found[1] == "endif":
                    del shown[-1:]
                elif not found[3] or found[1] == "ifeval":
                    shown.append(holds and all(shown[-1:]))
                elif holds and all(shown[-1:]):
                    yield number, found[3]
            elif line.startswith("include::"):
                includes.append(number)
            elif all(shown[-1:]):
                yield number, line
        if includes:
            log.warning(
                "%s:%d: the files that it includes are not read with it.", self._path, includes[0]
            )
        yield 0, ""

    def blocks(self) -> Iterator[Block]:
        """Yield the document's blocks.

        `pending` is the block that later lines may still add to, and `term` is what it defines.
        """
        pending, style, term, counts = Block(""), "", "", Counter[str]()
        continuation: list[str] = []
        attached = False  # Whether a "+" ties this block to the item above, so its list goes on.
        for number, line in self._lines:
            fence, heading = _VERBATIM.match(line), _HEADING.match(line)
            item, named = _ITEM.match(line), _TERM.match(line)
            attribute, options = _ATTRIBUTE.match(line), re.fullmatch(r"\[(?!\d+\] ).*\]", line)
            silent = not line or _NO_TEXT.match(line) or attribute or options
            if pending.text and not (
                silent or fence or (pending.form != "code" and (item or named))
            ):
                continuation.append(line)
                continue
            if pending.text:
                text = "\n".join([pending.text, *continuation])
                text = text if pending.form == "code" else self._without_markup(text)
                label = term or next((n.capitalize() for n in _NOTICES if f"[{n}]" in style), "")
                if "[comment]" not in style:
                    yield pending._replace(text=f"{label}: {text}" if label else text)
                yield from [Block("", level=TERM)] * bool(term)
                pending, continuation, style, term = Block(""), [], "", ""
            if fence:
                yield from self._fenced_blocks(fence[1] or fence[2], style)
                style = ""
            elif attribute:
                self._values.pop(attribute[1].strip("!"), None)
                self._values[attribute[1]] = self._filled(attribute[2] or "")
            elif silent:
                attached = line == "+" or (attached and bool(line))
                style += line if options else ""
            elif heading:
                counts.clear()
                yield Block(
                    self._without_markup(heading[2].removesuffix(f" {heading[1]}")),
                    line=number,
                    level=TITLE + len(heading[1]),
                )
            elif item:
                mark = item[1]
                counts = Counter(
                    {
                        other: n
                        for other, n in counts.items()
                        if len(other) <= len(mark) or mark[0] != "."
                    }
                )
                counts[mark] += 1
                bullet = (
                    f"{counts[mark]}. "
                    if mark[0] == "."
                    else "- "
                    if mark[0] in "*-"
                    else f"{mark} "
                )
                bullet = "  " * (len(mark) - 1) * (mark[0] in "*.") + bullet
                pending = Block(item[2], line=number, bullet=bullet)
            elif named:
                yield Block(term := self._without_markup(named[1]), line=number, level=TERM)
                pending = Block(named[2] or "", line=number)
            elif re.match(r"\.[^\s.]", line):
                yield Block(f"{self._without_markup(line[1:]).rstrip(':')}:", line=number)
            elif not term and (line[0].isspace() or re.search(r"\[(?:source|literal)", style)):
                pending = Block(line, "code", number)
            else:
                pending = Block(line.strip(), line=number)
                counts = counts if attached else Counter()

    def _fenced_blocks(self, fence: str, style: str) -> Iterator[Block]:
        """Read up to the closing `fence`, and yield table rows or code, but no comment."""
        lines: list[Line] = []
        for number, line in self._lines:
            if line == fence:
                break
            lines.append((number, line))
        if lines and fence[0] in "|,:":
            rows = list(self._rows(lines, fence[0], style))
            spaced = len(lines) > 1 and not lines[1][1]
            yield from table_blocks(rows, headed=spaced or bool(re.search(r"(?<!no)header", style)))
        elif lines and fence[0] != "/":
            yield Block("\n".join(line for _, line in lines), "code", lines[0][0])

    def _rows(self, lines: list[Line], kind: str, style: str) -> Iterator[Row]:
        """Yield a table's rows. Cells fill the columns in turn, wherever the lines break."""
        if kind != "|" or "format=csv" in style:
            for number, line in lines:
                row_cells: Cells = [*next(csv.reader([line], delimiter=kind.replace("|", ",")), [])]
                yield from [(number, row_cells)] * bool(line)
            return
        before, *parts = _CELL.split("\n".join(text for _, text in lines))
        cells: list[tuple[int, int, int, str]] = []
        first_line = number = lines[0][0] + before.count("\n")
        for width, down, sign, content in batched(parts, 4, strict=True):
            if sign == "*":  # "3*" repeats a cell, whereas "3+" makes it span.
                cells += [(number, 1, 1, content)] * int(width or 1)
            else:
                cells.append((number, int(width or 1), int(down or 1), content))
            number += content.count("\n")
        stated = re.search(r'cols="([^"]*)"|cols=([^,\]]*)', style)
        columns = _column_count(stated[1] or stated[2] or "") if stated else 0
        columns = columns or sum(column_span for at, column_span, _, _ in cells if at == first_line)
        require_columns(columns, f"{self._path}:{first_line}")
        rows: list[dict[int, str | None]] = [{}]
        at, start = 0, 0
        for number, column_span, row_span, content in cells:
            start = start or number
            column = next(c for c in range(MAX_COLUMNS + 200) if c not in rows[at])
            rows += [{} for _ in range(at + row_span + 1 - len(rows))]
            for row in rows[at : at + row_span]:
                row |= dict.fromkeys(range(column, column + column_span))
                row[column] = self._without_markup(content).replace("\\|", "|")
            while at < len(rows) - 1 and len(rows[at]) >= columns:
                yield start or number, [rows[at][c] for c in sorted(rows[at])]
                at, start = at + 1, 0
        yield start, list(rows[at].values())

    def _filled(self, text: str) -> str:
        """Replace each reference to an attribute, such as "{version}", with its value."""
        filled = re.sub(r"\{([\w-]+)\}", lambda m: self._values.get(m[1], m[0])[:1000], text)
        return filled if len(filled) <= MAX_LINE else text

    def _without_markup(self, text: str) -> str:
        """Remove inline markup, to leave the text as it is shown.

        Code keeps all of its characters, and a footnote is put in brackets where its mark was.
        """
        pieces = _CODE.split(text)
        code = (
            piece[1:-1] if piece[0] == piece[-1] == "+" else self._filled(piece)
            for piece in pieces[1::2]
        )
        text = self._filled("\0".join(pieces[::2]))
        for pattern in _MARKUP:
            text = pattern.sub(_last_group, text)
        text = _RAISED.sub(
            lambda m: raised(m[1], m.string[max(m.start() - 24, 0) : m.start()]), text
        )
        return re.sub("\0", lambda _: next(code, ""), _NOTE.sub(r" (\1)", text))


def _with_headings_marked(text: str) -> list[str]:
    """Split the text into lines, and rewrite each underlined heading in the form "== Title"."""
    lines, fence = [line.rstrip() for line in text.split("\n")], ""
    for at, (title, below) in enumerate(pairwise(list(lines))):
        underlined = (
            len(set(below)) == 1 and below[0] in _UNDERLINES and abs(len(below) - len(title)) < 2
        )
        if (
            not fence
            and underlined
            and title[:1].isalnum()
            and title[-1] != ":"
            and not (at and lines[at - 1][:1].isalnum())
        ):
            lines[at : at + 2] = f"{_UNDERLINES[below[0]]} {title}", ""
        elif _VERBATIM.match(below) and fence in ("", below):
            fence = "" if fence else below
    return lines


def _last_group(match: re.Match[str]) -> str:
    return match[match.lastindex] if match.lastindex else ""


def _column_count(stated: str) -> int:
    """Count the columns in a table's `cols` option, such as "3", "1,2" or "2*,1"."""
    if stated.isdecimal():
        return int(stated[:9])
    repeats = (re.match(r"\s*(\d{1,9})\*", part) for part in re.split("[,;]", stated))
    return sum(int(found[1]) if found else 1 for found in repeats) if stated else 0

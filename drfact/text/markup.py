"""Blocks of HTML, and of Markdown by way of its HTML."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.text.blocks import Block, table_blocks
from drfact.text.lines import MAX_DEPTH, MAX_LINE, read_text
from drfact.text.tables import require_columns

_SKIPPED = frozenset("script style template noscript nav svg button select iframe".split())
_INLINE = frozenset(
    """a abbr b bdi bdo big cite code data del dfn em font i img ins kbd label mark q s samp small
    span strike strong sub sup time tt u var wbr br""".split()
)
_LEVELS = {f"h{number}": number + 1 for number in range(1, 7)}
_LINE = "data-drfact-line"


def markdown_blocks(path: Path) -> Iterator[Block]:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.front_matter import front_matter_plugin

    # At its usual limit, it would drop the text of a list that is ten levels deep.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH}).use(front_matter_plugin)
    parser.enable(["table", "strikethrough"])
    tokens = parser.parse(read_text(path))
    for token in tokens:
        if token.level >= MAX_DEPTH - 1:
            raise DrFactError(f"{path}: expected lists and quotes under {MAX_DEPTH // 2} levels.")
        if token.type == "front_matter":
            metadata = _front_matter(token.content, path)
            title = metadata.get("title")
            yield Block(title if isinstance(title, str) else "", level=1, metadata=metadata)
        elif token.type == "html_block" and token.map:
            token.content = f'<hr {_LINE}="{token.map[0] + 1}">{token.content}'
        elif token.map:
            token.attrSet(_LINE, token.map[0] + 1 + (token.type == "fence"))
    root = _parsed(parser.renderer.render(tokens, parser.options, {}), path)
    line = 1
    for element in root.iter():
        marked = element[0] if element.tag == "pre" and len(element) else element
        line = int(given) if (given := marked.get(_LINE) or "").isdecimal() else line
        element.set(_LINE, str(line))
    yield from _walk(root, path)


def _front_matter(text: str, path: Path) -> dict[str, Any]:
    """Its strings and lists of strings."""
    import yaml

    try:
        fields = yaml.load(text, yaml.BaseLoader) or {}
    except yaml.YAMLError, RecursionError:
        fields = None
    if not isinstance(fields, dict):
        raise DrFactError(
            f"{path}:2: expected `name: value` lines between the two `---`. Put a value that has "
            "a colon in quotes, or remove the first `---`."
        )
    kept, size = {}, 0
    for name, value in fields.items():
        parts = value if isinstance(value, list) else [value]
        size += sum(len(part) + 1 for part in parts)
        if size > MAX_LINE:  # YAML's aliases can make far more than the file holds.
            raise DrFactError(
                f"{path}:2: expected at most {MAX_LINE:,} characters of front matter."
            )
        if all(isinstance(part, str) for part in parts):
            kept[name] = value
    return kept


def html_blocks(path: Path) -> Iterator[Block]:
    root = _parsed(read_text(path), path)
    if root.find(".//h1") is None:
        yield Block(root.findtext("head/title") or "", level=1)
    yield from _walk(root, path)


def _parsed(text: str, path: Path) -> Any:
    from lxml import etree

    options = {"remove_comments": True, "remove_pis": True, "huge_tree": True}
    parser = etree.HTMLParser(encoding="utf-8", **options)
    root = etree.fromstring(text.encode() if text.strip() else b"<p>", parser)
    if any(error.level == etree.ErrorLevels.FATAL for error in parser.error_log):
        raise DrFactError(f"{path}: expected HTML ({parser.error_log.last_error.message.strip()}).")
    if root is None:
        return etree.Element("html")
    for element in list(root.iter()):
        if element.tag in _SKIPPED or "headerlink" in element.get("class", ""):
            element.clear(keep_tail=True)
        elif element.tag not in _INLINE or element.tag == "br":
            element.tail = " " + (element.tail or "")
    return root


def _line(element: Any) -> int | None:
    given = element.get(_LINE) or ""
    return int(given) if given.isdecimal() else element.sourceline


def _walk(root: Any, path: Path) -> Iterator[Block]:
    """Without recursion, since unclosed tags nest deeply."""
    from lxml import etree

    pieces: list[str] = []
    line = None
    walker = etree.iterwalk(root, events=("start", "end"))
    for event, element in walker:
        tag = element.tag
        if tag not in _INLINE:
            yield Block("".join(pieces).rstrip(), "lines", line)
            pieces, line = [], _line(element) if event == "start" else line
        if event == "end":
            pieces.append(element.tail or "")
        elif tag in _LEVELS:
            yield Block("".join(element.itertext()), level=_LEVELS[tag])
            walker.skip_subtree()
        elif tag == "table" and _holds_data(element):
            yield from _table(element, path)
            walker.skip_subtree()
        elif tag == "head":
            walker.skip_subtree()
        else:
            pieces.append(element.text or "")


def _holds_data(table: Any) -> bool:
    """As opposed to laying out a page."""
    return bool(table.xpath(".//tr") and not table.xpath(".//table | .//h1 | .//h2"))


def _table(table: Any, path: Path) -> Iterator[Block]:
    for caption in table.iterfind("caption"):
        yield Block("".join(caption.itertext()), "prose", _line(caption))
    rows: list[tuple[int | None, list[str]]] = []
    above: dict[int, dict[int, str]] = {}  # Cells that reach down into later rows.
    for row in table.iter("tr"):
        cells, column = above.pop(len(rows), {}), 0
        for cell in row.xpath("th | td"):
            while column in cells:
                column += 1
            require_columns(column + 1, f"{path}:{_line(row)}")
            wide, tall = (_span(cell.get(name, "")) for name in ("colspan", "rowspan"))
            spread = dict.fromkeys(range(column, column + wide), "".join(cell.itertext()))
            cells |= spread
            for later in range(len(rows) + 1, len(rows) + tall):
                above.setdefault(later, {}).update(spread)
        rows.append((_line(row), [cells.get(at, "") for at in range(max(cells, default=-1) + 1)]))
    # With header cells but no row of them, as in an infobox, each row names itself.
    headed = table.xpath("not(.//th) or boolean(.//tr[count(th) > 1])")
    yield from table_blocks(rows, headed=headed)


def _span(value: str) -> int:
    return min(max(int(value[:4]), 1), 100) if value.isdecimal() else 1

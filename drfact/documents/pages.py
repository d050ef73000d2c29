"""Parse web pages and EPUB books into blocks, without hidden text, menus, footers and the like."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from w3lib.encoding import html_body_declared_encoding, read_bom

from drfact.documents.archives import opened_archive, parsed_xml
from drfact.documents.blocks import TITLE, Block, numbered
from drfact.documents.html import RAW_TAGS, is_hidden, parsed_html, tree_blocks
from drfact.errors import DrFactError
from drfact.text.lines import encoding_of, read_bytes, require_text

_SURROUNDING_ROLES = frozenset(
    "navigation banner contentinfo complementary dialog alertdialog search menu menubar".split()
)
# The classes and ids of what surrounds a page's content. Those in `_MENU` count only if most of the
# element's text is links, since a restaurant's page has a "menu" too.
_SURROUNDING_NAMES = re.compile(
    r"(?:(?:site|page|global|main|left|right|sphinx)[-_]?)?(?:footer|sidebar)"
    r"|(?!has|with).{0,40}(?:cookies?|consent|gdpr)[-_]?(?:banner|notice|consent|bar|popup|modal|dialog).*"
)
_MENU = re.compile(
    r"(?:^|[-_])(?:nav|navbar|navigation|menu|breadcrumbs?|toc|related|pager)(?:$|[-_])"
)
_NOTE = re.compile("note|admonition|callout|tip|warning|citation")
_PACKAGE = ".//{*}rootfile[@media-type='application/oebps-package+xml']"


def page_blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of an HTML page. If it has no `h1`, its `title` is the top heading."""
    root = _page(read_bytes(path), path)
    if root.find(".//h1") is None:
        yield Block(root.findtext(".//title") or "", line=1, level=TITLE)
    yield from tree_blocks(root, path)


def book_blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of an EPUB book, in reading order.

    A block's `page` is the position of its file, usually a chapter, in that order.

    Raises:
        DrFactError: If the book is protected or damaged.
    """
    with opened_archive(path) as book:
        name = parsed_xml(book.read("META-INF/container.xml")).find(_PACKAGE).get("full-path")
        package = parsed_xml(book.read(name))
        items = {item.get("id"): item.get("href") for item in package.iterfind(".//{*}item")}
        yield Block(package.findtext(".//{*}title") or "", page=1, level=TITLE)
        locks = [book.read(n) for n in book.namelist() if n == "META-INF/encryption.xml"]
        for number, entry in enumerate(package.iterfind(".//{*}itemref"), 1):
            href = items[entry.get("idref")]
            if any(href.encode() in lock for lock in locks):
                raise DrFactError(f"{path} is locked. Save a copy without its protection.")
            if href.lower().endswith(("html", ".htm", ".xml")):
                chapter = posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(href)))
                yield from numbered(tree_blocks(_page(book.read(chapter), path), path), number)


def _page(data: bytes, path: Path) -> Any:
    """Parse a page, and turn what should not be read into `template` elements to be skipped."""
    stated = read_bom(data)[0] or html_body_declared_encoding(data)
    # Many a page that declares UTF-8 was saved otherwise, and real UTF-8 is always recognised.
    known = stated if stated != "utf-8" else None
    text = data.decode(known or encoding_of(data, path), "replace").removeprefix("\ufeff")
    require_text(text, str(path))
    root = parsed_html(text, path)
    # A hidden panel that a button unfolds, such as the answer in a FAQ, is part of the content.
    panel_ids = {name for names in root.xpath("//@aria-controls") for name in names.split()}
    content = root.xpath("//main | //article | //*[@role='main'] | //h1")
    holders = {parent for element in content for parent in (element, *element.iterancestors())}
    inside = {
        inner
        for element in content
        for inner in element.iterdescendants("aside", "footer", "header", "div")
    }
    letters, link_letters = Counter[Any](), Counter[Any]()
    for element in reversed(elements := list(root.iter("*"))):
        letters[element] += len((element.text or "").strip()) * (element.tag not in RAW_TAGS)
        letters[parent := element.getparent()] += letters[element] + len(
            (element.tail or "").strip()
        )
        link_letters[parent] += letters[element] if element.tag == "a" else link_letters[element]
    for element in elements:
        if element.tag in ("html", "body") or element in holders:
            continue
        folded = element.get("id") in panel_ids or element.get("role") == "tabpanel"
        mostly_links = 2 * link_letters[element] > letters[element]
        is_whole_page = not content and not mostly_links and letters[element] > 0.8 * letters[root]
        is_surrounding = not is_whole_page and _surrounds(element, element in inside, mostly_links)
        if is_surrounding or (is_hidden(element) and not folded):
            element.tag = "template"
    return root


def _surrounds(element: Any, in_content: bool, mostly_links: bool) -> bool:
    """Return whether an element is a menu, a sidebar, a banner or the like."""
    tag, role = element.tag, element.get("role", "")
    names = f"{element.get('class', '')} {element.get('id', '')}".lower().split()
    if tag in ("nav", "dialog") or role in _SURROUNDING_ROLES:
        return True
    if tag in ("footer", "aside") and not in_content:
        return element.getparent().tag != "blockquote" and not _NOTE.search(f"{names} {role}")
    if tag not in ("div", "ul", "ol", "header", "table", "p"):
        return False
    if not in_content and any(map(_SURROUNDING_NAMES.fullmatch, names)):
        return True
    return mostly_links and (tag == "header" or any(map(_MENU.search, names)))

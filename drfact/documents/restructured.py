"""Parse reStructuredText, with Sphinx's additions, into blocks by building an HTML tree."""

import re
import textwrap
from functools import cache
from pathlib import Path
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser, states
from docutils.statemachine import string2lines
from lxml import etree

from drfact.common.progress import log
from drfact.documents.blocks import Block
from drfact.documents.html import LINE, tree_blocks
from drfact.text.lines import read_text

_TAGS = {
    **{"bullet_list": "ul", "enumerated_list": "ol", "list_item": "li", "superscript": "sup"},
    **dict.fromkeys(("definition_list", "option_list", "field_list"), "dl"),
    **dict.fromkeys(("term", "option_group", "field_name"), "dt"),
    **dict.fromkeys(("definition", "description", "field_body"), "dd"),
    **dict.fromkeys(("literal_block", "doctest_block", "math_block"), "pre"),
    **{"table": "table", "thead": "thead", "tbody": "tbody", "row": "tr", "entry": "td"},
}
_UNSEEN = (
    *(nodes.comment, nodes.substitution_definition, nodes.footnote_reference, nodes.label),
    *(nodes.raw, nodes.pending, nodes.colspec),
)
_DIRECTIVE = re.compile(
    r"\.\. +([\w:.+-]+?)::(.*)\n?((?:[ \t]+:[\w -]+:(?: .*)?(?:\n|$))*)((?s:.*))"
)
_ROLE = re.compile(r"(?s):[\w:.+-]+:`[~!]?(.*?)`")
_TARGET = re.compile(r"(?s)(?<!:samp)(?<!:kbd)(?<!:command)(:`[^`]*?\S)\s+<[^<>`]*>`")
_CODE = ("code", "code-block", "sourcecode", "doctest", "testcode", "testoutput", "ipython")
_DIRECTIVES_WITHOUT_TEXT = frozenset(
    """toctree index highlight module currentmodule contents meta raw image tabularcolumns role
    default-role default-domain testsetup testcleanup todo sectionauthor autosummary""".split()
)
_FROM_ELSEWHERE = re.compile(r"(?:literal)?include|auto\w+")
_DEFINES = re.compile(
    r"\w+:.+|auto\w+|function|class|(?:class|static)?method|attribute|property|data|exception"
    r"|decorator|option|envvar|confval|describe|object|setting"
)
_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")


def rst_blocks(path: Path) -> list[Block]:
    """Return the blocks of a reStructuredText file.

    What it takes from other files, as with `include` or autodoc, is not read, and a warning says
    so.
    """
    tree = _Tree()
    tree.add_text(_NOT_XML.sub(" ", read_text(path)), tree.root, 0)
    if tree.unread:
        names = ", ".join(sorted(tree.unread))
        log.warning("%s: what it takes from other files (%s) is not read with it.", path, names)
    return tree_blocks(tree.root, path, breaks=True)


@cache
def _settings() -> Any:
    settings = frontend.get_default_settings(Parser)
    settings.report_level = settings.halt_level = 5
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.syntax_highlight = "none"
    return settings


class _Tree:
    """Builds an HTML tree from reStructuredText.

    Attributes:
        root: The root element of the tree.
        unread: The names of the directives met so far whose content is in other files.
    """

    def __init__(self) -> None:
        self.root, self.unread = etree.Element("div"), set[str]()
        # One state machine serves the whole file, since it takes longer to make than to run.
        self._machine = states.RSTStateMachine(states.state_classes, "Body")
        self._substitutions: dict[str, Any] = {}

    def add_text(self, text: str, parent: Any, above: int) -> None:
        """Parse text into the element `parent`. `above` counts the file's lines before it."""
        if not text.strip():
            return
        document = utils.new_document("", _settings())
        self._machine.run(string2lines(text, convert_whitespace=True), document)
        self._substitutions |= document.substitution_defs
        self._add(document, parent, above, 0)

    def _add(self, node: Any, parent: Any, above: int, depth: int) -> None:
        """Add a docutils node and its children to `parent`. `depth` counts the open sections."""
        if isinstance(node, nodes.system_message):  # It quotes what could not be parsed.
            for quoted in node.findall(nodes.literal_block):
                if node["level"] > 2 or _DIRECTIVE.match(quoted.astext()):
                    self._add_unknown(quoted.astext(), parent, above + (node.get("line") or 1))
        elif isinstance(node, nodes.substitution_reference):
            _append(
                parent,
                own.astext()
                if (own := self._substitutions.get(node["refname"]))
                else node.rawsource,
            )
        elif isinstance(node, nodes.Text | nodes.problematic):
            _append(
                parent,
                _without_roles(node.astext()) if node.tagname != "#text" else node.astext(),
            )
        elif not isinstance(node, _UNSEEN) and not _is_flag(node):
            own = parent if isinstance(node, nodes.tgroup) else _element(node, parent, above, depth)
            for child in node.children:
                self._add(child, own, above, depth + isinstance(node, nodes.section))

    def _add_unknown(self, text: str, parent: Any, line: int) -> None:
        """Add what docutils could not parse, which is usually a directive that only Sphinx knows.

        A directive that defines something, such as a function, becomes a term with its definition.
        """
        if not (found := _DIRECTIVE.match(text)):
            etree.SubElement(parent, "pre", {LINE: str(line)}).text = text
            return
        name, argument, body = found[1].lower(), found[2].strip(), textwrap.dedent(found[4])
        first = line + text.count("\n", 0, found.start(4))
        if _FROM_ELSEWHERE.fullmatch(name):
            self.unread.add(name)
        if name in _CODE:
            etree.SubElement(parent, "pre", {LINE: str(first)}).text = body
        elif name not in _DIRECTIVES_WITHOUT_TEXT and "include" not in name:
            label = "" if name in ("only", "rst-class") else argument
            if name.startswith(("version", "deprecated", "seealso")):  # Their argument is prose.
                self.add_text(f"{name}: {argument}\n{body}", parent, line - 1)
                return
            if not _DEFINES.fullmatch(name):  # A tab or a box, whose label leads in to its content.
                if label and body.strip():
                    lead_in = f"{_without_roles(label).rstrip(':')}:"
                    etree.SubElement(parent, "p", {LINE: str(line)}).text = lead_in
                self.add_text(
                    body if body.strip() or " " not in label else label, parent, first - 1
                )
                return
            terms = etree.SubElement(parent, "dl")
            etree.SubElement(terms, "dt", {LINE: str(line)}).text = _without_roles(label)
            self.add_text(body, etree.SubElement(terms, "dd"), first - 1)


def _element(node: Any, parent: Any, above: int, depth: int) -> Any:
    """Append to `parent` the HTML element that stands for a docutils node, and return it."""
    tag = _TAGS.get(node.tagname, "span" if isinstance(node, nodes.Inline) else "div")
    line = node.line
    if isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
        tag, line = f"h{min(depth, 6)}", line and line - 1  # Its line is that of its underline.
    elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.table):
        tag = "caption"
    elif isinstance(node, nodes.row):
        line = next((inner.line for inner in node.findall(nodes.paragraph)), None)
        line = line if line and line >= (node.parent.parent.parent.line or 0) else None
    element = etree.SubElement(
        parent, tag, {LINE: str(above + line)} if line and tag != "span" else {}
    )
    if isinstance(node, nodes.enumerated_list):
        element.set("start", str(node.get("start", 1)))
        element.set("type", {"loweralpha": "a", "upperalpha": "A"}.get(node["enumtype"], "1"))
    elif isinstance(node, nodes.Admonition) and not isinstance(node, nodes.admonition):
        element.text = f"{type(node).__name__.capitalize()}:"
    elif isinstance(node, nodes.entry):
        element.set("colspan", str(node.get("morecols", 0) + 1))
        element.set("rowspan", str(node.get("morerows", 0) + 1))
    elif isinstance(node, nodes.option | nodes.option_argument | nodes.classifier):
        element.tag, element.text = "span", " "
    elif isinstance(node, nodes.option_string):
        element.tag = "span"
    return element


def _is_flag(node: Any) -> bool:
    """Return whether a node is a field with no value, such as ":orphan:"."""
    return isinstance(node, nodes.field) and not node[-1].children


def _without_roles(text: str) -> str:
    """Replace each Sphinx role with the text that it shows."""
    return _ROLE.sub(r"\1", _TARGET.sub(r"\1`", text))


def _append(parent: Any, text: str) -> None:
    if len(parent):
        parent[-1].tail = (parent[-1].tail or "") + text
    else:
        parent.text = (parent.text or "") + text

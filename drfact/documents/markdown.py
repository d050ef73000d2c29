"""Parse Markdown and MDX into blocks, by rendering them as HTML first."""

import html
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import html_block
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

from drfact.documents.blocks import TITLE, Block
from drfact.documents.html import LINE, RAW_TAGS, is_hidden, parsed_html, tree_blocks
from drfact.errors import DrFactError
from drfact.text.lines import MAX_DEPTH, MAX_LINE, read_text

_FRONT_MATTER = re.compile(
    r"\s*?(---|\+\+\+)[ \t]*\n(?!\n[A-Z])((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|$)"
)
_FIELD = re.compile(r"(?m)^[\"']?[\w .-]+[\"']?\s*[:=]")
_TAG = re.compile(r"<(/?)([A-Za-z][\w.-]*)")
_RAW = re.compile(rf"(?i)<({'|'.join(RAW_TAGS)})(?=[\s>])")
# These tags count as markup even with no attribute and no matching tag in their paragraph.
_STANDALONE_TAGS = frozenset("br hr wbr p div li ul ol details".split())
_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}"
_COMPONENT = re.compile(rf"""(?s)</?(?:[A-Z][\w.]*(?:"[^"]*+"|{_BRACES}|[^<>{{"])*+)?>""")
_CAPTION = re.compile(r'\b(?:title|label|name|path)="([^"]*)"')
# What site generators add: an anchor after a heading, and the fences and marks of a callout.
_ANCHOR = re.compile(r"\{:?\s*#[^{}]*\}\s*$")
_CALLOUT = re.compile(
    r"^(?::{3,} ?\{?([A-Za-z][\w-]*)\}?|\[!([A-Za-z]+)\][+-]?|:{3,}$)(?:\[(.*)\])?"
)
# In MDX, this matches comments and exports, to remove them, and code, to leave it untouched.
_NO_PROSE = re.compile(
    r"(?ms)^ *(`{3,})mdx-code-block$(.*?)^ *\1$|(^ *(`{3,}|~{3,}).*?^ *\4|`[^`\n]+`)"
    r"|\{/\*.{0,20000}?\*/\}|<!--.{0,20000}?-->|^export [^\n]*[{(\[]$.{0,20000}?^[})\]][^\n]*"
)
_TAB = re.compile(r'(?m)^( *)===\+? (".*")$')


def markdown_blocks(path: Path, *, mdx: bool = False) -> Iterator[Block]:
    """Yield the blocks of a Markdown file, or with `mdx` of an MDX file.

    Front matter in YAML or TOML becomes the document's metadata, and its `title` the title.

    Raises:
        DrFactError: If the front matter is malformed or too large, or the nesting is too deep.
    """
    text = read_text(path)
    if (found := _FRONT_MATTER.match(text)) and _FIELD.search(found[2]):
        metadata = dict(_fields(_front_matter(found[2], found[1] == "+++", path), path))
        title = metadata.get("title")
        yield Block(title if isinstance(title, str) else "", line=1, level=TITLE, metadata=metadata)
        text = "\n" * found[0].count("\n") + text[found.end() :]
    yield from markdown_text_blocks(text, path, mdx=mdx)


def mdx_blocks(path: Path) -> Iterator[Block]:
    """Return the blocks of an MDX file, which is Markdown with JSX components."""
    return markdown_blocks(path, mdx=True)


def markdown_text_blocks(text: str, path: Path, *, mdx: bool = False) -> list[Block]:
    """Parse Markdown text that has no front matter, such as a notebook's cell, into blocks.

    Args:
        text: The Markdown to parse.
        path: The file that it came from, for error messages.
        mdx: Whether the text is MDX.
    """
    parser, text = _parser(mdx), _NO_PROSE.sub(_prose_of, text) if mdx else text
    tokens = parser.parse(_TAB.sub(r"\1!!! tab \2", text))
    for at, token in enumerate(tokens):
        if token.level >= MAX_DEPTH - 1:
            raise DrFactError(f"{path}: expected lists and quotes under {MAX_DEPTH // 2} levels.")
        if token.type == "html_block" and token.map:
            token.content = (
                f'<span {LINE}="{token.map[0] + 1}"></span>{_unclosed_tags_escaped(token.content)}'
            )
        elif token.type == "inline":
            _tidy_inline(token, tokens[at - 1].type, mdx)
        elif token.type.startswith("footnote_reference"):
            token.tag = "div"
        elif token.map:
            token.hidden = False  # Render a tight list's paragraphs too, for their line numbers.
            token.attrSet(LINE, token.map[0] + 1 + (token.type == "fence"))
    root = parsed_html(parser.renderer.render(tokens, parser.options, {}), path)
    for element in root.xpath("//*[@hidden or @style or @class]"):
        if is_hidden(element):
            element.tag = "template"
    return tree_blocks(root, path, breaks=True)


def _prose_of(found: re.Match[str]) -> str:
    """Replace a match of `_NO_PROSE` by what is kept of it, with the same number of lines."""
    if found[2] is not None:
        return _NO_PROSE.sub(_prose_of, found[2])
    return found[3] or "\n" * found[0].count("\n")


@cache
def _parser(mdx: bool) -> MarkdownIt:
    # With its default `maxNesting`, the parser would drop the text of a list ten levels deep.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH}).use(admon_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=False)
    parser.use(deflist_plugin).enable(["table", "strikethrough"])
    ends = {"alt": ["paragraph", "reference", "blockquote"]}
    parser.block.ruler.at("html_block", _closed_html_block, ends)  # type: ignore[arg-type]
    if mdx:
        parser.disable(["code", "html_block"]).inline.ruler.before("autolink", "jsx", _component)
    return parser


def _closed_html_block(state: Any, first: int, end: int, silent: bool) -> bool:
    """Parse an HTML block, but treat a line that opens with an unclosed <script> as prose.

    The same goes for the other `RAW_TAGS`. CommonMark would let such a tag swallow the rest of the
    file.
    """
    start = state.bMarks[first] + state.tShift[first]
    if raw := _RAW.match(state.src, start):
        closing = re.compile(rf"(?i)(?<!`)</{raw[1]}|\n *```|\n\n(?:#|<{raw[1]})").search(
            state.src, start
        )
        if not closing or not closing[0].startswith("<"):
            return False
    return html_block(state, first, end, silent)


def _unclosed_tags_escaped(text: str) -> str:
    """Escape each of the `RAW_TAGS` that is never closed, so it cannot swallow what follows."""
    lower = text.lower()
    last = {tag: lower.rfind(f"</{tag}") for tag in RAW_TAGS}
    return _RAW.sub(lambda m: m[0] if last[m[1].lower()] > m.start() else html.escape(m[0]), text)


def _component(state: Any, silent: bool) -> bool:
    """Parse the tag of an MDX component, keeping only its title, label, name or path."""
    if not (found := _COMPONENT.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        caption, token = _CAPTION.search(found[0]), state.push("html_inline", "", 0)
        shown = f"{html.escape(caption[1])}: " if caption else ""
        token.content = f"<!--{chr(10) * found[0].count(chr(10))}-->{shown}"
    state.pos = found.end()
    return True


def _tidy_inline(inline: Any, opening: str, mdx: bool) -> None:
    """Tidy a run of inline tokens in place, before it is rendered.

    A tag that the prose only talks about, such as <title> or List<String>, stays text. Callout
    marks become labels, and headings' anchors and MDX's imports and exports are removed.
    """
    children = inline.children or []
    if mdx and re.match(
        r"import [\w{*'\"].*['\"{]|export (?:const|default|function)", inline.content
    ):
        children.clear()
    tags = [(c, m) for c in children if c.type == "html_inline" and (m := _TAG.match(c.content))]
    sides = {(found[1], found[2].lower()) for _, found in tags}
    for child, found in tags:
        name = found[2].lower()
        paired = {("", name), ("/", name)} <= sides or child.content.endswith("/>")
        alone = (
            name in _STANDALONE_TAGS
            or ("=" in child.content and name not in RAW_TAGS)
            or child.content == "</a>"
        )
        if not paired and not alone:
            child.type = "text"
    for at, child in enumerate(children):
        if child.type == "text" and (not at or children[at - 1].type == "softbreak"):
            child.content = _CALLOUT.sub(_label_of, child.content)
    if children and opening == "heading_open":
        children[-1].content = _ANCHOR.sub("", children[-1].content)
    elif children and opening == "admonition_title_open":
        children[-1].content += ":" * children[-1].content[-1:].isalnum()


def _label_of(callout: re.Match[str]) -> str:
    """Write a callout's kind, and its title if that is in brackets, as in "Danger: Hot."."""
    kind = callout[1] or callout[2]
    return f"{kind.capitalize()}:{f' {callout[3]}.' if callout[3] else ''}" if kind else ""


def _front_matter(text: str, is_toml: bool, path: Path) -> dict[str, Any]:
    import yaml

    try:
        fields = tomllib.loads(text) if is_toml else yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError, tomllib.TOMLDecodeError, RecursionError:
        fields = None
    if not isinstance(fields, dict):
        form, fence = ('name = "value"', "+++") if is_toml else ("name: value", "---")
        raise DrFactError(
            f"{path}:2: expected `{form}` lines between the two `{fence}`. Put a value that has "
            f"a colon in quotes, or remove the first `{fence}`."
        )
    return fields


def _fields(fields: dict[str, Any], path: Path) -> Iterator[tuple[str, Any]]:
    """Flatten front matter into names with their values, as text or lists of text.

    A field of a nested table gets a dotted name, such as "params.draft".
    """
    size, waiting = 0, list(fields.items())[::-1]
    while waiting:
        name, value = waiting.pop()
        parts = value if isinstance(value, list) else [value]
        size += len(name) + sum(len(part) if isinstance(part, str) else 1 for part in parts)
        if size > MAX_LINE:  # YAML's aliases can make far more than the file holds.
            raise DrFactError(
                f"{path}:2: expected at most {MAX_LINE:,} characters of front matter."
            )
        if isinstance(value, dict):
            waiting += [(f"{name}.{inner}", nested) for inner, nested in value.items()][::-1]
        elif not any(isinstance(part, dict | list) for part in parts):
            texts = [str(part).lower() if isinstance(part, bool) else str(part) for part in parts]
            yield name, texts if isinstance(value, list) else texts[0]

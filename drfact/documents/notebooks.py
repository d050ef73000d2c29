"""Parse a Jupyter notebook into blocks."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from drfact.documents.blocks import Block
from drfact.documents.html import parsed_html, tree_blocks
from drfact.documents.markdown import markdown_text_blocks
from drfact.errors import DrFactError
from drfact.text.lines import parse_json, read_text

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_STAND_IN = re.compile(r"\s*\[?<[^\n]*>\]?\s*")  # A placeholder, such as <Figure size 640x480>.


def notebook_blocks(path: Path) -> Iterator[Block]:
    """Yield the blocks of a notebook's cells, and of their outputs that are text or tables.

    A block's `page` is the number of its cell.

    Raises:
        DrFactError: If the file is not a notebook of format 4.
    """
    try:
        notebook = parse_json(read_text(path), path)
    except json.JSONDecodeError as error:
        raise DrFactError(f"{path}:{error.lineno}: expected JSON ({error.msg}). Mend it.") from None
    if not isinstance(notebook, dict) or not isinstance(notebook.get("cells"), list):
        raise DrFactError(f"{path}: expected a notebook of format 4. Save it again in Jupyter.")
    for number, cell in enumerate(notebook["cells"], 1):
        for block in _cell_blocks(cell, path):
            places = tuple(place._replace(page=number) for place in block.places)
            yield block._replace(page=number, places=places)


def _cell_blocks(cell: dict[str, Any], path: Path) -> Iterator[Block]:
    source = "".join(cell.get("source", ""))
    if cell.get("cell_type") == "markdown":
        yield from markdown_text_blocks(source, path)
        return
    yield Block(source, "code", 1)
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        if shown := data.get("text/markdown") or data.get("text/html"):
            blocks = (
                markdown_text_blocks("".join(shown), path)
                if "text/markdown" in data
                else tree_blocks(parsed_html("".join(shown), path), path)
            )
            yield from (block._replace(line=None, places=()) for block in blocks)
        elif not _STAND_IN.fullmatch(
            text := "".join(output.get("text") or data.get("text/plain", ""))
        ):
            yield Block(_COLOUR.sub("", text), "code")

"""Choose the parser for each kind of document, and import it when it is first needed."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from drfact.documents.grouping import document_facts
from drfact.documents.plain import plain_blocks
from drfact.errors import DrFactError
from drfact.text.lines import file_kind, read_lines
from drfact.text.passages import Fact

PLAIN = (".txt", ".text", "")
# For each file ending, its parser in this package, as "module.function".
PARSERS = {
    **dict.fromkeys((".md", ".markdown"), "markdown.markdown_blocks"),
    ".mdx": "markdown.mdx_blocks",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "pages.page_blocks"),
    ".epub": "pages.book_blocks",
    ".rst": "restructured.rst_blocks",
    **dict.fromkeys((".adoc", ".asciidoc"), "asciidoc.asciidoc_blocks"),
    ".ipynb": "notebooks.notebook_blocks",
    ".eml": "mail.mail_blocks",
    ".pdf": "pdf.pdf_blocks",
    **dict.fromkeys((".docx", ".docm"), "office.word_blocks"),
    **dict.fromkeys((".pptx", ".pptm"), "office.slide_blocks"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "open_formats.sheet_blocks"),
    **dict.fromkeys((".odt", ".odp"), "open_formats.open_document_blocks"),
    ".rtf": "open_formats.rtf_blocks",
}


def read_document(path: Path, name: str) -> Iterator[Fact]:
    """Parse a document or a plain text file into facts.

    Args:
        path: The file to read. Its ending must be in `PLAIN` or `PARSERS`.
        name: Its name in the index, which becomes the facts' source and the start of their ids.

    Raises:
        DrFactError: If the parser fails, other than by an `OSError` or a lack of memory.
    """
    if (kind := file_kind(path)) in PLAIN:
        return document_facts(plain_blocks(read_lines(path)), name, merge=False)
    module, function = PARSERS[kind].split(".")
    parse = getattr(import_module(f"drfact.documents.{module}"), function)
    try:
        blocks = list(parse(path))
    except DrFactError, OSError, MemoryError:
        raise
    except BaseException as error:  # One file must not stop the others, even by a panic in Rust.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise DrFactError(
            f"{path} could not be read as {kind} ({type(error).__name__}: {error}). Save it "
            "again, or in another form."
        ) from error
    return document_facts(blocks, name)

"""Open and rewrite the zip archives of XML in which office documents and e-books are stored."""

import io
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from lxml import etree

from drfact.errors import DrFactError
from drfact.text import lines

# The first bytes of an older Office file, or of a newer one that has a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


@contextmanager
def opened_archive(path: Path) -> Iterator[ZipFile]:
    """Open a document as a zip archive, for use in a `with` statement.

    Raises:
        DrFactError: If the file is locked, too large or damaged. A part that is found missing or
            malformed inside the `with` statement also becomes this error, which names the file.
    """
    data, kind = lines.read_bytes(path), lines.file_kind(path)
    if data.startswith(_COMPOUND_FILE):
        raise DrFactError(
            f"{path} is locked, or is an older kind of file. Save it as {kind} with no password."
        )
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            lines.require_size(path, size, lines.MAX_TEXT)
            yield archive
    except (BadZipFile, KeyError, zlib.error, etree.XMLSyntaxError) as error:
        raise malformed(path, error) from None


def changed(archive: ZipFile, parts: Mapping[str, bytes]) -> bytes:
    """Return the bytes of a copy of an archive, with some parts replaced and pictures emptied.

    Args:
        archive: The archive to copy.
        parts: The new content of each part to replace, by its name in the archive.
    """
    with ZipFile(content := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            is_picture = "/media/" in name or name.startswith("Pictures/")
            copy.writestr(name, parts.get(name) or (b"" if is_picture else archive.read(name)))
    return content.getvalue()


def malformed(path: Path, error: Exception) -> DrFactError:
    """Return the error to raise for a damaged document, quoting the `error` that revealed it."""
    kind = lines.file_kind(path)
    return DrFactError(f"{path}: expected a whole {kind} file ({error}). Save it again.")


def parsed_xml(data: bytes) -> Any:
    """Parse XML without expanding its entities, and return the root element."""
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))

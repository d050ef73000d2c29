"""Open the zip files of XML that office documents and books are."""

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

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


@contextmanager
def opened_archive(path: Path) -> Iterator[ZipFile]:
    """A part that the block finds missing or malformed becomes an error that names the file."""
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
    """A copy of the archive, with these parts in place of its own, and its pictures left empty."""
    with ZipFile(content := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            is_picture = "/media/" in name or name.startswith("Pictures/")
            copy.writestr(name, parts.get(name) or (b"" if is_picture else archive.read(name)))
    return content.getvalue()


def malformed(path: Path, error: Exception) -> DrFactError:
    kind = lines.file_kind(path)
    return DrFactError(f"{path}: expected a whole {kind} file ({error}). Save it again.")


def parsed_xml(data: bytes) -> Any:
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))

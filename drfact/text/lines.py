"""Read a user's file, plain or gzipped, as bytes, text, numbered lines or JSON records."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chardet

from drfact.common.progress import log
from drfact.errors import DrFactError

MAX_LINE = 1_000_000  # Characters in one line.
MAX_TEXT = 200_000_000  # Bytes of a document that is read whole, once unpacked.
MAX_RECORDS = 4_000_000_000  # Bytes of a file that is read line by line, once unpacked.
MAX_DEPTH = 100  # Levels of nesting, in JSON or Markdown.

# How many bytes are read at a time. This many without a line ending are too long a line in any
# encoding.
_PIECE = 4 * MAX_LINE + 4
# Unicode, and the Windows code pages that a few words are enough to tell apart. If there were a
# second single-byte code page to choose from, a lone £ or ø would often be misread.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp932", "cp949", "gb18030"),
)
# This error handler decodes bad bytes as NUL, so that `require_text` can name their line.
_MARK_BAD_BYTES = "drfact-mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: ("\0", getattr(error, "end")))  # noqa: B009
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_JSON = json.JSONDecoder(parse_constant=lambda _: None)


def file_kind(path: Path) -> str:
    """Return a file's ending in lower case, ignoring any ".gz".

    Example:
        >>> file_kind(Path("Facts.JSONL.gz"))
        '.jsonl'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, *, by_lines: bool = False) -> bytes:
    """Return a file's content, unpacked if its name ends in ".gz".

    Args:
        path: The file to read.
        by_lines: Whether the caller reads it line by line. The size limit is then `MAX_RECORDS`
            instead of `MAX_TEXT`, but the lines must be short.

    Raises:
        DrFactError: If the file is missing, is a folder, is too large, or is a damaged gzip file.
    """
    if not path.exists() or path.is_dir():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise DrFactError(f"{path} {found}. Give the path of a file.")
    require_size(path, path.stat().st_size, limit := MAX_RECORDS if by_lines else MAX_TEXT)
    opener, pieces = gzip.open if path.suffix.lower() == ".gz" else open, list[bytes]()
    try:
        with opener(path, "rb") as file:
            while piece := file.read(_PIECE):
                require_size(path, len(pieces) * _PIECE + len(piece), limit)
                if by_lines and len(piece) == _PIECE and b"\n" not in piece and b"\r" not in piece:
                    raise _too_long(path, 1 + sum(before.count(b"\n") for before in pieces))
                pieces.append(piece)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DrFactError(f"{path}: expected a whole gzip file ({error}). Copy it again.") from None
    return b"".join(pieces)


def encoding_of(data: bytes, path: Path) -> str:
    """Guess the encoding of `data`, and warn, naming `path`, if it is not Unicode or ASCII."""
    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    if found and not found.lower().startswith("utf") and not data.isascii():
        log.warning(
            "%s is read as %s. If its letters come out wrong, save it as UTF-8.", path, found
        )
    return found or "utf-8"


def _open_as_text(path: Path, *, by_lines: bool = False) -> io.TextIOWrapper:
    data = read_bytes(path, by_lines=by_lines)
    return io.TextIOWrapper(io.BytesIO(data), encoding_of(data, path), _MARK_BAD_BYTES)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number and without its line ending."""
    for number, line in enumerate(_open_as_text(path, by_lines=True), 1):
        require_text(line, f"{path}:{number}")
        if len(line) > MAX_LINE:
            raise _too_long(path, number)
        if line.strip():
            yield number, line.rstrip("\n")


def _too_long(path: Path, line: int) -> DrFactError:
    return DrFactError(
        f"{path}:{line}: the line has over {MAX_LINE:,} characters. Put one record on each line."
    )


def read_text(path: Path) -> str:
    """Return the text of a whole file, whose lines may have any length."""
    text = _open_as_text(path).read()
    if bad := _NOT_TEXT.search(text):
        require_text(bad[0], f"{path}:{1 + text.count(chr(10), 0, bad.start())}")
    return text


def require_size(path: Path, size: int, limit: int) -> None:
    """Raise a `DrFactError` that names `path` if its `size` in bytes is over `limit`."""
    if size > limit:
        raise DrFactError(f"{path}: expected at most {limit:,} bytes, unpacked. Split it.")


def require_text(text: str, where: str) -> None:
    """Raise a `DrFactError`, which starts with `where`, if `text` has a NUL or a surrogate.

    Either is a sign of binary data or of the wrong encoding.
    """
    if _NOT_TEXT.search(text):
        raise DrFactError(f"{where}: expected UTF-8 text. Save or pass it as UTF-8.")


def parse_json(text: str, where: object) -> Any:
    """Parse JSON, reading NaN and the infinities as None.

    Args:
        text: The JSON to parse.
        where: The file or line that an error message should name.

    Raises:
        json.JSONDecodeError: If the syntax is bad. The caller words the message.
        DrFactError: If the nesting is deeper than `MAX_DEPTH`, or a number has too many digits.
    """
    try:
        value = _JSON.decode(text)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        raise _too_deep(where) from None
    except ValueError:
        raise DrFactError(f"{where}: a number has too many digits. Put it in quotes.") from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        level = [value] if isinstance(value, dict | list) else []
        for _ in range(MAX_DEPTH):
            inner = (item.values() if isinstance(item, dict) else item for item in level)
            level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if level:
            raise _too_deep(where)
    return value


def _too_deep(where: object) -> DrFactError:
    return DrFactError(f"{where}: expected JSON of at most {MAX_DEPTH} levels. Flatten it.")


def read_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and the JSON object of each line of a JSONL file."""
    for number, line in read_lines(path):
        try:
            record = parse_json(line, f"{path}:{number}")
        except json.JSONDecodeError as error:
            record = error
        if not isinstance(record, dict):
            cause = getattr(record, "msg", f"found {type(record).__name__}")
            raise DrFactError(
                f"{path}:{number}: expected one JSON object on the line ({cause}). "
                "Put one whole object on each line, with no brackets, commas or comments between."
            )
        yield number, record


def field_name(record: dict[str, Any], *names: str) -> str | None:
    """Find the first of the lower-case `names` that a record has, in any letter case.

    Returns:
        The key as the record spells it, or None if the record has none of them.

    Example:
        >>> field_name({"Body": "Otters swim."}, "text", "body")
        'Body'
    """
    if names[0] in record:
        return names[0]
    spellings = {key.strip().lower(): key for key in record}
    return next((spellings[name] for name in names if name in spellings), None)


def as_id(value: object, where: str) -> str:
    """Convert a record's id to a string, which is empty if the id is None.

    Raises:
        DrFactError: If the id is neither text nor a number. The message starts with `where`.
    """
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise DrFactError(f"{where}: expected the id to be a string or a number.")
    text = "" if value is None else str(value).strip()
    require_text(text, where)
    return text

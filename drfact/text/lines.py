"""Text, numbered lines and JSON records from a user's file, plain or gzipped."""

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

MAX_LINE = 1_000_000
MAX_TEXT = 200_000_000  # Bytes of a document that is read whole, once unpacked.
MAX_RECORDS = 4_000_000_000  # And of a file that is read by lines.
MAX_DEPTH = 100

_PIECE = 4 * MAX_LINE + 4  # A piece with no line ending holds too long a line in any encoding.
# Unicode, and the code pages of Windows that a few words tell apart. With another of
# one byte a letter to choose from, a lone £ or ø is often misread.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp932", "cp949", "gb18030"),
)
_MARK_BAD_BYTES = "drfact-mark"  # As NUL, so that `require_text` can name their line.
codecs.register_error(_MARK_BAD_BYTES, lambda error: ("\0", getattr(error, "end")))  # noqa: B009
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_JSON = json.JSONDecoder(parse_constant=lambda _: None)


def file_kind(path: Path) -> str:
    """Its ending, in lower case and without .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, *, by_lines: bool = False) -> bytes:
    """A file's content, unpacked. One that is read `by_lines` may be larger, if they are short."""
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
    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)["encoding"]
    if found and not found.lower().startswith("utf") and not data.isascii():
        log.warning(
            "%s is read as %s. If its letters come out wrong, save it as UTF-8.", path, found
        )
    return found or "utf-8"


def _opened(path: Path, *, by_lines: bool = False) -> io.TextIOWrapper:
    data = read_bytes(path, by_lines=by_lines)
    return io.TextIOWrapper(io.BytesIO(data), encoding_of(data, path), _MARK_BAD_BYTES)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number and without its line ending."""
    for number, line in enumerate(_opened(path, by_lines=True), 1):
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
    """A whole file, whose lines may have any length."""
    text = _opened(path).read()
    if bad := _NOT_TEXT.search(text):
        require_text(bad[0], f"{path}:{1 + text.count(chr(10), 0, bad.start())}")
    return text


def require_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise DrFactError(f"{path}: expected at most {limit:,} bytes, unpacked. Split it.")


def require_text(text: str, where: str) -> None:
    if _NOT_TEXT.search(text):
        raise DrFactError(f"{where}: expected UTF-8 text. Save or pass it as UTF-8.")


def parse_json(text: str, where: object) -> Any:
    """NaN and the infinities become None. Bad syntax is left as a `json.JSONDecodeError`."""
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
    """Yield each line's JSON object."""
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
    """The record's own spelling of the first of `names` that it has, in any letter case."""
    if names[0] in record:
        return names[0]
    spellings = {key.strip().lower(): key for key in record}
    return next((spellings[name] for name in names if name in spellings), None)


def as_id(value: object, where: str) -> str:
    """A record's id as a string, empty if it has none."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise DrFactError(f"{where}: expected the id to be a string or a number.")
    text = "" if value is None else str(value).strip()
    require_text(text, where)
    return text

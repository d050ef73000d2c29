"""Text, numbered lines and JSON records from a user's file, plain or gzipped."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from drfact.errors import DrFactError

MAX_LINE = 1_000_000
MAX_TEXT = 200_000_000  # Bytes of a document that is read whole, once unpacked.
MAX_DEPTH = 100

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_JSON = json.JSONDecoder(parse_constant=lambda _: None)


def file_kind(path: Path) -> str:
    """Its ending, in lower case and without .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    if not path.exists() or path.is_dir():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise DrFactError(f"{path} {found}. Give the path of a file.")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DrFactError(f"{path}: expected a whole gzip file ({error}). Copy it again.") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number and without its line ending."""
    with _opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
            require_text(line, f"{path}:{number}")
            if len(line) > MAX_LINE:
                raise DrFactError(
                    f"{path}:{number}: the line has over {MAX_LINE:,} characters. "
                    "Put one record on each line."
                )
            if line.strip():
                yield number, line.rstrip("\n")


def read_text(path: Path) -> str:
    """A whole file, whose lines may have any length."""
    with _opened(path) as file:
        require_size(path, path.stat().st_size)
        pieces: list[str] = []
        while piece := file.read(MAX_LINE):
            require_size(path, file.buffer.tell() if file.seekable() else len(pieces) * MAX_LINE)
            pieces.append(piece)
    text = "".join(pieces)
    if bad := _NOT_TEXT.search(text):
        require_text(bad[0], f"{path}:{1 + text.count(chr(10), 0, bad.start())}")
    return text


def require_size(path: Path, size: int) -> None:
    if size > MAX_TEXT:
        raise DrFactError(
            f"{path}: expected at most {MAX_TEXT:,} bytes, unpacked. Split it, or use JSONL."
        )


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

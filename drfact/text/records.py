"""Read passages from files of records: JSONL, JSON, CSV, TSV and Parquet."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.text.delimited import read_table, row_text
from drfact.text.lines import as_id, field_name, file_kind, parse_json, read_records, read_text
from drfact.text.passages import Passage

# The names of the field that may hold a record's text, in order of preference.
TEXT_FIELDS = (
    *("text", "context", "generic sentence", "generic_sentence", "sentence", "fact"),
    *("content", "contents", "body", "passage", "paragraph_text"),
)
RECORD_KINDS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")

_TABLES = (".csv", ".tsv", ".parquet")
# A column with one of these names is taken for text, however short its cells are.
_CERTAIN_TEXT_FIELDS = (
    "text",
    "generic sentence",
    "generic_sentence",
    "sentence",
    "paragraph_text",
)
_SAMPLE = 100  # How many rows are looked at to decide whether a table has a column of text.

Records = Iterator[tuple[int, dict[str, Any]]]


def read_any_records(path: Path, wanted: tuple[str, ...], *, any_header: bool = False) -> Records:
    """Read the records of a file in whichever format its ending says, by default JSONL.

    Args:
        path: The file to read.
        wanted: The lower-case field names that the caller looks for. They identify a table's
            header, and a bare string in JSON becomes a record with the first of them.
        any_header: Accept a CSV or TSV header that has none of the wanted names.

    Returns:
        An iterator of each record's line number and the record. In JSON and Parquet the number is
        the record's position, counted from 1.
    """
    kind = file_kind(path)
    if kind in (".csv", ".tsv"):
        return read_table(path, wanted, tabs=kind == ".tsv", any_header=any_header)
    if kind == ".parquet":
        return enumerate(_parquet_records(path), 1)
    return _json(path, wanted) if kind == ".json" else read_records(path)


def _json(path: Path, wanted: tuple[str, ...]) -> Records:
    """Read a JSON array, an object around one array, a single record, or records keyed by id."""
    try:
        value = parse_json(read_text(path).rstrip() or "[]", path)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            yield from read_records(path)
            return
        raise DrFactError(f"{path}:{error.lineno}: expected JSON ({error.msg}). Mend it.") from None
    if isinstance(value, dict) and not field_name(value, *wanted):
        arrays = [inner for inner in value.values() if isinstance(inner, list)]
        if len(arrays) == 1:
            value = arrays[0]
        elif all(isinstance(inner, dict) for inner in value.values()):
            value = [{"id": key} | record for key, record in value.items()]
    for number, record in enumerate(value if isinstance(value, list) else [value], 1):
        if not isinstance(record, dict | str):
            raise DrFactError(f"{path}: expected item {number} to be an object or a string.")
        yield number, record if isinstance(record, dict) else {wanted[0]: record}


def _parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            for batch in parquet.ParquetFile(file).iter_batches(4096):
                fields = [field.with_type(_with_microseconds(field.type)) for field in batch.schema]
                for record in batch.cast(pyarrow.schema(fields), safe=False).to_pylist():
                    yield parse_json(json.dumps(record, default=_as_text), path)
    except pyarrow.ArrowException as error:
        raise DrFactError(f"{path}: expected a Parquet file ({error}). Save it again.") from None


def _with_microseconds(kind: Any) -> Any:
    """Return an Arrow type with its nanoseconds, which Python lacks, changed to microseconds."""
    import pyarrow

    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_with_microseconds(field.type)) for field in kind])
    if pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        return pyarrow.large_list(_with_microseconds(kind.value_type))
    if getattr(kind, "unit", "") != "ns":
        return kind
    if pyarrow.types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    return pyarrow.duration("us") if pyarrow.types.is_duration(kind) else pyarrow.time64("us")


def _as_text(value: object) -> str | None:
    """Convert a value that JSON cannot hold to text. Binary data, such as an image, gives None."""
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:
        return None


def _holds_text(head: list[dict[str, Any]]) -> bool:
    """Decide from its first rows whether a table has a column of text.

    The name may not be enough: a "Contents" column of values such as "500 ml" is not text.
    """
    key = field_name(head[0], *TEXT_FIELDS) if head else None
    if key is None or key.strip().lower() in _CERTAIN_TEXT_FIELDS or len(head[0]) == 1:
        return key is not None
    cells = [str(record[key]) for record in head if record.get(key)]
    wordy = sum(len(cell.split()) > 4 or len(cell) > 40 or cell[-1] in ".!?。" for cell in cells)
    return 2 * wordy >= len(cells) > 0


def record_passages(path: Path, name: str) -> Iterator[Passage]:
    """Yield a passage for each record of a file.

    The fields other than the text, id and source become its metadata. In a table with no column of
    text, each row is written out as one fact, such as "Plan: Basic; Price: 5".

    Args:
        path: The file to read.
        name: The file's name in the index. It is the default source, and a record with no id gets
            "name:line".

    Raises:
        DrFactError: If the file is malformed, or a JSON record has no field of text.
    """
    kind, records = file_kind(path), read_any_records(path, TEXT_FIELDS, any_header=True)
    head = list(islice(records, _SAMPLE))
    has_text = kind not in _TABLES or _holds_text([record for _, record in head])
    ids: set[str] = set()
    for number, record in chain(head, records):
        where = f"{path}:{number}"
        key = field_name(record, *TEXT_FIELDS) if has_text else None
        if key is None and kind not in _TABLES:
            raise DrFactError(
                f'{where}: expected a "text" field, found {list(record)}. Rename the field '
                "that holds the text."
            )
        text = record.pop(key) if key else row_text(record.items())
        if not isinstance(text, str | None):
            raise DrFactError(f'{where}: expected "{key}" to be a string. Put it in quotes.')
        record_id = as_id(record.pop(field_name(record, "id", "_id") or "id", None), where)
        if not has_text:  # A table's column of ids may refer to another table's rows.
            record_id = "" if record_id in ids else record_id
            ids.add(record_id)
        source = record.pop(field_name(record, "source") or "source", None)
        title = record.get(field_name(record, "title") or "title") if key else None
        if key == "context" and record.pop("mentions", None) is not None:
            # This is OpenCSR's corpus. Its mentions are found anew, and its titles give no context.
            title = None
        if isinstance(record.get("metadata"), dict):
            record = record["metadata"] | record
        yield Passage(
            record_id or f"{name}:{number}",
            *(text or "", str(source or name), record),
            " ".join(str(title).split()) if isinstance(title, str | int) else "",
            line=None if kind in (".json", ".parquet") else number,
            form="prose" if key else "row",
        )

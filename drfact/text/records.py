"""Passages from files of records: JSONL, JSON, CSV, TSV and Parquet."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.text.delimited import read_table, row_text
from drfact.text.lines import as_id, field_name, file_kind, parse_json, read_records, read_text
from drfact.text.passages import Passage

TEXT_FIELDS = (
    *("text", "context", "generic sentence", "generic_sentence", "sentence", "fact"),
    *("content", "contents", "body", "passage", "paragraph_text"),
)
RECORD_KINDS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")

_TABLES = (".csv", ".tsv", ".parquet")
_SURE = ("text", "generic sentence", "generic_sentence", "sentence", "paragraph_text")
_SAMPLE = 100

Records = Iterator[tuple[int, dict[str, Any]]]


def read_any_records(path: Path, wanted: tuple[str, ...], *, any_header: bool = False) -> Records:
    """Each record with its line, or in JSON and Parquet its number. Other endings mean JSONL.

    The first of `wanted` names the field that a bare string in JSON stands for.
    """
    kind = file_kind(path)
    if kind in (".csv", ".tsv"):
        return read_table(path, wanted, tabs=kind == ".tsv", any_header=any_header)
    if kind == ".parquet":
        return enumerate(_parquet(path), 1)
    return _json(path, wanted) if kind == ".json" else read_records(path)


def _json(path: Path, wanted: tuple[str, ...]) -> Records:
    """An array, an object around one array, one record, or records by their ids."""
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


def _parquet(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            for batch in parquet.ParquetFile(file).iter_batches(4096):
                fields = [field.with_type(_in_python(field.type)) for field in batch.schema]
                for record in batch.cast(pyarrow.schema(fields), safe=False).to_pylist():
                    yield parse_json(json.dumps(record, default=_as_text), path)
    except pyarrow.ArrowException as error:
        raise DrFactError(f"{path}: expected a Parquet file ({error}). Save it again.") from None


def _in_python(kind: Any) -> Any:
    """The same type of Arrow's, with microseconds for the nanoseconds that Python lacks."""
    import pyarrow

    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_in_python(field.type)) for field in kind])
    if pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        return pyarrow.large_list(_in_python(kind.value_type))
    if getattr(kind, "unit", "") != "ns":
        return kind
    if pyarrow.types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    return pyarrow.duration("us") if pyarrow.types.is_duration(kind) else pyarrow.time64("us")


def _as_text(value: object) -> str | None:
    """Bytes that are not text, such as an image's, are left out."""
    try:
        return value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError:
        return None


def _holds_text(head: list[dict[str, Any]]) -> bool:
    """Whether a table has a column of text. One of "Contents" such as 500 ml is none."""
    key = field_name(head[0], *TEXT_FIELDS) if head else None
    if key is None or key.strip().lower() in _SURE or len(head[0]) == 1:
        return key is not None
    cells = [str(record[key]) for record in head if record.get(key)]
    wordy = sum(len(cell.split()) > 4 or len(cell) > 40 or cell[-1] in ".!?。" for cell in cells)
    return 2 * wordy >= len(cells) > 0


def record_passages(path: Path, name: str) -> Iterator[Passage]:
    """A table with no column of text gives a fact for each row."""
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
        given = as_id(record.pop(field_name(record, "id", "_id") or "id", None), where)
        if not has_text:  # A table's column of ids may refer to another table's rows.
            given = "" if given in ids else given
            ids.add(given)
        source = record.pop(field_name(record, "source") or "source", None)
        title = record.get(field_name(record, "title") or "title") if key else None
        if key == "context" and record.pop("mentions", None) is not None:
            title = (
                None  # OpenCSR's corpus: its links are made anew, and its titles are no context.
            )
        if isinstance(record.get("metadata"), dict):
            record = record["metadata"] | record
        yield Passage(
            given or f"{name}:{number}",
            *(text or "", str(source or name), record),
            " ".join(str(title).split()) if isinstance(title, str | int) else "",
            line=None if kind in (".json", ".parquet") else number,
            form="prose" if key else "row",
        )

"""Read facts from JSONL, TSV and one-fact-a-line text."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError
from drfact.files import as_utf8
from drfact.progress import log
from drfact.text.lines import as_id, field_name, read_lines, read_records, require_text

MAX_FACT = 10_000

_TEXT_FIELDS = ("text", "context", "generic sentence", "generic_sentence", "sentence", "fact")
# GenericsKB's columns where it comes with no header, by their number.
_HEADERLESS = {3: ["term", "text", "score"], 5: ["source", "term", "quantifier", "text", "score"]}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

Records = Iterator[tuple[int, dict[str, Any]]]


@dataclass(frozen=True, slots=True)
class Fact:
    """One sentence, with the caller's id and where it came from."""

    id: str
    text: str
    source: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)


Corpus = str | Path | Iterable[str | Path | Fact]


def read_corpus(corpus: Corpus) -> list[Fact]:
    """Read files, and take `Fact`s as they are. Blank facts are counted and skipped."""
    items = [corpus] if isinstance(corpus, str | Path) else list(corpus)
    names = _source_names([Path(item) for item in items if not isinstance(item, Fact)])
    facts: dict[str, Fact] = {}
    blank = 0
    for item in items:
        if isinstance(item, Fact):
            if not isinstance(item.id, str) or not isinstance(item.text, str):
                raise DrFactError(f"Expected a fact's id and text to be strings; found {item}.")
            found: Iterable[tuple[str, Fact]] = [(f"fact {item.id!r}", item)]
        else:
            found = _read_file(Path(item), names[Path(item)])
        for where, fact in found:
            if not fact.text.strip():
                blank += 1
                continue
            require_text(f"{fact.id}{fact.text}", where)
            if len(fact.text) > MAX_FACT:
                raise DrFactError(
                    f"{where}: expected a fact of at most {MAX_FACT:,} characters, found "
                    f"{len(fact.text):,}. Split it into sentences."
                )
            first = facts.setdefault(fact.id, fact)
            if first.text != fact.text:
                raise DrFactError(
                    f"{where}: the id {fact.id!r} already names {first.text[:60]!r}. "
                    "Give each fact its own id, or leave the ids out."
                )
    if blank:
        log.warning("Skipped %d row(s) with blank text.", blank)
    if not facts:
        listed = ", ".join(map(str, names)) or "the corpus"
        raise DrFactError(f"Found no fact in {listed}. Expected one sentence on each line.")
    return list(facts.values())


def _source_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Name files from their common folder, so that equal file names stay apart."""
    if not paths:
        return {}
    whole = {path: path.parent.resolve() / path.name for path in paths}
    root = os.path.commonpath([path.parent for path in whole.values()])
    return {given: as_utf8(path.relative_to(root).as_posix()) for given, path in whole.items()}


def _read_file(path: Path, name: str) -> Iterator[tuple[str, Fact]]:
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    readers = {".jsonl": read_records, ".ndjson": read_records, ".tsv": _table_records}
    if kind not in (*readers, ".txt", "") and path.is_file():
        raise DrFactError(
            f"{path}: expected a .jsonl, .tsv or .txt file, plain or with .gz added. "
            "Save the facts in one of those forms."
        )
    for number, record in readers.get(kind, _text_records)(path):
        where = f"{path}:{number}"
        if (key := field_name(record, *_TEXT_FIELDS)) is None:
            raise DrFactError(
                f'{where}: expected a "text" field, found {list(record)}. Rename the field '
                "that holds the sentence."
            )
        text = record.pop(key)
        if not isinstance(text, str | None):
            raise DrFactError(f'{where}: expected "{key}" to be a string. Put it in quotes.')
        given = as_id(record.pop(field_name(record, "id", "_id") or "id", None), where)
        source = record.pop(field_name(record, "source") or "source", None)
        if key == "context":
            record.pop("mentions", None)  # OpenCSR's own links, which the linker replaces.
        yield (
            where,
            Fact(given or f"{name}:{number}", (text or "").strip(), str(source or name), record),
        )


def _text_records(path: Path) -> Records:
    return ((number, {"text": line}) for number, line in read_lines(path))


def _table_records(path: Path) -> Records:
    """GenericsKB leaves quotation marks bare, so only a wholly quoted cell is unquoted."""
    split = ((n, [_unquote(cell) for cell in line.split("\t")]) for n, line in read_lines(path))
    rows = ((number, cells) for number, cells in split if any(cells))
    head = list(islice(rows, 10))
    if not head:
        return
    header, skip = _find_header(path, head)
    for number, cells in chain(head[skip:], rows):
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise DrFactError(
                f"{path}:{number}: expected {len(header)} tab-separated columns, found "
                f"{len(cells)}. Remove tabs and line breaks from inside cells."
            )
        if cells[: len(header)] != header:
            yield number, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _find_header(path: Path, head: list[tuple[int, list[str]]]) -> tuple[list[str], int]:
    """The column names, and how many rows come before the data."""
    titles = next((at for at, (_, cells) in enumerate(head) if any(cells[1:])), 0)
    first = _filled(head[titles][1])
    if len(first) in _HEADERLESS and re.fullmatch(r"\d+([.,]\d+)?([eE]-?\d+)?", first[-1]):
        return _HEADERLESS[len(first)], titles
    for position, (_, cells) in enumerate(head):
        if field_name(dict.fromkeys(cells), *_TEXT_FIELDS):
            return _filled(cells), position + 1
    raise DrFactError(
        f"{path}:{head[0][0]}: expected tab-separated columns, with a header that names one "
        '"text" or "GENERIC SENTENCE". Add the header, and save the file with tabs.'
    )


def _filled(cells: list[str]) -> list[str]:
    return "\t".join(cells).rstrip("\t").split("\t")


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell := cell.strip())
    return quoted[1].replace('""', '"').strip() if quoted else cell


def read_vocabulary(path: Path) -> list[str]:
    """One concept a line. What follows a tab, such as a count, is ignored."""
    names = [" ".join(line.partition("\t")[0].split()) for _, line in read_lines(path)]
    if not any(names):
        raise DrFactError(f"Found no concept in {path}. Expected one on each line.")
    return [name for name in names if name]

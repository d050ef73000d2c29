"""Read files into facts, and check that each fact can be stored."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from drfact.common.progress import log, progress
from drfact.documents.formats import PARSERS, PLAIN, read_document
from drfact.errors import DrFactError
from drfact.sources.parallel import map_in_processes
from drfact.sources.walk import KINDS
from drfact.text.lines import MAX_DEPTH, file_kind, parse_json, read_lines, require_text
from drfact.text.passages import Fact, Passage, facts_of
from drfact.text.records import RECORD_KINDS, record_passages

MAX_FACT = 10_000  # Characters in one fact's text.
# Each fact keeps a copy of its passage's metadata. In one file, the extra copies may add up to
# `MAX_COPIES` characters, plus `COPIES_A_CHARACTER` for each character of those facts' text.
MAX_COPIES, COPIES_A_CHARACTER = 50_000_000, 1000

_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
_PARALLEL_FROM_BYTES = 500_000  # Fewer bytes of documents than this are read in one process.

Outcome = list[Fact] | DrFactError | OSError


def read_files(paths: Mapping[str, Path], split: bool) -> dict[str, Outcome]:
    """Read files into checked facts, using several processes if there is enough to parse.

    Args:
        paths: The files, by their names in the index.
        split: Whether to cut lines and records into sentences. Otherwise each is one fact.

    Returns:
        For each name, in the same order, the file's facts or the error that reading it raised.
    """
    documents = (file for file in paths.items() if file_kind(file[1]) in PARSERS)
    sizes = {(name, path): path.stat().st_size for name, path in documents if path.is_file()}
    sizes = sizes if sum(sizes.values()) > _PARALLEL_FROM_BYTES else {}
    read = partial(_facts_or_error, split=split)
    outcomes = chain(
        map_in_processes(read, sorted(sizes, key=sizes.__getitem__, reverse=True)),
        ((file, read(file)) for file in paths.items() if file not in sizes),
    )
    found = dict(progress(outcomes, "reading", "files", total=len(paths)))
    return {name: found[name, path] for name, path in paths.items()}


def _facts_or_error(file: tuple[str, Path], split: bool) -> Outcome:
    name, path = file
    try:
        return checked(file_facts(path, name, split), name)
    except (DrFactError, OSError) as error:
        return error


def file_facts(path: Path, name: str, split: bool) -> Iterator[tuple[str, Fact]]:
    """Read one file of any supported kind into facts.

    Args:
        path: The file to read.
        name: Its name in the index, from which the facts' default ids and source are made.
        split: Whether to cut plain text and records into sentences. Documents are always cut.

    Yields:
        Each fact's place for error messages, as "path:line", and the fact.

    Raises:
        DrFactError: If the file's ending is unknown, or its content is malformed.
    """
    kind = file_kind(path)
    if kind not in KINDS:
        raise DrFactError(
            f"{path}: expected one of {' '.join(sorted(KINDS - {''}))}; found {kind}. "
            "Save it in one of those forms."
        )
    if kind in RECORD_KINDS:
        passages = record_passages(path, name)
    elif kind in PLAIN and not split:
        passages = (Passage(f"{name}:{n}", line, name, line=n) for n, line in read_lines(path))
    else:
        yield from ((f"{path}:{fact.line or 1}", fact) for fact in read_document(path, name))
        return
    for number, passage in enumerate(passages, 1):
        for fact in facts_of(passage, split=split and bool(passage.text.strip())):
            yield f"{path}:{passage.line or number}", fact


def own_facts(item: Fact | Passage) -> Iterator[tuple[str, Fact]]:
    """Yield the facts of a `Fact` or `Passage` given from Python, in the form of `file_facts`."""
    if not all(isinstance(value, str) for value in (item.id, item.text, item.title)):
        raise DrFactError(f"Expected the id, text and title to be strings; found {item}.")
    for fact in [item] if isinstance(item, Fact) else facts_of(item, split=bool(item.text.strip())):
        yield f"fact {item.id!r}", fact


def checked(found: Iterable[tuple[str, Fact]], name: str) -> list[Fact]:
    """Check that facts can be stored, and return them without blanks and repeated records.

    Args:
        found: Each fact's place for error messages, and the fact.
        name: The name of their file, for the warning about blanks, or "" if they have none.

    Raises:
        DrFactError: If an id names two different texts, or a fact's text, labels or metadata are
            too large or cannot be stored.
    """
    facts: dict[str, Fact] = {}
    blank, metadata, size, copy_allowance = 0, object(), 0, MAX_COPIES
    for where, fact in found:
        if not fact.text.strip():
            blank += 1
            continue
        _check_fields(fact, where)
        if fact.metadata is not metadata:
            metadata, size = fact.metadata, _checked_size(fact.metadata, where)
        elif (copy_allowance := copy_allowance - size + COPIES_A_CHARACTER * len(fact.text)) < 0:
            raise DrFactError(
                f"{where}: expected less metadata than {size:,} characters, since each of its many "
                "sentences keeps a copy. Leave out the long fields."
            )
        earlier = facts.get(fact.id) or facts.get(fact.passage) or facts.get(f"{fact.id}#1")
        if not earlier:
            facts[fact.id] = fact
        elif earlier.text != fact.text:
            raise DrFactError(
                f"{where}: the id {fact.passage or fact.id!r} already names {earlier.text[:60]!r}. "
                "Give each its own id, or leave the ids out."
            )
    if blank:
        log.warning("Skipped %d row(s) with blank text%s.", blank, f" in {name}" * bool(name))
    return list(facts.values())


def _check_fields(fact: Fact, where: str) -> None:
    if len(fact.text) > MAX_FACT:
        raise DrFactError(
            f"{where}: expected a fact of at most {MAX_FACT:,} characters, found "
            f"{len(fact.text):,}. Split it into sentences."
        )
    if len(labels := f"{fact.id}{fact.title}{fact.source}") > 2 * MAX_FACT:
        raise DrFactError(
            f"{where}: expected at most {2 * MAX_FACT:,} characters of id, title and source, found "
            f"{len(labels):,}. Shorten them."
        )
    require_text(labels + fact.text, where)


def _checked_size(metadata: object, where: str) -> int:
    """Return the length of metadata as JSON, after checking that it can be read back.

    Whatever is stored must come out again, including through the HTTP API.
    """
    try:
        if not isinstance(metadata, dict):
            raise TypeError(f"found {type(metadata).__name__}")
        text = _JSON.encode(metadata) if metadata else ""
    except (TypeError, ValueError, RecursionError) as error:
        raise DrFactError(
            f"{where}: expected metadata that fits a JSON object ({error})."
        ) from None
    require_text(text, where)
    if len(text) > 2 * MAX_DEPTH:
        parse_json(text, where)
    return len(text)

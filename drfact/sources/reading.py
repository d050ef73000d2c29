"""Read files into facts, and check that each fact can be stored."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

from drfact.common.progress import log, progress
from drfact.documents.formats import PARSERS, PLAIN, read_document
from drfact.errors import DrFactError
from drfact.sources.parallel import shared_out
from drfact.sources.walk import KINDS
from drfact.text.lines import MAX_DEPTH, file_kind, parse_json, read_lines, require_text
from drfact.text.passages import Fact, Passage, facts_of
from drfact.text.records import RECORD_KINDS, record_passages

MAX_FACT = 10_000
# Each fact keeps a copy of its metadata. In a file, the repeats may come to this many characters,
# and this many more for each character of text.
MAX_COPIES, COPIES_A_CHARACTER = 50_000_000, 1000

_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
_WORTH_SHARING = 500_000  # Bytes of documents.

Outcome = list[Fact] | DrFactError | OSError


def read_files(paths: Mapping[str, Path], split: bool) -> dict[str, Outcome]:
    """By name and in the same order, each file's facts or what went wrong."""
    documents = (file for file in paths.items() if file_kind(file[1]) in PARSERS)
    sizes = {(name, path): path.stat().st_size for name, path in documents if path.is_file()}
    sizes = sizes if sum(sizes.values()) > _WORTH_SHARING else {}
    read = partial(_outcome, split=split)
    outcomes = chain(
        shared_out(read, sorted(sizes, key=sizes.__getitem__, reverse=True)),
        ((file, read(file)) for file in paths.items() if file not in sizes),
    )
    found = dict(progress(outcomes, "reading", "files", total=len(paths)))
    return {name: found[name, path] for name, path in paths.items()}


def _outcome(file: tuple[str, Path], split: bool) -> Outcome:
    name, path = file
    try:
        return checked(file_facts(path, name, split), name)
    except (DrFactError, OSError) as error:
        return error


def file_facts(path: Path, name: str, split: bool) -> Iterator[tuple[str, Fact]]:
    """Each fact, after its place for a message."""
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
    if not all(isinstance(value, str) for value in (item.id, item.text, item.title)):
        raise DrFactError(f"Expected the id, text and title to be strings; found {item}.")
    for fact in [item] if isinstance(item, Fact) else facts_of(item, split=bool(item.text.strip())):
        yield f"fact {item.id!r}", fact


def checked(found: Iterable[tuple[str, Fact]], name: str) -> list[Fact]:
    """Without blanks, and without a record that comes twice."""
    facts: dict[str, Fact] = {}
    blank, metadata, size, room = 0, object(), 0, MAX_COPIES
    for where, fact in found:
        if not fact.text.strip():
            blank += 1
            continue
        _check_fields(fact, where)
        if fact.metadata is not metadata:
            metadata, size = fact.metadata, _checked_size(fact.metadata, where)
        elif (room := room - size + COPIES_A_CHARACTER * len(fact.text)) < 0:
            raise DrFactError(
                f"{where}: expected less metadata than {size:,} characters, since each of its many "
                "sentences keeps a copy. Leave out the long fields."
            )
        first = facts.get(fact.id) or facts.get(fact.passage) or facts.get(f"{fact.id}#1")
        if not first:
            facts[fact.id] = fact
        elif first.text != fact.text:
            raise DrFactError(
                f"{where}: the id {fact.passage or fact.id!r} already names {first.text[:60]!r}. "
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
    """Its length as JSON. What is stored must come back out, through HTTP too."""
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

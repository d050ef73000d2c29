"""Read a corpus: files, folders, passages and facts."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from drfact.errors import DrFactError
from drfact.progress import log, progress
from drfact.text.documents import PARSERS, document_passages
from drfact.text.lines import MAX_DEPTH, file_kind, parse_json, read_lines, require_text
from drfact.text.passages import Fact, Passage, facts_of
from drfact.text.records import RECORD_KINDS, record_passages
from drfact.text.sources import find_files, whole_path

MAX_FACT = 10_000
# Each fact keeps a copy of its metadata. In a file, the repeats may come to this many characters,
# and this many more for each character of text.
MAX_COPIES, COPIES_A_CHARACTER = 50_000_000, 1000

_JSON = json.JSONEncoder(ensure_ascii=False, default=str)

Corpus = str | Path | Iterable[str | Path | Fact | Passage]


@dataclass
class Reading:
    """What a corpus holds.

    Attributes:
        facts: by the name of their file, which is "" for those that came from Python.
        paths: each file that was read, by name. An empty one has no `facts`.
        folders: those that were given.
        skipped: for each file that gave nothing, by name, a message with the cause.
    """

    facts: dict[str, list[Fact]] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    def require_facts(self) -> None:
        if not any(self.facts.values()):
            where = ", ".join(map(str, self.folders or self.paths.values())) or "the corpus"
            raise DrFactError(f"Found no fact in {where}. Expected files with text, or facts.")


def read_corpus(
    corpus: Corpus,
    *,
    split: bool = True,
    rename: Callable[[dict[Path, str]], dict[Path, str]] = dict,
) -> Reading:
    """Read everything. A file that cannot be read is reported, unless it is all there is.

    Args:
        split: cut the files' passages into sentences. Otherwise each line or record is one fact.
        rename: changes the files' names, from which the facts' ids and sources are made.
    """
    items = [corpus] if isinstance(corpus, str | Path) else list(corpus)
    given = [Path(item) for item in items if not isinstance(item, Fact | Passage)]
    reading = Reading(folders=[whole_path(path) for path in given if path.is_dir()])
    seen: dict[str, tuple[str, str]] = {}
    for path, name in progress(rename(find_files(given)).items(), "reading", "files"):
        try:
            facts = _checked(file_facts(path, name, split), seen, name)
            reading.facts[name], reading.paths[name] = facts, path
            if not facts:
                raise DrFactError(f"Found no fact in {path}: it has no text.")
        except (DrFactError, OSError) as error:
            if len(items) == 1 and not reading.folders and name not in reading.paths:
                raise
            reading.skipped[name] = str(error).replace(f"{Path.cwd()}{os.sep}", "")
            log.warning("Skipped: %s", reading.skipped[name])
    own = (_own_facts(item) for item in items if isinstance(item, Fact | Passage))
    if facts := _checked((fact for group in own for fact in group), seen, ""):
        reading.facts[""] = facts
    return reading


def file_facts(path: Path, name: str, split: bool) -> Iterator[tuple[str, Fact]]:
    kind = file_kind(path)
    if path.is_dir():
        raise DrFactError(f"{path} is a link to a folder, or may not be read. Name it by itself.")
    if kind in RECORD_KINDS:
        passages = record_passages(path, name)
    elif kind in PARSERS:
        passages = document_passages(path, name, split=split)
    else:
        raise DrFactError(
            f"{path}: expected text, Markdown, HTML, PDF, DOCX, CSV, TSV, JSON, JSONL or Parquet, "
            f"found {kind}. Save it in one of those forms."
        )
    cut = split or kind not in (*RECORD_KINDS, ".txt", ".text", "")
    for number, passage in enumerate(passages, 1):
        for fact in facts_of(passage, split=cut and bool(passage.text.strip())):
            yield f"{path}:{passage.line or number}", fact


def _own_facts(item: Fact | Passage) -> Iterator[tuple[str, Fact]]:
    if not all(isinstance(value, str) for value in (item.id, item.text, item.title)):
        raise DrFactError(f"Expected the id, text and title to be strings; found {item}.")
    for fact in [item] if isinstance(item, Fact) else facts_of(item, split=bool(item.text.strip())):
        yield f"fact {item.id!r}", fact


def _checked(
    found: Iterable[tuple[str, Fact]], seen: dict[str, tuple[str, str]], name: str
) -> list[Fact]:
    """Without blanks and repeats. `seen` gains the facts only if all of them are sound."""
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
        known = seen.get(fact.id) or seen.get(fact.passage) or seen.get(f"{fact.id}#1")
        text, other = known or (first.text if first else fact.text, name)
        if text != fact.text:
            raise DrFactError(
                f"{where}: the id {fact.passage or fact.id!r} already names {text[:60]!r}"
                f"{f' in {other}' * (other != name)}. Give each its own id, or leave the ids out."
            )
        if not (known or first):
            facts[fact.id] = fact
    if blank:
        log.warning("Skipped %d row(s) with blank text%s.", blank, f" in {name}" * bool(name))
    seen.update({key: (fact.text, name) for key, fact in facts.items()})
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


def read_vocabulary(path: Path) -> list[str]:
    """One concept a line. What follows a tab, such as a count, is ignored."""
    names = [" ".join(line.partition("\t")[0].split()) for _, line in read_lines(path)]
    if not any(names):
        raise DrFactError(f"Found no concept in {path}. Expected one on each line.")
    return [name for name in names if name]

"""From a document's blocks to facts, in passages of a size that a person or a prompt can use."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from drfact.documents.blocks import TERM, Block
from drfact.text.passages import Fact, Passage, facts_of

# In characters. A passage ends before the paragraph that would take it past `USUAL`, unless it is
# still under `LEAST`. A long paragraph, list or table is cut between facts at `MOST`.
LEAST, USUAL, MOST = 200, 900, 1500
MAX_HEADING = 200

_MOST_HEADINGS = 8


class Paragraph(NamedTuple):
    """A block's id and facts. Those of one `section` stand under the same headings."""

    id: str
    facts: list[Fact]
    section: int


def document_facts(blocks: Iterable[Block], name: str, *, merge: bool = True) -> Iterator[Fact]:
    """Without `merge`, only a lead-in shares its passage, with what it introduces."""
    for _, section in groupby(_paragraphs(blocks, name), lambda paragraph: paragraph.section):
        passage: list[tuple[Paragraph, Fact]] = []
        for cluster in _clusters(section):
            size = _size(passage)
            if passage and (not merge or (size >= LEAST and size + _size(cluster) > USUAL)):
                yield from _named(passage, name)
                passage, size = [], 0
            for entry in cluster:
                if passage and size + _size([entry]) > MOST:
                    end = len(passage) - (len(passage) > 1 and _introduces(passage[-1][1]))
                    yield from _named(passage[:end], name)
                    passage = passage[end:]
                    size = _size(passage)
                passage.append(entry)
                size += _size([entry])
        yield from _named(passage, name)


def _size(entries: list[tuple[Paragraph, Fact]]) -> int:
    return sum(len(fact.gap) + len(fact.text) for _, fact in entries)


def _introduces(fact: Fact) -> bool:
    return fact.text.endswith((":", "："))


def _clusters(paragraphs: Iterable[Paragraph]) -> Iterator[list[tuple[Paragraph, Fact]]]:
    """What should not be parted: a list, a table, and a lead-in with what it introduces."""
    cluster: list[tuple[Paragraph, Fact]] = []
    for paragraph in paragraphs:
        stands_apart = paragraph.facts[0].gap.startswith("\n\n")
        if cluster and stands_apart and not _introduces(cluster[-1][1]):
            yield cluster
            cluster = []
        cluster += [(paragraph, fact) for fact in paragraph.facts]
    yield cluster


def _named(entries: list[tuple[Paragraph, Fact]], name: str) -> Iterator[Fact]:
    """A passage of one paragraph has its id. Another has the first and the last: a.md:7-20."""
    (opening, first), (closing, last) = entries[0], entries[-1]
    start = opening.id if first.id == opening.facts[0].id else first.id
    end = closing.id if last.id == closing.facts[-1].id else last.id
    passage = start if start == end else f"{start}-{end.removeprefix(f'{name}:')}"
    yield replace(first, passage=passage if entries[1:] else "", gap=first.gap.rpartition("\n")[2])
    yield from (replace(fact, passage=passage) for _, fact in entries[1:])


def _paragraphs(blocks: Iterable[Block], name: str) -> Iterator[Paragraph]:
    places: Counter[str] = Counter()
    metadata: dict[str, Any] = {}
    listed = False
    for block, title, section in _under_headings(blocks):
        metadata = block.metadata or metadata
        if not block.text.strip():
            continue
        place = f"p{block.page}" if block.page else str(block.line or "")
        places[place] += 1
        if block.page or not block.line or places[place] > 1:
            place = f"{place}.{places[place]}".lstrip(".")
        details = name, metadata, title, block.page, block.line, block.form
        facts = facts_of(Passage(f"{name}:{place}", block.text, *details))
        facts = list(_placed(facts, block)) if block.places else facts
        # The lines of a block stay in line with each other.
        bullet = block.bullet * bool(block.bullet.strip() or "\n" not in block.text)
        follows_list, listed = listed, bool(block.bullet) or block.form == "row"
        breaks = "\n" if listed and follows_list else "\n\n"
        gap = breaks + bullet + facts[0].gap.rpartition("\n")[2]
        facts[0] = replace(facts[0], gap=gap)
        yield Paragraph(f"{name}:{place}", facts, section)


def _placed(facts: list[Fact], block: Block) -> Iterator[Fact]:
    at = 0
    for fact in facts:
        at += len(fact.gap)
        found = bisect_right(block.places, at, key=lambda place: place.start)
        _, page, line = block.places[max(found - 1, 0)]
        yield (
            fact if (page, line) == (fact.page, fact.line) else replace(fact, page=page, line=line)
        )
        at += len(fact.text)


def _under_headings(blocks: Iterable[Block]) -> Iterator[tuple[Block, str, int]]:
    """Each block with its title and section. A heading over nothing is a block of its own."""
    path: list[Block] = []
    title, section, bare = "", 0, False
    for block in (*blocks, Block("", level=-1)):
        words = " ".join(block.text.split()) if block.level else ""
        if not block.level or block.metadata:
            yield block._replace(text="") if block.level else block, title, section
            bare &= bool(block.level) or not block.text.strip()
        if not block.level:
            continue
        if bare and path[-1].level >= block.level:
            yield path[-1], _title(path[:-1]), section
            bare = False
        if not words and block.level >= TERM and all(h.level < block.level for h in path):
            continue
        path = [heading for heading in path if heading.level < block.level]
        section += 1
        if len(words) > MAX_HEADING and block.level < TERM:  # Prose in a heading's type.
            yield block, _title(path), section
            bare = False
        elif words:
            path.append(block._replace(text=words))
            bare = True
        title = _title(path)


def _title(path: list[Block]) -> str:
    headings = [heading.text[:MAX_HEADING].rstrip(": ") for heading in path]
    kept = dict.fromkeys((*headings[:1], *headings[1 - _MOST_HEADINGS :]))
    return ": ".join(filter(None, kept))

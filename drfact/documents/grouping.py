"""Turn a document's blocks into facts, in passages of a size that suits a person or a prompt."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from drfact.documents.blocks import TERM, Block
from drfact.text.passages import Fact, Passage, facts_of

# Passage sizes in characters. A passage ends before a paragraph that would take it past `USUAL`,
# unless it is still under `LEAST`. A long paragraph, list or table is cut between facts at `MOST`.
LEAST, USUAL, MOST = 200, 900, 1500
MAX_HEADING = 200

_MOST_HEADINGS = 8


class Paragraph(NamedTuple):
    """The facts that one block gives.

    Attributes:
        id: The block's id, such as "a.md:7".
        section: A number that is shared by consecutive paragraphs under the same headings.
    """

    id: str
    facts: list[Fact]
    section: int


def document_facts(blocks: Iterable[Block], name: str, *, merge: bool = True) -> Iterator[Fact]:
    """Split a document's blocks into facts, and group those into passages.

    Each fact's title is the path of headings above it. A passage never crosses a heading.

    Args:
        blocks: The document's blocks, in order.
        name: The file's name in the index, which becomes the facts' source and starts their ids.
        merge: Whether neighbouring paragraphs may share a passage. Even if not, a list or a table
            stays together, and a lead-in stays with what it introduces.
    """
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
    """Return whether a fact is a lead-in, which is one that ends in a colon."""
    return fact.text.endswith((":", "："))


def _clusters(paragraphs: Iterable[Paragraph]) -> Iterator[list[tuple[Paragraph, Fact]]]:
    """Group the facts that belong together: a list, a table, or a lead-in with what follows it."""
    cluster: list[tuple[Paragraph, Fact]] = []
    for paragraph in paragraphs:
        stands_apart = paragraph.facts[0].gap.startswith("\n\n")
        if cluster and stands_apart and not _introduces(cluster[-1][1]):
            yield cluster
            cluster = []
        cluster += [(paragraph, fact) for fact in paragraph.facts]
    yield cluster


def _named(entries: list[tuple[Paragraph, Fact]], name: str) -> Iterator[Fact]:
    """Yield the facts of one passage, each with the passage's id.

    A passage of one paragraph has that paragraph's id. A longer one is named by its first and last
    paragraphs, as in "a.md:7-20".
    """
    (opening, first), (closing, last) = entries[0], entries[-1]
    start = opening.id if first.id == opening.facts[0].id else first.id
    end = closing.id if last.id == closing.facts[-1].id else last.id
    passage = start if start == end else f"{start}-{end.removeprefix(f'{name}:')}"
    yield replace(first, passage=passage if entries[1:] else "", gap=first.gap.rpartition("\n")[2])
    yield from (replace(fact, passage=passage) for _, fact in entries[1:])


def _paragraphs(blocks: Iterable[Block], name: str) -> Iterator[Paragraph]:
    """Split each block that has text into facts, and give it an id from its place in the file."""
    places: Counter[str] = Counter()
    metadata: dict[str, Any] = {}
    in_list = False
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
        facts = list(_with_places(facts, block)) if block.places else facts
        # A block of several lines is not indented, as that would shift only its first line.
        bullet = block.bullet * bool(block.bullet.strip() or "\n" not in block.text)
        follows_list, in_list = in_list, bool(block.bullet) or block.form == "row"
        breaks = "\n" if in_list and follows_list else "\n\n"
        gap = breaks + bullet + facts[0].gap.rpartition("\n")[2]
        facts[0] = replace(facts[0], gap=gap)
        yield Paragraph(f"{name}:{place}", facts, section)


def _with_places(facts: list[Fact], block: Block) -> Iterator[Fact]:
    """Give each fact the page and line at which it starts, from the block's `places`."""
    offset = 0
    for fact in facts:
        offset += len(fact.gap)
        found = bisect_right(block.places, offset, key=lambda place: place.start)
        _, page, line = block.places[max(found - 1, 0)]
        yield (
            fact if (page, line) == (fact.page, fact.line) else replace(fact, page=page, line=line)
        )
        offset += len(fact.text)


def _under_headings(blocks: Iterable[Block]) -> Iterator[tuple[Block, str, int]]:
    """Yield each block with its title and the number of its section.

    A heading with nothing under it is yielded as a block itself, so that its text is not lost.
    """
    open_headings: list[Block] = []
    title, section, heading_is_empty = "", 0, False
    for block in (*blocks, Block("", level=-1)):
        words = " ".join(block.text.split()) if block.level else ""
        if not block.level or block.metadata:
            yield block._replace(text="") if block.level else block, title, section
            heading_is_empty &= bool(block.level) or not block.text.strip()
        if not block.level:
            continue
        if heading_is_empty and open_headings[-1].level >= block.level:
            yield open_headings[-1], _title(open_headings[:-1]), section
            heading_is_empty = False
        if not words and block.level >= TERM and all(h.level < block.level for h in open_headings):
            continue
        open_headings = [heading for heading in open_headings if heading.level < block.level]
        section += 1
        if len(words) > MAX_HEADING and block.level < TERM:  # Prose that is styled as a heading.
            yield block, _title(open_headings), section
            heading_is_empty = False
        elif words:
            open_headings.append(block._replace(text=words))
            heading_is_empty = True
        title = _title(open_headings)


def _title(path: list[Block]) -> str:
    """Join headings into a title, such as "Offices: Norway". Of too many, the middle ones go."""
    headings = [heading.text[:MAX_HEADING].rstrip(": ") for heading in path]
    kept = dict.fromkeys((*headings[:1], *headings[1 - _MOST_HEADINGS :]))
    return ": ".join(filter(None, kept))

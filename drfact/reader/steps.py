"""The answer to "how do I…": the passage with the steps, of which a span is only a part."""

from drfact.reader.facts import section_of
from drfact.reader.found import Found

MOST_CHARACTERS = 1200


def passage_with_steps(found: Found, fact: int) -> str:
    """The fact's passage, with the other items of its list and the line that introduces them."""
    facts, rows = found.index.facts, [fact]
    section, size = section_of(facts, fact), len(facts.texts[fact])

    def same_passage(row: int) -> bool:
        return bool(facts.passages[row]) and facts.passages[row] == facts.passages[row + 1]

    def runs_on(row: int) -> bool:
        """Whether the next fact belongs with this one. Items of a list stand on adjoining lines."""
        line, following = facts[row].line, facts[row + 1].line
        listed = line is not None and following == line + 1
        return listed or same_passage(row) or facts.texts[row].endswith(":")

    for step in (1, -1):
        row = fact + step
        while 0 <= row < len(facts) and section_of(facts, row) == section and found.may_read(row):
            if not runs_on(min(row, row - step)) or size + len(facts.texts[row]) > MOST_CHARACTERS:
                break
            rows.append(row)
            size, row = size + len(facts.texts[row]), row + step
    *first, last = sorted(rows)
    lines = (facts.texts[row] + (" " if same_passage(row) else "\n") for row in first)
    return "".join(lines) + facts.texts[last]

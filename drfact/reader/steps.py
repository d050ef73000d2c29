"""Answer a "how do I…" question with the whole passage of steps, and not just a span of it."""

from drfact.reader.found import Found

MOST_CHARACTERS = 1200


def passage_with_steps(found: Found, fact: int) -> str:
    """Return a fact's paragraph, with the list or code that it introduces or is part of.

    The text grows from the fact, first forwards and then backwards. It stops at a fact that may not
    be read, or that would take it past `MOST_CHARACTERS`.

    Args:
        found: what the search found for the question.
        fact: the row of the fact in which the answer was read.
    """
    facts, rows = found.index.facts, [fact]
    passage, size = facts.passage_rows(fact), len(facts.texts[fact])

    def runs_on(row: int) -> bool:
        """Tell whether the next fact belongs with this one."""
        return "\n\n" not in facts.gaps[row + 1] or facts.texts[row].endswith(":")

    for step in (1, -1):
        row = fact + step
        while row in passage and found.may_read(row) and runs_on(min(row, row - step)):
            if (size := size + len(facts.texts[row])) > MOST_CHARACTERS:
                break
            rows.append(row)
            row += step
    return facts.joined(sorted(rows))

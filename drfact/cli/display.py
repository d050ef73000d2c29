"""Results as text for a terminal."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from drfact.files import as_utf8
from drfact.results import Hit, Result, Step

if TYPE_CHECKING:
    from drfact.index.mentions import Mentions

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], as_utf8(text))


def _chain(chain: Sequence[Step], mentions: "Mentions") -> Iterator[str]:
    """A line for each fact, with the bridges into it and out of it in brackets."""
    for at, step in enumerate(chain):
        text, end = step.text, len(step.text)
        bridges = {neighbour.bridge for neighbour in chain[at : at + 2]}
        for first, last in sorted(mentions.locate(text, bridges), reverse=True):
            if last <= end:
                text, end = f"{text[:first]}[{text[first:last]}]{text[last:]}", first
        yield inert(f"     {'-> ' if at else '   '}{text}  ({step.id})")


def answers(result: Result, mentions: "Mentions") -> str:
    if not result.answers:
        return "No answer: the question leads to no fact with a concept."
    lines = []
    if not result.concepts:
        lines.append("The question names no concept of this index. These are only the nearest.")
    for rank, answer in enumerate(result.answers, 1):
        lines.append(inert(f"{rank:2}. {answer.concept}  {answer.score:.3f}"))
        lines += _chain(answer.chain, mentions)
    return "\n".join(lines)


def hits(found: Sequence[Hit], mentions: "Mentions") -> str:
    lines = []
    for rank, hit in enumerate(found, 1):
        lines += [inert(f"{rank:2}. {hit.id}  {hit.score:.3f}"), *_chain(hit.chain, mentions)]
    return "\n".join(lines) or "No fact found."


def report(scores: dict[str, Any]) -> str:
    """A column for each set, with 95% intervals."""
    columns = [
        [inert(e["name"]), str(e["questions"]), f"{e['unreachable']:.1f}"] for e in scores["sets"]
    ]
    tables = [entry["metrics"] for entry in scores["sets"]]
    if len(tables) > 1:
        columns.append(["mean", "", ""])
        tables.append(scores["mean"])
    for column, table in zip(columns, tables, strict=True):
        column += ["{mean:.1f} [{low:.1f}, {high:.1f}]".format(**cell) for cell in table.values()]
    labels = ["", "questions", "unreachable", *scores["mean"]]
    widths = [max(map(len, column)) + 3 for column in columns]
    return "\n".join(
        f"{label:11}"
        + "".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        for label, *cells in zip(labels, *columns, strict=True)
    )

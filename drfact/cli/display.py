"""Format results as text for a terminal."""

import json
import logging
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drfact.results import Hit, Result, Step
from drfact.storage.files import as_utf8
from drfact.text.passages import with_title

if TYPE_CHECKING:
    from drfact.got import ThoughtGraph
    from drfact.index.build import Change
    from drfact.index.mentions import Mentions

NOT_FOUND = "Not found: the documents do not seem to answer this."

_NEAREST_CHARACTERS = 300
_MAX_LISTED_FILES = 20
_CELL = "{mean:.1f} [{low:.1f}, {high:.1f}]"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Make text safe to print, by escaping the control characters that a terminal would obey.

    These include line breaks, and the characters that override the direction of text.
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], as_utf8(text))


def print_json(value: object) -> None:
    """Print a value as one line of JSON."""
    print(json.dumps(value, allow_nan=False))


def summary(folder: Path, counts: str, change: Change) -> str:
    """Format the last line of a build or update, adding how many files were skipped or left out.

    Args:
        folder: the index.
        counts: the main news, such as "120 facts, 80 concepts".
        change: what the build or update did.
    """
    others = {"skipped": change.skipped, "left out": change.left_out}
    counts += "".join(f"; {len(files)} {what}" for what, files in others.items() if files)
    return escape_controls(f"{folder}: {counts}")


def change(folder: Path, done: Change, *, dry_run: bool = False) -> str:
    """Format an update as a line for each file that changed, followed by the counts of facts.

    If more than 20 files changed, they are only counted. A dry run always lists them all, and also
    those that were left out.
    """
    lines = [escape_controls(f"{name}: {what}") for name, what in done.files.items()]
    lines += [
        escape_controls(f"{name}: left out ({why})")
        for name, why in done.left_out.items()
        if dry_run
    ]
    if len(lines) > _MAX_LISTED_FILES and not dry_run:
        counts = Counter(what.split()[0] for what in done.files.values())
        lines = ["Files: " + ", ".join(f"{count:,} {what}" for what, count in counts.items())]
    would = "would be " * dry_run
    counts_of_facts = f"{done.added:,} facts {would}added, {done.removed:,} removed"
    return "\n".join(
        [
            *lines,
            summary(folder, counts_of_facts if done.added + done.removed else "no change", done),
        ]
    )


class InertFormatter(logging.Formatter):
    """A log formatter that escapes control characters, since warnings quote file names and text."""

    def format(self, record: logging.LogRecord) -> str:
        """Format a record as usual, and pass the text through `escape_controls`."""
        return escape_controls(super().format(record))


def _chain_lines(chain: Sequence[Step], mentions: Mentions) -> Iterator[str]:
    """Yield the lines of a chain, bracketing the concepts that link each fact to its neighbours."""
    for at, step in enumerate(chain):
        text, end = step.text, len(step.text)
        bridges = {neighbour.bridge for neighbour in chain[at : at + 2]}
        for first, last in sorted(mentions.locate(text, bridges), reverse=True):
            if last <= end:
                text, end = f"{text[:first]}[{text[first:last]}]{text[last:]}", first
        title = "" if step.text.startswith(step.title) else f"{step.title}: "
        yield from _indented(
            f"     {'-> ' if at else '   '}", f"{title}{text}  ({_citation(step)})"
        )


def _indented(opening: str, text: str) -> list[str]:
    """Split text into printable lines, with `opening` before the first and the rest aligned."""
    first, *rest = text.replace("\r\n", "\n").expandtabs(4).split("\n")
    return [
        escape_controls(opening + first),
        *(escape_controls(" " * len(opening) + line).rstrip() for line in rest),
    ]


def _citation(found: Step | Hit) -> str:
    """Cite a fact or passage by its id, its place, and up to two other sources of its text.

    A place that is a line number is left out, because the id already shows it.
    """
    place = "" if found.place.startswith("line") else found.place
    first, more = found.other_sources[:2], len(found.other_sources) - 2
    also = f"also in {', '.join(first)}" * bool(first) + f" and {more:,} more" * (more > 0)
    return "; ".join(filter(None, (found.id, place, also)))


def answers(result: Result, mentions: Mentions) -> str:
    """Format the ranked answers with their chains, or the nearest passages if there are none.

    `mentions` is the index's, and is used to bracket the concepts that link a chain's facts.
    """
    if not result.answers:
        lines = [NOT_FOUND + " The nearest passages:" * bool(result.nearest)]
        for hit in result.nearest:
            text = textwrap.shorten(
                with_title(hit.title, hit.text), _NEAREST_CHARACTERS, placeholder=" …"
            )
            lines.append(escape_controls(f"  - {text}  ({_citation(hit)})"))
        return "\n".join(lines)
    lines = []
    if not result.concepts:
        lines.append("The question names no concept of this index. These are only the nearest.")
    for rank, answer in enumerate(result.answers, 1):
        first, *rest = answer.concept.replace("\r\n", "\n").expandtabs(4).split("\n")
        lines += map(
            escape_controls, [f"{rank:2}. {first}  {answer.score:.3f}", *(f"    {r}" for r in rest)]
        )
        lines += _chain_lines(answer.chain, mentions)
        for other in answer.others:
            lines += ["     or", *_chain_lines(other.chain, mentions)]
    return "\n".join(lines)


def hits(found: Sequence[Hit], mentions: Mentions) -> str:
    """Format ranked hits with their chains, adding the whole text of a passage of several facts."""
    lines = []
    for rank, hit in enumerate(found, 1):
        lines += [
            escape_controls(f"{rank:2}. {hit.id}  {hit.score:.3f}"),
            *_chain_lines(hit.chain, mentions),
        ]
        if hit.text != hit.chain[-1].text:
            lines += _indented("      = ", hit.text)
    return "\n".join(lines) or "No fact found."


def report(scores: dict[str, Any]) -> str:
    """Format the result of `evaluate` or `compare` as a table, with 95% intervals.

    It has a column for each question set, and one for their mean if there are several.
    """
    sets = list(scores["sets"])
    if len(sets) > 1:
        sets.append({"name": "mean", "metrics": scores["mean"]})
    rows = [["", *(escape_controls(entry["name"]) for entry in sets)]]

    def add(label: str, form: Callable[[Any], str], values: list[Any]) -> None:
        if any(value is not None for value in values):
            rows.append([label, *("" if value is None else form(value) for value in values)])

    add("questions", str, [entry.get("questions") for entry in sets])
    add("unanswerable", str, [entry.get("unanswerable") or None for entry in sets])
    add("unreachable", "{:.1f}".format, [entry.get("unreachable") for entry in sets])
    for name in scores["mean"]:
        add(name, _CELL.format_map, [entry["metrics"].get(name) for entry in sets])
    for name in ("answered", "precision", "rightly_silent"):
        add(name.replace("_", " "), "{:.1f}".format, [entry.get(name) for entry in sets])
    width = max(len(text) for row in rows for text in row) + 2
    return "\n".join(f"{row[0]:14}" + "".join(t.rjust(width) for t in row[1:]) for row in rows)


def reasoning(answer: str, rationale: str, graph: ThoughtGraph, facts: Sequence[Step] = ()) -> str:
    """Format the reasoner's answer and rationale, with its facts and its graph's triples."""
    lines = [f"Answer: {answer}", f"Rationale: {rationale}"]
    lines += ["Facts:"] * bool(facts) + [f"    {step.text}  ({step.id})" for step in facts]
    lines += ["Thought graph:"] * bool(graph.triples)
    lines += [
        "    " + " -- ".join(graph.nodes[node] for node in triple) for triple in graph.triples
    ]
    return "\n".join(map(escape_controls, lines))


def accuracy(scores: dict[str, Any]) -> str:
    """Format the `scores` of `got.evaluate`, each with its 95% interval and number of problems."""
    rows = (f"{name:9}{_CELL.format(**row):>22}  of {row['count']}" for name, row in scores.items())
    return "\n".join(rows)

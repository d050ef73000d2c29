"""Print results.md from the files that run.py wrote to a folder."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

SETS = {"2wiki": "2Wiki", "hotpotqa": "HotpotQA", "musique": "MuSiQue", "covidqa": "COVID-QA"}
COLLECTIONS = {"manual": "manual", "policy": "policy", "handbook": "handbook (tuned on)"}
THRESHOLDS = (0, 0.1, 0.2, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


def table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return (
            "| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |"
        )

    head = list(head)
    return "\n".join([line(head), "|---" + "|---:" * len(head[1:]) + "|", *map(line, rows), ""])


def columns(each: list[dict]) -> list[np.ndarray]:
    """Of the best guesses: the score, and whether each is given, is right, and could be."""
    own = [np.array([row[name] for row in each]) for name in ("score", "given", "right")]
    return [*own, np.array([bool(row["answers"]) for row in each])]


def percent(mask: np.ndarray) -> float:
    return 100 * float(np.mean(mask))


def sections(folder: Path) -> Iterator[str]:
    def load(measure: str, names: dict[str, str] = SETS) -> dict:
        paths = {label: folder / f"{name}.{measure}.json" for name, label in names.items()}
        return {label: json.loads(path.read_bytes()) for label, path in paths.items()}

    scores, excluded = load("scores"), load("excluded")
    yield "# Answers: results\n"
    yield "Written by `make answers`. See [the method](README.md). Shares are in percent.\n"
    yield "## The best guess\n"
    cell = "{mean:.1f} [{low:.1f}, {high:.1f}]".format_map
    yield table(
        ["set", "questions", "F1", "exact match"],
        (
            [n, s["questions"], *(cell(s["metrics"][m]) for m in ("f1", "em"))]
            for n, s in scores.items()
        ),
    )

    yield "## At the default threshold\n"
    each = {name: found["each"] for name, found in scores.items()}
    each["pooled"] = [row for rows in each.values() for row in rows]
    excluded["pooled"] = [row for rows in excluded.values() for row in rows]
    yield table(
        [
            "set",
            "answered",
            "right, of those",
            "right guesses given",
            "answered without its passages",
        ],
        (
            [name, *map(percent, (given, right[given], given[right], excluded[name]))]
            for name, rows in each.items()
            for _, given, right, _ in [columns(rows)]
        ),
    )

    score, _, right, _ = columns(each["pooled"])
    yield "## The curve, pooled\n"
    yield table(
        ["`min_score`", "answered", "right, of those", "right guesses given"],
        (
            [str(least), *map(percent, (given, right[given], given[right]))]
            for least in THRESHOLDS
            for given in [score >= least]
        ),
    )

    yield "## Calibration, pooled\n"
    edges = list(pairwise(np.linspace(0, 1, 6)))
    bins = [(score >= low) & (score < high) for low, high in edges]
    yield table(
        ["score", "best guesses", "mean score", "right"],
        (
            [f"{low:.1f} to {high:.1f}", own.sum(), percent(score[own]), percent(right[own])]
            for (low, high), own in zip(edges, bins, strict=True)
        ),
    )

    yield "## Ordinary documents, at the default threshold\n"
    yield table(
        [
            "collection",
            "given the right answer",
            "given a wrong one",
            "unanswerable, and given none",
        ],
        (
            [
                name,
                *(
                    f"{m.sum()} of {len(m)}"
                    for m in ((given & right)[can], (given & ~right)[can], ~given[~can])
                ),
            ]
            for name, found in load("scores", COLLECTIONS).items()
            for _, given, right, can in [columns(found["each"])]
        ),
    )

    yield "## Beside the peer\n"
    runs = load("peer")
    runs["pooled"] = {
        system: {
            key: [x for run in runs.values() for x in run[system][key]] for key in ("f1", "seconds")
        }
        for system in ("ours", "peer", "no_reader")
    }
    yield table(
        [
            "set",
            "our F1",
            "the peer's",
            "our median, ms",
            "the peer's",
            "faster by",
            "by the means",
            "`--no-reader`: F1",
            "ms",
        ],
        (
            [
                *(name, percent(ours["f1"]), percent(peer["f1"])),
                *(round(1000 * np.median(system["seconds"])) for system in (ours, peer)),
                *(f"{f(peer['seconds']) / f(ours['seconds']):.1f}x" for f in (np.median, np.mean)),
                *(percent(plain["f1"]), 1000 * np.median(plain["seconds"])),
            ]
            for name, run in runs.items()
            for ours, peer, plain in [(run["ours"], run["peer"], run["no_reader"])]
        ),
    )


if __name__ == "__main__":
    print("\n".join(sections(Path(sys.argv[1]))), end="")

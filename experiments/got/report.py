"""Write the reasoner's tables from the runs that have finished: report.py RUNS OUT."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
from tables import cell, table

from drfact.evaluation.metrics import summarise
from drfact.text.lines import read_records

EXAMS = {"obqa": "OpenBookQA", "arc-easy": "ARC-Easy", "arc-challenge": "ARC-Challenge"}
FACTS = {"none": "no facts", "bm25": "BM25's facts", "chains": "our chains"}
PAPER = {"aqua": ("AQuA-RAT", 30.09, 32.09), "scienceqa": ("ScienceQA", 85.19, 87.59)}
HEADING = """# The reasoner: results

Written by `make got-experiments`. [The method](README.md) says what was run. Figures are accuracy
in percent, with 95% bootstrap intervals, which are paired for differences.
"""


def mean(sets: list[np.ndarray], sign: str = "") -> str:
    found = summarise([rows[:, None] for rows in sets], ["right"])["right"]
    return cell(found, interval=True, sign=sign)


def sections(runs: Path) -> Iterator[str]:
    def right(arm: str, name: str) -> np.ndarray:
        return np.array([r["right"] for _, r in read_records(runs / f"{arm}.{name}.jsonl")], float)

    def done(arms: list[str], *names: str) -> bool:
        return all((runs / f"{arm}.{name}.jsonl").exists() for arm in arms for name in names)

    for name, (title, without, graph) in PAPER.items():
        if done(arms := [f"{name}-no-graph", f"{name}-graph"], name):
            scores = [json.loads((runs / f"{a}.{name}.json").read_bytes())["scores"] for a in arms]
            yield f"## {title}\n"
            rows = [
                [key, str(row["count"]), *(cell(own[key], interval=True) for own in scores)]
                for key, row in scores[0].items()
            ]
            rows.append(["the paper's accuracy, at base size", "", str(without), str(graph)])
            yield table(["", "problems", "without the graph", "with it"], rows)
            gain = mean([right(arms[1], name) - right(arms[0], name)], "+")
            yield f"The graph changes accuracy by {gain}.\n"

    if done([f"exams-{facts}" for facts in FACTS], *EXAMS):
        found = {facts: [right(f"exams-{facts}", name) for name in EXAMS] for facts in FACTS}
        lines = [(label, found[facts], "") for facts, label in FACTS.items()]
        for other in ("none", "bm25"):
            gaps = [a - b for a, b in zip(found["chains"], found[other], strict=True)]
            lines.append((f"our chains − {FACTS[other]}", gaps, "+"))
        yield "## With retrieved facts\n"
        yield table(
            ["", *EXAMS.values(), "mean"],
            ([n, *(mean([s], sign) for s in sets), mean(sets, sign)] for n, sets, sign in lines),
        )

    if (runs / "speed.json").exists():
        times = json.loads((runs / "speed.json").read_bytes())
        yield "## Milliseconds to write 64 tokens\n"
        systems = list(next(iter(times.values())))
        yield table(["", *systems], ([n, *map(str, row.values())] for n, row in times.items()))


if __name__ == "__main__":
    runs, out = map(Path, sys.argv[1:])
    out.write_text("\n".join([HEADING, *sections(runs)]), encoding="utf-8")

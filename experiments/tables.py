"""Write the results page from the runs of `make experiments`."""

import json
import sys
from pathlib import Path
from typing import Any

from drfact.evaluation.compare import compare

SYSTEMS = {
    "bm25": "BM25",
    "untrained": "`default`, untrained",
    "cloze": "`default`, cloze only (one hop)",
    "paper": "`paper`, trained",
    "default": "`default`, trained",
    "default-1-hop": "the same, asked with `--hops 1`",
}
METRICS = ("hit@1", "hit@5", "hit@10", "hit@50", "hit@100", "rec@10", "rec@100", "mrr")
HEADING = """# Results

Written by `make experiments`. [The method](README.md) says what was run, and on what.
Figures are percentages on OpenCSR's dev sets. Brackets hold 95% bootstrap intervals.
"""


def table(rows: dict[str, Any], intervals: tuple[str, ...]) -> str:
    lines = [["system", *(name.replace("mrr", "MRR") for name in METRICS)]]
    lines.append(["---", *["---:"] * len(METRICS)])
    for label, metrics in rows.items():
        forms = ("{mean:.1f}" + " [{low:.1f}, {high:.1f}]" * (m in intervals) for m in METRICS)
        lines.append(
            [label, *(f.format(**metrics[m]) for f, m in zip(forms, METRICS, strict=True))]
        )
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main(runs: Path, out: Path) -> None:
    reports = {
        label: json.loads((runs / f"{name}.json").read_bytes()) for name, label in SYSTEMS.items()
    }
    means = {label: report["mean"] for label, report in reports.items()}
    parts = [HEADING, "## Mean of the sets\n", table(means, ("hit@10",))]
    for at, entry in enumerate(reports["BM25"]["sets"]):
        rows = {label: report["sets"][at]["metrics"] for label, report in reports.items()}
        parts += [
            f"## {entry['name'].partition('/')[0]}\n",
            f"{entry['questions']} questions. No fact mentions an answer to "
            f"{entry['unreachable']:.1f}% of them.\n",
            table(rows, ("hit@10",)),
        ]
    gaps = {
        label: compare(runs / "default.jsonl", runs / f"{name}.jsonl")["mean"]
        for name, label in SYSTEMS.items()
        if name != "default"
    }
    parts += [
        "## Trained `default` minus each system\n",
        "Mean of the sets, with paired intervals.\n",
        table(gaps, ("hit@1", "hit@10", "mrr")),
    ]
    out.write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

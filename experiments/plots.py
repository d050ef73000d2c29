"""Draw Hit@K and Rec@K against K from the runs of `make experiments`."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import rcParams
from matplotlib.figure import Figure
from systems import MAIN, SYSTEMS

from drfact.evaluation.metrics import DEPTH
from drfact.text.lines import read_records

CUTOFFS = np.arange(1, DEPTH + 1)


def curves(path: Path) -> dict[str, np.ndarray]:
    """For each set, Hit@K and Rec@K as (2, DEPTH)."""
    sets: dict[str, list] = {}
    for _, record in read_records(path):
        within = np.array([rank or np.inf for rank in record["ranks"]])[:, None] <= CUTOFFS
        sets.setdefault(record["set"].partition("/")[0], []).append([within.any(0), within.mean(0)])
    return {name: 100 * np.mean(rows, axis=0) for name, rows in sets.items()}


def main(runs: Path, out: Path) -> None:
    found = {name: curves(runs / f"{name}.jsonl") for name in (*MAIN, "no-facts-both", "frequency")}
    figure = Figure(figsize=(10, 6), layout="constrained")
    axes = figure.subplots(2, len(found["bm25"]), sharex=True, sharey=True, squeeze=False)
    for name, sets in found.items():
        for column, (title, rows) in zip(axes.T, sets.items(), strict=True):
            for plot, row in zip(column, rows, strict=True):
                style = "-" if name in MAIN else "--"
                plot.plot(CUTOFFS, row, style, label=SYSTEMS[name].replace("`", ""))
                plot.grid(True, alpha=0.3)
            column[0].set_title(title)
            column[1].set_xlabel("K")
    for plot, label in zip(axes[:, 0], ("Hit@K, %", "Rec@K, %"), strict=True):
        plot.set_ylabel(label)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save(figure, out / "curves.svg")


def save(figure: Figure, path: Path) -> None:
    """The same figures give the same file."""
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "drfact"})
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Write the results page from the runs of `make experiments` that have finished."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from systems import MAIN, OTHERS, SYSTEMS, read

from drfact import compare

LABELS = SYSTEMS | OTHERS
METRICS = ("hit@1", "hit@10", "hit@50", "hit@100", "rec@10", "rec@50", "rec@100", "mrr")
HEADING = """# Results

Written by `make experiments`. [The method](README.md) says what was run, and on what. Figures are
percentages on OpenCSR's dev sets, and their mean unless a set is named. Brackets hold 95% bootstrap
intervals, which are paired for differences.

![Hit@K and Rec@K by K, on each set](curves.svg)
"""
DIFFERENCES = (
    *(("default", other) for other in ("paper", "paper-both", "no-facts", "no-facts-both")),
    ("cloze", "paper"),
    ("default-3-hops", "default-1-hop"),
    ("default", "default-3-hops"),
    ("paper", "dpr"),
    ("dpr", "dense"),
    ("strong-depth-1", "default-depth-1"),
)
ABLATIONS = {
    "depth-3": "depth 3",
    "depth-2": "depth 2",
    "depth-1": "depth 1",
    "no-evidence": "no evidence loss",
    "no-self-following": "no self-following",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(metric: dict[str, float], *, interval: bool = False, sign: str = "") -> str:
    mean, low, high = (round(metric[key], 1) + 0.0 for key in ("mean", "low", "high"))
    return f"{mean:{sign}.1f}" + f" [{low:.1f}, {high:.1f}]" * interval


def heading(metric: str) -> str:
    return "MRR" if metric == "mrr" else metric.capitalize()


def scores(rows: dict[str, Any]) -> str:
    lines = (
        [LABELS[n], *(cell(row[m], interval=m == "hit@10") for m in METRICS)]
        for n, row in rows.items()
    )
    return table(["system", *map(heading, METRICS)], lines)


def sections(runs: Path) -> Iterator[str]:
    def done(*names: str) -> bool:
        return all((runs / f"{name}.jsonl").exists() for name in names)

    def gap(first: str, second: str, *metrics: str) -> list[str]:
        found = compare(runs / f"{first}.jsonl", runs / f"{second}.jsonl")["mean"]
        return [cell(found[metric], interval=True, sign="+") for metric in metrics]

    def means(name: str, *metrics: str) -> list[str]:
        return [cell(read(runs, name)["mean"][metric]) for metric in metrics]

    yield "## Mean of the sets\n"
    yield scores(
        {name: read(runs, name)["mean"] for name in LABELS if "+" not in name and done(name)}
    )
    sets = read(runs, "bm25")["sets"]
    names = [entry["name"].partition("/")[0] for entry in sets]
    for at, entry in enumerate(sets):
        yield f"## {names[at]}\n"
        yield (
            f"{entry['questions']} questions. No fact mentions an answer to "
            f"{entry['unreachable']:.1f}% of them.\n"
        )
        yield scores({name: read(runs, name)["sets"][at]["metrics"] for name in SYSTEMS})

    key = ("hit@1", "hit@10", "mrr")
    yield "## Differences\n"
    yield table(
        ["first minus second", *map(heading, key)],
        ([f"{LABELS[a]} − {LABELS[b]}", *gap(a, b, *key)] for a, b in DIFFERENCES if done(a, b)),
    )

    yield "## With a re-ranker\n"
    yield table(
        ["system", *(f"{name} Hit@10" for name in names), *map(heading, key), "gain in Hit@10"],
        (
            [
                LABELS.get(name) or f"{LABELS[base]} + re-ranker",
                *(cell(entry["metrics"]["hit@10"]) for entry in read(runs, name)["sets"]),
                *means(name, *key),
                *gap(name, base, "hit@10"),
            ]
            for name in (*(f"{base}+reranker" for base in MAIN), "default+chain-reranker")
            for base in [name.partition("+")[0]]
            if done(name)
        ),
    )

    yield "## Ablations\n"
    yield "Each is trained afresh for one epoch, with no cloze questions first.\n"
    yield table(
        ["model", *map(heading, (*key, "hit@100")), "Hit@10 against depth 3"],
        (
            [f"`{preset}`, {label}", *means(f"{preset}-{name}", *key, "hit@100")]
            + (
                [""]
                if name == "depth-3"
                else gap(f"{preset}-{name}", f"{preset}-depth-3", "hit@10")
            )
            for preset in ("default", "paper")
            for name, label in ABLATIONS.items()
            if done(f"{preset}-{name}")
        ),
    )

    reasons = read(runs, "reasons")
    yield "## Chains\n"
    yield (
        f"Hiding the first answer's chain lowers its score by {reasons['drop_without_chain']}% on "
        f"average, and hiding as many\nother facts that mention it by "
        f"{reasons['drop_without_others']}%. The chain matters more for "
        f"{reasons['chain_drops_more']}% of the {reasons['questions']:,} questions\nthat have such "
        f"other facts. {reasons['chains_of_several_facts']}% of first answers rest on "
        "several facts.\n"
    )
    if (runs / "gold-chains.json").exists():
        gold = read(runs, "gold-chains")
        yield (
            f"Of {gold['questions']} QASC questions, dense search has both gold facts among its "
            f"first ten for {gold['both']['dense']}. `drfact search` has:\n"
        )
        yield table(
            ["model", "1 hop", "2 hops", "3 hops"],
            (
                [LABELS[name], *(str(gold["both"][f"{name} {hops}"]) for hops in (1, 2, 3))]
                for name in ("untrained", "cloze", "default")
            ),
        )

    times = {n: read(runs, f"{n}.time") for n in LABELS if (runs / f"{n}.time.json").exists()}
    columns = ("median_ms", "p99_ms", "batch_questions_a_second")
    yield "## Time for a question\n"
    yield table(
        ["system", "median, ms", "p99, ms", "batched, a second"],
        ([LABELS[name], *(f"{row[c]:.1f}" for c in columns)] for name, row in times.items()),
    )


if __name__ == "__main__":
    runs, out = map(Path, sys.argv[1:])
    out.write_text("\n".join([HEADING, *sections(runs)]), encoding="utf-8")

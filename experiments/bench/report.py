"""Write the benchmark's tables and plot beside its JSON."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from matplotlib.figure import Figure
from plots import save
from tables import table

ROWS = {
    "median_ms": "one question, median, ms",
    "p99_ms": "one question, p99, ms",
    "batch_s": "1,000 questions, s",
    "cold_s": "a cold process, s",
}


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def beside(row: dict) -> list[str]:
    names = ("ours", "peer", "ratio", "peer_on_our_runtime", "ours_untrained")
    ours, peer, ratio, *more = (row.get(name) for name in names)
    return [number(ours), number(peer), f"**{ratio:.1f}x**", *map(number, more)]


def sections(figures: dict) -> Iterator[str]:
    machine, answering, linking = (figures[name] for name in ("machine", "answering", "linking"))
    label = {
        size: f"{int(size):,}" + " (synthetic)" * built["synthetic"]
        for size, built in figures["build"].items()
    }
    yield "# Speed: results\n"
    yield (
        f"Written by `make bench` on {machine['cores']} cores of an {machine['processor']}. "
        "[The method](README.md) explains each row, and\n[results.json](results.json) has the "
        "versions. A ratio is the peer's time over ours.\n"
    )
    yield "## Answering\n"
    header = ["ours", "peer", "ratio", "peer on our runtime", "ours, untrained"]
    for key, title in ROWS.items():
        rows = ([label[size], *beside(row[key])] for size, row in answering.items())
        yield table([title, *header], rows)
    yield "![Question time and build time by corpus size](scaling.svg)\n"
    yield "## Search, HTTP, memory and building\n"
    columns = {
        "our recall of the exact first 10": lambda size: answering[size]["recall"]["ours_at_10"],
        "the peer's": lambda size: answering[size]["recall"]["peer_at_10"],
        "our recall of the first 256": lambda size: answering[size]["recall"]["ours_at_depth"],
        "our search, ms": lambda size: answering[size]["recall"]["our_search_ms"],
        "HTTP, one question, median, ms": lambda size: answering[size]["http"]["median_ms"],
        "HTTP, 1,000 questions, s": lambda size: answering[size]["http"]["batch_s"],
        "the server's peak resident MB": lambda size: answering[size]["http"]["resident_mb"],
        "`drfact index`, s": lambda size: figures["build"][size]["seconds"],
    }
    rows = ([name, *(number(get(size)) for size in label)] for name, get in columns.items())
    yield table(["facts", *label.values()], rows)
    yield "## Accuracy\n"
    yield table(
        ["facts", "Hit@10", "exact", "MRR", "exact"],
        (
            [
                label[size],
                *(f"{row[k][m]:.2f}" for m in ("hit@10", "mrr") for k in ("tuned", "exact")),
            ]
            for size, row in figures["accuracy"].items()
        ),
    )
    yield "## Encoding, linking and training\n"
    works = {
        "encoding a fact, ms": figures["encoding"]["ms_a_fact"],
        "S for the largest corpus, s": linking["s_s"],
        "E and S together, s": linking["e_and_s_s"],
        "a training step, ms": figures["training"]["step_ms"],
    }
    yield table(["work", *header[:4]], ([name, *beside(row)[:4]] for name, row in works.items()))
    cosine, hub = figures["encoding"]["cosine"], linking["s_with_a_concept_in_a_third_s"]
    yield (
        f"Our stored vectors have a cosine of {cosine['mean']:.3f} with the peer's, and at least "
        f"{cosine['least']:.3f}. Building E and S peaks at\n{linking['peak_mb']:,.0f} MB, and "
        f"{linking['same_rows']:.1%} of the sampled rows have the product's followers. S for "
        f"100,000 facts takes {hub['without']:.2f} s,\nand {hub['with']:.2f} s with one more "
        "concept in a third of them.\n"
    )
    yield "## Small inputs\n"
    rows = ([f"`{name}`", number(1000 * took)] for name, took in figures["commands"].items())
    yield table(["on the demo's 251 facts, without the reader", "ms"], rows)


def plot(figures: dict, path: Path) -> None:
    figure, sizes = Figure(figsize=(9, 3.4), layout="constrained"), list(map(int, figures["build"]))
    asking, building = figure.subplots(1, 2)
    for name, label in (("ours", "drfact, three hops"), ("peer", "peer, one hop")):
        times = [row["median_ms"][name] for row in figures["answering"].values()]
        asking.semilogx(sizes, times, "o-", label=label)
    asking.set(xlabel="facts", ylabel="median ms for a question", ylim=0)
    asking.legend()
    building.loglog(sizes, [row["seconds"] for row in figures["build"].values()], "o-")
    building.set(xlabel="facts", ylabel="seconds to index")
    save(figure, path)


if __name__ == "__main__":
    source = Path(sys.argv[1])
    found = json.loads(source.read_bytes())
    source.with_suffix(".md").write_text("\n".join(sections(found)), encoding="utf-8")
    plot(found, source.with_name("scaling.svg"))

"""Time drfact and its peers side by side. Run it on an idle Linux machine, through `make bench`."""

import argparse
import json
import platform
import re
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
from corpora import real_texts
from measure import Setup

from drfact.compute.cores import spare_cores
from drfact.evaluation.questions import read_questions

PAPER_SIZE = 1_025_413
# Each part is a function of that name in a module. Those that load TensorFlow come last.
PARTS = {
    "build": "corpora",
    "answering": "answering",
    "linking": "linking",
    "commands": "commands",
    "encoding": "encoding",
    "training": "encoding",
    "accuracy": "accuracy",
}
PACKAGES = (
    "drfact faiss-cpu numba numpy onnxruntime scipy sentence-transformers tensorflow torch".split()
)


def machine() -> dict:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": processor[1] if processor else platform.machine(),
        "cores": spare_cores(),
        "python": platform.python_version(),
        "versions": {d.name: d.version for d in metadata.distributions() if d.name in PACKAGES},
    }


def with_ratios(value: object) -> object:
    """Plain, rounded numbers, with `ratio` wherever our time stands beside the peer's."""
    if not isinstance(value, dict):
        return value if isinstance(value, bool | int | str) else float(f"{value:.4g}")
    ratio = {"ratio": value["peer"] / value["ours"]} if {"ours", "peer"} <= value.keys() else {}
    return {str(key): with_ratios(inner) for key, inner in (value | ratio).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("corpus", "dev", "train"):
        parser.add_argument(f"--{name}", required=True, nargs="+", type=Path)
    for name in ("vocab", "model", "work", "out"):
        parser.add_argument(f"--{name}", required=True, type=Path)
    parser.add_argument("--sizes", nargs="+", type=int)
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="redo only these in --out")
    options = vars(parser.parse_args())
    out, parts = options.pop("out"), options.pop("parts")
    if not options["sizes"]:
        options["sizes"] = sorted({10_000, 100_000, len(real_texts(options["corpus"])), PAPER_SIZE})
    texts = [q.text for path in options["dev"] for q in read_questions(path, labelled=False)]
    setup = Setup(**options, questions=np.random.default_rng(0).permutation(texts).tolist())
    setup.work.mkdir(parents=True, exist_ok=True)
    figures = json.loads(out.read_bytes()) if parts and out.exists() else {}
    figures["machine"] = machine()
    for part in parts or PARTS:
        figures[part] = with_ratios(getattr(import_module(PARTS[part]), part)(setup))
        out.write_text(json.dumps(figures, indent=1) + "\n")
        print(part, json.dumps(figures[part]), flush=True)


if __name__ == "__main__":
    main()

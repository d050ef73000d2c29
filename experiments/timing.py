"""Time answering through Python and the command line. Run it on an idle machine."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from drfact import Engine
from drfact.evaluation.questions import read_questions

COLD_RUNS = 7


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def cold(*arguments: str) -> float:
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return float(np.median([seconds(run) for _ in range(COLD_RUNS)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", required=True)
    parser.add_argument("--model")
    parser.add_argument("--data", required=True, nargs="+", type=Path)
    options = parser.parse_args()
    texts = [q.text for path in options.data for q in read_questions(path, labelled=False)]
    engine = Engine(options.index, options.model)
    engine.warm()
    single = [seconds(partial(engine.ask, text)) for text in texts]
    ask = ["ask", texts[0], "--index", options.index]
    ask += ["--model", options.model] if options.model else []
    figures = {
        "median_ms": 1000 * np.median(single),
        "p99_ms": 1000 * np.quantile(single, 0.99),
        "batch_questions_a_second": len(texts) / seconds(partial(engine.ask, texts)),
        "cold_ask_s": cold("-m", "drfact", *ask),
        "help_s": cold("-m", "drfact", "--help"),
        "import_s": cold("-c", "import drfact"),
    }
    print(json.dumps({name: round(float(value), 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()

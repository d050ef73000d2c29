"""Time a system through Python. Run it on an idle machine."""

import argparse
import json
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from drfact import open_method
from drfact.evaluation.questions import read_questions

SECONDS = 2  # For single questions, which are taken in a fixed random order.


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--index", "--method", "--model", "--rerank"):
        parser.add_argument(name)
    parser.add_argument("--rerank-top", type=int, default=500)
    parser.add_argument("--hops", type=int)
    parser.add_argument("--data", required=True, nargs="+")
    options = vars(parser.parse_args())
    texts = [q.text for path in options.pop("data") for q in read_questions(path, labelled=False)]
    texts = np.random.default_rng(0).permutation(texts).tolist()
    hops = options.pop("hops")
    ask = partial(open_method(**options).ask, hops=hops)
    ask(texts[:20])
    single: list[float] = []
    while sum(single) < SECONDS and len(single) < len(texts):
        single.append(seconds(partial(ask, texts[len(single)])))
    figures = {
        "questions": len(single),
        "median_ms": 1000 * np.median(single),
        "p99_ms": 1000 * np.quantile(single, 0.99),
        "batch_questions_a_second": len(single) / seconds(partial(ask, texts[: len(single)])),
    }
    print(json.dumps({name: round(float(value), 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()

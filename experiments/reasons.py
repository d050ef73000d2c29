"""Is an answer's chain its real reason? Hide the chain, or as many other facts, and ask again.

The other facts are drawn from those that mention the answer and that the question also reached.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from drfact import Engine
from drfact.evaluation.questions import read_questions
from drfact.layers.questions import Prepared, prepare
from drfact.runtime.base import Request, Trace
from drfact.runtime.explain import supports


def score_of(trace: Trace, concept: int) -> float:
    return float(np.exp(trace["scores"][trace["concepts"] == concept]).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", required=True)
    parser.add_argument("--model")
    parser.add_argument("--data", required=True, nargs="+", type=Path)
    options = parser.parse_args()
    engine = Engine(options.index, options.model)
    index, runtime, generator = engine.index, engine.runtime(), np.random.default_rng(0)
    request = Request(engine.model.config.hops, concepts=True)

    def traced(question: Prepared) -> Trace:
        return runtime.map(lambda own: own, lambda _, trace: trace, [question], request)[0]

    drops, lengths = [], []
    for text in (q.text for path in options.data for q in read_questions(path, labelled=False)):
        question = prepare(text, index, runtime.encoder)
        trace = traced(question)
        for concept, score, _, chain in supports(trace, 1):
            reached = np.intersect1d(trace["chains"][:, 0], index.mentions.postings.row(concept))
            others = generator.permutation(np.setdiff1d(reached, chain))[: len(chain)]
            lengths.append(len(chain))
            if len(others) == len(chain):
                without = (replace(question, hidden=tuple(facts)) for facts in (chain, others))
                left = [score_of(traced(asked), concept) for asked in without]
                drops.append(1 - np.array(left) / score)
    ours, theirs = 100 * np.array(drops).T
    figures = {
        "questions": len(drops),
        "drop_without_chain": ours.mean(),
        "drop_without_others": theirs.mean(),
        "chain_drops_more": 100 * np.mean(ours > theirs),
        "chains_of_several_facts": 100 * np.mean(np.array(lengths) > 1),
    }
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()

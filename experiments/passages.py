"""Passage recall on multi-hop questions over Wikipedia, beside BM25, dense search and their hybrid.

Nothing is trained on these sets. The peers get the same encoder, and are run both over whole
passages and over the sentences that drfact indexes.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from drfact import BM25Baseline, DPRBaseline, Engine, Fact, Passage, build_index
from drfact.text.lines import read_text

CUTOFFS = (2, 5)
MIX = 0.5  # The dense score's weight in the hybrid.

Labelled = list[tuple[str, set[str]]]


def load(folder: Path, pattern: str) -> list[dict]:
    return json.loads(read_text(next(folder.glob(pattern))))


def musique(root: Path) -> tuple[list[dict], Labelled]:
    corpus = load(root / "musique", "*_corpus.json*")
    number = {(p["title"], p["text"]): str(n) for n, p in enumerate(corpus)}
    return corpus, [
        (
            q["question"],
            {
                number[p["title"], p["paragraph_text"]]
                for p in q["paragraphs"]
                if p["is_supporting"]
            },
        )
        for q in load(root / "musique", "musique_train.json*")
    ]


def wiki(root: Path) -> tuple[list[dict], Labelled]:
    corpus = load(root / "2wiki", "*_corpus.json*")
    number = {p["title"]: str(n) for n, p in enumerate(corpus)}
    questions = load(root / "2wiki", "questions*.json*")
    return corpus, [(q["question"], {number[t] for t in q["ground_truth"]}) for q in questions]


def recall(rankings: Iterable[list[str]], labelled: Labelled) -> list[float]:
    rows = [
        [len(gold & set(ranked[:k])) / len(gold) for k in CUTOFFS]
        for ranked, (_, gold) in zip(rankings, labelled, strict=True)
    ]
    return np.round(100 * np.mean(rows, axis=0), 1).tolist()


def peers(folder: Path, questions: list[str], count: int) -> dict[str, list[list[str]]]:
    """A passage gets its best fact's score, scaled to run from 0 to 1 among those retrieved."""
    scores = {}
    for name, method in (("BM25", BM25Baseline(folder)), ("dense", DPRBaseline(folder))):
        facts, scores[name] = method.index.facts, np.zeros((len(questions), count))
        for row, (found, values) in zip(scores[name], method.retrieve(questions), strict=True):
            passages = [int(facts.passages[fact] or facts.ids[fact]) for fact in found]
            np.maximum.at(row, passages, (values - values.min()) / np.ptp(values))
    scores["hybrid"] = MIX * scores["dense"] + (1 - MIX) * scores["BM25"]
    return {name: np.argsort(-table)[:, :10].astype(str).tolist() for name, table in scores.items()}


def measure(
    corpus: list[dict], labelled: Labelled, out: Path, titled: bool, model: Path | None
) -> dict:
    questions = [question for question, _ in labelled]
    items = [(str(n), p["text"], p["title"] * titled) for n, p in enumerate(corpus)]
    build_index([Passage(n, text, title=title) for n, text, title in items], out / "sentences")
    figures = {"passages": len(corpus)}
    build_index([Fact(n, text, title=title) for n, text, title in items], out / "whole")
    for unit in ("whole", "sentences"):
        for name, rankings in peers(out / unit, questions, len(corpus)).items():
            figures[f"{name}, {unit}"] = recall(rankings, labelled)
    engine = Engine(out / "sentences", "untrained")
    runs = [(f"{hops} hops", engine, hops) for hops in (1, 2, 3)]
    if model:
        runs.append(("trained", Engine(engine.index, model), None))
    for name, system, hops in runs:
        found = system.search(questions, top=max(CUTOFFS), hops=hops, passages=True)
        figures[name] = recall(([hit.id for hit in hits] for hits in found), labelled)
    return figures | {"facts": len(engine.index.facts)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path, help="with musique/ and 2wiki/")
    parser.add_argument("--out", required=True, type=Path, help="a folder for the indices")
    parser.add_argument("--model", type=Path, help="a trained model to score too")
    options = parser.parse_args()
    (first, questions), second = musique(options.data), wiki(options.data)
    sets = {
        "musique": (first, questions[50:], True),  # The first 50 chose the settings.
        "2wiki": (*second, True),
        "2wiki-untitled": (*second, False),
    }
    for name, (corpus, labelled, titled) in sets.items():
        figures = measure(corpus, labelled, options.out / name, titled, options.model)
        print(json.dumps({"set": name} | figures), flush=True)


if __name__ == "__main__":
    main()

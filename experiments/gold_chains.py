"""How often are both of a QASC question's gold facts among the first ten facts?"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from drfact import DPRBaseline, Engine, Fact, build_index
from drfact.encoding.encoder import Encoder
from drfact.index.index import Index
from drfact.text.lines import read_records

TOP = 10


def plain(text: str) -> str:
    return " ".join(text.casefold().strip(" .").split())


def add_gold(gold: list[str], index: Index, vocab: Path | None, out: Path) -> None:
    facts = [index.facts[row] for row in range(len(index.facts))]
    facts += [Fact(f"gold:{number}", text) for number, text in enumerate(gold)]
    encoder = Encoder(index.checkpoint)
    added = encoder.vectors(encoder.tokenise(gold, "document"))
    with tempfile.TemporaryDirectory() as folder:
        np.save(vectors := Path(folder) / "vectors.npy", np.concatenate([index.vectors[:], added]))
        build_index(facts, out, vocab=vocab, encoder=index.checkpoint.folder, vectors=vectors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", required=True, type=Path)
    parser.add_argument("--index", required=True, type=Index)
    parser.add_argument("--vocab", type=Path)
    parser.add_argument("--out", type=Path, help="write the index with the gold facts, and stop")
    parser.add_argument("--models", nargs="*", type=Path, default=[])
    options = parser.parse_args()
    records, index = [record for _, record in read_records(options.questions)], options.index
    pairs = [(record["fact1"], record["fact2"]) for record in records]
    if options.out:
        gold = list(dict.fromkeys(text for pair in pairs for text in pair))
        return add_gold(gold, index, options.vocab, options.out)

    questions = [record["question"]["stem"] for record in records]
    found = {
        "dense": [
            [index.facts.texts[row] for row in rows[:TOP]]
            for rows, _ in DPRBaseline(index).retrieve(questions)
        ]
    }
    for model in (Path("untrained"), *options.models):
        engine = Engine(index, model)
        for hops in (1, 2, 3):
            hits = engine.search(questions, top=TOP, hops=hops)
            name = f"{model.name} {hops}"
            found[name] = [[hit.text for hit in row] for row in hits]
    both = {
        name: sum(
            {*map(plain, p)} <= {*map(plain, row)} for p, row in zip(pairs, rows, strict=True)
        )
        for name, rows in found.items()
    }
    print(json.dumps({"questions": len(records), "both": both}))


if __name__ == "__main__":
    main()

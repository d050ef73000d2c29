"""Record what each Keras layer is given, and gives, as the CPU answers a batch of questions."""

import argparse
from pathlib import Path

import numpy as np

from drfact import Engine
from drfact.encoding.tokens import pad
from drfact.evaluation.questions import read_questions
from drfact.layers.questions import prepare
from drfact.reader.spans import fixed_tokens, token_pieces

QUESTIONS, HOPS = 8, 3

Arrays = dict[str, np.ndarray]
Calls = dict[str, tuple[Arrays, Arrays]]


def search_calls(engine: Engine, texts: list[str]) -> Calls:
    driver, encoder = engine._driver(HOPS), engine.model.encoder()
    questions = [prepare(text, engine.index, encoder) for text in texts]
    inputs = pad([q.tokens for q in questions]) | {"picks": np.stack([q.picks for q in questions])}
    calls, run = {"encoder": (inputs, driver.encode(questions))}, driver.backend.run

    def recorded(stage: str, hop: int = 0, /, **inputs: np.ndarray) -> Arrays:
        calls[f"{stage} {hop}"] = inputs, (outputs := run(stage, hop, **inputs))
        return outputs

    driver.backend.run = recorded
    driver.run(questions, HOPS)
    del driver.backend.run
    return calls


def reader_calls(engine: Engine, texts: list[str]) -> Calls:
    laid_out = [engine.reader.context(engine.find(text)) for text in texts]
    inputs = pad([encoding.ids for _, encoding in laid_out])
    fixed = np.zeros_like(inputs["attend"])
    logits = np.full((*fixed.shape, 2), -np.inf, np.float32)
    for row, (context, encoding) in enumerate(laid_out):
        fixed[row, : len(encoding)] = fixed_tokens(context, token_pieces(context, encoding))
        logits[row, : len(encoding)] = engine.reader.scores(context, encoding).logits
    return {"reader": (inputs | {"fixed": fixed}, {"logits": logits})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", required=True, help="made with the default encoder")
    parser.add_argument("--questions", required=True)
    parser.add_argument("--out", required=True, type=Path, help="an .npz file")
    options = parser.parse_args()
    engine = Engine(options.index)
    texts = [question.text for question in read_questions(options.questions)[:QUESTIONS]]
    arrays = {
        f"{call}/{side}/{name}": array
        for call, sides in (search_calls(engine, texts) | reader_calls(engine, texts)).items()
        for side, own in zip(("in", "out"), sides, strict=True)
        for name, array in own.items()
    }
    np.savez_compressed(options.out, **arrays)


if __name__ == "__main__":
    main()

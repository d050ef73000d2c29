"""Time generation beside transformers, and with the graph: speed.py REASONER PROBLEMS.

Every system writes the same number of tokens for the same problems. Run it on an idle machine.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "bench"))

import numpy as np
import torch
from measure import in_turns
from transformers import T5ForConditionalGeneration

from drfact.encoding.tokens import pad
from drfact.got import Problem, Reasoner, decoding, read_problems
from drfact.got.saved import SavedReasoner

TOKENS = 64
SIZES = {"one problem": (1, 16), "32 problems": (32, 2)}  # And how many times.


def main(folder: str, path: str) -> None:
    trained = SavedReasoner.open(folder)
    fused = replace(trained, config=replace(trained.config, rationale_tokens=TOKENS))
    plain = SavedReasoner(replace(fused.config, graph=False), fused.t5)
    peer = T5ForConditionalGeneration.from_pretrained(plain.t5.folder)
    decoding.END = -1  # So that no text ends early.

    def theirs(batch: list[Problem]) -> None:
        inputs = pad([prompt.tokens for prompt in plain.prompter.prompts(batch)])
        tokens, mask = torch.tensor(inputs["tokens"]), torch.tensor(inputs["attend"])
        peer.generate(tokens, attention_mask=mask, min_new_tokens=TOKENS, max_new_tokens=TOKENS)

    systems: dict[str, Callable] = {
        "transformers": theirs,
        "ours": Reasoner(plain).rationales,
        "ours in float32": Reasoner(plain, exact=True).rationales,
        "ours with the graph": Reasoner(fused).rationales,
    }
    problems, figures = read_problems(path, split="test"), {}
    fresh = (problems[row] for row in np.random.default_rng(0).permutation(len(problems)))
    for name, (size, times) in SIZES.items():
        first, *batches = ([next(fresh) for _ in range(size)] for _ in range(times + 1))
        in_turns(systems, [first])
        figures[name] = {k: round(1000 * t.mean()) for k, t in in_turns(systems, batches).items()}
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

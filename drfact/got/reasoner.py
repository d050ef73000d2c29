"""Answer multiple-choice problems by writing a rationale and then choosing an option."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np

from drfact.common.progress import log, progress
from drfact.compute.cores import parallel_map
from drfact.got.config import DEFAULT_T5, STAGES
from drfact.got.graph import ThoughtGraph
from drfact.got.problems import Problem
from drfact.got.prompts import Prompt
from drfact.got.saved import SavedReasoner

_BATCH = 16


@dataclass(frozen=True, slots=True)
class Reasoning:
    """The reasoner's answer to one problem.

    Attributes:
        rationale: the text that the first stage wrote.
        answer: the text of the chosen option.
        choice: the position of that option, counted from 0.
        scores: the probability of each option. They sum to 1.
        graph: the thought graph that the second stage was given.
        cut: how many tokens did not fit in the second stage's input.
    """

    rationale: str
    answer: str
    choice: int
    scores: list[float]
    graph: ThoughtGraph
    cut: int


class Reasoner:
    """Answers a multiple-choice problem by writing a rationale and then choosing an option.

    Threads may share one reasoner.

    Args:
        model: a folder made by `train`, or the Hub id or folder of a T5 to run as it is.
        exact: compute in float32, not in int8 or, on a GPU, bfloat16.
    """

    def __init__(
        self, model: str | Path | SavedReasoner = DEFAULT_T5, *, exact: bool = False
    ) -> None:
        self.model = model if isinstance(model, SavedReasoner) else SavedReasoner.open(model)
        self._writer, self._chooser = (self.model.decoder(s, exact=exact) for s in STAGES)

    @overload
    def ask(self, problem: Problem) -> Reasoning: ...
    @overload
    def ask(self, problem: Iterable[Problem]) -> list[Reasoning]: ...
    def ask(self, problem: Any) -> Any:
        """Return the `Reasoning` for one problem, or a list of them for several problems."""
        if isinstance(problem, Problem):
            return self.ask([problem])[0]
        problems = list(problem)
        if not self.model.images and any(p.image for p in problems):
            log.warning("This reasoner was trained without images, so it reads only captions.")
        rationales = self.rationales(problems)
        prompts = self.model.prompter.prompts(problems, rationales)
        report_cuts(prompts)
        found = _in_batches(self._option_probabilities, prompts, "answers")
        return [
            Reasoning(rationale, p.problem.options[choice], choice, scores, p.graph, p.cut)
            for rationale, p, scores in zip(rationales, prompts, found, strict=True)
            for choice in [scores.index(max(scores))]
        ]

    def rationales(self, problems: Sequence[Problem]) -> list[str]:
        """Write a rationale for each problem, running only the first stage."""
        prompter, most = self.model.prompter, self.model.config.rationale_tokens
        prompts = prompter.prompts(problems)
        written = _in_batches(lambda batch: self._writer.write(batch, most), prompts, "rationales")
        return list(map(prompter.text, written))

    def _option_probabilities(self, prompts: list[Prompt]) -> list[list[float]]:
        """Return the probability of each option of each prompt."""
        options = [self.model.prompter.options(prompt.problem) for prompt in prompts]
        scores, masks = self._chooser.score(prompts, options)
        totals = np.einsum("bot,bt->bo", masks, np.asarray(scores), dtype=float)
        rows = (row[: len(texts)] for row, texts in zip(totals, options, strict=True))
        return [np.exp(row - np.logaddexp.reduce(row)).tolist() for row in rows]


def report_cuts(prompts: Sequence[Prompt]) -> None:
    """Log one warning if any of the prompts had to be cut to fit."""
    if cuts := [prompt.cut for prompt in prompts if prompt.cut]:
        log.warning(
            "%d of %d inputs were too long, and lost up to %d tokens from their context's end.",
            *(len(cuts), len(prompts), max(cuts)),
        )


def _in_batches(
    work: Callable[[list[Prompt]], list[Any]], prompts: Sequence[Prompt], name: str
) -> list[Any]:
    """Run `work` on batches of prompts of similar length, and return the results in order."""
    order = sorted(range(len(prompts)), key=lambda row: len(prompts[row].tokens))
    batches = [[prompts[r] for r in order[at : at + _BATCH]] for at in range(0, len(order), _BATCH)]
    done = progress(parallel_map(work, batches), name, "batches", total=len(batches))
    found = [result for results in done for result in results]
    return [found[place] for place in np.argsort(order)]

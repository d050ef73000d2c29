"""A problem as one of the two stages reads it: tokens, graph and image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from drfact.errors import DrFactError
from drfact.got.config import ReasonerConfig
from drfact.got.graph import ThoughtGraph, parser
from drfact.got.pretrained import Pretrained
from drfact.got.problems import LETTERS, Problem

END = 1
_NODE = "<extra_id_0>"  # T5 has no <s>. This is one of the tokens that it was pretrained on.
_ASK_RATIONALE, _ASK_ANSWER = "Give the rationale before answering.", "Answer:"
_OPTION_TOKENS = 64  # Of an option, those that are scored.


@dataclass(frozen=True)
class Prompt:
    """`nodes` has the tokens of those nodes of `graph` that fit, and `cut` counts the tokens of
    the text that did not."""

    problem: Problem
    tokens: list[int]
    graph: ThoughtGraph
    nodes: list[list[int]]
    cut: int

    @property
    def neighbours(self) -> np.ndarray:
        table = np.eye(len(self.graph.nodes), dtype=np.float32)
        for first, middle, last in self.graph.triples:
            table[middle, [first, last]] = table[[first, last], middle] = 1
        return table[: len(self.nodes), : len(self.nodes)]


class Prompter:
    def __init__(self, t5: Pretrained, config: ReasonerConfig) -> None:
        self._tokenizer = Tokenizer.from_str((t5.folder / "tokenizer.json").read_text("utf-8"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._config, self._node = config, self._tokenizer.token_to_id(_NODE) or 0

    def tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens))).strip()

    def rationale(self, problem: Problem) -> list[int]:
        """What the first stage should write. One that is cut does not end."""
        return [*self.tokens(problem.rationale), END][: self._config.rationale_tokens]

    def options(self, problem: Problem) -> list[list[int]]:
        return [[*self.tokens(option), END][:_OPTION_TOKENS] for option in problem.options]

    def prompts(
        self, problems: Sequence[Problem], rationales: Sequence[str] | None = None
    ) -> list[Prompt]:
        """For the first stage, or with `rationales` for the second."""
        given: Sequence[str | None] = rationales or [None] * len(problems)
        parts = [self._fitted(*pair) for pair in zip(problems, given, strict=True)]
        texts = [text for _, text, _ in parts]
        graphs = parser().graphs(texts) if self._config.graph else [ThoughtGraph()] * len(parts)
        return [
            Prompt(problem, tokens, graph, self._nodes(graph), cut)
            for problem, (tokens, _, cut), graph in zip(problems, parts, graphs, strict=True)
        ]

    def _fitted(self, problem: Problem, rationale: str | None) -> tuple[list[int], str, int]:
        """The tokens, the text that the graph is made of, and how many tokens were cut."""
        options = " ".join(f"({a}) {b}" for a, b in zip(LETTERS, problem.options, strict=False))
        asked = self.tokens(f"Question: {problem.question} Options: {options}")
        last = [*self.tokens(_ASK_RATIONALE if rationale is None else _ASK_ANSWER), END]
        if (room := self._config.input_tokens - len(asked) - len(last)) < 0:
            raise DrFactError(
                f"Expected the question {problem.question[:40]!r} and its options to have at most "
                f"{self._config.input_tokens - len(last)} tokens; found {len(asked)}. Shorten "
                "them, or train with a larger --input-tokens."
            )
        facts = [fact if fact[-1:] in ".!?" else f"{fact}." for fact in problem.facts]
        context = "\n".join(filter(None, (problem.caption, problem.context, *facts)))
        reason, before = (
            self.tokens(f"{label}: {text}") if text else []
            for label, text in (("Solution", rationale), ("Context", context))
        )
        after = reason[:room]
        kept = before[: room - len(after)]
        context = context[: len(context) * len(kept) // max(len(before), 1)]
        text = "\n".join([problem.question, *problem.options, rationale or ""])
        cut = len(before) - len(kept) + len(reason) - len(after)
        return kept + asked + after + last, f"{context}\n{text}", cut

    def _nodes(self, graph: ThoughtGraph) -> list[list[int]]:
        nodes, room = [], self._config.node_tokens
        for text in graph.nodes:
            tokens = [self._node, *self.tokens(text), END]
            if (room := room - len(tokens)) < 0:
                break
            nodes.append(tokens)
        return nodes

"""Turn problems into the tokens and thought graphs that the reasoner's stages read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from drfact.errors import DrFactError
from drfact.got.config import ReasonerConfig
from drfact.got.graph import ThoughtGraph, parser
from drfact.got.pretrained import Pretrained
from drfact.got.problems import LETTERS, Problem

END = 1  # The id of T5's end token.
# Marks the start of each node. T5 has no <s>, so this is another token that it was pretrained on.
_NODE_MARKER = "<extra_id_0>"
_ASK_RATIONALE, _ASK_ANSWER = "Give the rationale before answering.", "Answer:"
_OPTION_TOKENS = 64  # Only this many of an option's first tokens are scored.


@dataclass(frozen=True)
class Prompt:
    """A problem, prepared as the input of one stage.

    Attributes:
        tokens: the token ids of the input text.
        graph: the thought graph of that text.
        nodes: the token ids of each node, for as many of the graph's first nodes as fit.
        cut: how many tokens of the text were dropped to make it fit.
    """

    problem: Problem
    tokens: list[int]
    graph: ThoughtGraph
    nodes: list[list[int]]
    cut: int

    @property
    def neighbours(self) -> np.ndarray:
        """The symmetric adjacency matrix of `nodes`, (nodes, nodes), with 1 on the diagonal."""
        table = np.eye(len(self.graph.nodes), dtype=np.float32)
        for first, middle, last in self.graph.triples:
            table[middle, [first, last]] = table[[first, last], middle] = 1
        return table[: len(self.nodes), : len(self.nodes)]


class Prompter:
    """Tokenises problems with a T5's tokeniser, within the limits of a `ReasonerConfig`."""

    def __init__(self, t5: Pretrained, config: ReasonerConfig) -> None:
        self._tokenizer = Tokenizer.from_str((t5.folder / "tokenizer.json").read_text("utf-8"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._config, self._marker_id = config, self._tokenizer.token_to_id(_NODE_MARKER) or 0

    def tokens(self, text: str) -> list[int]:
        """Return a text's token ids, without an end token."""
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def text(self, tokens: Sequence[int]) -> str:
        """Turn token ids back into text."""
        return str(self._tokenizer.decode(list(tokens))).strip()

    def rationale(self, problem: Problem) -> list[int]:
        """Return the tokens that the first stage should learn to write for a problem.

        A rationale that is too long is cut, and then has no end token.
        """
        return [*self.tokens(problem.rationale), END][: self._config.rationale_tokens]

    def options(self, problem: Problem) -> list[list[int]]:
        """Return each option's tokens followed by the end token, cut to 64 tokens at most."""
        return [[*self.tokens(option), END][:_OPTION_TOKENS] for option in problem.options]

    def prompts(
        self, problems: Sequence[Problem], rationales: Sequence[str] | None = None
    ) -> list[Prompt]:
        """Make a prompt for each problem.

        If an input is too long, the end of its context is cut first, and then that of its
        rationale.

        Args:
            problems: the problems to prepare.
            rationales: one for each problem, to make the second stage's prompts. Without them, the
                prompts are for the first stage.

        Raises:
            DrFactError: if a question and its options do not fit by themselves.
        """
        given: Sequence[str | None] = rationales or [None] * len(problems)
        parts = [self._fitted(*pair) for pair in zip(problems, given, strict=True)]
        texts = [text for _, text, _ in parts]
        graphs = parser().graphs(texts) if self._config.graph else [ThoughtGraph()] * len(parts)
        return [
            Prompt(problem, tokens, graph, self._nodes(graph), cut)
            for problem, (tokens, _, cut), graph in zip(problems, parts, graphs, strict=True)
        ]

    def _fitted(self, problem: Problem, rationale: str | None) -> tuple[list[int], str, int]:
        """Return an input's tokens, the text to make its graph from, and the number cut."""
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
        rationale_ids, context_ids = (
            self.tokens(f"{label}: {text}") if text else []
            for label, text in (("Solution", rationale), ("Context", context))
        )
        kept_rationale = rationale_ids[:room]
        kept_context = context_ids[: room - len(kept_rationale)]
        context = context[: len(context) * len(kept_context) // max(len(context_ids), 1)]
        text = "\n".join([problem.question, *problem.options, rationale or ""])
        cut = len(context_ids) - len(kept_context) + len(rationale_ids) - len(kept_rationale)
        return kept_context + asked + kept_rationale + last, f"{context}\n{text}", cut

    def _nodes(self, graph: ThoughtGraph) -> list[list[int]]:
        """Tokenise the graph's nodes, each after a marker, until `node_tokens` is used up."""
        nodes, room = [], self._config.node_tokens
        for text in graph.nodes:
            tokens = [self._marker_id, *self.tokens(text), END]
            if (room := room - len(tokens)) < 0:
                break
            nodes.append(tokens)
        return nodes

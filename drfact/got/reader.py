"""The reasoner as the reader of what retrieval finds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Unpack

from drfact.baselines.retrievers import BM25Baseline
from drfact.engine import Engine, Options
from drfact.errors import choose
from drfact.got.config import FACT_SOURCES
from drfact.got.graph import ThoughtGraph, parser
from drfact.got.problems import Problem
from drfact.got.reasoner import Reasoner
from drfact.model.explain import step_of
from drfact.model.questions import MAX_QUESTION
from drfact.results import Answer, Step
from drfact.text.passages import first_sentence, with_title

FACTS_AN_OPTION = 2


@dataclass(frozen=True, slots=True)
class Explanation:
    """A `Result`, and what the reasoner made of it.

    Attributes:
        answer: one of the options, or else the first of `answers`. None if there were none.
        facts: those that were retrieved for that answer.
        rationale: the reasoner's sentence if the facts hold all its triples, and else their own.
        graph: of those facts.
    """

    question: str
    concepts: list[str]
    answers: list[Answer]
    answer: str | None = None
    rationale: str = ""
    facts: tuple[Step, ...] = ()
    graph: ThoughtGraph = ThoughtGraph()  # noqa: RUF009


def _support(
    engine: Engine, problems: Sequence[Problem], source: str, options: Options
) -> list[list[tuple[Step, ...]]]:
    """The facts for each option of each problem, from a search for the two together."""
    queries = [f"{p.question} {o}"[-MAX_QUESTION:] for p in problems for o in p.options]
    found: Iterable[tuple[Step, ...]]
    if choose("facts", source, FACT_SOURCES) == "bm25":
        retrieved = BM25Baseline(engine.index).retrieve(queries)
        found = (
            tuple(step_of(engine.index, row) for row in rows[:FACTS_AN_OPTION].tolist())
            for rows, _ in retrieved
        )
    else:
        ranked = engine.search(queries, **(options | {"top": FACTS_AN_OPTION}))
        found = (tuple({s.id: s for hit in hits for s in hit.chain}.values()) for hits in ranked)
    remaining = iter(found)
    return [list(islice(remaining, len(problem.options))) for problem in problems]


def _given(problem: Problem, support: list[tuple[Step, ...]]) -> Problem:
    texts = (with_title(step.title, step.text) for step in chain.from_iterable(support))
    return replace(problem, facts=tuple(dict.fromkeys(texts)))


def with_facts(
    problems: Sequence[Problem], engine: Engine, source: str = "chains"
) -> list[Problem]:
    """The problems with facts for each option: from the engine's chains, or from "bm25"."""
    return list(map(_given, problems, _support(engine, problems, source, {})))


def explain(
    engine: Engine,
    reasoner: Reasoner,
    question: str,
    choices: Sequence[str] = (),
    *,
    chains: int = 1,
    **options: Unpack[Options],
) -> Explanation:
    """Let the reasoner choose among `choices`, or else explain the engine's best answer.

    The other arguments are those of `Engine.ask`.
    """
    result = engine.ask(question, chains=chains, **options)
    found = Explanation(result.question, result.concepts, result.answers)
    if choices:
        problem = Problem(question, choices)
        (support,) = _support(engine, [problem], "chains", options)
    elif result.answers:
        problem, support = Problem(question, [result.answers[0].concept]), [result.answers[0].chain]
    else:
        return found
    reasoning = reasoner.ask(_given(problem, support))
    facts, written = support[reasoning.choice], first_sentence(reasoning.rationale)
    texts = [step.text for step in facts]
    graph, claims = parser().graphs(["\n".join(texts), written])
    if not (claims.triples and _statements(claims) <= _statements(graph)):
        written = "; ".join(text.rstrip(".") for text in texts) + "." * bool(texts)
    return replace(found, answer=reasoning.answer, rationale=written, facts=facts, graph=graph)


def _statements(graph: ThoughtGraph) -> set[tuple[str, ...]]:
    return {tuple(graph.nodes[node].casefold() for node in triple) for triple in graph.triples}

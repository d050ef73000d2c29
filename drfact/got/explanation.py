"""The reasoner over what retrieval finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from drfact.baselines.retrievers import BM25Baseline
from drfact.engine import AskOptions, Engine, Options
from drfact.errors import choose
from drfact.got.config import FACT_SOURCES
from drfact.got.graph import ThoughtGraph, parser
from drfact.got.problems import Problem
from drfact.got.reasoner import Reasoner
from drfact.index.mentions import Mentions
from drfact.model.explain import step_of
from drfact.results import Answer, Hit, Step
from drfact.text.passages import first_sentence, with_title

# Facts found for each option apart would mention them all, and tell a small model nothing.
FACTS, NAMED, DEPTH = 5, 2, 300

Steps = tuple[Step, ...]

_CHUNK = 256


@dataclass(frozen=True, slots=True)
class Explanation:
    """A `Result`, and what the reasoner made of it.

    Attributes:
        answer: one of the options, or else the first of `answers`. None if there were none.
        facts: of the chains that it read, the first to mention that answer, or else the first.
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
    nearest: list[Hit] = field(default_factory=list)


def _named_by(problem: Problem, mentions: Mentions) -> list[set[str]]:
    """For each option, its concepts that neither the question nor every other option has."""
    asked, *own = (
        {mentions.names[concept] for concept in mentions.linked(text)}
        for text in (problem.question, *problem.options)
    )
    common = asked | set.intersection(*own) if own[1:] else asked
    return [names - common for names in own]


def _evidence(
    engine: Engine, problems: Sequence[Problem], source: str, options: Options
) -> Iterator[list[Steps]]:
    """For each problem, the chains of the first `NAMED` of the question's `DEPTH` best answers
    that an option names, and then of its best hits, until they hold `FACTS` facts."""
    questions, index = [problem.question for problem in problems], engine.index
    if choose("facts", source, FACT_SOURCES) == "bm25":
        results = (bm25 := BM25Baseline(index)).ask(questions, top=DEPTH)
        found = (rows[:FACTS].tolist() for rows, _ in bm25.retrieve(questions))
        hits: list[list[Steps]] = [[(step_of(index, row),) for row in rows] for rows in found]
    else:
        results = engine.ask(questions, reader=False, **(options | {"top": DEPTH}))
        ranked = engine.search(questions, **(options | {"top": FACTS}))
        hits = [[hit.chain for hit in own] for own in ranked]
    for problem, result, others in zip(problems, results, hits, strict=True):
        wanted, chains, seen = set.union(*_named_by(problem, index.mentions)), [], set[str]()
        named = [answer.chain for answer in result.answers if answer.concept in wanted]
        for steps in (*named[:NAMED], *others):
            if len(seen) < FACTS:
                chains.append(steps)
                seen.update(step.id for step in steps)
        yield chains


def _given(problem: Problem, chains: list[Steps]) -> Problem:
    texts = (with_title(step.title, step.text) for steps in chains for step in steps)
    return replace(problem, facts=tuple(dict.fromkeys(texts)))


def with_facts(
    problems: Sequence[Problem], engine: Engine, source: str = "chains"
) -> list[Problem]:
    """The problems with facts: from the engine's chains, or in the same way from "bm25"."""
    chunks = (problems[first : first + _CHUNK] for first in range(0, len(problems), _CHUNK))
    found = (chains for chunk in chunks for chains in _evidence(engine, chunk, source, {}))
    return list(map(_given, problems, found, strict=True))


def explain(
    engine: Engine,
    reasoner: Reasoner,
    question: str,
    choices: Sequence[str] = (),
    **options: Unpack[AskOptions],
) -> Explanation:
    """Let the reasoner choose among `choices`, or else explain the engine's best answer.

    The other arguments are those of `Engine.ask`.
    """
    result = engine.ask(question, **options)
    found = Explanation(result.question, result.concepts, result.answers, nearest=result.nearest)
    if choices:
        problem = Problem(question, choices)
        shared: Any = {k: v for k, v in options.items() if k in Options.__annotations__}
        (read,) = _evidence(engine, [problem], "chains", shared)
    elif result.answers:
        problem, read = Problem(question, [result.answers[0].concept]), [result.answers[0].chain]
    else:
        return found
    reasoning, mentions = reasoner.ask(_given(problem, read)), engine.index.mentions
    names = _named_by(problem, mentions)[reasoning.choice]
    about = (c for c in read if mentions.locate(with_title(c[-1].title, c[-1].text), names))
    facts = next(about, read[0] if read else ())
    texts, written = [step.text for step in facts], first_sentence(reasoning.rationale)
    graph, claims = parser().graphs(["\n".join(texts), written])
    if not (claims.triples and _statements(claims) <= _statements(graph)):
        written = "; ".join(text.rstrip(".") for text in texts) + "." * bool(texts)
    return replace(found, answer=reasoning.answer, rationale=written, facts=facts, graph=graph)


def _statements(graph: ThoughtGraph) -> set[tuple[str, ...]]:
    return {tuple(graph.nodes[node].casefold() for node in triple) for triple in graph.triples}

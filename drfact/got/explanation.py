"""Give the reasoner facts from an index, to explain an answer or to choose among options."""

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
from drfact.results import Answer, Hit, Step
from drfact.runtime.explain import step_of
from drfact.text.passages import first_sentence, with_title

# How much `_evidence` gathers. It searches with the question alone: a search for each option would
# find facts that mention every one of them, which tells a small model nothing.
FACTS, NAMED, DEPTH = 5, 2, 300

Steps = tuple[Step, ...]

_CHUNK = 256


@dataclass(frozen=True, slots=True)
class Explanation:
    """The fields of a `Result`, together with the reasoner's answer and its grounds.

    Attributes:
        answer: the option that the reasoner chose or, if no options were given, the first of
            `answers`. It is None if there were neither options nor answers.
        rationale: the reasoner's sentence, if the facts contain all its triples. Otherwise it is
            the facts' own text.
        facts: one of the chains that the reasoner read. It is the first whose last fact mentions
            the answer, or else the first of all.
        graph: the thought graph of those facts.
    """

    question: str
    concepts: list[str]
    answers: list[Answer]
    answer: str | None = None
    rationale: str = ""
    facts: tuple[Step, ...] = ()
    graph: ThoughtGraph = ThoughtGraph()  # noqa: RUF009
    nearest: list[Hit] = field(default_factory=list)


def _option_concepts(problem: Problem, mentions: Mentions) -> list[set[str]]:
    """Return each option's concepts, without those in the question or shared by all options."""
    asked, *per_option = (
        {mentions.names[concept] for concept in mentions.linked(text)}
        for text in (problem.question, *problem.options)
    )
    common = asked | set.intersection(*per_option) if per_option[1:] else asked
    return [names - common for names in per_option]


def _evidence(
    engine: Engine, problems: Sequence[Problem], source: str, options: Options
) -> Iterator[list[Steps]]:
    """Yield, for each problem, the chains of facts that the reasoner should read.

    Of the question's `DEPTH` best answers, the first `NAMED` that an option names give their
    chains. The chains of its best search hits follow, until there are `FACTS` facts.
    """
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
        wanted, chains, seen = set.union(*_option_concepts(problem, index.mentions)), [], set[str]()
        named = [answer.chain for answer in result.answers if answer.concept in wanted]
        for steps in (*named[:NAMED], *others):
            if len(seen) < FACTS:
                chains.append(steps)
                seen.update(step.id for step in steps)
        yield chains


def _with_chains(problem: Problem, chains: list[Steps]) -> Problem:
    """Return the problem with the distinct facts of these chains as its `facts`."""
    texts = (with_title(step.title, step.text) for steps in chains for step in steps)
    return replace(problem, facts=tuple(dict.fromkeys(texts)))


def with_facts(
    problems: Sequence[Problem], engine: Engine, source: str = "chains"
) -> list[Problem]:
    """Return copies of the problems, each with about five facts retrieved for its question.

    Args:
        problems: the problems. Any facts that they already have are replaced.
        engine: the engine whose index holds the facts.
        source: "chains" to use the engine's chains, or "bm25" to select facts in the same way from
            a BM25 search.
    """
    chunks = (problems[first : first + _CHUNK] for first in range(0, len(problems), _CHUNK))
    found = (chains for chunk in chunks for chains in _evidence(engine, chunk, source, {}))
    return list(map(_with_chains, problems, found, strict=True))


def explain(
    engine: Engine,
    reasoner: Reasoner,
    question: str,
    choices: Sequence[str] = (),
    **options: Unpack[AskOptions],
) -> Explanation:
    """Ask the engine a question, and have the reasoner choose an option or explain the answer.

    Args:
        engine: finds the answers and the chains of facts.
        reasoner: reads the chains.
        question: the question's text.
        choices: options for the reasoner to choose among. Without them, it explains the engine's
            best answer.
        **options: passed to `Engine.ask`.
    """
    result = engine.ask(question, **options)
    found = Explanation(result.question, result.concepts, result.answers, nearest=result.nearest)
    if choices:
        problem = Problem(question, choices)
        search_options: Any = {k: v for k, v in options.items() if k in Options.__annotations__}
        (chains,) = _evidence(engine, [problem], "chains", search_options)
    elif result.answers:
        problem, chains = Problem(question, [result.answers[0].concept]), [result.answers[0].chain]
    else:
        return found
    reasoning, mentions = reasoner.ask(_with_chains(problem, chains)), engine.index.mentions
    names = _option_concepts(problem, mentions)[reasoning.choice]
    mentioning = (c for c in chains if mentions.locate(with_title(c[-1].title, c[-1].text), names))
    facts = next(mentioning, chains[0] if chains else ())
    texts, written = [step.text for step in facts], first_sentence(reasoning.rationale)
    graph, claims = parser().graphs(["\n".join(texts), written])
    if not (claims.triples and _statements(claims) <= _statements(graph)):
        written = "; ".join(text.rstrip(".") for text in texts) + "." * bool(texts)
    return replace(found, answer=reasoning.answer, rationale=written, facts=facts, graph=graph)


def _statements(graph: ThoughtGraph) -> set[tuple[str, ...]]:
    """Return a graph's triples as case-folded text, so that two graphs can be compared."""
    return {tuple(graph.nodes[node].casefold() for node in triple) for triple in graph.triples}

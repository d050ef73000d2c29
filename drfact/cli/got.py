"""Carry out the commands under `drfact got`, which use the Graph-of-Thought reasoner alone."""

from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path

import drfact
from drfact import got
from drfact.cli import display
from drfact.errors import DrFactError
from drfact.evaluation.questions import read_questions
from drfact.evaluation.report import check_results_path, write_records
from drfact.got.config import ReasonerConfig, ReasonerTraining


def _problems(options: Namespace, split: str) -> list[got.Problem]:
    """Read the problems in `--data`, taking `split` unless `--split` names another."""
    given = {name: getattr(options, name) for name in ("captions", "images", "lectures")}
    split = options.split or split
    return [p for path in options.data for p in got.read_problems(path, split=split, **given)]


def _with_facts(problems: list[got.Problem], options: Namespace) -> list[got.Problem]:
    """Give each problem facts from `--index`, if an index was given."""
    if options.index:
        engine = drfact.Engine(options.index, options.model)
        return got.with_facts(problems, engine, options.facts or "chains")
    if options.model or options.facts:
        raise DrFactError("--model and --facts are for retrieving facts. Pass --index too.")
    return problems


def _held_out(path: Path) -> list[tuple[str, str]]:
    """Return the (id, question) pairs of a file to exclude. Only OpenCSR's files give ids."""
    if path.name.startswith("linked_"):
        return [(q.id, q.text) for q in read_questions(path, labelled=False)]
    return [("", problem.question) for problem in got.read_problems(path, split="test")]


def train(options: Namespace) -> None:
    """Train a reasoner on the problems that `--exclude` leaves, and print each stage's steps."""
    problems = _problems(options, "train")
    if held_out := [pair for path in options.exclude for pair in _held_out(path)]:
        ids, questions = map(set, zip(*held_out, strict=True))
        problems = got.unseen([p for p in problems if p.id not in ids], list(questions))
    names = [field.name for kind in (ReasonerConfig, ReasonerTraining) for field in fields(kind)]
    given = {k: v for k, v in vars(options).items() if k in (*names, "t5", "vision", "config")}
    display.print_json(got.train(_with_facts(problems, options), options.out, **given))


def evaluate(options: Namespace) -> None:
    """Print a reasoner's scores on problems, and write each result to `--out` if given."""
    if options.out:
        check_results_path(options.out)
    problems = _with_facts(_problems(options, "test"), options)
    report = got.evaluate(got.Reasoner(options.reasoner, exact=options.exact), problems)
    records = report.pop("problems")
    if options.out:
        write_records(options.out, records)
    if options.json:
        display.print_json(report)
    else:
        print(display.accuracy(report["scores"]))


def ask(options: Namespace) -> None:
    """Print the answer, rationale and thought graph for one multiple-choice problem."""
    given = {name: getattr(options, name) for name in ("context", "caption", "image")}
    problem = got.Problem(options.question, tuple(options.option), **given)
    found = got.Reasoner(options.reasoner, exact=options.exact).ask(problem)
    if options.json:
        display.print_json(asdict(found))
    else:
        print(display.reasoning(found.answer, found.rationale, found.graph))

"""One function for each command."""

import json
from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import drfact
from drfact.cli import display
from drfact.cli.parser import SETTINGS
from drfact.errors import DrFactError

if TYPE_CHECKING:
    from drfact.engine import Method


def _method(options: Namespace) -> "Method":
    if options.rerank_top is not None and not options.rerank:
        raise DrFactError("--rerank-top needs a re-ranker. Pass --rerank too.")
    names = ("method", "model", "layers", "rerank", "rerank_top")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    return drfact.open_method(options.index, **given)


def _print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def _print_report(report: dict[str, Any], options: Namespace) -> None:
    if options.json:
        _print_json(report)
    else:
        print(display.report(report))


def index(options: Namespace) -> None:
    names = ("vocab", "preset", "encoder", "miner", "reuse", "vectors", "mention_vectors")
    given = {name: value for name in names if (value := getattr(options, name))}
    drfact.build_index(options.corpus, options.out, **given)
    engine = drfact.Engine(options.out)
    engine.warm()
    counts = len(engine.index.facts), len(engine.index.mentions.names)
    print(display.inert(f"{options.out}: {counts[0]:,} facts, {counts[1]:,} concepts"))


def ask(options: Namespace) -> None:
    method = _method(options)
    result = method.ask(options.question, top=options.top, hops=options.hops)
    if options.json:
        _print_json(asdict(result))
    else:
        print(display.answers(result, method.index.mentions))


def search(options: Namespace) -> None:
    engine = drfact.Engine(options.index, options.model, layers=options.layers)
    hits = engine.search(options.question, top=options.top, hops=options.hops)
    if options.json:
        _print_json({"question": options.question, "hits": [asdict(hit) for hit in hits]})
    else:
        print(display.hits(hits, engine.index.mentions))


def _fit(function: Any, options: Namespace) -> None:
    names = (*SETTINGS, "method", "init", "layers", "base", "encoder")
    settings = {name: value for name, value in vars(options).items() if name in names}
    paths = options.index, options.data, options.out
    _print_json(function(*paths, exclude=options.exclude, config=options.config, **settings))


def train(options: Namespace) -> None:
    _fit(drfact.train_model, options)


def pretrain(options: Namespace) -> None:
    _fit(drfact.pretrain_encoder, options)


def evaluate(options: Namespace) -> None:
    from drfact.evaluation.report import check_results_path, write_records

    if options.out:
        check_results_path(options.out)
    report = drfact.evaluate(_method(options), options.data, hops=options.hops)
    questions = report.pop("questions")
    if options.out:
        write_records(options.out, questions)
    _print_report(report, options)


def predict(options: Namespace) -> None:
    from drfact.evaluation.report import check_results_path, write_records

    check_results_path(options.out)
    write_records(options.out, drfact.predict(_method(options), options.data, hops=options.hops))


def compare(options: Namespace) -> None:
    _print_report(drfact.compare(*options.runs), options)


def convert(options: Namespace) -> None:
    from drfact.evaluation.convert import convert

    for record in convert(options.exams, options.vocab):
        _print_json(record)


def fetch(options: Namespace) -> None:
    from drfact.fetch import fetch

    print(fetch(options.names, options.out))

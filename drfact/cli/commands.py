"""One function for each command."""

from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import drfact
from drfact.cli import display
from drfact.cli.parser import SETTINGS
from drfact.common.progress import log
from drfact.errors import DrFactError, ReaderMissingError
from drfact.storage.files import as_utf8

if TYPE_CHECKING:
    from drfact import Engine
    from drfact.got import Reasoner
    from drfact.method import Method


def _method(options: Namespace) -> Method:
    if options.rerank_top is not None and not options.rerank:
        raise DrFactError("--rerank-top needs a re-ranker. Pass --rerank too.")
    names = ("method", "model", "layers", "reader", "rerank", "rerank_top")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    return drfact.open_method(options.index, **given)


def _print_report(report: dict[str, Any], options: Namespace) -> None:
    if options.json:
        display.print_json(report)
    else:
        print(display.report(report))


def _engine(options: Namespace) -> Engine:
    return drfact.Engine(options.index, options.model, layers=options.layers)


def _reasoner(options: Namespace) -> Reasoner | None:
    """Options to choose among, or a named reasoner, imply --explain."""
    if not (options.explain or options.reasoner or getattr(options, "option", None)):
        return None
    from drfact.got import Reasoner

    return Reasoner(options.reasoner) if options.reasoner else Reasoner()


def _filters(options: Namespace) -> dict[str, Any]:
    """A field that is given twice may have either value."""
    filters: dict[str, Any] = {}
    for kind in ("where", "exclude"):
        for given in getattr(options, kind):
            name, equals, value = as_utf8(given).partition("=")
            if not equals:
                raise DrFactError(f"Expected --{kind} FIELD=VALUE; found {given!r}.")
            filters.setdefault(kind, {}).setdefault(name.strip().casefold(), []).append(value)
    return filters


def index(options: Namespace) -> None:
    names: tuple[str, ...] = (
        "vocab",
        "preset",
        "encoder",
        "miner",
        "reuse",
        "vectors",
        "mention_vectors",
        "ray",
    )
    names += ("strict", "pooling", "query_prefix", "passage_prefix")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    change = drfact.build_index(options.corpus, options.out, split=not options.no_split, **given)
    engine = drfact.Engine(options.out)
    try:
        engine.warm()
    except ReaderMissingError as error:
        log.warning("The index is whole, and `search` works. %s", error)
    counts = f"{change.added:,} facts, {len(engine.index.mentions.names):,} concepts"
    print(display.summary(options.out, counts, change))


def add(options: Namespace) -> None:
    flags = {name: getattr(options, name) for name in ("replace", "strict", "prune", "dry_run")}
    change = drfact.add_to_index(options.corpus or None, options.index, **flags)
    print(display.change(options.index, change, dry_run=options.dry_run))


def remove(options: Namespace) -> None:
    change = drfact.remove_from_index(options.index, ids=options.id, sources=options.source)
    print(display.change(options.index, change))


def compact(options: Namespace) -> None:
    drfact.compact_index(options.index)


def verify(options: Namespace) -> None:
    if not options.folders:
        raise DrFactError("Expected a folder to check. Pass --index or --model.")
    for folder in options.folders:
        print(display.inert(f"{folder}: all {drfact.verify(folder)} files are whole"))


def ask(options: Namespace) -> None:
    method, more = _method(options), _filters(options)
    more |= {} if options.chains is None else {"chains": options.chains}
    reasoner = _reasoner(options)
    if (more or reasoner) and not isinstance(method, drfact.Engine):
        name = next(iter(more), "explain")
        raise DrFactError(f"--{name} is for drfact and drkit, with no re-ranker.")
    more |= {"top": options.top, "hops": options.hops, "min_score": options.min_score}
    if reasoner and isinstance(method, drfact.Engine):
        from drfact.got import explain

        result: Any = explain(method, reasoner, options.question, options.option, **more)
    else:
        result = method.ask(options.question, **more)
    if options.json:
        display.print_json(asdict(result))
    else:
        if result.answers or not options.option:
            print(display.answers(result, method.index.mentions))
        if reasoner and result.answer:
            print(display.reasoning(result.answer, result.rationale, result.graph, result.facts))


def search(options: Namespace) -> None:
    engine, more = _engine(options), _filters(options) | {"passages": options.passages}
    hits = engine.search(options.question, top=options.top, hops=options.hops, **more)
    if options.json:
        display.print_json({"question": options.question, "hits": [asdict(hit) for hit in hits]})
    else:
        print(display.hits(hits, engine.index.mentions))


def retrieve(options: Namespace) -> None:
    from drfact.evaluation import trec

    if not options.out and not options.qrels:
        raise DrFactError("Expected --out for a run, --qrels for its scores, or both.")
    if options.out:
        trec.check_run_path(options.out)
    qrels = trec.read_qrels(options.qrels) if options.qrels else None
    more: dict[str, Any] = _filters(options) | {"passages": not options.facts}
    more |= {"top": options.top, "hops": options.hops}
    run = trec.retrieve(_engine(options), options.data, qrels=qrels, **more)
    if options.out:
        trec.write_run(options.out, run)
    if qrels:
        display.print_json(trec.score_run(run, qrels))


def serve(options: Namespace) -> None:
    from drfact.server.serve import serve

    with suppress(KeyboardInterrupt):
        folders = options.index, options.model, options.layers
        serve(
            *folders,
            options.host,
            options.port,
            _reasoner(options),
            options.reader,
            options.min_score,
        )


def _fit(function: Any, options: Namespace) -> None:
    names = (*SETTINGS, "method", "init", "layers", "base", "encoder")
    settings = {name: value for name, value in vars(options).items() if name in names}
    paths = options.index, options.data, options.out
    display.print_json(function(*paths, exclude=options.exclude, config=options.config, **settings))


def train(options: Namespace) -> None:
    _fit(drfact.train_model, options)


def pretrain(options: Namespace) -> None:
    _fit(drfact.pretrain_encoder, options)


def evaluate(options: Namespace) -> None:
    from drfact.evaluation.report import check_results_path, write_records

    if options.out:
        check_results_path(options.out)
    more = {"hops": options.hops, "min_score": options.min_score}
    report = drfact.evaluate(_method(options), options.data, **more)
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
        display.print_json(record)


def got(options: Namespace) -> None:
    from drfact.cli import got as actions

    getattr(actions, options.action)(options)


def fetch(options: Namespace) -> None:
    from drfact.evaluation.fetch import fetch

    print(fetch(options.names, options.out))

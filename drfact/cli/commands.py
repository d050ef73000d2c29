"""Carry out the commands. Each public function runs the command of the same name."""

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


def _open_method(options: Namespace) -> Method:
    """Open the engine or baseline that the options select."""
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


def _open_engine(options: Namespace) -> Engine:
    return drfact.Engine(options.index, options.model, layers=options.layers)


def _open_reasoner(options: Namespace) -> Reasoner | None:
    """Open the reasoner if `--explain` is given, or is implied by `--reasoner` or `--option`."""
    if not (options.explain or options.reasoner or getattr(options, "option", None)):
        return None
    from drfact.got import Reasoner

    return Reasoner(options.reasoner) if options.reasoner else Reasoner()


def _filters(options: Namespace) -> dict[str, Any]:
    """Turn `--where` and `--exclude` into the engine's keyword arguments.

    A field that is given more than once matches any of its values.
    """
    filters: dict[str, Any] = {}
    for kind in ("where", "exclude"):
        for given in getattr(options, kind):
            name, equals, value = as_utf8(given).partition("=")
            if not equals:
                raise DrFactError(f"Expected --{kind} FIELD=VALUE; found {given!r}.")
            filters.setdefault(kind, {}).setdefault(name.strip().casefold(), []).append(value)
    return filters


def index(options: Namespace) -> None:
    """Build an index, warm its engine so that the first question is quick, and print its size."""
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
    """Add files to an index, bring it up to date with its sources, and print what changed."""
    flags = {name: getattr(options, name) for name in ("replace", "strict", "prune", "dry_run")}
    change = drfact.add_to_index(options.corpus or None, options.index, **flags)
    print(display.change(options.index, change, dry_run=options.dry_run))


def remove(options: Namespace) -> None:
    """Remove facts, passages or sources from an index, and print what changed."""
    change = drfact.remove_from_index(options.index, ids=options.id, sources=options.source)
    print(display.change(options.index, change))


def compact(options: Namespace) -> None:
    """Refresh an index's concepts and statistics after many changes."""
    drfact.compact_index(options.index)


def verify(options: Namespace) -> None:
    """Check every file of the given stored folders against its checksum."""
    if not options.folders:
        raise DrFactError("Expected a folder to check. Pass --index or --model.")
    for folder in options.folders:
        print(display.escape_controls(f"{folder}: all {drfact.verify(folder)} files are whole"))


def ask(options: Namespace) -> None:
    """Print the answers to a question with their chains, and an explanation if one is wanted."""
    method, arguments = _open_method(options), _filters(options)
    arguments |= {} if options.chains is None else {"chains": options.chains}
    reasoner = _open_reasoner(options)
    if (arguments or reasoner) and not isinstance(method, drfact.Engine):
        name = next(iter(arguments), "explain")
        raise DrFactError(f"--{name} is for drfact and drkit, with no re-ranker.")
    arguments |= {"top": options.top, "hops": options.hops, "min_score": options.min_score}
    if reasoner and isinstance(method, drfact.Engine):
        from drfact.got import explain

        result: Any = explain(method, reasoner, options.question, options.option, **arguments)
    else:
        result = method.ask(options.question, **arguments)
    if options.json:
        display.print_json(asdict(result))
    else:
        if result.answers or not options.option:
            print(display.answers(result, method.index.mentions))
        if reasoner and result.answer:
            print(display.reasoning(result.answer, result.rationale, result.graph, result.facts))


def search(options: Namespace) -> None:
    """Print the best facts or passages for a question, with their chains."""
    engine, arguments = _open_engine(options), _filters(options) | {"passages": options.passages}
    hits = engine.search(options.question, top=options.top, hops=options.hops, **arguments)
    if options.json:
        display.print_json({"question": options.question, "hits": [asdict(hit) for hit in hits]})
    else:
        print(display.hits(hits, engine.index.mentions))


def retrieve(options: Namespace) -> None:
    """Rank passages for a file of questions, then write a TREC run, print its scores, or both."""
    from drfact.evaluation import trec

    if not options.out and not options.qrels:
        raise DrFactError("Expected --out for a run, --qrels for its scores, or both.")
    if options.out:
        trec.check_run_path(options.out)
    qrels = trec.read_qrels(options.qrels) if options.qrels else None
    arguments: dict[str, Any] = _filters(options) | {"passages": not options.facts}
    arguments |= {"top": options.top, "hops": options.hops}
    run = trec.retrieve(_open_engine(options), options.data, qrels=qrels, **arguments)
    if options.out:
        trec.write_run(options.out, run)
    if qrels:
        display.print_json(trec.score_run(run, qrels))


def serve(options: Namespace) -> None:
    """Serve the HTTP API and the web page until interrupted."""
    from drfact.server.serve import serve

    with suppress(KeyboardInterrupt):
        folders = options.index, options.model, options.layers
        serve(
            *folders,
            options.host,
            options.port,
            _open_reasoner(options),
            options.reader,
            options.min_score,
        )


def _fit(function: Any, options: Namespace) -> None:
    """Call a training function with the settings that were given, and print its report as JSON."""
    names = (*SETTINGS, "method", "init", "layers", "base", "encoder")
    settings = {name: value for name, value in vars(options).items() if name in names}
    paths = options.index, options.data, options.out
    display.print_json(function(*paths, exclude=options.exclude, config=options.config, **settings))


def train(options: Namespace) -> None:
    """Train a model over an index."""
    _fit(drfact.train_model, options)


def pretrain(options: Namespace) -> None:
    """Fit an index's encoder to questions."""
    _fit(drfact.pretrain_encoder, options)


def evaluate(options: Namespace) -> None:
    """Print a method's scores on labelled questions, and write each result to `--out` if given."""
    from drfact.evaluation.report import check_results_path, write_records

    if options.out:
        check_results_path(options.out)
    arguments = {"hops": options.hops, "min_score": options.min_score}
    report = drfact.evaluate(_open_method(options), options.data, **arguments)
    questions = report.pop("questions")
    if options.out:
        write_records(options.out, questions)
    _print_report(report, options)


def predict(options: Namespace) -> None:
    """Write answers in the format of the OpenCSR leaderboard."""
    from drfact.evaluation.report import check_results_path, write_records

    check_results_path(options.out)
    write_records(
        options.out, drfact.predict(_open_method(options), options.data, hops=options.hops)
    )


def compare(options: Namespace) -> None:
    """Print the difference between two evaluations."""
    _print_report(drfact.compare(*options.runs), options)


def convert(options: Namespace) -> None:
    """Print multiple-choice exams as open-ended questions, in JSONL."""
    from drfact.evaluation.convert import convert

    for record in convert(options.exams, options.vocab):
        display.print_json(record)


def got(options: Namespace) -> None:
    """Run one of the commands under `drfact got`."""
    from drfact.cli import got as actions

    getattr(actions, options.action)(options)


def fetch(options: Namespace) -> None:
    """Download public data sets, and print their folder."""
    from drfact.evaluation.fetch import fetch

    print(fetch(options.names, options.out))

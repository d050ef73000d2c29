"""Define the commands, their arguments and their help texts."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from drfact import __version__
from drfact.got.config import (
    DEFAULT_T5,
    DEFAULT_VISION,
    FACT_SOURCES,
    ReasonerConfig,
    ReasonerTraining,
)
from drfact.layers.config import PRESETS, TO_TRAIN, ModelConfig
from drfact.model.config import METHODS, TRAINED_METHODS
from drfact.storage.files import as_utf8
from drfact.training.config import PRETRAIN, PRETRAIN_SETTINGS, TRAIN_PRESETS, TrainConfig

_CORPUS_HELP = "a folder, a document such as Markdown, PDF or DOCX, or records such as CSV or JSONL"
_STRICT_HELP = "stop if any file cannot be read"
_LAYERS_HELP = "a Python file with your own Follow or ReadOut layer"
_MODEL_HELP = "made by `drfact train`, or untrained (default: the weights in the package)"
_FOLDER: dict[str, Any] = {"type": Path, "metavar": "DIR"}
_FILE: dict[str, Any] = {"type": Path, "metavar": "FILE"}
_FILES: dict[str, Any] = _FILE | {"nargs": "+", "action": "extend"}
_OPTIONS: dict[str, Any] = {"action": "append", "type": as_utf8, "help": "repeat it for each"}


def _add_settings(parser: ArgumentParser, *presets: Any, only: Collection[str] = ()) -> None:
    """Add a flag for each field of a settings dataclass that was declared with `setting`.

    A flag that is not given is absent from the parsed options, so it overrides nothing.

    Args:
        parser: the command to add the flags to.
        *presets: instances of the dataclass. The help shows the first one's values as the defaults,
            and any others that differ as the paper's.
        only: the names of the fields to add. The default is all.
    """
    for field in fields(presets[0]):
        if field.metadata and (not only or field.name in only):
            usual, *others = dict.fromkeys(getattr(preset, field.name) for preset in presets)
            defaults = f"{usual}" + "".join(f"; paper: {other}" for other in others)
            kind: dict[str, Any] = {"type": field.type, "metavar": "N"}
            parser.add_argument(
                f"--{field.name.replace('_', '-')}",
                default=SUPPRESS,
                help=f"{field.metadata['about']} [{defaults}]",
                **({"action": BooleanOptionalAction} if field.type is bool else kind),
            )


def _add_command(commands: Any, name: str, about: str) -> ArgumentParser:
    """Add a command, with the `--quiet` flag that all commands have."""
    parser = commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    return parser


def _add_reasoner(parser: ArgumentParser, default: str | None) -> None:
    about = f"made by `drfact got train`, or a T5's Hub id (default: {DEFAULT_T5})"
    parser.add_argument("--reasoner", default=default, metavar="DIR", help=about)


def _add_got(root: ArgumentParser) -> None:
    """Add the commands under `drfact got`."""
    commands = root.add_subparsers(dest="action", required=True, metavar="COMMAND")
    learning = _add_command(commands, "train", "train both stages on multiple-choice problems")
    scoring = _add_command(commands, "evaluate", "score answers and rationales")
    asking = _add_command(commands, "ask", "write a rationale for one problem, and answer it")
    for parser in (learning, scoring):
        about = "AQuA-RAT, MathQA, ScienceQA, or AI2's JSONL"
        parser.add_argument("--data", required=True, help=about, **_FILES)
        parser.add_argument("--split", help="of a file with several (default: train, or test)")
        parser.add_argument("--captions", help="ScienceQA's captions.json", **_FILE)
        parser.add_argument("--images", help="holds ScienceQA's SPLIT/ID/image.png", **_FOLDER)
        parser.add_argument("--lectures", action="store_true", help="rationales include them")
        parser.add_argument("--index", help="give each problem facts from this index", **_FOLDER)
        parser.add_argument("--model", help=f"retrieves them; {_MODEL_HELP}", **_FOLDER)
        parser.add_argument("--facts", choices=FACT_SOURCES, help="default: chains")
    for parser in (scoring, asking):
        _add_reasoner(parser, DEFAULT_T5)
        parser.add_argument("--exact", action="store_true", help="compute in float32, not int8")
        parser.add_argument("--json", action="store_true", help="print JSON")
    learning.add_argument("--out", required=True, help="where to write the reasoner", **_FOLDER)
    learning.add_argument("--exclude", default=[], help="problems never to learn", **_FILES)
    learning.add_argument("--t5", default=DEFAULT_T5, metavar="ID", help="a Hub id or a folder")
    learning.add_argument("--vision", default=DEFAULT_VISION, metavar="ID", help="a DINOv2")
    learning.add_argument("--config", help="TOML of the settings below; flags win", **_FILE)
    _add_settings(learning, ReasonerConfig())
    _add_settings(learning, ReasonerTraining())
    scoring.add_argument("--out", help="write each problem's result as JSONL", **_FILE)
    asking.add_argument("question", type=as_utf8, metavar="QUESTION")
    asking.add_argument("--option", required=True, **_OPTIONS)
    asking.add_argument("--context", default="", type=as_utf8, help="a passage to answer from")
    asking.add_argument("--caption", default="", type=as_utf8, help="what the image shows")
    asking.add_argument("--image", **_FILE)


def make_parser() -> ArgumentParser:
    """Build the argument parser for `drfact` and all its commands."""
    root = ArgumentParser("drfact", description="Answer questions by following chains of facts.")
    root.add_argument("--version", action="version", version=f"drfact {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, *, index: bool = True) -> ArgumentParser:
        parser = _add_command(commands, name, about)
        if index:
            parser.add_argument("--index", required=True, help="made by `drfact index`", **_FOLDER)
        return parser

    def answering(name: str, about: str) -> ArgumentParser:
        """Add a command that answers or searches, with the shared flags that apply to it."""
        parser = command(name, about)
        parser.add_argument("--model", help=_MODEL_HELP, **_FOLDER)
        parser.add_argument("--layers", help=_LAYERS_HELP, **_FILE)
        if name in ("ask", "serve", "evaluate", "predict"):
            about = "read the answer out of the chains, or only rank concepts"
            parser.add_argument("--reader", action=BooleanOptionalAction, help=about)
        if name in ("ask", "serve", "evaluate"):
            about = "say not found unless the best answer scores P; 0 gives the best guess"
            parser.add_argument("--min-score", type=float, metavar="P", help=about)
        if name in ("ask", "serve"):
            about = "let the reasoner put the chains into words"
            parser.add_argument("--explain", action="store_true", help=about)
            _add_reasoner(parser, None)
        if name == "serve":
            return parser
        parser.add_argument("--hops", type=int, metavar="T", help="facts in the longest chain")
        if name in ("ask", "search", "retrieve"):
            filters: dict[str, Any] = {"action": "append", "default": [], "metavar": "FIELD=VALUE"}
            parser.add_argument("--where", help="use only such facts; * is any text", **filters)
            parser.add_argument("--exclude", help="use no such fact, on any hop", **filters)
        if name in ("ask", "evaluate", "predict"):
            parser.add_argument("--method", choices=METHODS, help="default: the model's, or drfact")
            parser.add_argument("--rerank", help="made by `train --method reranker`", **_FOLDER)
            parser.add_argument("--rerank-top", type=int, metavar="K", help="default: 500")
        if name not in ("predict", "retrieve"):
            parser.add_argument("--json", action="store_true", help="print JSON")
        return parser

    def training(name: str, about: str) -> ArgumentParser:
        """Add a command that trains, with the flags for its data and output."""
        parser = command(name, about)
        about = "questions with answers" + " (default: learn from the corpus)" * (name == "train")
        parser.add_argument("--data", default=[], required=name != "train", help=about, **_FILES)
        parser.add_argument("--out", required=True, help="where to write the result", **_FOLDER)
        parser.add_argument("--exclude", default=[], help="questions never to learn", **_FILES)
        parser.add_argument("--config", help="TOML of the settings below; flags win", **_FILE)
        return parser

    parser = command("index", "build an index from files and folders", index=False)
    parser.add_argument("corpus", nargs="+", type=Path, metavar="CORPUS", help=_CORPUS_HELP)
    parser.add_argument("--out", required=True, help="where to write the index", **_FOLDER)
    parser.add_argument("--vocab", help="concepts, one a line (default: mine them)", **_FILE)
    parser.add_argument("--preset", choices=PRESETS, default="default")
    parser.add_argument("--encoder", metavar="ID", help="a Hub id or a folder (default: MiniLM-L6)")
    parser.add_argument("--pooling", choices=("mean", "cls"), help="default: the encoder's own")
    for role, before in (("query", "a question"), ("passage", "a fact")):
        about = f"what the encoder wants before {before}"
        parser.add_argument(f"--{role}-prefix", type=as_utf8, metavar="TEXT", help=about)
    parser.add_argument("--strict", action="store_true", help=_STRICT_HELP)
    parser.add_argument("--miner", choices=("rules", "spacy"), help="how to find concepts")
    parser.add_argument("--reuse", help="take unchanged stages from this index", **_FOLDER)
    parser.add_argument(
        "--vectors", help="the facts' vectors as .npy, in place of encoding", **_FILE
    )
    parser.add_argument("--mention-vectors", action="store_true", help="which DrKIT needs")
    parser.add_argument("--no-split", action="store_true", help="keep each line or record one fact")
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="build on a Ray cluster: HOST:PORT, or auto"
    )

    parser = command("add", "add files and folders, and bring the index up to date with all")
    parser.add_argument("corpus", nargs="*", type=Path, metavar="CORPUS", help=_CORPUS_HELP)
    parser.add_argument("--replace", action="store_true", help="take over ids from other files")
    parser.add_argument("--strict", action="store_true", help=_STRICT_HELP)
    parser.add_argument("--prune", action="store_true", help="remove files that are out of reach")
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")

    parser = command("remove", "remove facts, passages or whole sources")
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "type": as_utf8}
    parser.add_argument("--id", help="of a fact or a passage", **names)
    parser.add_argument("--source", help="a source, a file or a folder", **names)

    command("compact", "refresh an index's concepts and statistics after many changes")

    parser = command(
        "verify", "check every file of stored folders against its checksum", index=False
    )
    for kind in ("index", "model", "encoder", "reasoner"):
        parser.add_argument(f"--{kind}", dest="folders", action="append", default=[], **_FOLDER)

    for name, ranked in (("ask", "answers"), ("search", "facts")):
        parser = answering(name, f"rank {ranked} for a question, with their chains")
        parser.add_argument("question", type=as_utf8, metavar="QUESTION")
        parser.add_argument("--top", type=int, default=5, metavar="K", help="at most (default 5)")
        if name == "ask":
            parser.add_argument("--chains", type=int, metavar="N", help="for each (default 1)")
            parser.add_argument("--option", default=[], **_OPTIONS)
        else:
            parser.add_argument("--passages", action="store_true", help="rank whole passages")

    parser = answering("serve", "serve an HTTP API, and a page to explore answers in")
    parser.add_argument("--host", default="127.0.0.1", help="others need a token (see the manual)")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")

    parser = answering("retrieve", "rank passages for many questions: a TREC run, and its scores")
    parser.add_argument("--data", required=True, help="questions", **_FILE)
    parser.add_argument("--out", help="where to write the run", **_FILE)
    parser.add_argument("--qrels", help="judgements in TREC's or BEIR's form", **_FILE)
    parser.add_argument("--top", type=int, default=100, metavar="K", help="default: 100")
    parser.add_argument("--facts", action="store_true", help="rank facts, not passages")

    parser = training("train", "train a model over an index")
    parser.add_argument("--preset", choices=PRESETS, default=SUPPRESS, help="default: the index's")
    parser.add_argument("--method", choices=TRAINED_METHODS, help="default: drfact")
    parser.add_argument("--init", help="a model to start from, or untrained", **_FOLDER)
    parser.add_argument("--layers", help=_LAYERS_HELP, **_FILE)
    parser.add_argument("--base", help="the model whose answers a re-ranker learns from", **_FOLDER)
    parser.add_argument("--encoder", metavar="ID", help="a re-ranker's own (default: the index's)")
    _add_settings(parser, *TO_TRAIN.values())
    _add_settings(parser, *TRAIN_PRESETS.values())

    parser = training("pretrain", "fit the encoder to questions, for `index --encoder`")
    _add_settings(parser, PRETRAIN, only=PRETRAIN_SETTINGS)

    parser = answering("evaluate", "score answers against labelled questions")
    parser.add_argument("--data", required=True, help="questions with answers", **_FILES)
    parser.add_argument("--out", help="write each question's result as JSONL", **_FILE)

    parser = answering("predict", "write answers in the format of the OpenCSR leaderboard")
    parser.add_argument("--data", required=True, help="questions", **_FILE)
    parser.add_argument("--out", required=True, help="where to write the JSONL", **_FILE)

    parser = command("compare", "subtract one evaluation from another, with intervals", index=False)
    parser.add_argument("runs", nargs=2, help="written by `drfact evaluate --out`", **_FILE)
    parser.add_argument("--json", action="store_true", help="print JSON")

    parser = command("convert", "turn multiple-choice exams into open-ended questions", index=False)
    parser.add_argument("exams", nargs="+", type=Path, metavar="EXAM", help="AI2's JSONL")
    parser.add_argument("--vocab", required=True, help="concepts, most frequent first", **_FILE)

    parser = command("fetch", "download public data, and print its folder", index=False)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="genericskb, opencsr (default: both)"
    )
    parser.add_argument("--out", help="default: the cache", **_FOLDER)
    _add_got(commands.add_parser("got", help="the Graph-of-Thought reasoner, on its own"))
    return root


# The names of the settings that `train` and `pretrain` pass on from their flags.
SETTINGS = [field.name for settings in (ModelConfig, TrainConfig) for field in fields(settings)]

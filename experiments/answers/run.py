"""Measure the answers that default settings give, and write one JSON file for each measure."""

import argparse
import sys
from pathlib import Path

import drfact
from drfact.evaluation.questions import read_questions
from drfact.storage.files import write_json
from drfact.text.lines import read_records
from drfact.text.overlap import answer_words, f1

sys.path.append(str(Path(__file__).parents[1] / "bench"))
from measure import in_turns

EXCLUDED_FROM, COMPARED_ON = 200, 60  # The first questions of a set.


def scores(engine: drfact.Engine, questions: Path, _corpus: Path, _out: Path) -> dict:
    report = drfact.evaluate(engine, questions)
    fields = ("answers", "score", "given", "right")
    return report["sets"][0] | {"each": [{f: r[f] for f in fields} for r in report["questions"]]}


def excluded(engine: drfact.Engine, questions: Path, corpus: Path, _out: Path) -> list[bool]:
    """Whether an answer is still given without the gold passages and all that spell the answer."""

    def words(text: str) -> str:
        return f" {' '.join(answer_words(text))} "

    passages = {r["_id"]: words(f"{r['title']} {r['text']}") for _, r in read_records(corpus)}
    given = []
    for question in read_questions(questions)[:EXCLUDED_FROM]:
        spellings = [words(text) for text in question.spellings if text not in ("yes", "no")]
        ids = {key for key, text in passages.items() if any(s in text for s in spellings)}
        result = engine.ask(question.text, exclude={"id": sorted(ids.union(question.gold))})
        given.append(bool(result.answers))
    return given


def peer(engine: drfact.Engine, questions: Path, corpus: Path, out: Path) -> dict:
    """F1 and seconds, with the systems taking turns. Each answers one question at a time."""
    from peer import Peer

    def best_guess(text: str, **options: bool) -> str:
        return next((a.concept for a in engine.ask(text, min_score=0, **options).answers), "")

    systems = {
        "ours": best_guess,
        "no_reader": lambda text: best_guess(text, reader=False),
        "peer": Peer(corpus, out.with_suffix(".npy")),
    }
    labelled, said = read_questions(questions)[:COMPARED_ON], {name: [] for name in systems}
    for system in systems.values():
        system("What is first?")
    noting = {n: lambda q, n=n: said[n].append(f1(systems[n](q.text), q.spellings)) for n in said}
    seconds = in_turns(noting, labelled, turn=5)
    return {name: {"f1": said[name], "seconds": seconds[name].tolist()} for name in systems}


def main() -> None:
    measures = {measure.__name__: measure for measure in (scores, excluded, peer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--index", required=True, type=Path)
    parser.add_argument("--questions", required=True, type=Path)
    parser.add_argument("--corpus", type=Path, help="BEIR's JSONL, for `excluded` and `peer`")
    parser.add_argument("--out", required=True, type=Path)
    options = parser.parse_args()
    engine = drfact.Engine(options.index)
    engine.warm()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    measure = measures[options.measure]
    write_json(options.out, measure(engine, options.questions, options.corpus, options.out))


if __name__ == "__main__":
    main()

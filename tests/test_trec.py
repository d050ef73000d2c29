"""TREC runs, qrels, and BEIR's rules."""

import json

import ir_measures
import pyarrow.parquet
import pytest
from ir_measures import RR, R, nDCG

import drfact
from drfact import DrFactError, Engine, Passage
from drfact.evaluation.trec import read_qrels, retrieve, score_run
from tests.helpers import jsonl

FILMS = ["Ablorn Road", "The Bextiv Hat", "Crandlo Nights", "Dwemmish", "Eskrith Falls", "Fulgarn"]
PEOPLE = ["Gwen Ispen", "Hugo Urvane", "Ida Oskel", "Jon Prawle", "Kit Quenby", "Lev Rastrum"]
BORN = "Where was the director of {} born?"
CLAIMS = {
    "1": "Otters eat urchins in kelp forests.",
    "2": "Otters in kelp forests also eat crabs.",
    "3": "Bees gather nectar from flowers.",
    "4": "Bees turn the nectar of flowers into honey.",
}
HEADER = "query-id\tcorpus-id\tscore\n"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    passages = [Passage(name, text, "claims", {}) for name, text in CLAIMS.items()]
    for n, (film, person) in enumerate(zip(FILMS, PEOPLE, strict=True)):
        text = f"It is a drama film. The film was directed by {person}."
        passages.append(Passage(f"film {n}", text, "films", {}, film))
        passages.append(Passage(f"person{n}", "They were born in Vesk.", "people", {}, person))
    out = tmp_path_factory.mktemp("films")
    drfact.build_index(passages, out)
    return Engine(out)


@pytest.fixture
def command(engine, cli, tmp_path):
    def command(queries, *more):
        index = engine.index.stored.folder
        return cli(
            "retrieve", "--index", index, "--data", queries, "--out", tmp_path / "run", *more
        )

    return command


def assert_scored_alike(ours, qrels, run):
    files = ir_measures.read_trec_qrels(str(qrels)), ir_measures.read_trec_run(str(run))
    names = {"recall@2": R @ 2, "recall@10": R @ 10, "ndcg@10": nDCG @ 10, "mrr": RR}
    theirs = ir_measures.calc_aggregate(names.values(), *files)
    for name, measure in names.items():
        assert ours[name] == pytest.approx(100 * theirs[measure])


@pytest.mark.parametrize("asked", [6, 3])
def test_a_run_is_scored_as_ir_measures_scores_it(command, write, tmp_path, asked):
    records = ({"_id": n, "text": BORN.format(film)} for n, film in enumerate(FILMS[:asked]))
    queries = write("queries.jsonl", jsonl(records))
    judged = [
        (n, name, grade)
        for n in range(5)
        for name, grade in {
            f"film {n}": 1,
            f"person{n}": 2,
            "person5": n % 3,
            "lost": n % 2,
        }.items()
    ]
    beir = write("test.tsv", HEADER + "".join(f"{n}\t{p}\t{g}\n" for n, p, g in judged))
    trec = write("qrels", "".join(f"{n} 0 {p.replace(' ', '%20')} {g}\n" for n, p, g in judged))
    assert read_qrels(beir) == read_qrels(trec)
    assert_scored_alike(json.loads(command(queries, "--qrels", beir)[1]), trec, tmp_path / "run")
    assert "is not a run" in command(queries, "--out", beir)[2]


def test_only_judged_queries_are_asked_and_none_finds_itself(command, write, tmp_path):
    queries = write("queries.jsonl", jsonl({"_id": n, "text": t} for n, t in CLAIMS.items()))
    qrels = write("test.tsv", HEADER + "1\t2\t1\n3\t4\t1\n")
    scores = json.loads(command(queries, "--qrels", qrels, "--top", 1)[1])
    assert (scores["questions"], scores["ndcg@10"]) == (2, 100)
    assert (tmp_path / "run").read_text() == "1 Q0 2 1 -1 drfact\n3 Q0 4 1 -1 drfact\n"
    assert_scored_alike(scores, write("qrels", "1 0 2 1\n3 0 4 1\n"), tmp_path / "run")
    assert "whole number from 1; found 0" in command(queries, "--top", 0)[2]


def test_qrels_of_other_questions_stop_the_run(command, write, tmp_path):
    queries = write("queries.jsonl", jsonl([{"_id": "1", "text": CLAIMS["1"]}]))
    assert "none of the questions" in command(queries, "--qrels", write("qrels", "9 0 1 1"))[2]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["jsonl", "csv", "tsv", "parquet"])
def test_an_id_that_merely_coincides_is_dropped_as_in_beir(engine, write, kind, caplog):
    record = {"_id": 1, "text": "What eats urchins in kelp forests?"}
    texts = {"jsonl": jsonl([record]), "csv": f"_id,text\n1,{record['text']}"}
    queries = write(f"queries.{kind}", texts.get(kind, texts["csv"].replace(",", "\t")))
    if kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), queries)
    first, *rest = (hit.id for hit in engine.search(record["text"], top=4, passages=True))
    assert (first, len(rest)) == ("1", 3)
    assert retrieve(engine, queries, top=3) == {"1": rest}
    assert retrieve(engine, queries, top=3, qrels={"1": {"1": 1}}) == {"1": rest}
    assert "have their question's id" in caplog.text


@pytest.mark.parametrize(
    "record",
    [{"text": CLAIMS["1"]}, {"id": 1, "query": CLAIMS["1"]}, {"_id": 1, "question": CLAIMS["1"]}],
)
def test_line_numbers_and_ids_of_other_forms_drop_nothing(engine, write, record, caplog):
    assert retrieve(engine, write("q.jsonl", jsonl([record])), top=2) == {"1": ["1", "2"]}
    assert "found themselves" in caplog.text


@pytest.mark.parametrize("line", ["q1 0  d1 2", '"q1"\t"d1"\t"2"', "q1,d1,2.0", "q1;d1;2"])
def test_qrels_as_spreadsheets_save_them(write, line):
    assert read_qrels(write("qrels", line)) == {"q1": {"d1": 2}}
    with pytest.raises(DrFactError, match="qrels:2: expected a question's id"):
        read_qrels(write("qrels", f"{line}\nTotal\t\t2"))


@pytest.mark.parametrize(
    "text",
    [
        "corpus-id\tquery-id\tscore\n7\t1\t2",
        "score\tcorpus-id\tquery-id\n2\t7\t1",
        "query-id\tcorpus-id\tscore\tlabel\n1\t7\t2\t9",
        "\tquery-id\tcorpus-id\tscore\tnote\n0\t1\t7\t2",
        'query,qid,doc_id,relevance,note\n"Who, then?",1,7,2,"two\nlines"',
        'query\tqid\tdocno\tlabel\n"Jaws" by whom\t1\t7\t2',
        "\ufeffMy qrels;;\r\n;;\r\nDoc ID;Query ID;Grade\r\n7;1;2,0\r\n;;\r\n",
        "docid  rel qid\n7 2   1\ndocid  rel qid\n",
        "# docid qid rel\n7 1 2\n# The end",
        "query_id iteration doc_id relevance\n1 0 7 2",
        "Frage\tDokument\tNote\n1\t7\t2",
        "# Round 5\n1 4.5 7\t+2",
        "1, 7, 2",
        "1 7 2.000e+00",
        "1,Q0,7,2,,\n,,,,,",
    ],
)
def test_qrels_are_read_by_their_header_or_else_by_place(write, text):
    assert read_qrels(write("qrels", text)) == {"1": {"7": 2}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0 a 1\n1 0 b yes", ":2: expected a question's id.*'yes'"),
        ("1 0 b yes\n1 0 a 1", ":1: expected a question's id.*'yes'"),
        ("1 0 a 1\n1 0 2", ":2: .*alike on every line"),
        ("q1 d1 1 5", ":1: .*name the columns"),
        ("docid,frage,score\n7,1,2", ":1: .*name the columns"),
        ("qid,docid,score,label\n1,7,2,1", ":1: expected one column for the grade"),
        (HEADER + "1\t7", ":2: expected 3 columns"),
        (HEADER + "1\t7\t0.5", ":2: .*whole-number"),
        ("qid,docid,rel\n1,7,8,1", ":2: expected 3 columns"),
        ('qid,docid,rel,note\n1,7,1,"open\n1,8,1,', ":2: expected a quoted cell"),
        (HEADER, ": expected at least one judgement"),
    ],
)
def test_bad_qrels_are_named_with_their_line(write, text, message):
    with pytest.raises(DrFactError, match=f"bad{message}"):
        read_qrels(write("bad", text))


def test_ids_that_a_spreadsheet_respelt_are_pointed_out(caplog):
    assert score_run({"1": ["7"]}, {"1": {"7.0": 1}})["mrr"] == 0
    assert "No hit is in the qrels" in caplog.text


def test_the_last_of_two_grades_counts(write, caplog):
    assert read_qrels(write("qrels", "1 0 7 1\n1 0 7 2")) == {"1": {"7": 2}}
    assert "qrels:2: a passage has two grades" in caplog.text

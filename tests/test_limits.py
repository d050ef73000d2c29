"""Input just within each stated limit is taken, and input past it is refused by name.

Memory is capped while it is. `make faults` also gives each refusal a second.
"""

import gzip
import json
import sys
import time
from contextlib import contextmanager
from dataclasses import asdict
from itertools import repeat
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

import drfact
from drfact import DrFactError, Engine, Fact, Passage
from drfact.text import lines
from drfact.text.lines import MAX_DEPTH, MAX_LINE, MAX_TEXT
from tests.helpers import MANY, facts_in


@contextmanager
def refused(message):
    if sys.platform != "linux":
        pytest.skip("It caps memory as Linux does.")
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    with open("/proc/self/statm") as file:  # noqa: PTH123
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (512 << 20), before[1]))
    start = time.process_time()
    try:
        with pytest.raises(DrFactError, match=message):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    if MANY:
        assert time.process_time() - start < 1


def nested(depth):
    return '{"text": "Otters swim.", "m": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


def packed(megabytes):
    return gzip.compress(b"a" * 10**6) * megabytes


ALIASES = "---\na: &a " + "x" * 50_000 + "\nb: [" + "*a, " * 5000 + "]\n---\nOtters swim."
PAST = {
    "line.txt": ("a" * (MAX_LINE + 1), "line.txt:1: the line has over 1,000,000"),
    "line.jsonl.gz": (packed(2000), "line.jsonl.gz:1: the line has over"),
    "line.csv": ("text\n" + "a" * (MAX_LINE + 1), "line.csv:2: the line has over"),
    "cell.csv": ('text\n"' + ("a" * 999 + "\n") * 2000, "cell.csv:2: expected a quoted cell"),
    "deep.jsonl": ("\n" + nested(MAX_DEPTH + 1), "deep.jsonl:2: expected JSON of at most 100 lev"),
    "deeper.json": ("[" * 10**6, "deeper.json: expected JSON of at most 100 levels"),
    "digits.json": ("[" + "1" * 5000 + "]", "digits.json: a number has too many digits"),
    "title.jsonl": (json.dumps({"text": "A.", "title": "x" * 30_000}), "of id, title and source"),
    "copies.jsonl": (json.dumps({"text": "It is. " * 50_000, "m": "x" * 500_000}), "keeps a copy"),
    "half.jsonl": ('{"text": "A.", "m": "\\ud800"}', "half.jsonl:1: expected UTF-8"),
    "wide.csv": (",".join(f"c{n}" for n in range(2001)) + "\nx", "at most 2,000 columns"),
    "name.csv": ("a" * 1001 + ",b\n" + "1,2\n" * 10_000, "in a column's name"),
    "wide.adoc": ('[cols="9999"]\n|===\n|a\n|===', "at most 2,000 columns"),
    "wide.html": ("<table><tr>" + "<td rowspan=99 colspan=99>a" * 999, "at most 2,000 columns"),
    "deep.html": ("<div>" * 10**5 + "a", "expected HTML"),
    "deep.md": (">" * 200 + " Otters swim.", "under 50 levels"),
    "aliases.md": (ALIASES, "characters of front matter"),
}


@pytest.mark.parametrize("name", PAST)
def test_a_file_past_a_limit(write, name):
    path = write(name, PAST[name][0])
    with refused(PAST[name][1]):
        facts_in(path)


def test_a_document_that_is_too_large_unpacked(write, tmp_path, monkeypatch):
    with (sparse := tmp_path / "a.json").open("wb") as file:
        file.truncate(MAX_TEXT + 1)
    with refused("at most 200,000,000 bytes"):
        facts_in(sparse)
    bomb = write("a.md.gz", packed(2000))
    with refused("at most 200,000,000 bytes"):
        facts_in(bomb)
    monkeypatch.setattr(lines, "MAX_TEXT", 10**6)
    with ZipFile(tmp_path / "a.docx", "w", ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", "a" * (10**6 + 1))
    with refused("bytes, unpacked"):
        facts_in(tmp_path / "a.docx")


def test_files_at_the_limits_are_read_whole(write):
    assert sum(len(f.text) for f in facts_in(write("a.txt", "a" * MAX_LINE))) == MAX_LINE
    assert (
        len(facts_in(write("a.md", "".join("  " * n + f"- Item {n}\n" for n in range(40))))) == 40
    )
    (row,) = facts_in(
        write("a.csv", ",".join(f"c{n}" for n in range(2000)) + "\n" + "," * 1999 + "x")
    )
    assert row.text == "c1999: x"


def test_metadata_that_is_taken_comes_back_as_json(write, encoder, tmp_path):
    corpus = [
        write("a.jsonl", nested(MAX_DEPTH) + '\n{"text": "Otters dive.", "m": 1e999}'),
        Fact("own", "Otters float.", metadata={"m": float("nan")}),
    ]
    drfact.build_index(corpus, tmp_path / "index", encoder=encoder)
    hits = Engine(tmp_path / "index").search("otters", hops=1)
    found = json.loads(json.dumps(list(map(asdict, hits)), allow_nan=False))
    assert {hit["text"]: hit["metadata"]["m"] for hit in found} == {
        "Otters swim.": json.loads(nested(MAX_DEPTH))["m"],
        "Otters dive.": None,
        "Otters float.": None,
    }


@pytest.mark.parametrize("metadata", [json.loads(nested(MAX_DEPTH + 1)), {(1, 2): 3}, ["a"], None])
def test_metadata_from_python_is_checked_too(metadata):
    with refused("fact 'a': expected"):
        facts_in([Passage("a", "Otters swim.", metadata=metadata)])


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        ("a" * 10_001, {}, "at most 10,000 characters"),
        (repeat("Why?"), {}, "at most 1,000,000 questions"),
        ("Why?", {"hops": 10**9}, "hops to be a whole number from 1 to"),
        ("Why?", {"where": {"id": [f"{n}*" for n in range(101)]}}, "at most 100 values with"),
    ],
    ids=["question", "batch", "hops", "patterns"],
)
def test_a_call_past_a_limit(indices, question, options, message):
    engine = Engine(indices["default"])
    with refused(message):
        engine.ask(question, **options)


def test_a_huge_top_costs_only_what_there_is(indices):
    engine, question = Engine(indices["default"], reader=False), "otters " * 1428
    assert engine.ask(question, top=10**12, chains=10**12, hops=1).answers
    assert engine.search(question, top=10**12, hops=1)
    for method in ("bm25", "dpr", "frequency"):
        assert drfact.open_method(indices["default"], method).ask(question, top=10**12).answers

"""Generated files for every parser, and generated sequences of changes to an index."""

import csv
import gzip
import html
import io
import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import drfact
from drfact import DrFactError, Fact, got
from drfact.documents.formats import PARSERS, PLAIN
from drfact.evaluation.questions import read_questions
from drfact.evaluation.trec import read_qrels
from drfact.index import search, update
from drfact.index.arrays import load
from drfact.index.facts import Facts
from drfact.index.index import Index
from drfact.index.links import Linking
from drfact.sources.corpus import read_corpus, read_vocabulary
from drfact.text.records import RECORD_KINDS
from tests.faults import content
from tests.helpers import DEMO, MANY, facts_in, jsonl

LETTERS = st.characters(categories=("L", "N", "P", "S"))
TEXTS = st.lists(st.text(LETTERS, min_size=1, max_size=8), min_size=1, max_size=6).map(" ".join)
PIECES = [
    *"""{ } [ ] : , " ' \\ | # - * > ` ; . ( ) 0 -1 1e999 null true Otters --- &a *a ``` %PDF-1.4
    "text" "id" "title" "question" "answer" "answers" "metadata" "options" "\\ud800" text id PAR1
    <table> <tr> <td> <th> </table> <h1> <p> <script> <!-- &#0; &#xd800; <td colspan=2>""".split(),
    *("\n", "\r\n", "\r", "\t", " ", "\0", "\ufeff", "\u2028", "é", "語"),
]
KEYS = st.sampled_from(
    """text id title source metadata question answer answers options choices correct stem label
    rationale image split name grade""".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | st.sampled_from(PIECES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=6,
)
RECORDS = st.lists(st.dictionaries(KEYS, VALUES | TEXTS, max_size=8), max_size=3)
FILES = st.one_of(
    st.binary(max_size=60),
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join).map(str.encode),
    RECORDS.map(jsonl).map(str.encode),
    (RECORDS | VALUES).map(json.dumps).map(str.encode),
)


def stored(path):
    Facts.of(read_corpus(path).facts)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


@pytest.mark.parametrize(
    ("read", "kind"),
    [
        *((stored, kind) for kind in (*RECORD_KINDS, *PARSERS, *PLAIN, ".txt.gz")),
        *((read_questions, kind) for kind in (".jsonl", ".json", ".csv")),
        *((read, ".json") for read in (got.read_problems, read_qrels, read_vocabulary)),
    ],
)
@settings(max_examples=1000 if MANY else 50)
@given(data=FILES)
def test_any_file_is_read_or_named(folder, read, kind, data):
    (path := folder / f"any{kind}").write_bytes(data)
    try:
        read(path)
    except DrFactError as error:
        assert path.name in str(error)


def table(records, delimiter):
    writer = csv.DictWriter(text := io.StringIO(), ["id", "text"], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


@given(st.lists(TEXTS, min_size=1, max_size=5), st.booleans(), st.sampled_from(",;|"))
def test_records_come_back_from_every_form(folder, texts, mark, delimiter):
    records = [{"id": f"r{n}", "text": text} for n, text in enumerate(texts)]
    forms = {"jsonl": jsonl(records), "json": json.dumps(records, indent=1, ensure_ascii=False)}
    forms |= {"csv": table(records, delimiter), "tsv": table(records, "\t")}
    for kind, text in forms.items():
        (folder / f"a.{kind}.gz").write_bytes(gzip.compress(("\ufeff" * mark + text).encode()))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / "a.parquet")
    for name in ("a.parquet", *(f"a.{kind}.gz" for kind in forms)):
        found = facts_in(folder / name, split=False)
        assert [{"id": fact.id, "text": fact.text} for fact in found] == records, name


@given(st.lists(st.lists(TEXTS, min_size=1, max_size=3).map(". ".join), min_size=1, max_size=4))
def test_cutting_into_sentences_loses_no_character(folder, paragraphs):
    pages = {
        "txt": "\n\n".join(paragraphs),
        "html": "<p>".join(["", *map(html.escape, paragraphs)]),
    }
    for kind, text in pages.items():
        (path := folder / f"a.{kind}").write_text(text, encoding="utf-8")
        found = "".join(fact.text for fact in facts_in(path))
        assert "".join(found.split()) == "".join("".join(paragraphs).split())


LINES = DEMO.read_text(encoding="utf-8").splitlines()
IDS = st.integers(0, 11).map("f{}".format)
CHANGES = st.lists(
    st.dictionaries(IDS, st.sampled_from(LINES[:30]), min_size=1, max_size=3)
    | st.lists(IDS, min_size=1, max_size=3),
    min_size=2,
    max_size=4,
)


@pytest.mark.parametrize("spliced", [False, True])
@settings(max_examples=30 if MANY else 3)
@given(changes=CHANGES)
def test_any_changes_end_as_a_new_build_does(encoder, spliced, changes):
    held = {f"f{n}": line for n, line in enumerate(LINES[: 250 if spliced else 20])}
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory() as name:
        if spliced:
            patch.setattr(search, "EXACT_UP_TO", 100)
            patch.setattr(update, "MAX_DRIFT", 9)
        index, again = Path(name) / "index", Path(name) / "again"
        drfact.build_index([Fact(*pair) for pair in held.items()], index, encoder=encoder)
        for change in changes:
            if isinstance(change, dict):
                drfact.add_to_index([Fact(*pair) for pair in change.items()], index)
                held |= change
            elif all(key in held for key in change):
                assert drfact.remove_from_index(index, ids=change).removed == len({*change})
                held = {key: text for key, text in held.items() if key not in change}
            else:
                with suppress(DrFactError):
                    drfact.remove_from_index(index, ids=change)
            now = Index(index)
            assert dict(zip(now.facts.ids, now.facts.texts, strict=True)) == held
            rarity = load(now.stored.path("links"), "rarity")
            afresh = Linking(now.mentions, now.rules, rarity, now.hubs).build()
            np.testing.assert_equal(afresh, now.followers)
        if spliced:
            drfact.compact_index(index)
        drfact.build_index([Fact(key, held[key]) for key in now.facts.ids], again, encoder=encoder)
        assert content(index) == content(again)

import gzip
import json

import pytest

from drfact import DrFactError
from drfact.sources.corpus import read_corpus, read_vocabulary
from drfact.sources.reading import MAX_FACT
from tests.helpers import facts_in, jsonl

TEXTS = ["Otters eat urchins.", '"Kelp" grows 5 µm in Łódź.']
FORMS = {
    "lines.txt": "\n".join(TEXTS),
    "plain.jsonl": jsonl({"id": n, "text": text} for n, text in enumerate(TEXTS)),
    "cased.jsonl": jsonl({"Text": text} for text in TEXTS),
    "opencsr.jsonl": jsonl({"id": t, "context": t, "mentions": [], "title": "x"} for t in TEXTS),
    "best.tsv": "SOURCE\tTERM\tQUANTIFIER\tGENERIC SENTENCE\tSCORE\n"
    + "".join(f"ARC\totter\t\t{text}\t0.5\n" for text in TEXTS),
    "bare.tsv": "".join(f"sentence\t{text}\t1.0\n" for text in TEXTS),
    "plain.csv": 'id,text\n1,Otters eat urchins.\n2,"""Kelp"" grows 5 µm in Łódź."\n',
    "sheet.csv": "sep=;\nMy facts, 2026;;\n;;\n ID ; TEXT ;\n1;Otters eat urchins.;\n;;\n"
    '2;"""Kelp"" grows 5 µm in Łódź.";\n',
    "column.csv": 'Text\nOtters eat urchins.\n"""Kelp"" grows 5 µm in Łódź."\n',
    "array.json": json.dumps([{"text": text} for text in TEXTS], indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": TEXTS}),
    "keyed.json": json.dumps({n: {"content": text} for n, text in enumerate(TEXTS)}),
    "lines.json": jsonl({"text": text} for text in TEXTS),
    "page.md": "\n\n".join(TEXTS),
    "page.html": "<p>Otters <b>eat</b> urchins.<p>&quot;Kelp&quot; grows 5 µm in Łódź.",
    "sheet.tsv": "My facts\t\n\t\n ID \tText\t\n1\tOtters eat urchins.\t\n\t\n"
    '2\t"""Kelp"" grows 5 µm in Łódź."\t\n',
}
SAVINGS = {
    "": lambda text: text.encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("saving", SAVINGS)
def test_every_form_gives_the_same_facts(write, name, saving):
    path = write(name + ".gz" * (saving == "gzip"), SAVINGS[saving](FORMS[name]))
    assert [fact.text for fact in facts_in(path)] == TEXTS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Tromsø’s café costs £5 – “cheap”.", "cp1252"),
        ("カフェは九時に開きます。", "cp932"),
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.md", "a.html", "a.rst", "a.adoc"])
def test_files_that_windows_saved_in_its_own_code_page(write, name, text, encoding):
    path = write(name, ("text\r\n" * (name == "a.csv") + f"{text}\r\n").encode(encoding))
    assert [fact.text for fact in facts_in(path)] == [text]


@pytest.mark.parametrize(
    ("table", "texts"),
    [
        ("Region,2022,2023\nNorth,10,12", ["Region: North; 2022: 10; 2023: 12"]),
        (",2022,2023\nNorth,10,12", ["column 1: North; 2022: 10; 2023: 12"]),
        ("Site,,Cost\nname,city,price\nKiln,Oslo,5", ["name: Kiln; city: Oslo; price: 5"]),
        ("Product,Contents\nGlaze,500 ml", ["Product: Glaze; Contents: 500 ml"]),
        ("Product,Contents\nGlaze,It is blue.", ["It is blue."]),
        ("Made,today\n\nid,a,b\n1,x,y\n1,x,z", ["id: 1; a: x; b: y", "id: 1; a: x; b: z"]),
    ],
)
def test_no_row_or_column_is_lost(write, table, texts):
    assert [fact.text for fact in facts_in(write("a.csv", table))] == texts


def test_a_blank_text_is_counted_and_shifts_no_id(write, caplog):
    path = write(
        "a.jsonl", jsonl([{"text": "One."}, {"text": " "}, {"text": None}, {"text": "Two."}])
    )
    assert [fact.id for fact in facts_in(path)] == ["a.jsonl:1", "a.jsonl:4"]
    assert "Skipped 2" in caplog.text


def test_id_source_and_metadata_are_kept(write):
    (fact,) = facts_in(write("a.jsonl", jsonl([{"id": 0, "text": "A.", "source": "b", "n": 2}])))
    assert (fact.id, fact.source, fact.metadata) == ("0", "b", {"n": 2})


def test_files_of_one_name_stay_apart(write):
    paths = [write("billing/index.txt", "One."), write("search/index.txt", "Two.")]
    assert [fact.id for fact in facts_in(paths)] == ["billing/index.txt:1", "search/index.txt:1"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n \n", "no fact in .*a.txt"),
        ("a.tsv", "", "no fact in .*a.tsv"),
        ("a.jsonl", '{"text": "A."}\n{"text": ', "a.jsonl:2: expected one JSON object"),
        ("a.jsonl", "[1]", "a.jsonl:1: expected one JSON object"),
        ("a.jsonl", "[" * 100_000, "a.jsonl:1: expected JSON of at most 100 levels"),
        ("a.jsonl", '{"words": "A."}', 'a.jsonl:1: expected a "text" field'),
        ("a.jsonl", '{"text": ["A."]}', "a.jsonl:1: .* to be a string"),
        ("a.jsonl", '{"text": "\\ud800"}', "a.jsonl:1: expected UTF-8"),
        ("a.jsonl", '{"id": 1, "text": "A."}\n{"id": 1, "text": "B."}', ":2: the id '1' already"),
        ("a.txt", b"Tea.\n\0\1\2\xff\0\0\0", "a.txt:2: expected UTF-8"),
        ("a.txt", "a" * (MAX_FACT + 1), "a.txt:1: expected a fact of at most"),
        ("a.txt", "a" * 2_000_000, "a.txt:1: the line has over"),
        ("a.txt.gz", gzip.compress(b"Tea.\n" * 99)[:-9], "expected a whole gzip file"),
        ("a.tsv", "id;text\n1;A.", "a.tsv:1: expected tab-separated"),
        ("a.tsv", "id\ttext\n1\tA.\tB.", "a.tsv:2: expected 2 tab-separated"),
        ("a.tsv", "otter\tOtters swim.\tn/a\nowl\tB.\t1.0", "a.tsv:1: expected tab-separated"),
        ("a.tsv", 'text\tsource\n"A\nB."\tbook', "a.tsv:2: expected 2 tab-separated"),
        (
            "a.csv",
            "1,Otters eat urchins.\n2,Owls hunt.",
            "a.csv:1: expected columns under a header",
        ),
        ("a.csv", "id,text\n1,Otters eat, then rest.", "a.csv:2: expected 2 comma-separated"),
        ("a.csv", 'id,text\n1,"Otters eat.\n2,Owls hunt.', "a.csv:2: expected a quoted cell"),
        ("a.csv", "text,n,n\nA.,1,2", "have one name"),
        ("a.json", '[{"text": "A."},\n]', "a.json:[12]: expected JSON"),
        ("a.json", "[" * 100_000, "at most 100 levels"),
        ("a.md", "+++\na = b\n+++\nTea.", 'a.md:2: expected `name = "value"`'),
        ("a.csv", "name,city\nKiln,Oslo\n\nShop,Vesk,shut\nYard,Ulm", "a.csv:4: expected 2 comma"),
        ("a.ipynb", '{"cells": [1]}', "a.ipynb could not be read as .ipynb"),
        ("a.png", "PNG", "expected one of .adoc"),
        ("a.md", "---\na: b: c\n---\nTea.", "a.md:2: expected `name: value`"),
        ("a.pdf", "%PDF", "expected a PDF"),
        ("a.docx", "PK", "expected a whole .docx file"),
        ("a.parquet", "PAR1", "expected a Parquet file"),
        ("a.xlsx", "PK", "expected a whole .xlsx file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_named(write, name, content, message):
    with pytest.raises(DrFactError, match=message):
        facts_in(write(name, content), split=False)


def test_a_missing_file_and_an_empty_folder(tmp_path):
    with pytest.raises(DrFactError, match="does not exist"):
        read_corpus(tmp_path / "none.txt")
    with pytest.raises(DrFactError, match="Found no fact"):
        facts_in(tmp_path)


def test_other_processes_give_the_same_facts_causes_and_warnings(write, caplog, monkeypatch):
    for number in range(40):
        write(f"docs/{number}.rst", f"Otter {number} swims.\n\n" * 300 + ".. include:: a")
    folder = write("docs/bad.docx", "PK" * 250_000).parent
    shared, said = read_corpus(folder), sorted(caplog.messages)
    caplog.clear()
    monkeypatch.setattr("drfact.sources.parallel.spare_cores", lambda: 1)
    alone = read_corpus(folder)
    assert (list(shared.facts.items()), shared.skipped) == (
        list(alone.facts.items()),
        alone.skipped,
    )
    assert said == sorted(caplog.messages) and len(said) == 41


def test_vocabulary_ignores_counts_and_spacing(write):
    assert read_vocabulary(write("v", "\ufeffsea  otter\t12\r\n\r\nkelp \r\n")) == [
        "sea otter",
        "kelp",
    ]

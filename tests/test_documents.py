"""Documents become facts that know their title and their place."""

import textwrap

import docx
import pyarrow
import pytest
from pyarrow import parquet
from reportlab.pdfgen.canvas import Canvas

import drfact
from drfact import Engine, Passage
from drfact.sources.corpus import read_corpus
from tests.helpers import facts_in, jsonl

PROSE = [
    "Sea otters live along the northern coasts of the Pacific, and rarely come ashore.",
    "Dr. Vale counted 3.5 of them for each mile of St. Anne Bay in a single morning.",
]


def pdf(path, *pages, **options):
    canvas = Canvas(str(path), **options)
    for lines in pages:
        canvas.rect(9, 9, 99, 99)
        for at, line in enumerate(lines):
            canvas.drawString(72, 700 - 14 * at, line)
        canvas.showPage()
    canvas.save()
    return path


def described(corpus):
    return [(fact.id, fact.title, fact.text, fact.line) for fact in facts_in(corpus)]


def test_a_passage_keeps_its_id_title_and_metadata(write):
    record = {"_id": "d1", "title": "Ada Quill", "text": "She wrote. She was born in 1950.", "n": 2}
    first, second = facts_in(write("a.jsonl", "\n" + jsonl([record])))
    assert (second.id, second.passage, second.title, second.line) == ("d1#2", "d1", "Ada Quill", 2)
    assert (first.text, second.text) == ("She wrote.", "She was born in 1950.")
    assert second.metadata == {"title": "Ada Quill", "n": 2}
    assert len(facts_in(write("a.jsonl", jsonl([record])), split=False)) == 1


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ("Ada Quill (1950) wrote. She lived in Vesk. Kelp is algae.", ["Ada Quill"] * 2 + [""]),
        ("Sea otters are mammals. They eat urchins.", ["Sea otters"] * 2),
        ("This is short. It is so.", ["", ""]),
        ("Today, otters swam. They ate.", ["", ""]),
    ],
)
def test_with_no_title_the_opening_subject_is_the_context_of_what_refers_back(text, titles):
    assert [fact.title for fact in facts_in([Passage("p", text)])] == titles


def test_wrapped_text_is_joined_and_a_list_of_facts_is_not(write):
    wrapped = textwrap.fill(" ".join(PROSE), 50)
    listed = [
        "otters eat urchins",
        "a barometer is used for measuring the pressure of air",
        "Owls hunt.",
    ]
    found = described(write("a.txt", f"{wrapped}\n\n" + "\n".join(listed)))
    assert " ".join(text for _, _, text, _ in found[:2]) == wrapped
    assert [(text.replace("\n", " "), line) for _, _, text, line in found] == [
        *zip(PROSE, (1, 2), strict=True),
        *zip(listed, (6, 7, 8), strict=True),
    ]


MARKDOWN = """---
team: amber
tags: [money, help]
---
# Billing

Invoices go out *monthly*.
They are [due](https://example.org) in `30` days.

## Refunds

- Refunds take a week.
- Cards are <b>free</b>

| Plan | Price |
|---|---|
| Basic | 5. No less. |

```sh
pay --now
```
"""


def test_markdown(write):
    path = write("a.md", MARKDOWN)
    assert described(path) == [
        ("a.md:7#1", "Billing", "Invoices go out monthly.", 7),
        ("a.md:7#2", "Billing", "They are due in 30 days.", 8),
        ("a.md:12", "Billing: Refunds", "Refunds take a week.", 12),
        ("a.md:13", "Billing: Refunds", "Cards are free", 13),
        ("a.md:17", "Billing: Refunds", "Plan: Basic; Price: 5. No less.", 17),
        ("a.md:20", "Billing: Refunds", "pay --now", 20),
    ]
    assert facts_in(path)[0].metadata == {"team": "amber", "tags": ["money", "help"]}


def test_html(write):
    page = """<html><head><title>Ferries</title><style>p {}</style></head><body><nav>Home</nav>
    <div>Quillon sails<br>at noon.<p>It is <i>red</i>.</p>Then it rests.</div><!-- no -->
    <table><tr><th>Port<th>Ferry<tr><td rowspan=2>Vesk<td>Quillon<tr><td>Skelder</table>
    <table><tr><th>Built<td>1950<tr><th>Crew<td>12</table>"""
    found = described(write("a.html", page))
    assert {title for _, title, _, _ in found} == {"Ferries"}
    assert [(text, line) for _, _, text, line in found] == [
        ("Quillon sails\nat noon.", 2),
        ("It is red.", 2),
        ("Then it rests.", 2),
        ("Port: Vesk; Ferry: Quillon", 3),
        ("Port: Vesk; Ferry: Skelder", 3),
        ("Built: 1950", 4),
        ("Crew: 12", 4),
    ]
    assert len({row[0] for row in found}) == len(found)


def test_docx_pdf_and_parquet(tmp_path):
    document = docx.Document()
    document.add_heading("Otters", 1)
    document.add_paragraph(" ".join(PROSE))
    table = document.add_table(2, 2)
    for at, text in enumerate(["Bay", "Count", "Anne", "7"]):
        table.cell(*divmod(at, 2)).text = text
    document.save(tmp_path / "a.docx")
    assert [(f.title, f.text) for f in facts_in(tmp_path / "a.docx")] == [
        ("Otters", text) for text in (*PROSE, "Bay: Anne; Count: 7")
    ]
    path = pdf(tmp_path / "a.pdf", ["Owls hunt."], ["Otters", *textwrap.wrap(" ".join(PROSE), 50)])
    assert [(f.id, f.page, f.text) for f in facts_in(path)] == [
        ("a.pdf:p1.1", 1, "Owls hunt."),
        ("a.pdf:p2.1#1", 2, "Otters"),
        ("a.pdf:p2.1#2", 2, PROSE[0]),
        ("a.pdf:p2.1#3", 2, PROSE[1]),
    ]
    columns = {"id": [7, 8], "Text": PROSE, "size": [1.5, float("nan")]}
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert [(f.id, f.text, f.metadata) for f in facts_in(tmp_path / "a.parquet")] == [
        ("7", PROSE[0], {"size": 1.5}),
        ("8", PROSE[1], {"size": None}),
    ]


def test_parquet_with_nanoseconds_and_text_as_bytes(tmp_path):
    moment = pyarrow.timestamp("ns")
    columns = {
        "text": [b"Otters eat."],
        "at": pyarrow.array([1_000_000_001], moment),
        "seen": pyarrow.array([[{"at": 1}]], pyarrow.list_(pyarrow.struct([("at", moment)]))),
        "image": [b"\xff\xd8"],
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    (fact,) = facts_in(tmp_path / "a.parquet")
    assert fact.text == "Otters eat."
    assert fact.metadata == {
        "at": "1970-01-01 00:00:01",
        "seen": [{"at": "1970-01-01 00:00:00"}],
        "image": None,
    }


def test_a_line_with_no_full_stop_is_not_glued_to_the_next(write):
    lines = ["The kiln in Oslo is run by Mira Holt", "The depot in Malmö is run by Tom Vale."]
    assert [fact.text for fact in facts_in(write("a.txt", "\n".join(lines)))] == lines


def test_a_table_with_no_text_column_gives_its_rows(write):
    (fact,) = facts_in(write("a.csv", "Staff\n\nName;Team;Note\nAda;Teal;=1+1\n"))
    assert (fact.text, fact.metadata["Team"]) == ("Name: Ada; Team: Teal; Note: =1+1", "Teal")


def test_a_value_that_looks_like_a_columns_name_is_not_the_header(write):
    found = facts_in(write("a.csv", "field,type\nage,number\nname,text\nborn,date\n"))
    assert [fact.metadata["field"] for fact in found] == ["age", "name", "born"]


def test_a_records_wrapped_lines_and_closing_marks_stay_with_their_sentence():
    found = facts_in([Passage("p", "Otters eat\r\nurchins.\n\n**Owls hunt.**")])
    assert [fact.text for fact in found] == ["Otters eat\r\nurchins.", "**Owls hunt.**"]


def test_a_beir_folder_gives_its_corpus_alone(write, tmp_path):
    write(
        "set/corpus.jsonl", jsonl([{"_id": "d", "title": "", "text": "A.", "metadata": {"y": 1}}])
    )
    write("set/queries.jsonl", jsonl([{"_id": "q", "text": "Why?"}]))
    write("set/qrels/test.tsv", "query-id\tcorpus-id\tscore\nq\td\t1\n")
    assert [(f.id, f.metadata["y"]) for f in facts_in(tmp_path / "set")] == [("d", 1)]


def test_a_folder_lists_what_it_skips_and_ignores_what_is_hidden(write, tmp_path, encoder, cli):
    docs = write("docs/good.md", "Otters eat urchins.").parent
    for name in ("empty.md", ".DS_Store", ".git/HEAD", "~$good.docx"):
        write(f"docs/{name}", "" if name == "empty.md" else "Hidden.")
    write("docs/bad\x1b[2J.jsonl", '{"text": "Half."}\n{')
    pdf(docs / "scan.pdf", [])
    pdf(docs / "locked.pdf", ["Secret."], encrypt="password")
    for _ in range(2):  # The second time, the index is in the folder too.
        status, out, error = cli("index", docs, "--out", docs / "index", "--encoder", encoder, "-q")
        assert (status, out.partition(": ")[2]) == (0, "1 facts, 2 concepts; 4 skipped\n")
    causes = ["[2J.jsonl:2: expected one JSON", "has no text", "is locked", "Run OCR"]
    for line, cause in zip(error.splitlines(), causes, strict=True):
        assert cause in line
    assert "\x1b" not in error
    assert list(read_corpus(docs).skipped)[1:] == ["empty.md", "locked.pdf", "scan.pdf"]


def test_the_last_row_of_a_long_table_and_a_pronoun_are_answered(write, tmp_path):
    rows = "".join(f"| W{n} | Depot{n * 7 % 401} |\n" for n in range(400))
    write("docs/stock.md", f"| Part | Depot |\n|---|---|\n{rows}")
    write("docs/ada.md", "# Ada Quill\n\nShe writes poems. She was born in Łódź.")
    write("docs/bo.md", "# Bo Renn\n\nHe paints. He was born in Vesk.")
    drfact.build_index(tmp_path / "docs", tmp_path / "index")
    engine = Engine(tmp_path / "index")
    for question, answer, place in (
        ("Which depot has part W399?", "Depot387", ("stock.md", 402)),
        ("Where was Ada Quill born?", "Łódź", ("ada.md", 3)),
        ("Who was born in Lodz?", "Ada Quill", ("ada.md", 3)),
    ):
        best = engine.ask(question).answers[0]
        assert (best.concept, (best.chain[-1].source, best.chain[-1].line)) == (answer, place)

"""Office files and PDFs, read as people see them."""

import datetime
from zipfile import ZipFile

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate, Table

from drfact.sources.corpus import read_corpus
from drfact.text.passages import place_in
from tests.helpers import facts_in


def described(path):
    return [(f.title, f.text, place_in(f.source, f.page, f.line)) for f in facts_in(path)]


def texts(path):
    return [fact.text for fact in facts_in(path)]


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr><w:p>{run(text)}</w:p></w:tc>"


def word_file(path, body):
    document = docx.Document()
    for element in parse_xml(f"<w:body {nsdecls('w')}>{body}</w:body>"):
        document.element.body.insert(len(document.element.body) - 1, element)
    document.save(path)
    return path


BOX = f"<w:txbxContent><w:p>{run('The valve is here.')}</w:p></w:txbxContent>"
SHAPE = f'<v:shape xmlns:v="urn:schemas-microsoft-com:vml"><v:textbox>{BOX}</v:textbox></v:shape>'
SIGNS = f'<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>{run("5 ")}'
SIGNS += f'<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>{run("g")}'
FORMULA = f"""<m:oMath {nsdecls("m")}><m:sSup><m:e><m:r><m:t>10</m:t></m:r></m:e>
<m:sup><m:r><m:t>-4</m:t></m:r></m:sup></m:sSup></m:oMath>"""
DELETED = "<w:del><w:r><w:delText>always </w:delText></w:r></w:del>"


@pytest.mark.parametrize(
    ("paragraph", "expected"),
    [
        (f"{run('We are ')}{DELETED}<w:ins>{run('not ')}</w:ins>{run('in.')}", ["We are not in."]),
        (SIGNS, ["≥5 μg"]),
        (FORMULA, ["10⁻⁴"]),
        (run("We are ") + run("not ", "<w:vanish/>") + run("in."), ["We are in."]),
        (run("It is 10") + run("4", '<w:vertAlign w:val="superscript"/>'), ["It is 10⁴"]),
        (f"{run('By ')}<w:sdt><w:sdtContent>{run('Mira.')}</w:sdtContent></w:sdt>", ["By Mira."]),
        (f'{run("On ")}<w:fldSimple w:instr="DATE">{run("1 May.")}</w:fldSimple>', ["On 1 May."]),
        (f"{run('Look.')}<w:r><w:pict>{SHAPE}</w:pict></w:r>", ["Look.", "The valve is here."]),
    ],
)
def test_word_as_it_is_shown(tmp_path, paragraph, expected):
    assert texts(word_file(tmp_path / "a.docx", f"<w:p>{paragraph}</w:p>")) == expected


def test_words_title_places_and_footnotes_without_its_header_and_comments(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Internal"
    document.add_heading("Works", 0)
    document.add_heading("Kiln", 1)
    paragraph = document.add_paragraph("It runs at night.")
    document.add_comment(paragraph.runs, "Surely by day.", "Ada")
    paragraph._p.append(parse_xml(f'<w:r {nsdecls("w")}><w:footnoteReference w:id="2"/></w:r>'))
    document.save(tmp_path / "plain.docx")
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/footnotes"
    link = f'<Relationship Id="n" Type="{kind}" Target="footnotes.xml"/></Relationships>'
    note = f'<w:footnote w:id="2"><w:p>{run("Get a permit.")}</w:p></w:footnote>'
    with ZipFile(tmp_path / "plain.docx") as old, ZipFile(tmp_path / "a.docx", "w") as new:
        new.writestr("word/footnotes.xml", f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>")
        for name in old.namelist():
            added = link if name.endswith("document.xml.rels") else "</Relationships>"
            new.writestr(name, old.read(name).replace(b"</Relationships>", added.encode()))
    assert described(tmp_path / "a.docx") == [
        ("Works: Kiln", "It runs at night.", "paragraph 3"),
        ("Works", "Get a permit.", "paragraph 4"),
    ]


def test_merged_and_late_cells_keep_their_columns(tmp_path):
    rows = [
        cell("Shift", '<w:gridSpan w:val="2"/>') + cell("Team"),
        cell("Night") + cell("", "<w:vMerge/>") + cell("Amber", '<w:vMerge w:val="restart"/>'),
        cell("Dawn") + cell("") + cell("", "<w:vMerge/>"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("Teal"),
        "<w:trPr><w:del/></w:trPr>" + cell("Old") * 3,
    ]
    table = f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"
    assert texts(word_file(tmp_path / "a.docx", table)) == [
        "Shift: Night; Team: Amber",
        "Shift: Dawn; Team: Amber",
        "Team: Teal",
    ]


def test_words_that_were_not_read_are_reported(tmp_path, caplog):
    parts = f"<w:rt>{run('sound')}</w:rt><w:rubyBase>{run('Kanji')}</w:rubyBase>"
    ruby = f"<w:r><w:ruby>{parts}</w:ruby></w:r>"
    found = texts(word_file(tmp_path / "a.docx", f"<w:p>{run('Read ')}{ruby}</w:p>"))
    assert ("Kanji" in found[0]) != ("such as 'kanji'" in caplog.text)


def test_a_parsers_failure_stops_no_other_file(write, monkeypatch):
    monkeypatch.setattr("drfact.documents.office.word_blocks", lambda path: 1 / 0)
    write("docs/a.docx", "")
    reading = read_corpus(write("docs/b.md", "Otters swim.").parent)
    assert list(reading.facts) == ["b.md"] and "ZeroDivisionError" in reading.skipped["a.docx"]


def test_slides(tmp_path):
    deck = pptx.Presentation()
    for title, body in (("Kiln", "It is hot."), ("", ""), ("Old", "No."), ("", "It has no title.")):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    deck.slides[2].element.set("show", "0")
    slide.notes_slide.notes_text_frame.text = "Say so."
    deck.save(tmp_path / "a.pptx")
    assert described(tmp_path / "a.pptx") == [
        ("Kiln", "It is hot.", "slide 1, paragraph 2"),
        ("", "It has no title.", "slide 4, paragraph 1"),
        ("", "Say so.", "slide 4, paragraph 2"),
    ]


def test_a_workbook_has_its_values_as_shown_and_nothing_hidden(tmp_path):
    book = openpyxl.Workbook()
    sheet, staff, secret = book.active, book.create_sheet("Staff"), book.create_sheet("Pay")
    sheet.title, secret.sheet_state = "Costs", "hidden"
    for row in (["Plan"], [], ["Item", "Share", "Due"], ["Kiln", 0.05, datetime.date(2024, 3, 1)]):
        sheet.append(row)
    sheet["B4"].number_format = "0%"
    for own in (staff, secret):
        own.append(["Name", "Code"])
        own.append(["Ada", "007"])
    book.save(tmp_path / "a.xlsx")
    assert [row[:2] for row in described(tmp_path / "a.xlsx")] == [
        ("Costs", "Plan"),
        ("Costs", "Item: Kiln; Share: 5%; Due: 2024-03-01"),
        ("Staff", "Name: Ada; Code: 007"),
    ]


def test_rtf(write):
    body = r"Caf\'e9 {\i holds} 10{\super 3}{\v  hidden}{\deleted  old} in C:\\i.\par"
    assert texts(write("a.rtf", rf"{{\rtf1\ansi {body}}}")) == ["Café holds 10³ in C:\\i."]


def test_open_document_text(tmp_path):
    names = {"office": "office", "text": "text", "style": "style", "fo": "xsl-fo-compatible"}
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for n, v in names.items()
    )
    styles = (
        f'<style:style style:name="{name}" style:family="text">'
        f"<style:text-properties {own}/></style:style>"
        for name, own in (
            ("up", 'style:text-position="super 58%"'),
            ("i", 'fo:font-style="italic"'),
        )
    )
    body = """<text:h text:outline-level="1">Tank</text:h><text:p>No <text:span
    text:style-name="i">2</text:span> holds 10<text:span
    text:style-name="up">3</text:span>.</text:p>"""
    with ZipFile(tmp_path / "a.odt", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.text")
        archive.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}>"
            f"<office:automatic-styles>{''.join(styles)}"
            f"</office:automatic-styles>"
            f"<office:body><office:text>{body}</office:text></office:body>"
            "</office:document-content>",
        )
    assert described(tmp_path / "a.odt") == [("Tank", "No 2 holds 10³.", "paragraph 2")]


def pdf(path, *pages, running=False):
    """A line in a tuple is a heading."""
    canvas = Canvas(str(path))
    for number, lines in enumerate(pages, 1):
        if running:
            canvas.drawString(72, 800, "Staff Handbook")
            canvas.drawString(72, 40, f"Internal use only - Page {number} of {len(pages)}")
        y = 720
        for line in lines:
            is_heading = isinstance(line, tuple)
            canvas.setFont(*(("Helvetica-Bold", 18) if is_heading else ("Helvetica", 12)))
            canvas.drawString(72, y := y - (40 if is_heading else 15), "".join(line))
            y -= 10 * is_heading
        canvas.showPage()
    canvas.save()
    return path


def test_a_sentence_across_pages_without_their_running_lines(tmp_path):
    pages = ["A claim must be approved by the"], ["Finance Director. Keep receipts."], ["Cycle."]
    assert described(pdf(tmp_path / "a.pdf", *pages, running=True)) == [
        ("", "A claim must be approved by the Finance Director.", "page 1"),
        ("", "Keep receipts.", "page 2"),
        ("", "Cycle.", "page 3"),
    ]


def test_a_table_over_two_pages_keeps_its_header(tmp_path):
    rows = [["Item", "City", "Price"], *([f"Part{n}", f"Town{n}", str(n)] for n in range(60))]
    grid = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
    SimpleDocTemplate(str(tmp_path / "a.pdf")).build([Table(rows, [90] * 3, style=grid)])
    assert texts(tmp_path / "a.pdf") == [
        f"Item: Part{n}; City: Town{n}; Price: {n}" for n in range(60)
    ]


def test_a_hyphen_at_a_lines_end(tmp_path):
    lines = [
        "All samples from the northern depot are checked with an X-",
        "ray scanner, and the results are then sent on to the Hale-",
        "Marsh laboratory, which keeps all the records and infor-",
        "mation about every one of the samples for a period of 10-",
        "15 years.",
    ]
    (text,) = texts(pdf(tmp_path / "a.pdf", lines))
    assert {"X-ray", "Hale-Marsh", "information", "10-15"} < set(text.split())


def test_a_pdfs_headings_table_and_form(tmp_path):
    lines = [("Heron",), "It is kept by Team Amber.", ("Plover",), "It is kept by Team Teal."]
    assert [row[:2] for row in described(pdf(tmp_path / "a.pdf", lines))] == [
        ("Heron", "It is kept by Team Amber."),
        ("Plover", "It is kept by Team Teal."),
    ]
    rows = [["City", "Hotel limit", "Meals"], ["London", "190", "45"], ["Lisbon", "130", "35"]]
    grid = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
    SimpleDocTemplate(str(tmp_path / "b.pdf")).build([Table(rows, [90] * 3, style=grid)])
    assert texts(tmp_path / "b.pdf")[-1] == "City: Lisbon; Hotel limit: 130; Meals: 35"
    canvas = Canvas(str(tmp_path / "c.pdf"))
    canvas.drawString(72, 700, "Approved by:")
    canvas.acroForm.textfield(name="approver", value="Mira Holt", x=150, y=694, height=20)
    canvas.save()
    assert texts(tmp_path / "c.pdf") == ["Approved by: Mira Holt"]

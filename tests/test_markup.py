"""HTML, Markdown and the other kinds of marked-up text, read as people see them."""

import json
import re
from email.message import EmailMessage
from itertools import groupby
from zipfile import ZipFile

import pytest

from drfact.documents.grouping import MOST
from tests.helpers import facts_in


@pytest.fixture
def read(write):
    def read(name, content, *fields):
        facts = facts_in(write(name, content))
        return [tuple(getattr(f, n) for n in fields) if fields else f.text for f in facts]

    return read


def passages(facts):
    groups = groupby(facts, lambda fact: fact.passage or fact.id)
    return {key: "".join(fact.gap + fact.text for fact in own) for key, own in groups}


@pytest.mark.parametrize("name", ["a.html", "a.md"])
@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("It holds 10<sup>3</sup> m<sup>2</sup>.", "It holds 10³ m²."),
        ("It was dug in 1998<sup>2</sup> by us.<sup>[4]</sup>", "It was dug in 1998 by us."),
        ("The 1<sup>st</sup> has H<sub>2</sub>O<sup><a href=#n>1</a></sup>.", "The 1st has H2O."),
        ("It costs <del>10</del><ins>25</ins> <s>or 9 </s>euros.", "It costs 25 euros."),
        ('Tea is <span style="display: none">not </span>free.', "Tea is free."),
        ("It is 101<sub>2</sub> or <x-y>five</x-y>.", "It is 101₂ or five."),
        ("Add <math><msup><mn>10</mn><mn>3</mn></msup></math> g.", "Add 10³ g."),
        ("Click <button>Save</button> to keep it.", "Click Save to keep it."),
        ("Use <code>pathlib.Path</code> now.", "Use pathlib.Path now."),
    ],
)
def test_raised_struck_and_hidden_text(read, name, markup, text):
    assert read(name, markup) == [text]


def test_a_page_without_what_surrounds_it(read):
    page = """<a class="sr-only" href="#c">Skip</a><div class="cookie" role="dialog">Cookies.</div>
    <div class="top-menu"><a href=a>Home</a> <a href=b>Shop</a></div><aside>Buy now.</aside>
    <div id="sidebar">Popular.</div><main><h1>Help</h1>
    <h2><button aria-controls="p">How long?</button></h2><div id="p" hidden>Five days.</div>
    <details><summary>Is it free?</summary><p>Yes.</p></details><p hidden>It failed.</p>
    <h2>Lunch</h2><ul class="menu"><li>Soup is hot.</ul><aside>Bring cash.</aside>
    <button>Copy</button></main><footer>All rights reserved.</footer>"""
    assert read("a.html", page, "title", "text") == [
        ("Help: How long?", "Five days."),
        ("Help: How long?: Is it free?", "Yes."),
        ("Help: Lunch", "Soup is hot."),
        ("Help: Lunch", "Bring cash."),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<dl><dt>Kiln<dd>An oven. It is hot.</dl><p>Later."),
        ("a.md", "Kiln\n: An oven. It is hot.\n\nLater."),
        ("a.rst", "Kiln\n  An oven. It is hot.\n\nLater."),
        ("a.adoc", "Kiln:: An oven. It is hot.\n\nLater."),
    ],
)
def test_a_term_stays_with_its_definition(read, name, content):
    assert read(name, content, "title", "text") == [
        ("Kiln", "Kiln: An oven."),
        ("Kiln", "It is hot."),
        ("", "Later."),
    ]


@pytest.mark.parametrize(
    "opening", ["Put a <script> tag in.", "<title> names a page.", "<style> is a List<String>."]
)
def test_a_bare_tag_in_markdown_is_text(read, opening):
    assert read("a.md", f"{opening}\n\nOtters swim.") == [opening, "Otters swim."]


@pytest.mark.parametrize(
    "page",
    [
        "<html><head><title>T</title><main><p>Otters swim.</main>",
        "<head><title>T</title><script src='a'/>Otters swim.",
        "<title>T</title><body></body></html><p>Otters swim.",
    ],
)
def test_html_that_lacks_tags(read, page):
    assert read("a.html", page, "title", "text") == [("T", "Otters swim.")]


def test_a_declared_charset(read):
    page = '<meta charset="iso-8859-2"><p>Łódź is far.'
    assert read("a.html", page.encode("iso-8859-2")) == ["Łódź is far."]


def test_each_sentence_of_a_page_has_its_line(read):
    page = (
        "<div>One is here.\n<p>Two\nis here.</p>\n<!-- a\nb -->\nThree <b>is\nhere.</b> Four.</div>"
    )
    assert read("a.html", page, "text", "line") == [
        ("One is here.", 1),
        ("Two is here.", 2),
        ("Three is here.", 6),
        ("Four.", 7),
    ]


def test_the_whole_path_of_headings_and_one_with_no_body(read):
    text = "# Offices\n## Norway\n### Leave\n25 days.\n## Spain\n### Leave\n22 days.\n## Ulm shut\n"
    assert read("a.md", text, "title", "text") == [
        ("Offices: Norway: Leave", "25 days."),
        ("Offices: Spain: Leave", "22 days."),
        ("Offices", "Ulm shut"),
    ]


CODE = "if a.b:\n    run( 1 )\n\nstop. Now"
INDENTED = "".join(f"   {line}\n" for line in CODE.split("\n"))
STEPS = {
    "a.md": f"# Ops\n\nTo roll back:\n\n```py\n{CODE}\n```\n\nThen:\n\n1. Wait.\n2. Look.\n",
    "a.mdx": "import X from './x'\n\n# Ops\n\n<Tabs a={{b: 1}}>\n  To roll back:\n\n"
    f"```py\n{CODE}\n```\n</Tabs>\n\n{{/* no */}}\n\nThen:\n\n1. Wait.\n2. Look.\n",
    "a.html": f"<h1>Ops</h1><p>To roll back:<pre>{CODE}</pre><p>Then:<ol><li>Wait.<li>Look.</ol>",
    "a.rst": "Ops\n===\n\n.. no\n\nTo :ref:`roll <x>` back:\n\n"
    f".. code-block:: py\n   :caption: x\n\n{INDENTED}\nThen:\n\n1. Wait.\n2. Look.\n",
    "a.adoc": f"= Ops\n:go: roll\n\n// no\nTo *{{go}}* back:\n\n[source,py]\n----\n{CODE}\n----\n\n"
    "ifdef::no[]\nNo.\nendif::[]\nThen:\n\n. Wait.\n. Look.\n",
    "a.ipynb": json.dumps(
        {
            "cells": [
                {"cell_type": "markdown", "source": ["# Ops\n", "To roll back:"]},
                {"cell_type": "code", "source": CODE, "outputs": [{"text": "<Figure 1>"}]},
                {"cell_type": "markdown", "source": "Then:\n\n1. Wait.\n2. Look."},
            ]
        }
    ),
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_lead_in_stays_with_its_code_and_its_list(write, name, ending):
    facts = facts_in(write(name, "\ufeff" + STEPS[name].replace("\n", ending)))
    assert {fact.title for fact in facts} == {"Ops"} and facts[1].text == CODE
    assert [*passages(facts).values()] == [
        f"To roll back:\n\n{CODE}\n\nThen:\n\n1. Wait.\n2. Look."
    ]


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.rst", "===== =====\nPlan  Price\n===== =====\nBasic 5\n===== =====", 4),
        ("a.rst", ".. list-table::\n\n   * - Plan\n     - Price\n   * - Basic\n     - 5", 5),
        ("a.adoc", "|===\n|Plan |Price\n\n|Basic\n|5\n|===", 4),
        ("a.adoc", '[cols="2*",options="header"]\n|===\n|Plan\n|Price\n^|Basic |5\n|===', 5),
    ],
)
def test_tables(read, name, content, line):
    assert read(name, content, "text", "line") == [("Plan: Basic; Price: 5", line)]


@pytest.mark.parametrize(
    ("rows", "texts"),
    [
        ("Employee|Ada Byron/Manager|Bob", ["Employee: Ada Byron", "Manager: Bob"]),
        ("Name|Team/Ada|Teal", ["Name: Ada; Team: Teal"]),
        ("<b>Ferry</b>|<b>Port</b>/Quillon|Vesk", ["Ferry: Quillon; Port: Vesk"]),
        ("Ada|31|Oslo/Bob|44|Rome", ["Ada; 31; Oslo", "Bob; 44; Rome"]),
        ("Option|Default/none|none", ["Option: none; Default: none"]),
        ("Plan|SSO|API/Pro|<img alt=Yes>|1", ["Plan: Pro; SSO: Yes; API: 1"]),
        ("Sales||March/Area|Units|Sum/N|5|9", ["Sales: March", "Area: N; Units: 5; Sum: 9"]),
        (
            "Name|Team/Ada|Teal//City|Rent|Size/Oslo|9|5",
            ["Name: Ada; Team: Teal", "City: Oslo; Rent: 9; Size: 5"],
        ),
        ("Name|Team/Ada|Teal//Bo|Jade", ["Name: Ada; Team: Teal", "Name: Bo; Team: Jade"]),
    ],
)
def test_a_header_that_the_markup_does_not_name(read, rows, texts):
    rows = re.sub("(?<!<)/", "<tr><td>", rows).replace("|", "<td>")
    assert read("a.html", f"<table><tr><td>{rows}</table>") == texts


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.md", "Set<A> takes <source> in <time> s.", "Set<A> takes <source> in <time> s."),
        ("a.md", "It is hot.[^1]\n\n[^1]: Very", "It is hot.\n\nVery"),
        ("a.md", "> [!WARNING]\n> It is hot.", "Warning:\nIt is hot."),
        ("a.md", "---\n\nNote: it is hot.\n\n---", "Note: it is hot."),
        ("a.mdx", "{/* a\n\nb */}\n\nexport const a = {\n\n b: 1\n}\n\nHot.", "Hot."),
        ("a.html", "<ol type=a start=2><li>One<li value=5>Two</ol>", "b. One\ne. Two"),
        ("a.html", "<div class='has-cookie-banner'><p>It is hot.</div>", "It is hot."),
        ("a.rst", "3. :samp:`git clone <url>`\n4. |release|", "3. git clone <url>\n4. |release|"),
        ("a.rst", ".. warning:: It is hot.\n\n.. todo:: Mend.", "Warning:\n\nIt is hot."),
        ("a.adoc", "Kiln\n----\n\n. One\n.. A\n. Two\n\n[comment]\nNo.", "1. One\n  1. A\n2. Two"),
        ("a.adoc", ":a: b\n\nIf x << 2 and y >> 3, `+{a}+`.", "If x << 2 and y >> 3, {a}."),
        ("a.csv", 'text\n"One.\n\nTwo."', "One.\n\nTwo."),
    ],
)
def test_what_a_passage_shows(write, name, content, text):
    assert [*passages(facts_in(write(name, content))).values()] == [text]


@pytest.mark.parametrize(
    ("names", "holds"),
    [("a+b", True), ("a+x", False), ("x+y", False), ("a,b", True), ("a,x", True), ("x,y", False)],
)
def test_an_asciidoc_condition_on_several_attributes(read, names, holds):
    text = f":a:\n:b:\n\nifdef::{names}[]\nSet.\nendif::[]\n\nifndef::{names}[Unset.]"
    assert read("a.adoc", text) == ["Set." if holds else "Unset."]


def test_a_repeated_asciidoc_cell_fills_each_column_and_runs_on_to_the_next_row(read):
    table = "|===\n|Plan |Seats |Rooms\n\n|Basic 2*|5\n|Pro 3*^|9 |1 |2\n|==="
    assert read("a.adoc", table) == [
        "Plan: Basic; Seats: 5; Rooms: 5",
        "Plan: Pro; Seats: 9; Rooms: 9",
        "Plan: 9; Seats: 1; Rooms: 2",
    ]


def test_a_heading_ends_with_the_box_that_holds_it(read):
    page = "<h2>Help</h2><details><summary>Post</summary><h2>EU</h2>Two days.</details>Ask us."
    assert read("a.html", page, "title") == [("Help: Post: EU",), ("Help",)]


def test_a_header_of_two_rows(read):
    table = """<table><tr><th rowspan=2>Site<th colspan=2>Staff<tr><th>Day<th>Night
    <tr><td>Oslo<td>4<td>4</table>"""
    assert read("a.html", table) == ["Site: Oslo; Staff Day: 4; Staff Night: 4"]


def test_sphinx_directives_are_read_and_an_include_is_named(read, write, caplog):
    write("secret.txt", "Hush.")
    text = ".. function:: fire(kiln)\n\n   It is :class:`~Hot`.\n\n.. include:: secret.txt\n"
    assert read("a.rst", text, "text", "line") == [("fire(kiln): It is Hot.", 3)]
    assert "(include) is not read" in caplog.text


def test_passages_have_a_usable_size_and_lose_nothing(write):
    items = "".join(f"- Item {n}\n" for n in range(300))
    text = "Tea.\n\n" * 99 + "It is long. " * 2000 + f"\n\nThese are all:\n\n{items}"
    facts = facts_in(write("a.md", text))
    found = passages(facts)
    assert all(100 < len(own) <= MOST for own in found.values())
    assert " ".join(found.values()).split() == text.split()
    assert any("These are all:\n\n- Item 0" in own for own in found.values())
    assert len({fact.id for fact in facts}) == len(facts)
    assert len(found) == len(list(groupby(fact.passage for fact in facts)))


def test_front_matter_in_toml_and_nested(write):
    (fact,) = facts_in(write("a.md", '+++\ntitle = "T"\n[params]\ndraft = true\n+++\nTea.'))
    assert (fact.title, fact.line, fact.metadata["params.draft"]) == ("T", 6, "true")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_mail(write, caplog, ending):
    message = EmailMessage()
    message["Subject"], message["From"] = "Café hours", "ada@example.org"
    message.set_content("It opens at nine.")
    message.add_alternative("<p>It opens at <b>nine</b>.</p>", subtype="html", charset="latin-1")
    message.add_attachment(b"%PDF", "application", "pdf", filename="menu.pdf")
    facts = facts_in(write("a.eml", bytes(message).replace(b"\n", ending)))
    assert [(fact.title, fact.text) for fact in facts] == [
        ("Café hours", "From: ada@example.org"),
        ("Café hours", "It opens at nine."),
    ]
    assert facts[1].metadata["from"] == "ada@example.org" and "menu.pdf" in caplog.text


def test_a_book_is_read_in_its_order(tmp_path):
    kind = "application/oebps-package+xml"
    with ZipFile(tmp_path / "a.epub", "w") as book:
        book.writestr(
            "META-INF/container.xml", f'<c><rootfile full-path="b/p" media-type="{kind}"/></c>'
        )
        book.writestr(
            "b/p",
            '<p><title>Otters</title><item id="a" href="a%201.xhtml"/><item id="z" href="z.xhtml"/>'
            '<itemref idref="z"/><itemref idref="a"/></p>',
        )
        book.writestr("b/z.xhtml", "<html><head><title/></head><h1>Food</h1><p>Crabs.</p></html>")
        book.writestr("b/a 1.xhtml", "<h1>Home</h1><p>Kelp.</p>")
    assert [(f.title, f.text, f.page) for f in facts_in(tmp_path / "a.epub")] == [
        ("Otters: Food", "Crabs.", 1),
        ("Otters: Home", "Kelp.", 2),
    ]

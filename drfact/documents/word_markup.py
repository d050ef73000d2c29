"""Rewrite the parts of a Word file's XML that office-oxide would misread."""

from string import ascii_letters
from typing import Any

from lxml import etree

from drfact.documents.scripts import exponent

_MOST_COLUMNS = 63  # Word's own limit.
# What the characters of two non-Unicode fonts mean. Symbol has Greek in place of Latin letters.
_GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_SIGNS = {
    "Symbol": dict(zip(f"{ascii_letters}£¥¬®°±³´·¸¹»Ö-", f"{_GREEK}≤∞←→°±≥×•÷≠≈√−", strict=True)),
    "Wingdings": dict(zip("ûüýþ¨oàè", "✗✓☒☑☐☐→→", strict=True)),
}


def find(element: Any, query: str) -> list[Any]:
    """Run an XPath query in which the prefix "w" means the element's own namespace.

    That namespace is not fixed, because files saved as Strict Open XML use another.
    """
    return element.xpath(query, namespaces={"w": etree.QName(element).namespace})


def mend(part: Any) -> bool:
    """Rewrite one XML part of a Word file in place, and return whether it may have changed.

    This removes deleted table rows, joins split paragraphs, spells out symbols and formulae, and
    keeps table cells in their columns.
    """
    w = f"{{{etree.QName(part).namespace}}}"
    steps = (_drop_deleted_rows, _join_paragraphs, _spell_signs, _spell_formulae, _square)
    return sum(step(part, w) for step in steps) > 0


def _drop_deleted_rows(part: Any, _: str) -> int:
    for row in (rows := find(part, "//w:tr[w:trPr/w:del]")):
        row.getparent().remove(row)
    return len(rows)


def _join_paragraphs(part: Any, w: str) -> int:
    """Join a drop cap, or a paragraph whose end was deleted, to the paragraph after it."""
    cut = find(part, "//w:p[w:pPr/w:rPr/w:del or w:pPr/w:framePr/@w:dropCap]")
    for paragraph in cut:
        if (following := paragraph.getnext()) is not None and following.tag == f"{w}p":
            at = int(following.find(f"{w}pPr") is not None)
            following[at:at] = [child for child in paragraph if child.tag != f"{w}pPr"]
    return len(cut)


def _spell_signs(part: Any, w: str) -> int:
    """Replace the characters of the Symbol and Wingdings fonts with Unicode text."""
    for sign in (signs := find(part, "//w:sym")):
        letter = chr(int(sign.get(f"{w}char", "20"), 16) & 0xFF)
        if spelt := _SIGNS.get(sign.get(f"{w}font"), {}).get(letter):
            sign.attrib.clear()
            sign.tag, sign.text = f"{w}t", spelt
    return len(signs)


def _spell_formulae(part: Any, _: str) -> int:
    """Write out exponents and fractions.

    Otherwise their parts would run together: 10⁻⁴ would read "10-4", and a half "12".
    """
    formulae = list(part.iter("{*}oMath"))
    for formula in formulae:
        for piece in reversed(list(formula.iter("{*}sup", "{*}num", "{*}den", "{*}oMath"))):
            if texts := list(piece.iter("{*}t")):
                whole = "".join(text.text or "" for text in texts)
                term = whole if whole.isalnum() else f"({whole})"
                forms = {"sup": exponent(whole), "num": f"{term}/", "den": term}
                for text in texts:
                    text.text = ""
                following = piece.getnext()
                spaced = whole + " " * (following is not None and following.tag == piece.tag)
                texts[0].text = forms.get(etree.QName(piece).localname, spaced)
                texts[0].set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return len(formulae)


def _square(part: Any, w: str) -> int:
    """Keep a table's cells in their own columns.

    They would slide sideways in a row that starts after the first column, and after a cell that
    continues a vertical merge which no cell above began.
    """
    count = 0
    for table in find(part, "//w:tbl[.//w:gridBefore or .//w:vMerge]"):
        open_merges: set[range] = set()
        for row in table.iterchildren(f"{w}tr"):
            if (grid_before := row.find(f"{w}trPr/{w}gridBefore")) is not None:
                for _ in range(min(int(grid_before.get(f"{w}val", 0)), _MOST_COLUMNS)):
                    grid_before.getparent().addnext(cell := etree.Element(f"{w}tc"))
                    etree.SubElement(cell, f"{w}p")
                grid_before.getparent().remove(grid_before)
                count += 1
            columns, merging = range(0), set()
            for cell in row.iterchildren(f"{w}tc"):
                span, merger = (cell.find(f"{w}tcPr/{w}{name}") for name in ("gridSpan", "vMerge"))
                column_span = 1 if span is None else int(span.get(f"{w}val"))
                columns = range(columns.stop, columns.stop + column_span)
                if merger is not None and (
                    merger.get(f"{w}val") == "restart" or columns in open_merges
                ):
                    merging.add(columns)
                elif merger is not None:
                    merger.getparent().remove(merger)
                    count += 1
            open_merges = merging
    return count

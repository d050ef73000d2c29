"""Rewrite what office-oxide would misread in a Word file's XML, as markup that it reads rightly."""

from string import ascii_letters
from typing import Any

from lxml import etree

from drfact.documents.scripts import exponent

_MOST_COLUMNS = 63  # Word's own limit.
# The signs of two fonts that have no Unicode. Symbol has Greek in the places of Latin letters.
_GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_SIGNS = {
    "Symbol": dict(zip(f"{ascii_letters}£¥¬®°±³´·¸¹»Ö-", f"{_GREEK}≤∞←→°±≥×•÷≠≈√−", strict=True)),
    "Wingdings": dict(zip("ûüýþ¨oàè", "✗✓☒☑☐☐→→", strict=True)),
}


def find(element: Any, query: str) -> list[Any]:
    """The prefix w is that of the element's own namespace, which differs in strict files."""
    return element.xpath(query, namespaces={"w": etree.QName(element).namespace})


def mend(part: Any) -> bool:
    """Whether anything was changed."""
    w = f"{{{etree.QName(part).namespace}}}"
    steps = (_drop_deleted_rows, _join_paragraphs, _spell_signs, _spell_formulae, _square)
    return sum(step(part, w) for step in steps) > 0


def _drop_deleted_rows(part: Any, _: str) -> int:
    for row in (rows := find(part, "//w:tr[w:trPr/w:del]")):
        row.getparent().remove(row)
    return len(rows)


def _join_paragraphs(part: Any, w: str) -> int:
    """A drop cap, and a paragraph whose end was deleted, go on in the next."""
    cut = find(part, "//w:p[w:pPr/w:rPr/w:del or w:pPr/w:framePr/@w:dropCap]")
    for paragraph in cut:
        if (following := paragraph.getnext()) is not None and following.tag == f"{w}p":
            at = int(following.find(f"{w}pPr") is not None)
            following[at:at] = [child for child in paragraph if child.tag != f"{w}pPr"]
    return len(cut)


def _spell_signs(part: Any, w: str) -> int:
    for sign in (signs := find(part, "//w:sym")):
        letter = chr(int(sign.get(f"{w}char", "20"), 16) & 0xFF)
        if spelt := _SIGNS.get(sign.get(f"{w}font"), {}).get(letter):
            sign.attrib.clear()
            sign.tag, sign.text = f"{w}t", spelt
    return len(signs)


def _spell_formulae(part: Any, _: str) -> int:
    """Their parts would run together, so that 10⁻⁴ would be 10-4, and a half 12."""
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
    """Cells would slide into other columns after a row's late start, or after a cell that goes on
    with a merger which nothing began."""
    count = 0
    for table in find(part, "//w:tbl[.//w:gridBefore or .//w:vMerge]"):
        begun: set[range] = set()
        for row in table.iterchildren(f"{w}tr"):
            if (late := row.find(f"{w}trPr/{w}gridBefore")) is not None:
                for _ in range(min(int(late.get(f"{w}val", 0)), _MOST_COLUMNS)):
                    late.getparent().addnext(cell := etree.Element(f"{w}tc"))
                    etree.SubElement(cell, f"{w}p")
                late.getparent().remove(late)
                count += 1
            place, merging = range(0), set()
            for cell in row.iterchildren(f"{w}tc"):
                span, merger = (cell.find(f"{w}tcPr/{w}{name}") for name in ("gridSpan", "vMerge"))
                wide = 1 if span is None else int(span.get(f"{w}val"))
                place = range(place.stop, place.stop + wide)
                if merger is not None and (merger.get(f"{w}val") == "restart" or place in begun):
                    merging.add(place)
                elif merger is not None:
                    merger.getparent().remove(merger)
                    count += 1
            begun = merging
    return count

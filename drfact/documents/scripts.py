"""Raised text, which is an exponent, a footnote's mark, or the end of an ordinal."""

import re

_PLAIN, _RAISED = "0123456789+-−–=()ni", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿⁱ"
_RAISE = str.maketrans(_PLAIN, _RAISED)
_LOWER = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MARK = re.compile(r"[\d,\s–-]+|[*†‡§]+|[a-z]|[ivx]+")
_BRACKETED = re.compile(r"(?:\[[^\]]*\])+")
# What may have an exponent: a number that is no year, a unit or a variable, or a bracket.
_BASE = re.compile(r"(?:(?<![\d,.])(?!1[5-9]\d\d$|20\d\d$)[\d,.]*\d|(?<![^\W\d])[^\W\d]{1,2}|\))$")


def exponent(text: str) -> str:
    if set(text) <= set(_PLAIN):
        return text.translate(_RAISE)
    return f"^{text}" if text.isalnum() else f"^({text})"


def lowered(text: str, before: str) -> str:
    """A base stays lowered, as in 101₂. Anything else is typed plainly, as in H2O."""
    return text.translate(_LOWER) if before[-1:].isdecimal() else text


def raised(text: str, before: str) -> str:
    """What to write for raised `text`, given the text `before` it. A mark is left out."""
    words, space = text.strip(), " " * text[-1:].isspace()
    based = _BASE.search(before[-24:])
    opens = not before[-1:].strip()
    if _BRACKETED.fullmatch(words) or (_MARK.fullmatch(words) and not based and not opens):
        return space
    if words and set(words) <= set(_PLAIN):
        return words.translate(_RAISE) + space
    ordinal = words in ("st", "nd", "rd", "th")
    return f"^{text}" if based and words[:1].isalnum() and not ordinal else text

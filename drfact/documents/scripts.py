"""Write superscripts and subscripts as plain text.

A superscript may be an exponent, a footnote's mark or the end of an ordinal, and each is written
differently.
"""

import re

_PLAIN, _RAISED = "0123456789+-−–=()ni", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿⁱ"
_RAISE = str.maketrans(_PLAIN, _RAISED)
_LOWER = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_MARK = re.compile(r"[\d,\s–-]+|[*†‡§]+|[a-z]|[ivx]+")
_BRACKETED = re.compile(r"(?:\[[^\]]*\])+")
# What may have an exponent: a number that is no year, a unit or a variable, or a bracket.
_BASE = re.compile(r"(?:(?<![\d,.])(?!1[5-9]\d\d$|20\d\d$)[\d,.]*\d|(?<![^\W\d])[^\W\d]{1,2}|\))$")


def exponent(text: str) -> str:
    """Write an exponent in raised characters, or after "^" if some of them cannot be raised.

    Example:
        >>> exponent("-4"), exponent("x+1")
        ('⁻⁴', '^(x+1)')
    """
    if set(text) <= set(_PLAIN):
        return text.translate(_RAISE)
    return f"^{text}" if text.isalnum() else f"^({text})"


def lowered(text: str, before: str) -> str:
    """Write a subscript, given the text `before` it.

    After a digit it is a number's base and stays lowered, as in 101₂. Anywhere else it is written
    plainly, as in H2O.
    """
    return text.translate(_LOWER) if before[-1:].isdecimal() else text


def raised(text: str, before: str) -> str:
    """Write a superscript, using the text `before` it to tell what kind it is.

    An exponent stays raised, a footnote's mark is left out, and an ordinal's end is written
    plainly.

    Example:
        >>> raised("3", "10"), raised("3", "as reported"), raised("rd", "3")
        ('³', '', 'rd')
    """
    words, space = text.strip(), " " * text[-1:].isspace()
    has_base = _BASE.search(before[-24:])
    starts_word = not before[-1:].strip()
    if _BRACKETED.fullmatch(words) or (_MARK.fullmatch(words) and not has_base and not starts_word):
        return space
    if words and set(words) <= set(_PLAIN):
        return words.translate(_RAISE) + space
    ordinal = words in ("st", "nd", "rd", "th")
    return f"^{text}" if has_base and words[:1].isalnum() and not ordinal else text

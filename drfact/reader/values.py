"""Find values in text, such as dates and amounts, and read them so that they can be compared."""

from dataclasses import dataclass
from itertools import filterfalse

import regex

# The stretches of text that an answer must not cut in two.
_WHOLE = regex.compile(
    r"""(?x)
      \w+://[^\s<>"]*[^\s<>".,;:)]                   # an address on the web
    | [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+              # or for mail
    | (?<![\w-])--?\p{L}[\w-]*                       # a flag
    | (?:(?<![\w.,)])(?:[-−+](?=[\d.\p{Sc}]))?\p{Sc}?[.~/]{0,2})?    # a sign, a currency, a path
      \w+(?:[.:/]\w+|(?<=\d),\d{3}\b)*               # 14:30, 1,200, os.path
      (?:%|\ ?°[CF]?|\+\+|\(\))?
    """
)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATE = regex.compile(
    rf"""(?ix) \b(?:
      (?P<year>\d{{4}})-(?P<month>[01]\d)-(?P<day>[0-3]\d)
    | (?:{_DAY}\ (?:of\ )?{_MONTH},?\ | {_MONTH}\ {_DAY}\ ?,?\ | {_MONTH},?\ )?
      (?<![\d,.]\d*)(?P<year>\d{{3,4}}|\d\d?(?=\ ?(?:BC|AD))|(?<=AD\ )\d\d?)
      s?(?![,.]\d)(?P<before>\ ?BCE?)?
    )\b"""
)
_CLOCK = regex.compile(
    r"""(?ix) \b(?|
      ([012]?\d)(?::([0-5]\d)|(?=\ ?[ap]\.?m\b))(?:\ ?([ap])\.?m\b)?
    | ([01]\d|2[0-3])([0-5]\d)\ ?(?:hours|hrs|h|GMT|UTC)\b
    )"""
)
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
_NUMBERS = {w: n for n, w in enumerate(_SMALL)} | {w: 10 * n for n, w in enumerate(_TENS, 2)}
_SCALES = {"hundred": 1e2, "thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9}
_UNDER_100 = rf"(?:(?:{'|'.join(_TENS)})[ -](?:{'|'.join(_SMALL[1:10])})|{'|'.join(_NUMBERS)})\b"
_AND = r",?[ -](?:and[ ])?"
# The lookaheads keep two numbers apart, as in "between two hundred and three hundred".
_UNDER_1000 = (
    rf"(?:{_UNDER_100}|a(?=[ ](?:hundred|thousand|[mb]illion)\b))"
    rf"(?:[ -]hundred\b(?:{_AND}(?>{_UNDER_100})(?![ -]hundred))?)?"
)
_IN_WORDS = rf"""{_UNDER_1000} (?:
      [ -]billion{_AND}(?>{_UNDER_1000})(?![ -]billion)
    | [ -]million{_AND}(?>{_UNDER_1000})(?![ -][mb]illion)
    | [ -]thousand{_AND}(?>{_UNDER_1000})(?![ -](?:thousand|[mb]illion))
    )*"""
_AMOUNT = regex.compile(
    rf"""(?ix) (?<![\w.])(?P<sign>[-−])?(?P<currency>\p{{Sc}})?
    (?: (?P<digits>\d+(?:,\d{{3}})*(?:\.\d+)?|\.\d+) | (?P<words>{_IN_WORDS}) )
    (?P<half>\ and\ a\ half\b)? (?P<scales>(?:[\ -]?(?:{"|".join(_SCALES)})\b)*)
    [\ -]?(?P<unit>%|°[CF]|\p{{L}}+)?"""
)
# For each kind of measure, the spellings of each unit and its size in a common unit.
_UNITS: dict[str, dict[str, float]] = {
    "duration": {
        **{"ms millisecond": 1e-3, "s sec second": 1, "min minute": 60, "h hr hour": 3600},
        **{"day": 86400, "week": 604800, "month": 2629800, "year": 31557600},
    },
    "length": {
        **{"mm millimetre millimeter": 1e-3, "cm centimetre centimeter": 0.01},
        **{"m metre meter": 1, "km kilometre kilometer": 1e3},
        **{"inch inches": 0.0254, "ft foot feet": 0.3048, "mi mile": 1609.344},
    },
    "mass": {"mg": 1e-3, "g gram": 1, "kg kilogram": 1e3, "tonne": 1e6, "lb pound": 453.592},
    "volume": {"ml": 1e-3, "l litre liter": 1},
    "data": {"byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    "%": {"% percent": 1},
    "°c": {"°c": 1},
    "°f": {"°f": 1},
}
_UNIT_OF = {
    spelling: (measure, size)
    for measure, units in _UNITS.items()
    for names, size in units.items()
    for name in names.split()
    for spelling in (name, f"{name}s" if len(name) > 1 else name)
}


@dataclass(frozen=True)
class Value:
    """A date, time or amount, which can be ordered among values of the same `measure`.

    Attributes:
        parts: the numbers to compare, in order: an amount; an hour and a minute; or a year, month
            and day, as far as they are stated.
        measure: "date", "clock", a currency's symbol, what a unit measures (such as "length"), or
            "" for a bare number.
    """

    parts: tuple[float, ...]
    measure: str

    def order(self, other: Value) -> int | None:
        """Compare this value with another.

        Returns:
            -1 if this one is the lesser, and 1 if it is the greater. It is None if they have
            different measures, or are equal as far as both are stated.
        """
        if self.measure == other.measure:
            for ours, theirs in zip(self.parts, other.parts, strict=False):
                if ours != theirs:
                    return -1 if ours < theirs else 1
        return None


def whole_value(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen the span `text[start:end]` so that it cuts no word or value in two.

    A bare number also gets the unit that follows it.

    Returns:
        The new start and end.

    Example:
        >>> text = "Keep it at -70 °C."
        >>> text[12:14], text[slice(*whole_value(text, 12, 14))]
        ('70', '-70 °C')
    """
    for match in _WHOLE.finditer(text, text.rfind(" ", 0, max(start - 3, 0)) + 1):
        if match.start() >= end:
            break
        if match.end() > start:
            start, end = min(start, match.start()), max(end, match.end())
    amount = _AMOUNT.match(text, start)
    if amount and amount.start("unit") == end + 1 and amount["unit"].casefold() in _UNIT_OF:
        end = amount.end()
    return start, end


def time_in(text: str) -> Value | None:
    """Read the first date in a text, or else its first time of day. Return None if it has neither.

    Example:
        >>> time_in("on 4 July 1776")
        Value(parts=(1776, 7, 4), measure='date')
    """
    if date := next(filterfalse(_is_no_year, _DATE.finditer(text)), None):
        parts = [int(date["year"]) * (-1 if date["before"] else 1)]
        if month := date["month"]:
            parts.append(int(month) if month.isdigit() else _MONTHS.index(month.lower()) + 1)
        return Value((*parts, int(date["day"])) if date["day"] else tuple(parts), "date")
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[3] in "pP") if clock[3] else int(clock[1])
        return Value((hour, int(clock[2] or 0)), "clock")
    return None


def amount_in(text: str) -> Value | None:
    """Read the first number in a text, in digits or in words, or return None if it has none.

    A number with a known unit is converted to the common unit of its measure, such as metres.

    Example:
        >>> amount_in("about two km")
        Value(parts=(2000.0,), measure='length')
    """
    if not (found := _AMOUNT.search(text)):
        return None
    number = _number(found)
    unit = (found["unit"] or "").casefold()
    measure, size = _UNIT_OF.get(unit, ("", 1))
    if found["currency"]:
        measure, size = found["currency"], 1e6 if unit == "m" else 1
    return Value((number * size * (-1 if found["sign"] else 1),), measure)


def _number(amount: regex.Match[str]) -> float:
    """Work out the number in a match of `_AMOUNT`, without its sign or unit."""
    number = float((amount["digits"] or "0").replace(",", "")) + 0.5 * bool(amount["half"])
    total, last = 0.0, 0.0
    for word in regex.findall(r"\w+", f"{amount['words'] or ''} {amount['scales']}".casefold()):
        if not (scale := _SCALES.get(word)):
            number += 1 if word == "a" else _NUMBERS.get(word, 0)
        elif word == "hundred":
            number *= scale
        else:  # A scale multiplies all before it, unless it follows a greater one.
            total = total + number * scale if scale < last else (total + number) * scale
            number, last = 0, scale
    return total + number


def _is_no_year(date: regex.Match[str]) -> bool:
    """Tell whether a match of `_DATE` is only a number, such as a price, a length or an hour."""
    if not date[0].isdigit():
        return False
    text, start = date.string, date.start()
    if regex.match(r"(?<=\p{Sc})|\d+ ?(?:GMT|UTC)\b", text, pos=start):
        return True
    if amount := _AMOUNT.match(text, start):
        unit = amount["unit"] or ""  # One with a capital starts a name: "1994 Second Division".
        if amount["scales"] or (
            unit.casefold() in _UNIT_OF and not (unit.istitle() and unit.isalpha())
        ):
            return True
    link = regex.match(r"(?: \p{L}+)? on (?:the )?", text, pos=date.end())
    later = link and _DATE.match(text, link.end())  # "Flight 714 on 3 May 2020"
    return bool(later and later["month"])

"""Filter the facts of an index by their id, source, title, page or metadata."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from drfact.common.progress import log
from drfact.errors import DrFactError
from drfact.index.facts import Facts

# A filter maps each field to a value or a list of values. A * in a value stands for any text.
Filter = Mapping[str, Any]
# A filter in a checked and hashable form: pairs of a field's name and its values as text.
Conditions = tuple[tuple[str, tuple[str, ...]], ...]

MAX_PATTERNS = 100  # Values with a * are limited, since each is tried on a whole field.

_MOST_PARTS = 16  # How many times a path or a list is split when its parts are matched.
_BUILT_IN_FIELDS = ("id", "source", "title", "page")  # The fields that are not metadata.


def conditions(given: Filter | None) -> Conditions:
    """Check a filter, and turn it into `Conditions`.

    Raises:
        DrFactError: the filter is not a mapping, a value is None or nested, or more than
            `MAX_PATTERNS` values have a *.

    Example:
        >>> conditions({"Year": [2020, 2021]})
        (('year', ('2020', '2021')),)
    """
    if not isinstance(given, Mapping | None):
        raise DrFactError(f'Expected a filter such as {{"source": "a.md"}}; found {given!r}.')
    for name, value in (given or {}).items():
        if any(isinstance(v, dict | list | tuple | set) or v is None for v in _listed(value)):
            raise DrFactError(f"Expected a value or a list of values for {name}; found {value!r}.")
    found = tuple((str(n).casefold(), tuple(_texts(v))) for n, v in (given or {}).items())
    if sum("*" in value for _, values in found for value in values) > MAX_PATTERNS:
        raise DrFactError(
            f"Expected at most {MAX_PATTERNS} values with a * in a filter. Use fewer."
        )
    return found


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | set) else [value]


def _texts(value: Any) -> Iterator[str]:
    """Yield each value as text, so that 2020 is the same in JSON, a CSV and a command line."""
    for item in _listed(value):
        whole = int(item) if isinstance(item, float) and item.is_integer() else item
        yield json.dumps(whole) if isinstance(whole, bool) else str(whole)


def pattern_of(value: str) -> str:
    """Escape a value for `fnmatch`, so that only a * in it is special."""
    return value.replace("[", "[[]").replace("?", "[?]")


def _loose_spelling(text: str) -> str:
    """Drop a value's case and outer spaces, and spell yes as "true" and no as "false"."""
    plain = unicodedata.normalize("NFC", text).strip().casefold()
    return {"yes": "true", "no": "false"}.get(plain, plain)


def _exact_spelling(text: str) -> str:
    """Leave a value as it is, except that "True", "FALSE" and the like become lower case."""
    return text.lower() if text in ("True", "False", "TRUE", "FALSE") else text


class Fields:
    """Finds the facts that have a given value in a field.

    The facts are read only when they are first needed.

    Args:
        facts: the facts to filter.
        known: the names of all metadata fields that the index has ever had.
        paths: a function that returns, for each file's name, the other ways to write its path.
    """

    def __init__(
        self, facts: Facts, known: Collection[str], paths: Callable[[], dict[str, list[str]]]
    ) -> None:
        self._facts, self._known, self._paths = facts, known, paths

    @cached_property
    def _rows(self) -> dict[str, dict[str, list[int]]]:
        """For each field and each of its values, the rows of the facts that have that value."""
        rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, (details, title) in enumerate(
            zip(self._facts.details, self._facts.titles, strict=True)
        ):
            source, metadata, *place = json.loads(details)
            built_in = {"source": source, "title": title, "page": place[:1]}
            for name, value in (*metadata.items(), *built_in.items()):
                for text in _texts([v for v in _listed(value) if v not in (None, "")]):
                    rows[name.casefold()][text].append(row)
        return rows

    @property
    def names(self) -> set[str]:
        """The names of the metadata fields, which leaves out id, source, title and page."""
        return {*self._known, *self._rows} - {*_BUILT_IN_FIELDS}

    def with_source(self, source: str) -> np.ndarray:
        """Return a mask of the facts whose `source` is this one. A * stands for any text."""
        return self._with_value("source", _matcher((source,), _exact_spelling))

    def _with_value(self, name: str, fits: Callable[[str], bool]) -> np.ndarray:
        mask = np.zeros(len(self._facts), bool)
        for text, rows in self._rows.get(name, {}).items():
            if fits(text):
                mask[rows] = True
        return mask

    def matching(self, name: str, values: tuple[str, ...], *, loosely: bool = False) -> np.ndarray:
        """Find the facts that have any of some values in a field.

        An id may also be that of a passage. A source may also be the path of a file, or the first
        folders of one. A title may also be just its outermost and its nearest heading.

        Args:
            name: the name of the field, case-folded.
            values: the values to look for. A * in one stands for any text.
            loosely: whether to ignore case, and to accept any part of a path, of a path of headings
                or of a list with commas. Ids are never matched loosely.

        Returns:
            A bool mask of shape (facts,).

        Raises:
            DrFactError: the index has never had such a field.
        """
        facts, spelling = self._facts, _loose_spelling if loosely else _exact_spelling
        if name == "id":
            mask = self._with_value(name, _matcher(values, str))  # Metadata may have an id too.
            mask[[row for rows in facts.named(set(values)).values() for row in rows]] = True
            if patterns := tuple(value for value in values if "*" in value):
                for column in (facts.ids, facts.passages):
                    mask |= np.fromiter(map(_matcher(patterns, str), column), bool)
            return mask
        if name not in _BUILT_IN_FIELDS and name not in self.names:
            known = ", ".join(sorted({*self.names, *_BUILT_IN_FIELDS})[:30])
            raise DrFactError(f"No fact has a field {name!r} to filter by. There are: {known}.")
        if name == "source":
            paths = (value.replace("\\", "/").removeprefix("./").rstrip("/") for value in values)
            above = (Path(value).resolve().as_posix() for value in values if value.startswith(".."))
            values, other_paths = (*values, *paths, *above), self._paths()
            fits, fits_start = (
                _matcher(values, spelling, "/", loosely),
                _matcher(values, spelling, "/"),
            )
            files = [
                file and (fits(file) or any(map(fits_start, other_paths.get(file, ()))))
                for file in facts.files
            ]
            return self._with_value(name, fits) | np.array(files, bool)[facts.origins]
        if name == "title":  # A title also matches by just its outermost and nearest headings.
            fits = _matcher(values, spelling, ": " * loosely, loosely)
            return self._with_value(
                name, lambda text: fits(text) or fits(_outer_and_inner_headings(text))
            )
        return self._with_value(name, _matcher(values, spelling, "," * loosely, loosely))

    def allowed(self, where: Conditions, exclude: Conditions) -> np.ndarray:
        """Return a mask of the facts that meet all of `where` and none of `exclude`.

        Both err towards hiding a fact: `where` is matched exactly, and `exclude` loosely. A fact
        whose title was taken from an excluded fact is hidden too.
        """
        wanted, hidden = np.ones(len(self._facts), bool), np.zeros(len(self._facts), bool)
        for hides, group in ((False, where), (True, exclude)):
            for name, values in group:
                if not (found := self.matching(name, values, loosely=hides)).any():
                    log.warning("No fact has %s as its %s.", " or ".join(map(repr, values)), name)
                wanted, hidden = (wanted, hidden | found) if hides else (wanted & found, hidden)
        hidden[self._facts.borrowers(hidden)] = True
        return wanted & ~hidden


def _matcher(
    values: tuple[str, ...],
    spelling: Callable[[str], str],
    separator: str = "",
    anywhere: bool = False,
) -> Callable[[str], bool]:
    """Make a function that tests whether a text matches any of the values.

    Args:
        values: the values to accept. A * in one stands for any text.
        spelling: normalises the values and the text before they are compared.
        separator: splits the text into parts, so that its first parts alone may match.
        anywhere: whether any run of consecutive parts may match, and not only the first ones.
    """
    exact = set(map(spelling, values))
    patterns = [pattern_of(value) for value in exact if "*" in value]

    def fits(text: str) -> bool:
        parts = text.split(separator, _MOST_PARTS) if separator else [text]
        starts = range(len(parts) if anywhere else 1)
        runs = (
            spelling(separator.join(parts[a:b]))
            for a in starts
            for b in range(a + 1, len(parts) + 1)
        )
        return any(
            run and (run in exact or any(fnmatchcase(run, p) for p in patterns)) for run in runs
        )

    return fits


def _outer_and_inner_headings(title: str) -> str:
    """Shorten a title to its first and last headings, so that "A: B: C" becomes "A: C"."""
    first, *others = title.split(": ")
    return ": ".join([first, *others[-1:]])

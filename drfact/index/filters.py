"""Choose facts by their source, title or metadata."""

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

# For each field, a value or a list of values. A * in one stands for any text.
Filter = Mapping[str, Any]
Conditions = tuple[tuple[str, tuple[str, ...]], ...]

MAX_PATTERNS = 100  # Each is tried on every value of its field.

_MOST_PARTS = 16
_OWN = ("id", "source", "title", "page")


def conditions(given: Filter | None) -> Conditions:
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
    """Values compare as text, so 2020 in JSON, in a CSV and on a command line are one."""
    for item in _listed(value):
        whole = int(item) if isinstance(item, float) and item.is_integer() else item
        yield json.dumps(whole) if isinstance(whole, bool) else str(whole)


def pattern_of(value: str) -> str:
    """For `fnmatch`, in which only a * is then special."""
    return value.replace("[", "[[]").replace("?", "[?]")


def _loose(text: str) -> str:
    """Without case and outer spaces, and with one spelling for yes and one for no."""
    plain = unicodedata.normalize("NFC", text).strip().casefold()
    return {"yes": "true", "no": "false"}.get(plain, plain)


def _exact(text: str) -> str:
    return text.lower() if text in ("True", "False", "TRUE", "FALSE") else text


class Fields:
    """The rows of each value of each field. It reads the facts on first use.

    Args:
        known: the names of the fields that the index has ever had.
        paths: gives, by a file's name, the other ways in which people write it.
    """

    def __init__(
        self, facts: Facts, known: Collection[str], paths: Callable[[], dict[str, list[str]]]
    ) -> None:
        self._facts, self._known, self._paths = facts, known, paths

    @cached_property
    def _rows(self) -> dict[str, dict[str, list[int]]]:
        rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, (details, title) in enumerate(
            zip(self._facts.details, self._facts.titles, strict=True)
        ):
            source, metadata, *place = json.loads(details)
            own = {"source": source, "title": title, "page": place[:1]}
            for name, value in (*metadata.items(), *own.items()):
                for text in _texts([v for v in _listed(value) if v not in (None, "")]):
                    rows[name.casefold()][text].append(row)
        return rows

    @property
    def names(self) -> set[str]:
        """Of the metadata's fields."""
        return {*self._known, *self._rows} - {*_OWN}

    def with_source(self, source: str) -> np.ndarray:
        """A mask of the facts whose own `source` is this."""
        return self._with_value("source", _fitting((source,), _exact))

    def _with_value(self, name: str, fits: Callable[[str], bool]) -> np.ndarray:
        mask = np.zeros(len(self._facts), bool)
        for text, rows in self._rows.get(name, {}).items():
            if fits(text):
                mask[rows] = True
        return mask

    def matching(self, name: str, values: tuple[str, ...], *, loosely: bool = False) -> np.ndarray:
        """A mask over the facts. An id may be a passage's, and a source may be the
        start of a path of folders, or if `loosely` any part of that or of a path of headings.
        Ids are never matched `loosely`."""
        facts, spelling = self._facts, _loose if loosely else _exact
        if name == "id":
            mask = self._with_value(name, _fitting(values, str))  # As front matter may have one.
            mask[[row for rows in facts.named(set(values)).values() for row in rows]] = True
            if patterns := tuple(value for value in values if "*" in value):
                for column in (facts.ids, facts.passages):
                    mask |= np.fromiter(map(_fitting(patterns, str), column), bool)
            return mask
        if name not in _OWN and name not in self.names:
            known = ", ".join(sorted({*self.names, *_OWN})[:30])
            raise DrFactError(f"No fact has a field {name!r} to filter by. There are: {known}.")
        if name == "source":
            paths = (value.replace("\\", "/").removeprefix("./").rstrip("/") for value in values)
            above = (Path(value).resolve().as_posix() for value in values if value.startswith(".."))
            values, others = (*values, *paths, *above), self._paths()
            fits, opens = _fitting(values, spelling, "/", loosely), _fitting(values, spelling, "/")
            files = [
                own and (fits(own) or any(map(opens, others.get(own, ())))) for own in facts.files
            ]
            return self._with_value(name, fits) | np.array(files, bool)[facts.origins]
        if name == "title":  # Also by its outermost heading and its nearest.
            fits = _fitting(values, spelling, ": " * loosely, loosely)
            return self._with_value(name, lambda text: fits(text) or fits(_ends_of(text)))
        return self._with_value(name, _fitting(values, spelling, "," * loosely, loosely))

    def allowed(self, where: Conditions, exclude: Conditions) -> np.ndarray:
        """The facts that meet all of `where` and none of `exclude`. Both err towards hiding."""
        wanted, hidden = np.ones(len(self._facts), bool), np.zeros(len(self._facts), bool)
        for hides, group in ((False, where), (True, exclude)):
            for name, values in group:
                if not (found := self.matching(name, values, loosely=hides)).any():
                    log.warning("No fact has %s as its %s.", " or ".join(map(repr, values)), name)
                wanted, hidden = (wanted, hidden | found) if hides else (wanted & found, hidden)
        hidden[self._facts.borrowers(hidden)] = True
        return wanted & ~hidden


def _fitting(
    values: tuple[str, ...],
    spelling: Callable[[str], str],
    separator: str = "",
    anywhere: bool = False,
) -> Callable[[str], bool]:
    """A test of a text against the values. With a `separator`, its first parts will do, or else
    any run of its parts `anywhere`."""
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


def _ends_of(title: str) -> str:
    first, *others = title.split(": ")
    return ": ".join([first, *others[-1:]])

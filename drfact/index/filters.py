"""Choose facts by their source, title or metadata."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np

from drfact.errors import DrFactError
from drfact.index.facts import Facts
from drfact.progress import log

# For each field, a value or a list of values. A * in one stands for any text.
Filter = Mapping[str, Any]
Conditions = tuple[tuple[str, tuple[str, ...]], ...]

MAX_PATTERNS = 100  # Each is tried on every value of its field.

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


class Fields:
    """The rows of each value of each field. It reads the facts on first use."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    @cached_property
    def _rows(self) -> dict[str, dict[str, list[int]]]:
        rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        names, facts = list(self._facts.files), self._facts
        columns = zip(facts.details, facts.titles, facts.origins.tolist(), strict=True)
        for row, (details, title, origin) in enumerate(columns):
            source, metadata, *place = json.loads(details)
            own = {"source": [source, names[origin]], "title": title, "page": place[:1]}
            for name, value in (*metadata.items(), *own.items()):
                for text in _texts([v for v in _listed(value) if v not in (None, "")]):
                    rows[name.casefold()][text].append(row)
        return rows

    def matching(self, name: str, values: tuple[str, ...]) -> np.ndarray:
        """A mask over the facts. An id chooses a fact, or all facts of a passage."""
        patterns = [v.replace("[", "[[]").replace("?", "[?]") for v in values if "*" in v]
        exact, mask = set(values), np.zeros(len(self._facts), bool)

        def fits(text: str) -> bool:
            return text in exact or any(fnmatchcase(text, pattern) for pattern in patterns)

        if name == "id":
            for column in (self._facts.ids, self._facts.passages):
                mask |= np.fromiter(map(fits, column), bool)
            return mask
        if name not in self._rows and name not in _OWN:
            known = ", ".join(sorted({*self._rows, *_OWN})[:30])
            raise DrFactError(f"No fact has a field {name!r} to filter by. There are: {known}.")
        for text, rows in self._rows.get(name, {}).items():
            if fits(text):
                mask[rows] = True
        return mask

    def allowed(self, where: Conditions, exclude: Conditions) -> np.ndarray:
        """The facts that meet all of `where` and none of `exclude`."""
        mask = np.ones(len(self._facts), bool)
        for wanted, group in ((True, where), (False, exclude)):
            for name, values in group:
                found = self.matching(name, values)
                if not found.any():
                    log.warning("No fact has %s as its %s.", " or ".join(map(repr, values)), name)
                mask &= found == wanted
        return mask

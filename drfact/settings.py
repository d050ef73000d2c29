"""Fields of a settings class that know their range and their help text."""

import math
from dataclasses import field, fields
from typing import Any

from drfact.errors import DrFactError


def setting(default: Any, low: float, high: float, about: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "about": about})


def check(settings: Any) -> None:
    """Refuse a value of another type than its default, or outside its range."""
    for item in fields(settings):
        if not item.metadata:
            continue
        value, kind, (low, high) = getattr(settings, item.name), item.type, item.metadata["range"]
        typed = type(value) is kind or (kind is float and type(value) is int)
        if not (typed and math.isfinite(value) and low <= value <= high):
            number = f"a {'whole ' * (kind is int)}number from {low:g} to {high:g}"
            wanted = "true or false" if kind is bool else number
            raise DrFactError(f"Expected {item.name} to be {wanted}; found {value!r}.")

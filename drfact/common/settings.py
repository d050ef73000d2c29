"""Settings: fields that know their range and their help text, and their values from a file."""

import math
import tomllib
from collections.abc import Sequence
from dataclasses import field, fields
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError, choose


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


def merged(path: str | Path | None, flags: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """The settings of a TOML file, overridden by `flags`."""
    try:
        stated = tomllib.loads(Path(path).read_text(encoding="utf-8-sig")) if path else {}
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise DrFactError(
            f"{path}: expected UTF-8 TOML, with lines such as `epochs = 3` ({error})."
        ) from None
    stated = {
        choose(f"a setting in {path}", k.replace("-", "_"), known): v for k, v in stated.items()
    }
    return stated | {choose("a setting", name, known): value for name, value in flags.items()}

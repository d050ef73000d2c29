"""Declare settings as dataclass fields, check their values, and read them from TOML files."""

import math
import tomllib
from collections.abc import Sequence
from dataclasses import field, fields
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError, choose


def setting(default: Any, low: float, high: float, about: str) -> Any:
    """Declare a dataclass field that has a range for `check` and a help text for its flag.

    Args:
        default: the default value.
        low, high: the smallest and the largest value allowed.
        about: the help text that the command line shows.
    """
    return field(default=default, metadata={"range": (low, high), "about": about})


def check(settings: Any) -> None:
    """Check the type and range of each field of a dataclass that was declared with `setting`.

    Raises:
        DrFactError: if a value is out of range or not of its field's type. An int is accepted for a
            float.
    """
    for item in fields(settings):
        if not item.metadata:
            continue
        value, kind, (low, high) = getattr(settings, item.name), item.type, item.metadata["range"]
        right_type = type(value) is kind or (kind is float and type(value) is int)
        if not (right_type and math.isfinite(value) and low <= value <= high):
            number = f"a {'whole ' * (kind is int)}number from {low:g} to {high:g}"
            wanted = "true or false" if kind is bool else number
            raise DrFactError(f"Expected {item.name} to be {wanted}; found {value!r}.")


def merged(path: str | Path | None, flags: dict[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Return the settings of a TOML file, overridden by those in `flags`.

    Args:
        path: the file, or None for no file. Its keys may have hyphens in place of underscores.
        flags: the settings that were given directly, by name.
        known: the names that are allowed.

    Raises:
        DrFactError: if the file is not UTF-8 TOML, or a name is not known.
    """
    try:
        from_file = tomllib.loads(Path(path).read_text(encoding="utf-8-sig")) if path else {}
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise DrFactError(
            f"{path}: expected UTF-8 TOML, with lines such as `epochs = 3` ({error})."
        ) from None
    from_file = {
        choose(f"a setting in {path}", k.replace("-", "_"), known): v for k, v in from_file.items()
    }
    return from_file | {choose("a setting", name, known): value for name, value in flags.items()}

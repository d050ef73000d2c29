"""A researcher's own `Follow` or `ReadOut` layer, from a Python file that she names."""

import runpy
from pathlib import Path
from typing import Any

from drfact.errors import DrFactError

NAMES = ("Follow", "ReadOut")


def check_layers(path: str | Path | None) -> Path | None:
    if path and not (Path(path).is_file() and Path(path).suffix == ".py"):
        raise DrFactError(f"{path}: expected a .py file that defines Follow or ReadOut.")
    return Path(path) if path else None


def load_layers(path: Path) -> dict[str, Any]:
    """Run the file. Only a path from the caller may come here, never one from a stored folder."""
    defined = runpy.run_path(str(path), run_name="drfact_layers")
    found = {name: defined[name] for name in NAMES if name in defined}
    if not found:
        raise DrFactError(f"{path}: expected a class named Follow or ReadOut. Define one.")
    return found

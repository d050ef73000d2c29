"""Import a package's names on first use, so that importing it loads no numerical library."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any


def lazily(package: str, homes: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """Make a package's `__getattr__`, which imports a submodule when one of its names is used.

    Args:
        package: the package's `__name__`.
        homes: the names that each submodule supplies, such as `{"graph": ["ThoughtGraph"]}`.
    """

    def find(name: str) -> Any:
        for module, names in homes.items():
            if name in names:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find

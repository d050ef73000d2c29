"""The exceptions that mean "your input is wrong", as opposed to a bug."""

from collections.abc import Collection
from importlib.util import find_spec


class DrFactError(ValueError):
    """Bad input. The message says what was expected and how to put it right."""


class ReaderMissingError(DrFactError):
    """The reader's published files are not on this machine. All else works without them."""


def choose(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise DrFactError(f"Expected {name} to be one of {', '.join(choices)}; found {value!r}.")
    return value


def require_extra(purpose: str, extra: str, module: str) -> None:
    if not find_spec(module):
        raise DrFactError(
            f'{purpose} needs the {extra} extra. Run `pip install "drfact[{extra}]"`.'
        )

"""Exceptions for wrong input, as opposed to bugs, and helpers that raise them."""

from collections.abc import Collection
from importlib.util import find_spec


class DrFactError(ValueError):
    """Raised for bad input. The message says what was expected and how to put it right."""


class ReaderMissingError(DrFactError):
    """Raised when the reader's published files are not available locally.

    Everything that does not use the reader works without them.
    """


def choose(name: str, value: str, choices: Collection[str]) -> str:
    """Return `value` after checking that it is one of `choices`.

    Args:
        name: what the error message calls the value, such as "a data set".
        value: what the user gave.
        choices: the allowed values, which the error message lists.

    Raises:
        DrFactError: if the value is not one of the choices.
    """
    if value not in choices:
        raise DrFactError(f"Expected {name} to be one of {', '.join(choices)}; found {value!r}.")
    return value


def require_extra(purpose: str, extra: str, module: str) -> None:
    """Check that an optional dependency is installed, without importing it.

    Args:
        purpose: what needs it, worded to begin a sentence, such as "Reading images".
        extra: the extra that installs it, as in `pip install "drfact[got]"`.
        module: a module that the extra provides.

    Raises:
        DrFactError: if the module is missing. The message says how to install it.
    """
    if not find_spec(module):
        raise DrFactError(
            f'{purpose} needs the {extra} extra. Run `pip install "drfact[{extra}]"`.'
        )

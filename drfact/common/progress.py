"""Progress and notes. They go to the `drfact` logger and, at level INFO, to standard error."""

import logging
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("drfact")


def progress(items: Iterable[Any] | None, name: str, unit: str, **options: Any) -> Any:
    """A bar that appears only for work that takes more than a second."""
    quiet = not log.isEnabledFor(logging.INFO)
    return tqdm(items, name, unit=f" {unit}", delay=1, mininterval=1, disable=quiet, **options)

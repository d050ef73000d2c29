"""The `drfact` logger, and progress bars that show on standard error if its level allows INFO."""

import logging
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("drfact")


def progress(items: Iterable[Any] | None, name: str, unit: str, **options: Any) -> Any:
    """Make a tqdm progress bar that appears only once the work has taken more than a second.

    Args:
        items: what to iterate over, or None for a bar that the caller advances with `update`.
        name: the bar's label.
        unit: what it counts, such as "facts".
        **options: further arguments for tqdm, such as `total`.
    """
    quiet = not log.isEnabledFor(logging.INFO)
    return tqdm(items, name, unit=f" {unit}", delay=1, mininterval=1, disable=quiet, **options)

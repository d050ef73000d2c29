"""Spread work over the processor's cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_thread = threading.local()


def spare_cores() -> int:
    """How many this thread may use. One that has a share of spread work gets only its own."""
    if getattr(_thread, "sharing", False):
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_to_one_core() -> None:
    """For this thread, whose neighbours use the others."""
    _thread.sharing = True


def streamed[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map` over one thread a core, for work that releases the interpreter's lock."""
    items = list(items)
    if len(items) < 2 or spare_cores() < 2:
        yield from map(work, items)
    else:
        with ThreadPoolExecutor(spare_cores(), initializer=keep_to_one_core) as pool:
            yield from pool.map(work, items)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    return list(streamed(work, items))

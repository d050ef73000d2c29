"""Spread work over the processor's cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_thread = threading.local()


def spare_cores() -> int:
    """Return the number of cores that the calling thread may use.

    This is 1 for a thread that has called `keep_to_one_core`, so that parallel work inside parallel
    work starts no further threads.
    """
    if getattr(_thread, "sharing", False):
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_to_one_core() -> None:
    """Make `spare_cores` return 1 in this thread, because other workers use the other cores."""
    _thread.sharing = True


def parallel_map[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, using one thread for each spare core.

    This is faster than `map` only if `work` releases the interpreter's lock. All of `items` is read
    before the first result is yielded.
    """
    items = list(items)
    if len(items) < 2 or spare_cores() < 2:
        yield from map(work, items)
    else:
        with ThreadPoolExecutor(spare_cores(), initializer=keep_to_one_core) as pool:
            yield from pool.map(work, items)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Return `work(item)` for each item as a list, using threads as `parallel_map` does."""
    return list(parallel_map(work, items))

"""Read many files at once in other processes, since parsers hold the interpreter's lock."""

import logging
import multiprocessing
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from logging.handlers import BufferingHandler
from typing import Any

from drfact.common.progress import log
from drfact.compute.cores import spare_cores

_IDLE_SECONDS = 10  # An idle process ends after this long, even if its parent was killed.
_MOST_PROCESSES = 7


def map_in_processes[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[tuple[Item, Result]]:
    """Run `work` on each item, sharing the items between this process and some others.

    This process takes items too, and never waits for another to start. It redoes any item on which
    another process fails. What the others log is logged here.

    Args:
        work: The function to run. It must be picklable.
        items: Distinct, hashable items. Give the largest first, so that the work ends evenly.

    Yields:
        Each item with its result, in no particular order.
    """
    count = min(spare_cores() - 1, len(items) - 1, _MOST_PROCESSES)
    # A daemon process is not allowed to start others.
    if count < 1 or multiprocessing.current_process().daemon:
        yield from ((item, work(item)) for item in items)
        return
    # Unlike those of `multiprocessing`, loky's processes do not run the user's script again.
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, timeout=_IDLE_SECONDS)
    waiting, futures = deque(items), dict[Item, Any]()
    lock = threading.Lock()

    def serve() -> None:
        """Keep one process busy."""
        # An exception means that no item is left, or that the other process failed. Either way, the
        # main loop below finishes the work.
        with suppress(Exception):
            pool.submit(id, work).result()
            while True:
                with lock:
                    future = pool.submit(_with_messages, work, waiting[0])
                    futures[waiting.popleft()] = future
                future.result()

    try:
        for _ in range(count):
            threading.Thread(target=serve, daemon=True).start()
        while True:
            with lock:
                if not waiting:
                    break
                item = waiting.popleft()
            yield item, work(item)
        for item, future in futures.items():
            result, messages = (work(item), []) if future.exception() else future.result()
            for level, message in messages:
                log.log(level, "%s", message)
            yield item, result
    finally:
        waiting.clear()
        pool.shutdown(kill_workers=True)


def _with_messages[Item, Result](
    work: Callable[[Item], Result], item: Item
) -> tuple[Result, list[tuple[int, str]]]:
    """Run `work` in another process, and return its result with the messages that it logged."""
    log.handlers = [handler := BufferingHandler(sys.maxsize)]
    log.setLevel(logging.INFO)
    return work(item), [(record.levelno, record.getMessage()) for record in handler.buffer]
